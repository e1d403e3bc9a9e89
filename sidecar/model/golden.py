"""People's labels, the golden cases that they become, and a case as one flat row: the shape of our JSONL and API.

In JSONL and in the API, a case is one flat object. It has [the columns of a log file](#log-files), such as `input`,
`output`, `history` and `contexts`, and the fields below. `output` is the answer that the app gave, which may be a bad
one.

```json
{"id": "returns-1", "input": "Can I return it?", "output": "No.", "label": "bad", "reference_answer": "Yes."}
```

Field | Meaning
- `id` | It never changes. For a case from production, it is the trace id and the id of the answering span.
- `label`, `reviewers` | What people said of `output` (`good`, `bad` or null), and who said so.
- `scores` | People's scores from 1 to 5, as in `{"accuracy": 4}`. The scores of several reviewers are averaged.
- `reference_answer` | What the app should say.
- `expected_tools` | The calls that the app should make, each with `name` and `arguments`. `[]` expects no call, and
  null allows any. The label `good` fills in the calls that worked, and a later `bad` removes them again.
- `category`, `notes` | The kind of failure or question, and free text.
- `difficulty` | A review sets `past_failure` for a bad answer, `edge` for a good answer that was flagged, and otherwise
  `typical`.
- `criteria` | The criteria that the gate scores. If it is empty, the gate uses those of the judge.
- `known_failure` | True if you do not yet expect the app to get this case right.
- `retired` | A retired case is kept, but is left out of exports, counts and calibration.
- `source`, `created_at` | How the case came in (`triage`, `audit`, `picked` or `import`), and when.
- `flagged_by` | The checks that failed. Only cases from `export --unreviewed` have it, and their `source` is
  `unreviewed`.

The **expected answer** of a case is its reference answer, or else its `output` if that is labelled good. A bad answer
is never the expected one. The **version** of a golden set is a hash of what its cases say, in any order.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, Literal

import msgspec

from sidecar.model.interaction import Interaction, Record, ToolCall

Difficulty = Literal["typical", "edge", "past_failure"]
UNREVIEWED = "unreviewed"  # the source of a flagged case that is exported before anyone has looked at it
PROMPTS = ("prompt", "system_prompt")  # an app makes these from the question, the history and the retrieved texts

_LABEL_FIELDS = ("reviewers", "scores")
# Fields of an interaction that no case keeps, since they say nothing of what is right.
_OF_THE_TRACE: dict[str, Any] = {"unsure": False, "how_read": None, "cost": None}


class Label(Record, frozen=True):
    """What a person says of an answer, or what its `reviewers` settled on. A machine's score never goes in here."""

    bad: bool
    reviewers: tuple[str, ...] = ()
    scores: dict[str, float] = {}  # noqa: RUF012 - msgspec copies it
    category: str | None = None
    reference_answer: str | None = None
    notes: str | None = None

    @property
    def word(self) -> str:
        return "bad" if self.bad else "good"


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
    scores: dict[str, float] = {}  # noqa: RUF012 - only while it has no label to hold them

    @property
    def label_word(self) -> str | None:
        return self.label.word if self.label else None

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
    has_expected: bool | None = None  # False finds the cases that need a reference answer

    def admits(self, case: GoldenCase) -> bool:
        """For cases that are not in the store."""
        wanted = (self.service, self.category, self.label, self.difficulty, self.retired)
        found = (case.interaction.service, case.category, case.label_word or "none", case.difficulty, case.retired)
        return (
            all(want in (None, value) for want, value in zip(wanted, found, strict=True))
            and self.has_expected in (None, case.expected_answer is not None)
            and all(word in case.words for word in (self.search or "").casefold().split())
            and (self.since is None or case.created_at >= self.since)
            and (self.until is None or case.created_at < self.until)
        )


class FieldChange(Record, frozen=True):
    case_id: str
    question: str  # the start of it
    field: str
    old: Any
    new: Any
    who: str | None = None  # gave it the old value


