"""CSV, for a spreadsheet: the fields of our JSONL that people read and edit.

Open it in a spreadsheet, and read it back with `sidecar golden import`. It has the fields that people read, with lists
as JSON. Text that a spreadsheet would run as a formula gets an apostrophe in front, which the import removes. Excel
cannot hold a cell of over 32,767 characters.
"""

from collections.abc import Sequence

from exporters.cells import csv_bytes
from sidecar.model.golden import GoldenCase, flatten

_COLUMNS = (
    *("id", "service", "input", "output", "label", "reference_answer", "category", "difficulty", "notes", "history"),
    *("contexts", "expected_tools", "criteria", "known_failure", "retired", "scores", "reviewers", "tool_calls"),
    *("system_prompt", "error", "model", "source", "flagged_by", "created_at", "trace_id"),
)


def write(cases: Sequence[GoldenCase]) -> bytes:
    return csv_bytes(_COLUMNS, ([row.get(column) for column in _COLUMNS] for row in map(flatten, cases)))
