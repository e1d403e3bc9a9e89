"""How the judge did on cases that people have labelled. These records hold no user text."""

from typing import Literal

from msgspec import field

from sidecar.model.figures import Confusion, Estimate
from sidecar.model.interaction import Record


class Labelled(Record, frozen=True):
    """Enough of a golden case to choose it by."""

    id: str
    service: str
    bad: bool
    digest: str


class TrialResult(Record, frozen=True):
    """One question to the judge: about a case as it is, or with a defect seeded into it."""

    digest: str  # of the case, so that an edited one is asked about again
    defect: str | None = None
    error: str | None = None  # the reason that there is no verdict; what follows is then unset
    scores: dict[str, float] = {}  # noqa: RUF012 - msgspec copies it
    flagged: bool = False  # by a check that the answer passed before the defect was seeded


class Rate(Estimate, frozen=True):
    """`count` out of `of`."""

    value: float
    count: int
    of: int


class JudgeConfusion(Confusion, frozen=True):
    """Whole counts, under the names that the API and the stored reports give them."""

    caught: int = field(name="bad_failed")
    missed: int = field(name="bad_passed")
    false_alarms: int = field(name="good_failed")
    cleared: int = field(name="good_passed")
    miss: Rate | None  # None with no bad cases
    false_alarm: Rate | None  # None with no good ones


class ScoreGap(Record, frozen=True):
    cases: int
    mean: float  # of the absolute differences
    lean: float  # the judge's mean minus the people's: above 0, it is the more lenient


class LengthBias(Record, frozen=True):
    """What doubling an answer's length adds to its score, among answers that people rated alike."""

    per_doubling: float
    lower: float
    upper: float
    favours: Literal["long", "short"] | None


class RocPoint(Record, frozen=True):
    threshold: float
    miss: float
    false_alarm: float


class Recommendation(Record, frozen=True):
    threshold: float
    chosen_on: int  # cases
    checked: JudgeConfusion  # on the other cases
    current: JudgeConfusion  # the threshold in use, on those same cases
    holds: bool  # it met the miss-rate goal on them too


class Seeded(Record, frozen=True):
    kind: str
    let_through: Rate  # by the judge
    past_checks_too: int  # of those, the ones that no check flagged


class JudgeFindings(Record, frozen=True):
    confusion: JudgeConfusion
    misses: tuple[str, ...]  # case ids
    false_alarms: tuple[str, ...]
    gap: ScoreGap | None
    gaps: dict[str, ScoreGap]  # by criterion
    length_bias: LengthBias | None
    roc: tuple[RocPoint, ...]
    auc: float | None
    recommendation: Recommendation | None
    threshold_advice: str
    seeded: tuple[Seeded, ...]
    warnings: tuple[str, ...]


class CalibrationReport(Record, frozen=True):
    judge_model: str
    judge_version: str
    threshold: float
    miss_goal: float
    made_at: float
    available: int  # labelled cases
    chosen: int  # of those
    judged: int  # of those
    # The next three count seeded defects too.
    errors: dict[str, int]  # by reason
    over_budget: int
    not_tried: int  # because the judge kept failing
    outage: str | None  # why it did
    complete: bool  # all was asked, and the judge was there for nearly all of it
    overall: JudgeFindings
    services: dict[str, JudgeFindings]


class MistakeChange(Record, frozen=True):
    """One kind of mistake, on the cases that both judges gave a verdict on."""

    mistake: str
    of: int
    current: int
    candidate: int
    fixed: tuple[str, ...]  # case ids
    broken: tuple[str, ...]
    p: float  # McNemar's exact test, corrected for the number of kinds


class JudgeComparison(Record, frozen=True):
    current: CalibrationReport
    candidate: CalibrationReport
    changes: tuple[MistakeChange, ...]
    verdict: Literal["better", "worse", "mixed", "no clear difference", "inconclusive"]


class Progress(Record, frozen=True):
    done: int
    total: int  # it grows when the seeded defects are made


class CalibrationState(Record, frozen=True):
    judge_version: str | None  # in use now
    running: Progress | None
    report: CalibrationReport | None  # the one to show: a run that stopped early does not replace a complete one
    last_run: CalibrationReport | None  # of the run that was started last, once it has stopped
