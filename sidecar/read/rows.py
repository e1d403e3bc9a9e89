"""The one streaming reader of users' JSONL, JSON and CSV files.

A file must be in UTF-8, and may be compressed as `.gz`. In Excel, save it as "CSV UTF-8".

Ending | Content
- `.jsonl`, `.ndjson` | One JSON object on each line.
- `.json` | A list of objects, alone or under a first key such as `data` or `rows`.
- `.csv`, `.tsv` | A header and rows, split by commas, semicolons, tabs or bars. Titles above the header, empty rows, a
  row of units and a row of totals are skipped. Write a list in a cell as JSON, or as pandas writes it.
"""

import csv
import io
import itertools
import json
import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any, BinaryIO, TextIO

from sidecar.model.errors import UserError
from sidecar.model.text import clean, unescape_formula

log = logging.getLogger(__name__)

Note = Callable[[str], object]
Rows = Iterator[tuple[int, dict[str, Any]]]

MAX_ROW_CHARS = 32 * 1024 * 1024
_HEADER_WITHIN = 30  # lines
_CHUNK = 256 * 1024
_DELIMITERS = ",;\t|"
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
# What `surrogateescape` makes of a byte that is not UTF-8, so that the message can name its line.
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_JSON = json.JSONDecoder(strict=False, parse_constant=lambda _: None)  # pandas and Python write NaN for "none"


_UNIT = re.compile(
    r"[(\[][^\W\d][^()\[\]]{0,15}[)\]]|[mµ]?s|secs?|(milli)?seconds?|min|tokens?|chars?|count|text|string|number|units?"
    r"|usd|eur|[%$€£¥-]",
    re.IGNORECASE,
)
_TOTAL = re.compile(
    r"((grand |sub-?)?total[es]?( g[eé]n[eé]?ral)?|sum|suma|summe|somme|average|mean|gesamt(ergebnis|summe)?|итого|"
    r"[合总小][计計])( ?\(.*\))?:?",
    re.IGNORECASE,
)
_FIGURE = re.compile(r"=[A-Z]+\(.*|[^\w\s]*\s?\d[\d\s.,']*\S{0,7}")


class TableRow(dict[str, Any]):
    """A row of a CSV file, in which every cell is text and a blank one is ""."""

    decimal_comma = False  # spreadsheets part cells with semicolons where numbers have commas


class NoHeaderError(UserError):
    """A CSV file has none of the expected columns."""


def read_rows(file: BinaryIO, name: str, expect: Collection[str] = (), note: Note = log.warning) -> Rows:
    """Yield each row with the line on which it starts. The ending of `name` gives the format.

    Keys come as `column_name` spells them, and the cells of a CSV file are strings. A CSV file's header is the
    first line that has one of the columns in `expect`, so titles above it do no harm. `note` is told of each row
    of units or totals, which is passed over.
    """
    ending = PurePath(name).suffix.lower()
    if ending not in (".jsonl", ".ndjson", ".json", ".csv", ".tsv"):
        raise UserError(f"{name}: the name must end in .jsonl, .ndjson, .json, .csv or .tsv.")
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape", newline="")
    try:
        if ending in (".csv", ".tsv"):
            yield from _csv_rows(_lines(text, name), name, {column_name(column) for column in expect}, note)
        else:
            yield from _JsonStream(text, name).rows()
    finally:
        if not file.closed:
            text.detach()  # the file stays the caller's


@contextmanager
def located(place: str) -> Iterator[None]:
    """Puts the file and line before what went wrong with a row."""
    try:
        yield
    except ValueError as error:
        raise UserError(f"{place}: {error}.") from None
    except (RecursionError, OverflowError):
        raise UserError(f"{place}: a value is nested too deeply, or a whole number is too large.") from None


def column_name(header: str) -> str:
    """Spell `Tool Calls`, `toolCalls` and `tool-calls` alike: `tool_calls`."""
    if header.isidentifier() and header.islower():
        return header
    return re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|[\s-]+", "_", header.strip().strip("\ufeff\u200b")).lower()


