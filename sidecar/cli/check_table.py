"""The table of failures that ends `sidecar check`."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from sidecar.masking.masker import Masker
from sidecar.model.interaction import Checked
from sidecar.model.text import one_line

_EXAMPLES = 3


class FailureTable:
    """Counts results, and keeps a few masked examples of each failure."""

    def __init__(self, names: Sequence[str], masker: Masker) -> None:
        self._names, self._masker = names, masker
        self._total = self._flagged = self._unanswered = 0
        self._passed: Counter[str] = Counter()
        self._failed: Counter[str] = Counter()
        self._flags: Counter[str] = Counter()
        self._raised: Counter[str] = Counter()
        self._examples: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, name: str, checked: Checked) -> None:
        self._total += 1
        self._flagged += checked.flagged
        self._unanswered += checked.interaction.output is None and checked.interaction.error is None
        self._passed.update(checked.passed)
        self._raised.update(checked.raised)
        for index, failure in enumerate(checked.failures):
            self._failed[failure.check] += 1
            self._flags[failure.check] += failure.flags
            if len(examples := self._examples[failure.check]) < _EXAMPLES:
                detail = self._masker.mask(checked).failures[index].detail
                examples.append(one_line(f"{self._masker.text(name)}: {detail}", 1000))

    def show(self, console: Console) -> None:
        table = Table("Check", box=box.SIMPLE_HEAD, pad_edge=False)
        for title in ("Ran", "Failed", "Share", "Flagged"):
            table.add_column(title, justify="right")
        failed = sorted(self._failed, key=lambda check: (-self._flags[check], -self._failed[check], check))
        for check in failed:
            count, ran = self._failed[check], self._failed[check] + self._passed[check]
            console.print(check, style="bold")
            for example in self._examples[check]:
                console.print(f"  {example}", soft_wrap=True)
            table.add_row(check, f"{ran:,}", f"{count:,}", _share(count, ran), f"{self._flags[check]:,}")
        if failed:
            console.print(table)
        clean = [check for check in self._names if check not in self._failed]
        for title, checks in (
            ("No failures", [check for check in clean if self._passed[check]]),
            ("Did not apply, or not set up", [c for c in clean if not self._passed[c] and not self._raised[c]]),
            ("Raised an exception", [f"{check} ({count:,} times)" for check, count in self._raised.items()]),
        ):
            if checks:
                console.print(f"{title}: {', '.join(checks)}.")
        if self._unanswered:
            console.print(f"No answer was recorded for {self._unanswered:,}, so their text was not checked.")
        share = _share(self._flagged, self._total)
        console.print(f"Checked {self._total:,}, flagged {self._flagged:,} ({share}).", style="bold")


def _share(count: int, total: int) -> str:
    return "<0.1%" if 0 < count < total / 1000 else f"{count / total:.1%}"
