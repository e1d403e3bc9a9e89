"""The shapes of the bodies and replies that handlers treat as plain dicts, for the API's description.

A test holds real replies against them. Their docstrings are shown to users.
"""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import Meta

from sidecar.model.golden import Difficulty
from sidecar.model.incident import Incident, Quote
from sidecar.model.interaction import Failure, Interaction
from sidecar.model.review import State, TraceReview, Trust

# msgspec has no union of records that carry no tag.
_RESULTS = [{"$ref": f"#/components/schemas/{name}"} for name in ("Verdict", "NoVerdict")]


class ErrorReply(TypedDict):
    """Says what went wrong, in words for a person."""

    detail: str


class HeldAnswer(Interaction, frozen=True, kw_only=True):
    """An answer with what the checks and the judge made of it."""

    received_at: float
    flagged: bool
    risk: float
    passed: list[str]
    failures: list[Failure]
    verdict: Annotated[Any, Meta(extra_json_schema={"anyOf": [*_RESULTS, {"type": "null"}]})]


class HeldTrace(TypedDict):
    trace_id: str
    interactions: list[HeldAnswer]
    review: TraceReview


class IncidentReply(Incident, frozen=True, kw_only=True):
    """All the alarms of one event, with one explanation."""

    terms: list[str]


class IncidentInFull(IncidentReply, frozen=True, kw_only=True):
    """An incident with masked excerpts of the answers behind it."""

    quotes: list[Quote]


class AnswerCase(TypedDict):
    case_id: str
    state: State
    bad: bool | None


class AnswerRow(TypedDict):
    id: str
    trace_id: str
    span_id: str
    received_at: float
    service: str
    input: str | None
    output: str | None
    error: str | None
    left_out: str | None
    user_id: str | None
    conversation_id: str | None
    slices: dict[str, str]
    flagged: bool
    failed_checks: list[str]
    verdict: Literal["pass", "fail", "none"]
    scores: dict[str, float]
    signals: dict[str, float | None]
    feedback: Literal["positive", "negative"] | None
    case: AnswerCase | None


class AnswerPage(TypedDict):
    answers: list[AnswerRow]
    next: str | None
    searched: float


class FeedbackReceipt(TypedDict):
    trace_id: str
    matched: bool


class TrustByService(TypedDict):
    services: list[Trust]


class GoldenEdit(TypedDict, total=False):
    """The fields of a golden case that can be changed."""

    service: Annotated[str, Meta(description="Names the service that the case belongs to.")]
    input: Annotated[str | None, Meta(description="Holds the question.")]
    history: Annotated[list[dict[str, Any]] | None, Meta(description="Holds the earlier turns, as chat messages.")]
    contexts: Annotated[list[str] | None, Meta(description="Holds the sources.")]
    label: Annotated[Literal["good", "bad"] | None, Meta(description="Says what people thought of the app's answer.")]
    scores: Annotated[dict[str, float] | None, Meta(description="Gives people's scores from 1 to 5, by criterion.")]
    reference_answer: Annotated[str | None, Meta(description="Says what the app should answer.")]
    expected_tools: Annotated[
        list[dict[str, Any]] | None,
        Meta(description="Lists the expected calls, with `name` and `arguments`. `[]` expects none, and null any."),
    ]
    category: Annotated[str | None, Meta(description="Names the kind of failure or question.")]
    notes: Annotated[str | None, Meta(description="Holds free text.")]
    difficulty: Annotated[Difficulty | None, Meta(description="Says how hard the case is.")]
    criteria: Annotated[list[str] | None, Meta(description="Lists what the gate scores. `[]` takes the judge's own.")]
    known_failure: Annotated[bool, Meta(description="Is true if the app is not yet expected to get it right.")]
    retired: Annotated[bool, Meta(description="Is true to leave the case out of exports, counts and calibration.")]


class GoldenRow(GoldenEdit):
    """A golden case. The other fields of its answer, such as `model` and `tool_calls`, follow if they have a value."""

    id: str
    output: str | None
    expected_answer: str | None
    source: str
    created_at: NotRequired[str]
    reviewers: NotRequired[list[str]]
    revision: NotRequired[int]
    notice: NotRequired[str | None]


class GoldenPage(TypedDict):
    total: int
    cases: list[GoldenRow]


class HistoryEntry(TypedDict):
    revision: int
    how: Literal["review", "edit", "import", "restore", "undo"]
    who: str | None
    at: float
    batch: str | None
    added: bool
    before: dict[str, Any]
    after: dict[str, Any]


class ExportSize(TypedDict):
    cases: int
    left_out: int
    needs: str


class BulkResult(TypedDict):
    changed: int
    batch: str | None


class UndoResult(TypedDict):
    removed: int
    restored: int
    kept: int
