"""Reviewing in a spreadsheet: cases go out blind, and answers come back all together or not at all.

A sheet is a CSV file with one case in each row. Fill in these columns, and save it as "CSV UTF-8".

Column | What to write
- `verdict` | Your label: `good`, `bad` or `skip`. A row that you leave blank stays open.
- `score_CRITERION` | Optional: a score from 1 to 5.
- `category`, `reference_answer`, `notes` | Optional text.
- `reviewer` | Your name, if several people share the sheet.

Do not change `case_id`. When you import a sheet again, only the edited rows change, and a blank cell clears nothing.
Text that a spreadsheet would run as a formula has an apostrophe in front, which the import removes.
"""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

from sidecar.model.errors import UserError
from sidecar.model.golden import Label
from sidecar.model.interaction import Interaction, ToolCall
from sidecar.model.review import Review, SheetImport
from sidecar.model.text import clean
from sidecar.read.cells import VERDICTS, is_nothing, score
from sidecar.read.rows import read_rows
from sidecar.read.values import decoded
from sidecar.review import arbitration, inputs
from sidecar.review.queue import NOBODY
from sidecar.review.reviewing import Reviewing
from sidecar.store import cases, reviews
from sidecar.store.database import Tx

MAX_CASES = 1000
MAX_ROWS = 5000
_CELL_CHARS = 16_000  # Excel takes 32,767 UTF-16 units, and a character may be two
_TO_READ = ("service", "system_prompt", "history", "input", "contexts", "tool_calls", "output", "error")
_TO_FILL = ("category", "reference_answer", "notes")
_SCORE = "score_"
_SKIPS = ("skip", "s", "skipped")


class SheetRow(NamedTuple):
    place: str
    answer: Label | None  # None is a skip


class Sheet(NamedTuple):
    rows: dict[tuple[str, str], SheetRow]  # by case and reviewer
    blank: int
    ignored_columns: tuple[str, ...]


def _call(call: ToolCall) -> str:
    arguments = json.dumps(call.arguments, ensure_ascii=False)
    return f"{call.name}({arguments})\n{'failed' if call.error else 'result'}: {call.result or ''}"


def _readable(interaction: Interaction) -> Iterator[str]:
    """The cells of _TO_READ."""
    interaction = decoded(interaction)
    cut = interaction.how_read.history_cut if interaction.how_read else 0
    history = [f"[{cut:,} earlier messages were not kept]"] if cut else []
    history += (
        _call(ToolCall(one.tool, one.arguments, one.content)) if one.tool else f"{one.role}: {one.content}"
        for one in interaction.history
    )
    laid_out = {
        "history": history,
        "contexts": (f"[{number}] {text}" for number, text in enumerate(interaction.contexts or (), 1)),
        "tool_calls": map(_call, interaction.tool_calls),
    }
    for column in _TO_READ:
        text = clean("\n\n".join(laid_out[column]) if column in laid_out else getattr(interaction, column) or "")
        rest = len(text) - _CELL_CHARS
        yield text if rest <= 0 else f"{text[:_CELL_CHARS]}\n[{rest:,} more characters do not fit in a cell]"


def export(
    tx: Tx, reviewing: Reviewing, reviewer: str | None, service: str | None, count: int, now: float
) -> tuple[list[str], list[list[str]]]:
    """The header and the rows. The cases are held for the sheet, so the same call gives them again."""
    if not 1 <= count <= MAX_CASES:
        raise UserError(f"A sheet takes 1 to {MAX_CASES:,} cases.")
    name = inputs.reviewer_name(reviewer or NOBODY)
    held = reviewing.queue.assign(tx, name, service, count, now, sheet=True)
    to_fill = ["verdict", *(_SCORE + criterion for criterion in reviewing.criteria), *_TO_FILL]
    rows = []
    for case in sorted(held, key=lambda case: case.id):  # the order of the queue would tell the lanes apart
        content = _readable(cases.evidence(tx, case.id).interaction)
        rows.append([case.id, *content, *[""] * len(to_fill), name if reviewer else ""])
    return ["case_id", *_TO_READ, *to_fill, "reviewer"], rows


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error} Nothing was imported.") from None