def _clean(value: Any, source: str) -> Any:
    """JSON can spell half a surrogate pair, which nothing downstream can encode."""
    if not _SURROGATE_ESCAPE.search(source):
        return value
    return json.loads(clean(json.dumps(value, ensure_ascii=False)))


def _require_utf8(text: str, name: str, line: int) -> None:
    bad = None if text.isascii() else _NOT_UTF8.search(text)
    if bad or (line == 1 and "\0" in text[:4]):
        line += text.count("\n", 0, bad.start()) if bad else 0
        raise UserError(f'{name}, line {line}: this is not UTF-8. Save the file as UTF-8 ("CSV UTF-8" in Excel).')


def _too_long(name: str, line: int) -> UserError:
    return UserError(f"{name}, line {line}: the row is longer than {MAX_ROW_CHARS:,} characters, or is never closed.")


def _lines(text: TextIO, name: str) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_ROW_CHARS), ""), 1):
        if len(line) == MAX_ROW_CHARS:
            raise _too_long(name, number)
        _require_utf8(line, name, number)
        yield line


def _find_header(top: list[str], name: str, expect: set[str]) -> tuple[int, str]:
    """The index of the header among the first lines, and the delimiter that it uses."""
    filled = [(index, line) for index, line in enumerate(top) if line.strip(_DELIMITERS + ' \r\n"')]
    best = (0, 0, 0, ",")
    for index, line in filled:
        if not expect and re.fullmatch(r'"?sep=."?\s*', line):
            continue
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:_CHUNK]], delimiter=delimiter, skipinitialspace=True))
            known = len(expect.intersection(map(column_name, cells))) if expect else 1
            if known:
                best = max(best, (known, -index, len(cells), delimiter), key=lambda found: found[:3])
        if best[0] >= min(2, len(expect)):
            break
    if not best[0]:
        index, line = filled[0]
        raise NoHeaderError(
            f"{name}, line {index + 1}: the header has none of these columns: {', '.join(sorted(expect))}. "
            f"The file starts with {line.strip()[:80]!r}."
        )
    return -best[1], best[3]


def _no_data(cells: list[str], filled: list[str], is_first: bool) -> str | None:
    if is_first and len(cells) > 1 and all(map(_UNIT.fullmatch, filled)):
        return "units"
    is_named = bool(_TOTAL.fullmatch(filled[0]))
    has_gaps = len(filled) < len(cells) if is_named else not is_first and not "".join(cells[:2]).strip()
    return "totals" if has_gaps and all(map(_FIGURE.fullmatch, filled[is_named:])) else None


def _csv_rows(lines: Iterator[str], name: str, expect: set[str], note: Note) -> Rows:
    csv.field_size_limit(MAX_ROW_CHARS)
    top = list(itertools.islice(lines, _HEADER_WITHIN))
    if not "".join(top).strip(_DELIMITERS + ' \r\n"'):
        return
    skipped, delimiter = _find_header(top, name, expect)
    padded = f"{delimiter} " in top[skipped]
    reader = csv.reader(
        itertools.chain(top[skipped:], lines), delimiter=delimiter, strict=True, skipinitialspace=padded
    )
    line = skipped + 1
    try:
        written = next(reader)
        header = [column_name(cell) for cell in written]
        if twice := [column for column, count in Counter(header).items() if column and count > 1]:
            raise UserError(f"{name}, line {line}: two columns are named {twice[0]}.")
        width = max(index for index, column in enumerate(header, 1) if column)
        line, is_first = skipped + reader.line_num + 1, True
        for cells in reader:
            filled = [cell for cell in map(str.strip, cells) if cell]
            if filled and (kind := _no_data(cells + [""] * (width - len(cells)), filled, is_first)):
                note(f"{name}, line {line}: passed over as a row of {kind}.")
            elif filled and cells != written:
                is_first = False
                if len(cells) < width or any(cells[len(header) :]):
                    raise UserError(
                        f"{name}, line {line}: the header has {width} columns and this row has {len(cells)}. "
                        f"A cell that holds {delimiter!r} or a line break needs double quotes around it."
                    )
                named = zip(header, cells, strict=False)
                row = TableRow(
                    {column: unescape_formula(cell).replace("\r\n", "\n") for column, cell in named if column}
                )
                row.decimal_comma = delimiter == ";"
                yield line, row
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f'{name}, line {line}: broken CSV ({error}). Close each quoted cell, and write a quote inside it as "".'
        ) from None


