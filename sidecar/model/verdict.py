"""What the judge says, and the results that leave for the user's tracing back end."""

from sidecar.model.figures import Estimate
from sidecar.model.interaction import Failure, Record, Stored


class Score(Record, frozen=True):
    """One criterion. `start` and `end` place `quote`, the worst passage, in the answer if it is found there."""

    value: float  # 1 to 5
    reason: str = ""
    quote: str = ""
    start: int | None = None
    end: int | None = None
    failed: bool = False


def values_of(scores: dict[str, Score]) -> dict[str, float]:
    return {name: score.value for name, score in scores.items()}


class Verdict(Record, frozen=True):
    scores: dict[str, Score]
    failed: bool
    version: str  # of the judge; scores of different versions are never mixed
    split: bool = False  # the calls of a consensus disagreed on pass or fail
    cut: tuple[str, ...] = ()  # the fields that were shortened to fit the judge's input
    withheld: tuple[str, ...] = ()  # criteria that applied but were not scored, since their evidence was cut

    @property
    def mean(self) -> float:
        return sum(score.value for score in self.scores.values()) / len(self.scores)


class NoVerdict(Record, frozen=True):
    """An error is not a score."""

    reason: str  # one of losses.JUDGE_ERRORS, or "budget", "no_judge" or "no_content"
    detail: str = ""


class Judged(Record, frozen=True):
    """The end of one judge job."""

    stored: Stored
    result: Verdict | NoVerdict
    weight: float | None  # 1/p, final; None if the case was not drawn, which keeps it out of every estimate


class ScoreEstimate(Estimate, frozen=True):
    """The mean score of a service's traffic from `since` on."""

    value: float
    service: str
    criterion: str
    verdicts: int
    since: float


class Evaluation(Record, frozen=True):
    """The checks' results, or else a verdict. It leaves the interaction behind, so that a backlog stays small."""

    trace_id: str
    span_id: str
    service: str
    response_id: str | None
    at: float
    passed: tuple[str, ...] = ()
    failures: tuple[Failure, ...] = ()
    verdict: Verdict | None = None
