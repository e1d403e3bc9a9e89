"""The work of `sidecar check`: reads files with a progress bar, and prints JSON lines or the table.

`sidecar check` also reads OTLP bodies, from `.json`, `.traces.pb` and `.logs.pb` files. A trace may be spread over
several files, so all spans are held in memory until the last file is read.

With `--json`, it prints one line for each answer, with `id`, `trace_id`, `service`, `input`, `output`, `contexts`,
`tool_calls`, `model`, `slices`, `conversation_id`, `finish_reason`, `error` and the fields below. **Your own texts are
not masked in this output.**

Field | Meaning
- `flagged`, `risk` | Whether a check flagged the answer, and its risk.
- `checks` | For each check, its `status` (`pass`, `fail` or `skip`) and a masked `detail`. A failure also has `flags`,
  and may have `start` and `end`, which count characters of `output`.
- `gap` | Why the answer is missing or unfinished: `not_captured`, `cut_telemetry`, `open_tool_call`, `hung_up` or
  `blocked`. [Reasons](#reasons) explains each.
- `unsure` | True if the answer is [a guess](methods.md#which-call-is-the-answer).
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import msgspec
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

from sidecar.checks.checker import Checker
from sidecar.cli.files import open_file
from sidecar.cli.output import Output
from sidecar.config import Settings
from sidecar.masking.masker import Masker
from sidecar.model.errors import UserError
from sidecar.model.interaction import Checked, Interaction
from sidecar.model.losses import LOSSES
from sidecar.model.text import one_line
from sidecar.read.dialects.libraries import advice
from sidecar.read.logs import read_log

if TYPE_CHECKING:
    from sidecar.model.spans import Span

_NOTHING = (
    "There is nothing to check: the files hold no rows, and no span that looks like a model call. "
    "If a span has the answer, name its attribute in the setting mapping.output."
)
_OTLP_KEYS = (b'"resourceSpans"', b'"resourceLogs"', b'"resource_spans"', b'"resource_logs"')

_BATCH_ROWS, _BATCH_CHARS = 256, 2_000_000
_EXAMPLES = 3
_LEFT_OUT = {
    "unsure": "The trace does not show which model call gave the answer. Run this with --explain to see what to set.",
    "hung_up": "The client hung up before the answer was finished.",
    "blocked": "A guardrail stopped the request.",
    "open_tool_call": "The trace ends on a tool call, with no answer after it.",
}


class _CheckOutput(msgspec.Struct, frozen=True, omit_defaults=True):
    status: str
    detail: str | None
    flags: bool | None = None
    start: int | None = None
    end: int | None = None


_PASS, _SKIP, _RAISED = (
    _CheckOutput("pass", None),
    _CheckOutput("skip", None),
    _CheckOutput("skip", "the check raised an exception"),
)


def check_files(
    paths: Sequence[Path], columns: Mapping[str, str], settings: Settings, as_json: bool, explain: bool
) -> None:
    if as_json and explain:
        raise UserError("Give either --json or --explain.")
    checker, masker = Checker(settings.checks), Masker(settings.masking)
    tally = FailureTable(checker.names, masker)
    stderr = Console(stderr=True)
    # JSON lines on the same terminal would tear the bar.
    hidden = not stderr.is_terminal or ((as_json or explain) and sys.stdout.isatty())
    found = False
    with Progress(console=stderr, transient=True, redirect_stdout=False, disable=hidden) as progress:
        for name, interaction in _prepared(_read(paths, columns, settings, progress), checker):
            if Output.has_no_reader:
                return
            found, checked = True, checker.run(interaction)
            if as_json:
                sys.stdout.buffer.write(_json_line(name, checked, masker, checker.names))
            else:
                tally.add(name, checked)
            if explain:
                print(*_explained(masker.text(name), masker.mask(checked).interaction, settings), "", sep="\n")
    if not found and as_json:
        print(_NOTHING, file=sys.stderr)
    elif not found:
        raise UserError(_NOTHING)
    elif not as_json:
        tally.show(Console(markup=False, emoji=False, highlight=False))


def _characters(seen: Interaction) -> int:
    texts = [seen.input, seen.output, seen.prompt, seen.system_prompt, *(seen.contexts or ())]
    texts += [turn.content for turn in seen.history] + [call.result for call in seen.tool_calls]
    return sum(map(len, filter(None, texts)))


def _prepared(rows: Iterator[tuple[str, Interaction]], checker: Checker) -> Iterator[tuple[str, Interaction]]:
    """The checks are quicker on a batch. The rows before a bad one still come out."""
    while True:
        batch, size, error = [], 0, None
        try:
            for row in rows:
                batch.append(row)
                if (size := size + _characters(row[1])) > _BATCH_CHARS or len(batch) == _BATCH_ROWS:
                    break
        except UserError as bad:
            error = bad
        checker.prepare([interaction for _, interaction in batch])
        yield from batch
        if error:
            raise error
        if not batch:
            return


def _read(
    paths: Sequence[Path], columns: Mapping[str, str], settings: Settings, progress: Progress
) -> Iterator[tuple[str, Interaction]]:
    traces: dict[str, list[Span]] = {}
    task = progress.add_task("Checking", total=sum(path.stat().st_size for path in paths if path.exists()) or None)
    watch = partial(progress.wrap_file, task_id=task)
    for path in sorted(paths, key=Path.exists):  # a mistyped argument is reported before any work
        with open_file(path) if progress.disable else open_file(path, watch) as file:
            name, buffered = str(path).removesuffix(".gz"), BufferedReader(file)  # type: ignore[type-var]
            opening = buffered.peek(64)[:64].lstrip(b"\xef\xbb\xbf{ \t\r\n")
            if name.endswith(".pb") or opening.startswith(_OTLP_KEYS):
                _add_spans(buffered, name, traces)
            else:
                yield from read_log(buffered, name, columns, settings.mapping.slice_by)
    if traces:
        from sidecar.read.traces import TraceReader

        for reading in TraceReader(settings.mapping).read_all(traces):
            for interaction in reading.interactions:
                yield interaction.key, interaction


def _add_spans(file: BinaryIO, name: str, traces: "dict[str, list[Span]]") -> None:
    from sidecar.receive.otlp import decode

    is_json = not name.endswith(".pb")
    content = file.read()
    bodies = [content]
    if is_json:
        content = content.removeprefix(b"\xef\xbb\xbf")
        lines = [line for line in content.splitlines() if line.strip()]
        # The Collector's file exporter writes a body a line.
        bodies = lines if all(line.startswith(b'{"resource') for line in lines) else [content]
    for number, body in enumerate(bodies, 1):
        try:
            decoded = decode(body, None if is_json else "logs" if name.endswith("logs.pb") else "traces", is_json)
        except UserError as error:
            raise UserError(f"{name}{f', line {number}' if len(bodies) > 1 else ''}: {error}") from None
        for trace_id, spans in decoded.traces.items():
            traces.setdefault(trace_id, []).extend(spans)


def _explained(name: str, seen: Interaction, settings: Settings) -> Iterator[str]:
    yield one_line(name)
    for title, text in (("Question", seen.input), ("Answer", seen.output)):
        yield f"  {title}: {'none' if text is None else one_line(text, 200)}"
    if seen.error:
        yield f"  The request failed: {one_line(seen.error, 200)}"
    if (how := seen.how_read) is None:
        yield "  It is a row of a log, so it has no steps."
        return
    for at, step in enumerate(how.steps):
        indent = "  " * min(step.depth, 8)
        yield f"  {at + 1:3}. {indent}{step.kind} {one_line(step.name)} ({step.measures}{', error' * step.failed})"
        for mark, reason in how.notes(at):
            yield f"       {indent}  {mark.upper() + ': ' if mark else ''}{reason}"
    if how.steps_cut:
        yield f"  {how.steps_cut:,} more from the middle are not shown."
    if how.pasted_sources:
        yield "  Its sources were taken from the prompt."
    if seen.gap == "not_captured":
        yield f"  The trace came without its text. {advice(how.library)}"
    elif seen.gap:
        yield f"  {_LEFT_OUT.get(seen.gap) or LOSSES['no_content_total'][1][seen.gap]}"
    for remedy in how.remedies(settings.mapping.prefer_spans) if seen.unsure else ():
        yield f"  {remedy}"


def _json_line(name: str, checked: Checked, masker: Masker, names: Sequence[str]) -> bytes:
    """The user's own texts as they were read, with places in them; only the evidence is masked."""
    read, masked = checked.interaction, masker.mask(checked) if checked.failures else checked
    checks: dict[str, _CheckOutput] = dict.fromkeys(names, _SKIP)
    checks |= dict.fromkeys(masked.passed, _PASS)
    checks |= dict.fromkeys(masked.raised, _RAISED)
    for failure, shown in zip(checked.failures, masked.failures, strict=True):
        checks[failure.check] = _CheckOutput("fail", shown.detail, failure.flags, failure.start, failure.end)
    row = {
        "id": name,
        "trace_id": read.trace_id or None,
        "service": read.service or None,
        "input": read.input,
        "output": read.output,
        "contexts": read.contexts,
        "tool_calls": [{"name": c.name, "arguments": c.arguments, "error": c.error} for c in read.tool_calls],
        "model": read.model,
        "slices": read.slices,
        "conversation_id": read.conversation_id,
        "finish_reason": read.finish_reason,
        "error": read.error,
        "gap": read.gap,
        "unsure": read.unsure,
        "flagged": masked.flagged,
        "risk": masked.risk,
        "checks": checks,
    }
    return msgspec.json.encode(row) + b"\n"


