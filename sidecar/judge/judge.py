"""What a judge is: an interaction goes in, and a verdict comes out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sidecar.config.judge import CRITERION_THRESHOLD, JudgeSettings
from sidecar.judge.calls import CallError, Meter, with_retries
from sidecar.judge.rubrics import Rubric, known_rubrics, no_such_rubric
from sidecar.model.errors import UserError
from sidecar.model.interaction import Interaction
from sidecar.model.verdict import NoVerdict, Verdict

T = TypeVar("T")

HOW_TO_NAME = (
    "Set judge.model in sidecar.toml, or SIDECAR_JUDGE__MODEL, with judge.api_key for a hosted model "
    "and judge.base_url for any server but OpenAI's."
)


@dataclass(frozen=True)
class OpenQuestion(Generic[T]):
    """Something other than a score, such as which of two answers is better. The reply is one JSON object."""

    instructions: str
    schema: dict[str, Any]
    read: Callable[[dict[str, Any]], T]  # raises UnreadableError
    model: str | None = None  # another one on the judge's server
    vary: bool = False  # the same question may get another reply


def or_no_verdict(attempt: Callable[[], T]) -> T | NoVerdict:
    try:
        return with_retries(attempt)
    except CallError as error:
        return NoVerdict(error.reason, error.detail)


class Judge(ABC):
    """Safe to share between threads. The rubrics and the rule for failing are the same for every kind of judge."""

    version: str  # scores of different versions are never mixed
    place: str  # where the text goes

    def __init__(self, settings: JudgeSettings) -> None:
        if settings.model is None:
            raise UserError(f"No judge is named. {HOW_TO_NAME}")
        self.settings = settings
        self.model = settings.model
        self.known = known_rubrics(settings)  # any of these may be asked for by name
        self.rubrics = {name: self.known[name] for name in settings.criteria}
        self.turn_criteria = tuple(name for name, rubric in self.rubrics.items() if not rubric.of_conversation)
        self.conversation_criteria = tuple(name for name, rubric in self.rubrics.items() if rubric.of_conversation)

    @abstractmethod
    def attempt(
        self, interaction: Interaction, criteria: Sequence[str], reference: str | None, meter: Meter
    ) -> Verdict | NoVerdict:
        """Raises CallError, and leaves any retry to the caller."""

    @abstractmethod
    def ask(self, question: OpenQuestion[T], fields: dict[str, Any]) -> T | NoVerdict:
        """Blocks, and retries passing faults. `fields` are shown as data."""

    @abstractmethod
    def version_with(self, criteria: Sequence[str]) -> str:
        """The version of verdicts that also use these criteria. Thresholds move no score, so they are left out."""

    @abstractmethod
    def probe(self) -> CallError | None:
        """What is sure to be wrong, if that can be found out for free."""

    @abstractmethod
    def wrote(self, model: str | None) -> bool:
        """Whether the answers of `model` are the judge's own."""

    def assess(
        self,
        interaction: Interaction,
        *,
        criteria: Sequence[str] = (),
        reference: str | None = None,
        meter: Meter | None = None,
    ) -> Verdict | NoVerdict:
        """Blocks, and retries passing faults. By default, the criteria in use but for those of conversations."""
        return or_no_verdict(lambda: self.attempt(interaction, criteria, reference, meter or Meter()))

    def named(self, criteria: Sequence[str]) -> list[Rubric]:
        if unknown := [name for name in criteria if name not in self.known]:
            raise UserError(f"Bad criterion: {no_such_rubric(unknown[0], self.known)}")
        return [self.known[name] for name in criteria]

    def threshold_of(self, criterion: str) -> float:
        return self.settings.thresholds.get(criterion, CRITERION_THRESHOLD)

    def rank(self, scores: Mapping[str, float]) -> float:
        """The mean, or less than any threshold if one criterion fails the case by itself."""
        mean = sum(scores.values()) / len(scores)
        return mean - 5 if any(value < self.threshold_of(name) for name, value in scores.items()) else mean

    def fails(self, scores: Mapping[str, float]) -> bool:
        return self.rank(scores) < self.settings.threshold
