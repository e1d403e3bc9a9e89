"""Which judge a service has now, and so which earlier verdicts still hold.

A version is what the settings and the examples make of the judge. An edition is a version between two shifts of its
model, and its scores hold for as long as it lasts. A frame is an edition with its thresholds, and fixes who fails.
"""

from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from sidecar.judge.judge import Judge
from sidecar.model.calibration import Pause
from sidecar.model.interaction import Interaction
from sidecar.model.losses import remedy
from sidecar.model.text import fingerprint
from sidecar.model.times import DAY
from sidecar.model.verdict import NoVerdict, Verdict, values_of
from sidecar.sampling import records
from sidecar.sampling.budget import Ledger
from sidecar.store import erasure, kept_verdicts, state
from sidecar.store.database import Tx
from sidecar.store.kept_verdicts import KeptVerdict

OUT_OF_BUDGET = NoVerdict("budget")
_TYPICAL_PROMPT = 2000  # tokens


@dataclass(frozen=True)
class ServiceJudge:
    judge: Judge  # with the service's examples
    service: str
    shifts: int

    @classmethod
    def load(cls, tx: Tx, judge: Judge, service: str) -> "ServiceJudge":
        return cls(records.taught(tx, judge, service), service, shifts_of(tx, service))

    @cached_property
    def version(self) -> str:
        return self.judge.version_of(self.service)

    @property
    def edition(self) -> str:
        return edition_of(self.frame)

    @cached_property
    def frame(self) -> str:
        return self.frame_of(self.version)

    @cached_property
    def example_cases(self) -> frozenset[str]:
        return frozenset(example.case_id for example in self.judge.examples_of(self.service))

    def frame_of(self, version: str) -> str:
        """A call that was under way while the judge changed still has the earlier version."""
        standards = self.judge.standards
        own = [((each.route, each.slice), its) for each, its in standards.overrides if each.covers(self.service)]
        rules = [
            (where, its.threshold, {name: its.thresholds.get(name, one.threshold) for name, one in its.known.items()})
            for where, its in [(None, standards.usual), *own]
        ]
        return f"{version}{f'+{self.shifts}' * bool(self.shifts)}/{fingerprint(rules)}"

    def keep(self, tx: Tx, case_id: str, interaction: Interaction, result: Verdict | NoVerdict, now: float) -> None:
        """Unless its trace was erased while the judge was asked."""
        if not erasure.erased_among(tx, [interaction.trace_id], [interaction]):
            kept_verdicts.add(tx, case_id, interaction, self.edition, KeptVerdict(now, result))


def edition_of(frame: str) -> str:
    return frame.partition("/")[0]


def shifts_of(tx: Tx, service: str) -> int:
    return state.get(tx, f"judge.shifts.{service}", int) or 0


def note_shift(tx: Tx, service: str) -> None:
    """The model scores differently than it did, so no verdict of the past holds, whatever its version."""
    state.put(tx, f"judge.shifts.{service}", shifts_of(tx, service) + 1)


def decided(judge: Judge, interaction: Interaction, verdict: Verdict) -> Verdict:
    """The same scores under today's thresholds."""
    own = judge.of(interaction)
    scores = {name: replace(one, failed=one.value < own.threshold_of(name)) for name, one in verdict.scores.items()}
    return replace(verdict, scores=scores, failed=own.fails(values_of(scores)))


def pause(tx: Tx, judge: Judge, fault: NoVerdict, next_try: float | None, now: float) -> Pause:
    """Why kept cases are not being judged. `next_try` is None if nothing tries again by itself."""
    if fault.reason != "budget":
        return Pause(f"The judge gave no verdicts: {fault.detail or fault.reason}.", remedy(fault.reason), next_try)
    ledger = records.load(tx, Ledger)
    # What was spent stops counting within a day, and only a limit that is too low leaves no room even then.
    waits = (0, *range(300, 3900, 300), *range(7200, DAY + 7200, 3600))
    wait = next((w for w in waits if ledger.reply_cap(judge.settings, "calibration", _TYPICAL_PROMPT, now + w)), None)
    goes_on_at = None if wait is None or next_try is None else max(next_try, now + wait)
    fix = "To finish sooner, raise" if wait is not None else "It is too small for a single call. Raise"
    limits = "judge.max_calls_per_hour, judge.max_tokens_per_day or judge.max_cost_per_day"
    return Pause("The judge's budget has nothing left for this.", f"{fix} {limits}.", goes_on_at)
