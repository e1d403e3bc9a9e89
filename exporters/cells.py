"""CSV that a spreadsheet opens as text."""

import csv
import io
from collections.abc import Iterable, Sequence

import msgspec

from sidecar.model.text import escape_formula


def _cell(value: object) -> object:
    if isinstance(value, bool | list | tuple | dict):
        return msgspec.json.encode(value).decode()
    return escape_formula(value) if isinstance(value, str) else value


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """None is a blank cell, and lists and dicts are JSON. The byte order mark tells Excel that this is UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, header))
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")