def _is_data_frame(value: dict[str, Any]) -> bool:
    by_row = all(type(column) is dict and column and all(map(str.isdecimal, column)) for column in value.values())
    return bool(value and by_row) or value.keys() in ({"columns", "index", "data"}, {"schema", "data"})


class _JsonStream:
    """Objects one after another, or in a list, or in a list under the only key of an object such as `data`."""

    _WRAPPER = re.compile(r'\{\s*"(?:data|rows|items|records|results|logs|examples)"\s*:\s*(?=\[\s*\{)')

    def __init__(self, text: TextIO, name: str) -> None:
        self._text, self._name = text, name
        self._buffer, self._at, self._line = "", 0, 1

    def rows(self) -> Rows:
        self._peek()
        wrapper = self._WRAPPER.match(self._buffer, self._at) if self._name.lower().endswith(".json") else None
        if wrapper:
            self._move(wrapper.end())
            yield from self._list()
            while self._peek() == ",":  # such as a count or a cursor
                for _ in ",:":
                    self._move(self._at + 1)
                    self._value()
                    self._peek()
            self._take("}")
        while opening := self._peek():
            if opening == "[":
                yield from self._list()
            else:
                yield self._row()

    def _list(self) -> Rows:
        self._take("[")
        while self._peek() != "]":
            yield self._row()
            if self._peek() != "]":
                self._take(",")
        self._take("]")

    def _row(self) -> tuple[int, dict[str, Any]]:
        line = self._line
        value = self._value()
        if not isinstance(value, dict):
            raise UserError(f'{self._name}, line {line}: each row must be a JSON object, such as {{"input": ...}}.')
        if _is_data_frame(value):
            raise UserError(f'{self._name}: this is a table in one object. In pandas, save it with orient="records".')
        return line, {column_name(key): cell for key, cell in value.items()}

    def _value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = _JSON.raw_decode(self._buffer, self._at)
                value = _clean(value, self._buffer[self._at : end])
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - 16
                if cut and self._read():
                    continue
                line = self._line + self._buffer.count("\n", self._at, error.pos)
                place = "" if line == self._line else f", noticed on line {line}"
                reason = error.msg.removesuffix(" at").removesuffix(" starting")
                found = self._buffer[error.pos : error.pos + 1]
                reason += f", found {found!r}" if found and reason.startswith("Expecting") else ""
                raise UserError(
                    f"{self._name}, line {self._line}: not valid JSON ({reason}{place}). "
                    "JSON has no comments, Markdown fences, single quotes or trailing commas."
                ) from None
            except (RecursionError, ValueError):
                raise UserError(f"{self._name}, line {self._line}: nested too deeply, or a number too long.") from None
            self._move(end)
            return value

    def _take(self, mark: str) -> None:
        if (found := self._peek()) != mark:
            instead = repr(found) if found else "the end of the file"
            raise UserError(f"{self._name}, line {self._line}: not valid JSON (expected {mark!r}, found {instead}).")
        self._move(self._at + 1)

    def _peek(self) -> str:
        """The next character that is not space; "" at the end."""
        while True:
            if space := _SPACE.match(self._buffer, self._at):
                self._move(space.end())
            if self._at < len(self._buffer) or not self._read():
                return self._buffer[self._at : self._at + 1]

    def _move(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _read(self) -> bool:
        rest = self._buffer[self._at :]
        if len(rest) >= MAX_ROW_CHARS:
            raise _too_long(self._name, self._line)
        more = self._text.read(max(_CHUNK, len(rest)))  # doubling keeps the retries on a long row linear
        if more:
            _require_utf8(more, self._name, self._line + rest.count("\n"))
            self._buffer, self._at = rest + more, 0
        return bool(more)