class FailureTable:
    """Counts results, and keeps a few masked examples of each failure."""

    def __init__(self, names: Sequence[str], masker: Masker) -> None:
        self._names, self._masker = names, masker
        self._total = self._flagged = self._unanswered = 0
        self._left_out: Counter[str] = Counter()
        self._passed: Counter[str] = Counter()
        self._failed: Counter[str] = Counter()
        self._flags: Counter[str] = Counter()
        self._raised: Counter[str] = Counter()
        self._examples: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, name: str, checked: Checked) -> None:
        if reason := checked.interaction.left_out:
            self._left_out[reason] += 1
            return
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
            ("These checks always passed", [check for check in clean if self._passed[check]]),
            (
                "These checks had nothing to test, or need a setting",
                [c for c in clean if not self._passed[c] and not self._raised[c]],
            ),
            ("Raised an exception", [f"{check} ({count:,} times)" for check, count in self._raised.items()]),
        ):
            if checks:
                console.print(f"{title}: {', '.join(checks)}.")
        if self._unanswered:
            console.print(f"No answer was recorded for {self._unanswered:,}, so their text was not checked.")
        for reason, count in self._left_out.items():
            console.print(f"Left out {count:,}. {_LEFT_OUT[reason]}")
        share = _share(self._flagged, self._total or 1)
        console.print(f"Checked {self._total:,}, flagged {self._flagged:,} ({share}).", style="bold")


def _share(count: int, total: int) -> str:
    return "<0.1%" if 0 < count < total / 1000 else f"{count / total:.1%}"
