"""CSV, for a spreadsheet: the fields of our JSONL that people read and edit."""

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
