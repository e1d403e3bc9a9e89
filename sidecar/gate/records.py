"""A run as it is saved, and the rules that make it pass. All of its text is masked.

`sidecar gate run` and `sidecar simulate` save a run as JSON, and all of its text is masked.

Field | Content
- `summary` | The `verdict` (`pass`, `fail` or `inconclusive`) and its `reason`, the `pass_rate`, the counts of cases,
  and the `slices` with failures.
- `cases` | Each case's `id`, `status` and `attempts`. An attempt has its `scores`, its `faults`, and under `seen` the
  `input`, `output` and `history`.
- `versions` | The versions of the `app`, the `prompt`, the `judge` and the `golden_set`.
- `kind`, `app` | `gate` or `simulation`, and the app's name.
- `started_at`, `seconds`, `repeats` | When the run started, how long it took, and how often each case was sent.
- `unsent_attributes` | The attributes that the cases have and the app does not take.

In JUnit XML, known failures and cases that cannot be replayed are skipped tests. In Markdown, your users' text is in
code spans, so it loads no image and mentions nobody.
"""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Literal

import msgspec
from msgspec import Struct

from sidecar.gate.slices import SliceResult, by_slice, described
from sidecar.judge.batch import NOT_ASKED
from sidecar.model.errors import UserError
from sidecar.model.interaction import Interaction
from sidecar.model.verdict import Score

CaseStatus = Literal["passed", "failed", "unscored", "not_replayable"]
RunVerdict = Literal["pass", "fail", "inconclusive"]
Ending = Literal["goal_met", "gave_up", "turn_limit"]

STOPPED = NOT_ASKED.detail
TIMED_OUT = "it timed out"


class Attempt(Struct, frozen=True):
    """One replay of a case, or one simulated conversation."""

    seen: Interaction | None = None  # None if it was never sent
    scores: dict[str, Score] = {}
    faults: tuple[str, ...] = ()  # why it failed
    unscored: str | None = None  # what kept it from a full score, through no fault of the app
    traced: bool = False
    tools_unseen: bool = False  # the case expects tool calls, and the app shows none of its work
    turns: int | None = None
    ending: Ending | None = None

    @property
    def errored(self) -> bool:
        return self.seen is not None and self.seen.error is not None

    @property
    def passed(self) -> bool:
        return not self.faults and self.unscored is None


class RunCase(Struct, frozen=True):
    id: str
    digest: str  # of what is asked and expected: a case that was edited is not paired with its former self
    question: str | None
    reference: str | None = None
    known_failure: bool = False
    status: CaseStatus = "not_replayable"
    obstacle: str | None = None  # why it is not replayable
    attempts: tuple[Attempt, ...] = ()
    slices: dict[str, str] = {}

    @property
    def counts(self) -> bool:
        return not self.known_failure and self.status != "not_replayable"

    @property
    def unscored(self) -> str | None:
        return next((attempt.unscored for attempt in self.attempts if attempt.unscored), None)

    def means(self) -> dict[str, float]:
        """Repeats are averaged here, so that nothing later can take them for cases."""
        names = dict.fromkeys(name for attempt in self.attempts for name in attempt.scores)
        return {name: fmean(a.scores[name].value for a in self.attempts if name in a.scores) for name in names}


class Versions(Struct, frozen=True):
    app: str | None
    prompt: str | None
    judge: str | None  # None with --no-judge
    judge_model: str | None
    rubrics: dict[str, str]  # by criterion, since a case may ask for one that production does not use
    golden_set: str  # or of the scenarios
    simulator: str | None = None


class Summary(Struct, frozen=True):
    """Known failures and cases that are not replayable are in none of the other figures."""

    verdict: RunVerdict
    reason: str
    pass_rate: float | None
    required_pass_rate: float
    passed: int
    failed: int
    unscored: int
    known_failures: int
    not_replayable: int
    slices: tuple[SliceResult, ...] = ()


class Run(Struct, frozen=True):
    kind: Literal["gate", "simulation"]
    summary: Summary
    app: str
    versions: Versions
    started_at: str
    seconds: float
    repeats: int
    cases: tuple[RunCase, ...]
    unsent_attributes: tuple[str, ...] = ()  # the cases have them, and the app does not take them

    @property
    def timed_out(self) -> bool:
        errors = (attempt.seen.error for case in self.cases for attempt in case.attempts if attempt.seen)
        return any(error and error.startswith(TIMED_OUT) for error in errors)


def status_of(attempts: Sequence[Attempt], share: float) -> CaseStatus:
    """`share` of the attempts must pass, and an app error in any fails the case."""
    could_pass = sum(not attempt.faults for attempt in attempts)
    if any(attempt.errored for attempt in attempts) or could_pass / len(attempts) < share:
        return "failed"
    return "unscored" if any(attempt.unscored for attempt in attempts) else "passed"


def summarise(cases: Sequence[RunCase], required: float) -> Summary:
    counted = [case for case in cases if case.counts]
    tally = Counter(case.status for case in counted)
    skipped = sum(case.status == "not_replayable" for case in cases)
    known = len(cases) - len(counted) - skipped
    gaps = [case.unscored for case in counted if case.unscored]
    rate = tally["passed"] / len(counted) if counted and not tally["unscored"] else None
    slices = by_slice([(case.slices, case.status == "failed") for case in counted if not case.unscored], required)
    verdict: RunVerdict = "inconclusive"
    if not counted:
        reason = "No case counts toward the pass rate." if cases else "There are no cases."
    elif gaps or rate is None:
        reason = f"{len(gaps):,} of {len(counted):,} cases could not be scored, and {tally['failed']:,} failed."
        reason += f" The first: {next((gap for gap in gaps if gap != STOPPED), STOPPED)}."
    else:
        verdict = "pass" if rate >= required else "fail"
        shown = tally["passed"] * 1000 // len(counted) / 10  # rounded down: 89.96% must not fail as "90%"
        reason = f"{tally['passed']:,} of {len(counted):,} cases passed ({shown:g}%)."
        reason += f" At least {required * 100:g}% must pass."
        if broken := described(slices, "Too many failed in one slice"):
            verdict, reason = "fail", f"{reason} {broken}"
    if known or skipped:
        apart = {"known to fail": known, "not replayable": skipped}
        reason += f" Not counted: {', '.join(f'{count:,} {what}' for what, count in apart.items() if count)}."
    counts = tally["passed"], tally["failed"], tally["unscored"], known, skipped
    return Summary(verdict, reason, rate, required, *counts, slices)


def read_run(content: bytes, name: str) -> Run:
    try:
        run = msgspec.json.decode(content.decode("utf-8-sig"), type=Run)
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        reason = "it is not UTF-8" if isinstance(error, UnicodeError) else error
        raise UserError(f"{name} is not a run saved by `sidecar gate run` or `sidecar simulate`: {reason}.") from None
    if len({case.id for case in run.cases}) < len(run.cases):
        raise UserError(f"{name} holds a case twice.")
    if not all(1 <= mean <= 5 for case in run.cases for mean in case.means().values()):
        raise UserError(f"{name} holds a score that is not from 1 to 5.")
    return run
