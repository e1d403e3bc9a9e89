"""The golden set. A case holds its own copy of the interaction, and never expires."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sidecar.model.calibration import Labelled
from sidecar.model.golden import GoldenCase, Selection, digest, version_of
from sidecar.model.golden_history import CaseBatch, CaseChange, Revised, StoredCase
from sidecar.model.interaction import Record
from sidecar.model.text import clean
from sidecar.store.codec import pack, unpack
from sidecar.store.database import Row, Tx, containing

_COLUMNS = (
    "id, state, service, label, difficulty, category, source, has_expected, judgeable, created_at, trace_id, "
    "conversation_id, digest, revision, words, body"
)
_LABELLED = "state = 'live' AND label <> 'none' AND judgeable = 1"
_REPLACE = ", ".join(f"{name} = excluded.{name}" for name in _COLUMNS.split(", ")[1:])


class CaseCount(Record, frozen=True):
    service: str
    label: str
    difficulty: str
    category: str | None
    source: str
    has_expected: bool
    cases: int


def encoded(revised: Revised) -> tuple[Row, Row]:
    """A case and the entry for its history. Apart from `put`, so that an import does this before its transaction."""
    old, kept, change = revised
    case, i, was = kept.case, kept.case.interaction, (old or kept).case.interaction
    of = (clean(was.trace_id), was.conversation_id and clean(was.conversation_id))
    return (
        case.id,
        "withdrawn" if kept.withdrawn else "retired" if case.retired else "live",
        clean(i.service),
        case.label_word or "none",
        case.difficulty,
        case.category and clean(case.category),
        clean(case.source),
        int(case.expected_answer is not None),
        int(i.judgeable),
        case.created_at,
        clean(i.trace_id),
        i.conversation_id and clean(i.conversation_id),
        digest(case),
        kept.revision,
        clean(case.words),
        pack(case),
    ), (case.id, change.revision, change.batch, *of, pack(change))


def put(tx: Tx, rows: Sequence[tuple[Row, Row]]) -> None:
    tx.insert(f"golden_cases ({_COLUMNS})", [case for case, _ in rows], f"ON CONFLICT (id) DO UPDATE SET {_REPLACE}")
    tx.insert("golden_history", [change for _, change in rows])


def get(tx: Tx, ids: Iterable[str]) -> dict[str, StoredCase]:
    rows = tx.among("SELECT id, state, revision, body FROM golden_cases WHERE id IN ({})", map(clean, ids))
    return {
        id_: StoredCase(unpack(body, GoldenCase), revision, state == "withdrawn") for id_, state, revision, body in rows
    }


def revisions(tx: Tx, ids: Iterable[str]) -> dict[str, int]:
    return dict(tx.among("SELECT id, revision FROM golden_cases WHERE id IN ({})", ids))


def histories(tx: Tx, ids: Iterable[str]) -> defaultdict[str, list[CaseChange]]:
    """Oldest first."""
    found = defaultdict(list)
    for id_, body in tx.among("SELECT case_id, body FROM golden_history WHERE case_id IN ({}) ORDER BY revision", ids):
        found[id_].append(unpack(body, CaseChange))
    return found


def delete(tx: Tx, ids: Iterable[str]) -> int:
    """With their histories."""
    return len(tx.among("DELETE FROM golden_cases WHERE id IN ({}) RETURNING id", ids))


def erase_histories(tx: Tx, column: str, values: Iterable[str]) -> None:
    """Of the cases that have ever had one of these as their trace_id or conversation_id."""
    theirs = f"SELECT case_id FROM golden_history WHERE {column} IN ({{}})"
    tx.among(f"DELETE FROM golden_history WHERE case_id IN ({theirs}) RETURNING revision", map(clean, values))


def put_batch(tx: Tx, batch: CaseBatch) -> None:
    row = (batch.id, batch.at, batch.file, pack(batch))
    tx.insert("golden_batches", [row], "ON CONFLICT (id) DO UPDATE SET body = excluded.body")


def batches(tx: Tx, limit: int, **wanted: str) -> list[CaseBatch]:
    """Newest first. `wanted` may give their `id` or their `file`."""
    where = "".join(f" AND {column} = ?" for column in wanted)
    sql = f"SELECT body FROM golden_batches WHERE 1 = 1{where} ORDER BY at DESC LIMIT ?"
    return [unpack(body, CaseBatch) for (body,) in tx.all(sql, *map(clean, wanted.values()), limit)]


def ids_in_batch(tx: Tx, batch: str) -> list[str]:
    return [id_ for (id_,) in tx.all("SELECT case_id FROM golden_history WHERE batch = ?", batch)]


def _where(selection: Selection) -> tuple[str, list[object]]:
    states = {False: "state = 'live'", True: "state = 'retired'", None: "state <> 'withdrawn'"}
    tests = [
        ("service = ?", selection.service),
        ("category = ?", selection.category),
        ("label = ?", selection.label),
        ("difficulty = ?", selection.difficulty),
        ("created_at >= ?", selection.since),
        ("created_at < ?", selection.until),
        ("has_expected = ?", None if selection.has_expected is None else int(selection.has_expected)),
    ]
    for word in (selection.search or "").casefold().split():
        tests.append(("words LIKE ? ESCAPE '!'", containing(word)))
    used = [(sql, clean(value) if isinstance(value, str) else value) for sql, value in tests if value is not None]
    return " AND ".join([states[selection.retired], *(sql for sql, _ in used)]), [value for _, value in used]


def select(tx: Tx, selection: Selection) -> list[GoldenCase]:
    """By id. The sorting is not left to the database, whose collation differs from one to the next."""
    where, values = _where(selection)
    rows = tx.all(f"SELECT body FROM golden_cases WHERE {where}", *values)
    return sorted((unpack(body, GoldenCase) for (body,) in rows), key=lambda case: case.id)


def ids(tx: Tx, selection: Selection) -> list[str]:
    """Newest first."""
    where, values = _where(selection)
    rows = tx.all(f"SELECT id FROM golden_cases WHERE {where} ORDER BY created_at DESC, id DESC", *values)
    return [id_ for (id_,) in rows]


def digests(tx: Tx, ids: Iterable[str]) -> dict[str, str]:
    """Of those that are in the set."""
    return dict(tx.among("SELECT id, digest FROM golden_cases WHERE state <> 'withdrawn' AND id IN ({})", ids))


def labelled(tx: Tx) -> list[Labelled]:
    """The live cases that the judge can be measured on."""
    rows = tx.all(f"SELECT id, service, label, digest FROM golden_cases WHERE {_LABELLED}")
    return [Labelled(id_, service, label == "bad", found) for id_, service, label, found in rows]


def has_labelled(tx: Tx, service: str) -> bool:
    return tx.one(f"SELECT 1 FROM golden_cases WHERE {_LABELLED} AND service = ? LIMIT 1", service) is not None


def categories(tx: Tx) -> set[str]:
    """Of the live cases."""
    sql = "SELECT DISTINCT category FROM golden_cases WHERE state = 'live' AND category <> ''"
    return {category for (category,) in tx.all(sql)}


def version(tx: Tx, selection: Selection) -> str:
    where, values = _where(selection)
    return version_of(found for (found,) in tx.all(f"SELECT digest FROM golden_cases WHERE {where}", *values))


def groups(tx: Tx, selection: Selection) -> list[CaseCount]:
    where, values = _where(selection)
    by = "service, label, difficulty, category, source, has_expected"
    rows = tx.all(f"SELECT {by}, COUNT(*) FROM golden_cases WHERE {where} GROUP BY {by}", *values)
    return [CaseCount(s, label, level, kind, source, bool(has), n) for s, label, level, kind, source, has, n in rows]


def sizes(tx: Tx) -> dict[str, int]:
    """Live cases by service."""
    return dict(tx.all("SELECT service, COUNT(*) FROM golden_cases WHERE state = 'live' GROUP BY service"))
