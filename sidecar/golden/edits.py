"""How a person's changes reach a golden case."""

from typing import Any

from msgspec.structs import replace

from sidecar.masking.masker import Masker
from sidecar.model.golden import GoldenCase
from sidecar.model.golden_row import CaseFields, flatten, unflatten
from sidecar.model.interaction import Checked, Interaction, Message, ToolCall
from sidecar.store.golden import StoredCase


def calls_that_worked(interaction: Interaction) -> tuple[ToolCall, ...] | None:
    """The tools to expect where the observed answer was good."""
    return tuple(ToolCall(call.name, call.arguments) for call in interaction.tool_calls if not call.error) or None


def masked(case: GoldenCase, masker: Masker) -> GoldenCase:
    """All of the text goes through as one interaction, so that a value has the same placeholder in the reference."""
    seen, expected = case.interaction, case.expected_tools or ()
    texts = (case.reference_answer, case.category, case.notes)
    history = (*seen.history, *(Message("assistant", text or "") for text in texts))
    whole = masker.mask(Checked(replace(seen, history=history, tool_calls=seen.tool_calls + expected))).interaction
    turns, calls = len(seen.history), len(seen.tool_calls)
    reference, category, notes = (turn.content or None for turn in whole.history[turns:])
    return replace(
        case,
        interaction=replace(whole, history=whole.history[:turns], tool_calls=whole.tool_calls[:calls]),
        expected_tools=case.expected_tools and whole.tool_calls[calls:],
        reference_answer=reference,
        category=category,
        notes=notes,
    )


def _same(old: Any, new: Any) -> bool:
    """A spreadsheet changes line ends, and cannot tell empty text from none."""
    if isinstance(old, str | None) and isinstance(new, str | None):
        return (old or "").replace("\r\n", "\n").strip() == (new or "").replace("\r\n", "\n").strip()
    return bool(old == new)


def changed(old: StoredCase, fields: CaseFields, masker: Masker) -> StoredCase:
    """`old` itself if the fields change nothing. Raises ValueError."""
    before = flatten(old.case)
    changes = {name: value for name, value in fields.items() if not _same(before.get(name), value)}
    row = before | changes | {name: before.get(name) for name in ("source", "created_at")}
    row["service"] = row["service"] or before["service"]
    if row["label"] is None and changes.get("scores") and "label" not in changes:
        raise ValueError("scores need a label, good or bad, beside them")
    case = unflatten(row)
    if changes.get("label") == "bad" and case.expected_tools == calls_that_worked(case.interaction):
        case = replace(case, expected_tools=None)  # they were expected only because the answer was thought good
    if case != old.case:
        case = masked(case, masker)
    if case == old.case:
        return old
    after = flatten(case)
    edited = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
    return StoredCase(case, old.edited | edited)
