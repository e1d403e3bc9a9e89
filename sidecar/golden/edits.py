"""How a person's changes reach a golden case."""

from typing import Any

from msgspec.structs import replace

from sidecar.masking.masker import Masker
from sidecar.model.golden import calls_that_worked
from sidecar.model.golden_row import CaseFields, flatten, unflatten
from sidecar.store.golden import StoredCase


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
        case = masker.case(case)
    if case == old.case:
        return old
    after = flatten(case)
    edited = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
    return StoredCase(case, old.edited | edited)
