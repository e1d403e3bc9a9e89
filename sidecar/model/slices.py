"""Tables by slice, and comparisons of two slices."""

from math import floor, log10
from typing import Literal, NamedTuple

from msgspec import Struct, field

from sidecar.model.figures import Estimate
from sidecar.model.interaction import SIGNALS

OTHER_VALUES = "(other)"  # stands for the rarest values of a dimension that has too many
USAGE = {"latency": 0.05, "tokens": 10.0, "tool_calls": 0.1, "cost": 0.0}  # each with the least change that can matter
MIN_CHANGE = 0.2  # of a score

Standing = Literal["better", "worse", "same", "undecided"]


class SliceFigure(NamedTuple):
    """Something of which a slice has a mean."""

    kind: Literal["score", "flagged", "complaints", "check", "signal"]
    name: str

    @property
    def worse(self) -> int:
        """The direction in which it is worse."""
        return -1 if self.kind == "score" else SIGNALS.get(self.name, 1) if self.kind == "signal" else 1

    @property
    def scale(self) -> tuple[float, float] | None:
        return (1, 5) if self.kind == "score" else None if self.kind == "signal" and self.name in USAGE else (0, 1)

    def tolerance(self, level: float, min_change: float = MIN_CHANGE) -> float:
        """A change from `level` that is no larger than this does not matter."""
        if self.kind == "score":
            return min_change
        if self.kind == "signal":
            return max(USAGE[self.name], level / 5) if self.name in USAGE else 0.05
        return max(0.01, level / 5)


FLAGGED = SliceFigure("flagged", "flagged")
COMPLAINED = SliceFigure("complaints", "complaints")


def written(kind: str, name: str, value: float | None, sign: str = "") -> str:
    """A figure in its unit. A `sign` of "+" is for a difference."""
    if value is None:
        return "-"
    if kind not in ("score", "signal"):
        return f"{value:{sign}z.{2 if 0 < abs(value) < 0.001 else 1}%}"
    if kind == "signal" and name == "cost":
        digits = 2 if abs(value) >= 1 or not value else min(8, 2 - floor(log10(abs(value))))
        return f"{'-' if value < 0 else sign}${abs(value):,.{digits}f}"
    form = {"latency": "{:,.2f} s", "tokens": "{:,.0f}"}.get(name if kind == "signal" else "", "{:.2f}")
    return form.replace(":", f":{sign}z").format(value)


class SliceScore(Struct, frozen=True):
    value: float
    lower: float
    upper: float
    verdicts: int


class StandOut(Struct, frozen=True):
    """A figure in which a slice is surely worse than the rest of the traffic, by enough to matter."""

    slice: dict[str, str]
    kind: str
    name: str
    value: float
    rest: float
    answers: int
    size: float  # the gap, in tolerances


class TrendStep(Struct, frozen=True):
    at: int
    answers: int
    flagged_ratio: float | None
    score: float | None  # the mean over all criteria


class SliceRow(Struct, frozen=True):
    slice: dict[str, str]  # "" is no value
    answers: int
    flagged_ratio: float | None
    flagged: Estimate
    scores: dict[str, SliceScore]
    checks: dict[str, float]  # of the answers on which it ran, the share that failed
    checked: dict[str, int]  # the answers on which each check ran
    complaints: int
    signals: dict[str, float]  # means, and the mean cost
    total_cost: float | None
    stands_out: list[StandOut]
    trend: list[TrendStep]


class SliceTable(Struct, frozen=True):
    service: str
    by: tuple[str, ...]
    where: dict[str, str]
    since: float = field(name="from")  # what was counted, which may be more than what was asked for
    until: float = field(name="to")
    rows: list[SliceRow]
    total_rows: int
    all: SliceRow | None
    trend_step: int
    notes: list[str]


class ComparedFigure(Struct, frozen=True):
    name: str
    kind: str
    a: float | None
    b: float | None
    difference: float | None  # b less a
    lower: float | None
    upper: float | None
    tolerance: float
    verdict: Standing
    # One that `decides` must be settled before B passes. One that `guards` can only make it worse.
    role: Literal["decides", "guards", "shown"]
    count_a: int
    count_b: int

    @property
    def is_of_interest(self) -> bool:
        """Not a check that never failed, complaints that never came, or the like."""
        return bool(self.a or self.b) or (self.kind == "flagged" and bool(self.count_a or self.count_b))

    def written(self, value: float | None, sign: str = "") -> str:
        return written(self.kind, self.name, value, sign)


class SideExample(Struct, frozen=True):
    trace_id: str
    input: str | None
    output: str | None


class ComparedSide(Struct, frozen=True):
    value: str
    answers: int
    verdicts: int
    first_at: float | None
    last_at: float | None
    examples: list[SideExample]


class MoreTraffic(Struct, frozen=True):
    """About what a decision takes, if the figures stay as they are."""

    answers_a: int
    answers_b: int
    seconds: float | None  # at the pace so far; None if one side has stopped


class MixWarning(Struct, frozen=True):
    dimension: str
    figure: str | None
    like_for_like: float | None  # the difference within the same values; None if the sides share too few
    text: str


class LiveComparison(Struct, frozen=True):
    service: str
    by: str
    where: dict[str, str]
    verdict: Standing
    summary: str
    since: float = field(name="from")
    until: float = field(name="to")
    together: bool  # whether this is the period in which both ran
    a: ComparedSide
    b: ComparedSide
    figures: list[ComparedFigure]
    needs: MoreTraffic | None
    mix: list[MixWarning]
    notes: list[str]