class GoldenImport(Record, frozen=True):
    added: int
    updated: int
    unchanged: int
    unreviewed: int  # rows that were exported as unreviewed and still have no label or reference: left out
    unlabelled: int  # new cases with an answer, but no label or reference to say what is expected
    ignored_columns: tuple[str, ...]
    version: str
    notes: tuple[str, ...] = ()  # on rows that were passed over
    batch: str | None = None  # to undo it by; None if nothing changed, and in a preview
    plan: str = ""  # the same while the import would do the same
    added_to: dict[str, int] = {}  # noqa: RUF012 - by service
    changed_fields: dict[str, int] = {}  # noqa: RUF012 - in how many cases each changes
    new_questions: tuple[str, ...] = ()  # the first few
    changes: tuple[FieldChange, ...] = ()  # the first few, beginning with those to what people wrote here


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


CaseFields = dict[str, Any]

_CASE_FIELDS = tuple(name for name in GoldenCase.__struct_fields__ if name not in ("interaction", "label"))
FIELDS = frozenset((*_CASE_FIELDS, "label", *_LABEL_FIELDS, *Interaction.__struct_fields__)) - {*_OF_THE_TRACE}


def _without_trace(case: GoldenCase) -> GoldenCase:
    return msgspec.structs.replace(case, interaction=msgspec.structs.replace(case.interaction, **_OF_THE_TRACE))


def flatten(case: GoldenCase) -> CaseFields:
    """What people read comes first and is always there. Any other field is left out while it has its default."""
    rest = msgspec.to_builtins(_without_trace(case))
    interaction, label = rest.pop("interaction"), rest.pop("label", {})
    row = {
        "id": case.id,
        "service": case.interaction.service,
        "input": case.interaction.input,
        "output": case.interaction.output,
        "label": case.label_word,
        "reference_answer": case.reference_answer,
        "category": case.category,
        "difficulty": case.difficulty,
        "history": interaction.get("history", ()),
        "contexts": case.interaction.contexts,
        "expected_tools": rest.get("expected_tools"),
        "criteria": case.criteria,
        "source": case.source,
    }
    row |= rest | {name: label[name] for name in _LABEL_FIELDS if name in label}
    if case.created_at:
        row["created_at"] = datetime.fromtimestamp(case.created_at, UTC).isoformat().replace("+00:00", "Z")
    else:
        row.pop("created_at", None)
    ids = {name: value for name in ("trace_id", "span_id") if (value := interaction.pop(name))}
    return {**row, **interaction, **ids}


def unflatten(row: CaseFields) -> GoldenCase:
    """None stands for a field's default. Raises ValueError, with the name of the field, for a bad value."""
    given = {name: value for name, value in row.items() if value is not None}
    word = given.pop("label", None)
    if word not in (None, "good", "bad"):
        raise ValueError("label must be good, bad or null")
    try:
        if "created_at" in given:
            given["created_at"] = msgspec.convert(given["created_at"], datetime).timestamp()
        label = {name: given[name] for name in _LABEL_FIELDS if name in given} | {"bad": word == "bad"}
        given["label"] = word and msgspec.convert(label, Label, strict=False)
        if word:
            given.pop("scores", None)
        given["interaction"] = msgspec.convert({"trace_id": "", "span_id": ""} | given, Interaction, strict=False)
        case = msgspec.convert(given, GoldenCase, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`$.", "`")) from None
    # A review form starts its reference from the observed answer, and a bad one left as it was is no reference.
    return msgspec.structs.replace(case, reference_answer=case.expected_answer) if word == "bad" else case


def digest(case: GoldenCase) -> str:
    """Of what the case says, and not of when or how it came in."""
    # Stored digests include the zero, which msgspec would leave out if it were the very object that is the default.
    content = msgspec.structs.replace(_without_trace(case), created_at=float("0"), source="import")
    return sha256(msgspec.json.encode(content, order="deterministic")).hexdigest()[:32]


def version_of(digests: Iterable[str]) -> str:
    return sha256("".join(sorted(digests)).encode()).hexdigest()[:12]