def _cell(value: Any) -> str:
    return "" if value is None else str(value).strip()


def _score(column: str, cell: str) -> float:
    try:
        return score(cell)
    except ValueError:
        raise UserError(f"{column} is {cell[:40]!r}, and must be a number from 1 to 5.") from None


def _answer(cells: dict[str, str]) -> Label | None:
    verdict = cells["verdict"].lower()
    if verdict in _SKIPS:
        return None
    if not verdict:
        raise UserError("The row is partly filled in, but has no verdict. Write good, bad or skip.")
    if verdict not in VERDICTS:
        raise UserError(f"The verdict is {cells['verdict'][:40]!r}, and must be good, bad or skip.")
    scores = {
        column.removeprefix(_SCORE): _score(column, cell)
        for column, cell in cells.items()
        if column.startswith(_SCORE) and not is_nothing(cell)
    }
    return inputs.answer(Label(VERDICTS[verdict] == "bad", (), scores, *map(cells.get, _TO_FILL)))


def read(file: BinaryIO, name: str, reviewer: str | None) -> Sheet:
    """`reviewer` is for the rows that name none."""
    rows: dict[tuple[str, str], SheetRow] = {}
    blank = 0
    ignored: set[str] = set()
    for count, (line, written) in enumerate(read_rows(file, name, ("case_id", "verdict")), 1):
        if count > MAX_ROWS:
            raise UserError(f"{name} has more than {MAX_ROWS:,} rows. Split it.")
        with _at(place := f"{name}, line {line}"):
            if missing := [column for column in ("case_id", "verdict") if column not in written]:
                raise UserError(f"There is no column {missing[0]}. Start from `sidecar reviews export`.")
            cells = {column: _cell(value) for column, value in written.items() if column not in _TO_READ}
            filled = {column for column, cell in cells.items() if cell} - {"case_id", "reviewer"}
            answers = {column for column in filled if column in ("verdict", *_TO_FILL) or column.startswith(_SCORE)}
            ignored |= filled - answers
            if not answers:
                blank += 1
                continue
            who = inputs.reviewer_name(cells.get("reviewer") or reviewer or NOBODY)
            row = SheetRow(place, _answer(cells))
            first = rows.setdefault((clean(cells["case_id"].lower()), who), row)
            if first.answer != row.answer:
                raise UserError(f"{who} gave this case another answer in {first.place}.")
    if not rows and not blank:
        raise UserError(f"{name} has no rows.")
    return Sheet(rows, blank, tuple(sorted(ignored)))


def _says_the_same(old: Review, answer: Label | None, asked: bool) -> bool:
    if answer is None:
        return old.outcome == "skipped"
    # To repeat a picked label when the queue asks makes it a verdict.
    return old.answer == arbitration.amended(old.answer, answer) and bool(old.verdict or not asked)


def apply(tx: Tx, reviewing: Reviewing, sheet: Sheet, now: float) -> SheetImport:
    """An error rolls `tx` back."""
    done: Counter[str] = Counter()
    for order, ((case_id, reviewer), row) in enumerate(sheet.rows.items()):
        with _at(row.place):
            if (case := cases.get(tx, case_id)) is None:
                raise UserError(f"There is no case {case_id[:40]!r}. If it has been erased, delete its row.")
            old = reviews.of_case(tx, case_id).get(reviewer)
            answer = row.answer and inputs.masked_answer(tx, reviewing.masker, case.id, row.answer)
            if old and _says_the_same(old, answer, bool(case.in_sheet)):
                done["unchanged"] += 1
                continue
            done["changed" if old and old.outcome else "new"] += 1
            done["masked"] += answer != row.answer
            # A microsecond apart, so that two answers to one case keep the order of their rows.
            reviewing.queue.answer(tx, case, reviewer, answer, now + order * 1e-6, "sheet")
    return SheetImport(
        done["new"], done["changed"], done["unchanged"], sheet.blank, sheet.ignored_columns, done["masked"]
    )
