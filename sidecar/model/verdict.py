"""What the judge says, and the results that leave for the user's tracing back end."""

from sidecar.model.interaction import Failure, Record, Stored


class Score(Record, frozen=True):
    """One criterion. `start` and `end` place `quote`, the worst passage, in the answer if it is found there."""

    value: float  # 1 to 5
    reason: str = ""
    quote: str = ""
    start: int | None = None
    end: int | None = None
    failed: bool = False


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

    reason: str  # one of metrics.JUDGE_ERRORS, or "budget", "no_judge" or "no_content"
    detail: str = ""


class Judged(Record, frozen=True):
    """The end of one judge job."""

    stored: Stored
    result: Verdict | NoVerdict
    weight: float | None  # 1/p, final; None if the case was not drawn, which keeps it out of every estimate


class Scored(Record, frozen=True):
    """A stored verdict on drawn traffic, without its text. Ids grow in the order of commits."""

    id: int
    interaction_id: int
    received_at: float
    service: str
    version: str
    weight: float
    scores: dict[str, float]
    failed: bool
    slices: dict[str, str]  # Interaction.slices
    question: int  # Interaction.question_hash


class ScoreEstimate(Record, frozen=True):
    """The mean score of a service's traffic from `since` on, with its 95% interval."""

    service: str
    criterion: str
    value: float
    lower: float
    upper: float
    verdicts: int
    since: float
    version: str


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
