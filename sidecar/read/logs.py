"""Log files, with an interaction on each row."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO

from sidecar.model.errors import UserError
from sidecar.model.interaction import Interaction
from sidecar.read.columns import by_field, cells_of, fields_of, interaction_of, unnested, with_mapping
from sidecar.read.rows import NoHeaderError, Rows, located, read_rows

_ANSWER_WITHIN = 1000  # lines


def read_log(
    file: BinaryIO, name: str, mapping: Mapping[str, str], slice_by: Sequence[str] = ()
) -> Iterator[tuple[str, Interaction]]:
    """Yield each row's id (its file and line, if it has none) and its interaction."""
    known = columns = with_mapping(mapping, slice_by)
    expect = [part for column in known["input"] + known["output"] for part in (column, column.split(".")[0])]
    keys: tuple[str, ...] | None = None
    unseen = by_field(mapping, slice_by)
    answered = False
    for line, row in _rows(file, name, expect):
        row = unnested(row)
        with located(f"{name}, line {line}"):
            if keys != tuple(row):  # rows mostly have the same columns, so the other fields are not looked for again
                keys, columns = tuple(row), {field: known[field] for field in (*cells_of(row, known), "prompt")}
            found = cells_of(row, columns)
            if found.keys().isdisjoint(("output", "history", "input")):
                raise ValueError(_no_column(row))
            fields = fields_of(row, found)
        interaction = interaction_of(fields | {"id": fields.get("id") or f"{name}:{line}"})
        answered = answered or "output" in fields
        if not answered and line > _ANSWER_WITHIN:
            break
        unseen = {field: path for field, path in unseen.items() if field not in found or found[field].value is None}
        yield interaction.span_id, interaction
    if keys is not None and not answered:
        raise UserError(f"{name}: {_no_column(dict.fromkeys(keys))}.")
    if keys is not None and unseen:
        raise UserError(f"{name}: no row has the column {min(unseen.values())}. The columns are {', '.join(keys)}.")


def _rows(file: BinaryIO, name: str, expect: list[str]) -> Rows:
    try:
        yield from read_rows(file, name, expect)
    except NoHeaderError as error:
        raise UserError(f"{error} Name your columns with --map input=COLUMN --map output=COLUMN.") from None


def _no_column(row: Mapping[str, Any]) -> str:
    return f"no column holds the answer. Name it with --map output=COLUMN; the columns are {', '.join(row)[:300]}"
