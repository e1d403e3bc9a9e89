"""People's labels, and the golden set that they become."""

from typing import Literal

from sidecar.model.interaction import Interaction, Record, ToolCall

Difficulty = Literal["typical", "edge", "past_failure"]
UNREVIEWED = "unreviewed"  # the source of a flagged case that is exported before anyone has looked at it


class Label(Record, frozen=True):
    """What a person says of an answer, or what its `reviewers` settled on. A machine's score never goes in here."""

    bad: bool
    reviewers: tuple[str, ...] = ()
    scores: dict[str, float] = {}  # noqa: RUF012 - msgspec copies it
    category: str | None = None
    reference_answer: str | None = None
    notes: str | None = None


class GoldenCase(Record, frozen=True):
    id: str  # stable: the interaction's key, for a case from production
    interaction: Interaction  # its own copy; `output` is the observed answer, which may be a bad one
    label: Label | None = None  # on the observed answer; None if nobody has reviewed it
    reference_answer: str | None = None
    expected_tools: tuple[ToolCall, ...] | None = None
    category: str | None = None
    notes: str | None = None
    difficulty: Difficulty = "typical"
    criteria: tuple[str, ...] = ()  # empty means the judge's own
    known_failure: bool = False  # set by a person: the app is not yet expected to get this right
    source: str = "import"  # triage, audit, picked, import, or unreviewed
    created_at: float = 0.0
    retired: bool = False
    flagged_by: tuple[str, ...] = ()  # the checks that an unreviewed case failed

    @property
    def label_word(self) -> str | None:
        return None if self.label is None else "bad" if self.label.bad else "good"

    @property
    def words(self) -> str:
        """What a search looks through."""
        seen = self.interaction
        texts = (self.id, seen.trace_id, seen.input, seen.output, self.reference_answer, self.category, self.notes)
        return "\n".join(filter(None, texts)).casefold()

    @property
    def expected_answer(self) -> str | None:
        """A bad answer is never the expected one."""
        observed = self.interaction.output
        if self.label is None:
            return self.reference_answer
        if self.label.bad:
            unchanged = (self.reference_answer or "").split() == (observed or "").split()
            return None if unchanged else self.reference_answer
        return self.reference_answer or observed


class Selection(Record, frozen=True):
    """Which cases to list or export. None is any."""

    service: str | None = None
    category: str | None = None
    label: Literal["good", "bad", "none"] | None = None
    difficulty: Difficulty | None = None
    since: float | None = None
    until: float | None = None  # not included
    search: str | None = None
    retired: bool | None = False

    def admits(self, case: GoldenCase) -> bool:
        """For cases that are not in the store."""
        wanted = (self.service, self.category, self.label, self.difficulty, self.retired)
        found = (case.interaction.service, case.category, case.label_word or "none", case.difficulty, case.retired)
        return (
            all(want in (None, value) for want, value in zip(wanted, found, strict=True))
            and all(word in case.words for word in (self.search or "").casefold().split())
            and (self.since is None or case.created_at >= self.since)
            and (self.until is None or case.created_at < self.until)
        )


class GoldenImport(Record, frozen=True):
    added: int
    updated: int
    unchanged: int
    unreviewed: int  # rows that were exported as unreviewed and still have no label or reference: left out
    unlabelled: int  # new cases with an answer, but no label or reference to say what is expected
    ignored_columns: tuple[str, ...]
    version: str
    notes: tuple[str, ...] = ()  # on rows that were passed over


class Balance(Record, frozen=True):
    """What the set is made of, and what it lacks."""

    version: str
    cases: int
    retired: int
    with_expected_answer: int
    labels: dict[str, int]
    difficulties: dict[str, int]
    advised_shares: dict[str, float]  # of each difficulty
    categories: dict[str, int]
    services: dict[str, int]
    sources: dict[str, int]
    advice: tuple[str, ...]


def calls_that_worked(interaction: Interaction) -> tuple[ToolCall, ...] | None:
    """The tools to expect where the observed answer was good."""
    return tuple(ToolCall(call.name, call.arguments) for call in interaction.tool_calls if not call.error) or None
