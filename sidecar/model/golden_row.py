"""A golden case as one flat row: the shape of our JSONL, of the API, and of edits."""

from collections.abc import Iterable
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

import msgspec

from sidecar.model.golden import GoldenCase, Label
from sidecar.model.interaction import Interaction

CaseFields = dict[str, Any]

_LABEL_FIELDS = ("reviewers", "scores")
_CASE_FIELDS = tuple(name for name in GoldenCase.__struct_fields__ if name not in ("interaction", "label"))
FIELDS = frozenset((*_CASE_FIELDS, "label", *_LABEL_FIELDS, *Interaction.__struct_fields__))


def flatten(case: GoldenCase) -> CaseFields:
    """What people read comes first and is always there. Any other field is left out while it has its default."""
    rest = msgspec.to_builtins(case)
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
        given["interaction"] = msgspec.convert({"trace_id": "", "span_id": ""} | given, Interaction, strict=False)
        case = msgspec.convert(given, GoldenCase, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`$.", "`")) from None
    # A review form starts its reference from the observed answer, and a bad one left as it was is no reference.
    return msgspec.structs.replace(case, reference_answer=case.expected_answer) if word == "bad" else case


def digest(case: GoldenCase) -> str:
    """Of what the case says, and not of when or how it came in."""
    content = msgspec.structs.replace(case, created_at=0.0, source="import")
    return sha256(msgspec.json.encode(content, order="deterministic")).hexdigest()[:32]


def version_of(digests: Iterable[str]) -> str:
    return sha256("".join(sorted(digests)).encode()).hexdigest()[:12]
