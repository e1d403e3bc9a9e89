"""A narrow row for each retained answer, which a filter can scan in place of the answers themselves.

It holds no text. `tags` is a run of letters from g to z, some followed by hexadecimal hashes. Hashes can collide, so
the index only rules answers out: whatever it lets through is tested again on the answer itself.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any
from zlib import crc32

from sidecar.model.interaction import DIMENSIONS, SIGNALS, Stored, dimensions_of
from sidecar.model.search import AnswerFilter
from sidecar.model.verdict import Verdict
from sidecar.store import contents, state, trace_keys, word_index
from sidecar.store.database import Row, Tx, marks

ROW_BYTES = 130  # about what a row takes on disk
# The rows that one statement scans. PostgreSQL may read them all whatever the LIMIT, so a common match gets few.
_WINDOWS = (1000, 12_000, 150_000)
_INTO = f"answer_index (id, received_at, tags, {', '.join(SIGNALS)})"
_SERVICE, _SLICE, _USER, _CHECK, _CRITERION, _LOWEST, _FLAGGED = "stukrlx"
_VERDICT = {"pass": "p", "fail": "n"}
_LIKED = {True: "y", False: "z"}
_IDS = "id >= ? AND id < ?"
_HAS = "tags LIKE ?"


def _tag(letter: str, name: str) -> str:
    return f"{letter}{crc32(name.encode()) >> 8:06x}"


@lru_cache(maxsize=4096)
def _slice(name: str, value: str | None) -> str:
    return f"{_tag(_SLICE, name)}{crc32(value.encode()) >> 12:05x}" if value else ""


@lru_cache(maxsize=1024)
def _origin(service: str, dimensions: tuple[str | None, ...]) -> str:
    return _tag(_SERVICE, service) + "".join(map(_slice, DIMENSIONS, dimensions))


def _row(stored: Stored) -> Row:
    checked = stored.checked
    seen = checked.interaction
    tags = _origin(seen.service, dimensions_of(seen))
    if seen.attributes:
        tags += "".join(map(_slice, seen.attributes, seen.attributes.values()))
    if seen.user_id:
        tags = _tag(_USER, seen.user_id) + tags  # first, where each form of an id is soonest ruled out
    if checked.failures:
        tags += "".join({_tag(_CHECK, failure.check) for failure in checked.failures}) + _FLAGGED * checked.flagged
    # No NULL and no integer, so that PostgreSQL can use one prepared statement for every batch.
    return stored.id, stored.received_at, tags, *[-1.0 if value is None else float(value) for value in checked.signals]


def _count(tx: Tx) -> int:
    return state.get(tx, "answer_index", int) or 0


def add(tx: Tx, batch: Sequence[Stored]) -> None:
    tx.insert(_INTO, list(map(_row, batch)))
    state.put(tx, "answer_index", _count(tx) + len(batch))


def add_verdict(tx: Tx, id_: int, verdict: Verdict) -> None:
    scores = {name: int(score.value) for name, score in verdict.scores.items()}
    tags = "".join(f"{_tag(_CRITERION, name)}{score}" for name, score in scores.items())
    tags += f"{_LOWEST}{min(scores.values(), default=0)}{_VERDICT['fail' if verdict.failed else 'pass']}"
    tx.run("UPDATE answer_index SET tags = tags || ? WHERE id = ?", tags, id_)


def add_feedback(tx: Tx, trace_id: str, liked: bool) -> None:
    tag = _LIKED[liked]
    sql = f"UPDATE answer_index SET tags = REPLACE(tags, '{tag}', '') || '{tag}' WHERE id IN ({{}}) RETURNING 1"
    tx.among(sql, trace_keys.ids(tx, [trace_id]))


def delete(tx: Tx, ids: Sequence[int]) -> None:
    if gone := tx.among("DELETE FROM answer_index WHERE id IN ({}) RETURNING 1", ids):
        state.put(tx, "answer_index", _count(tx) - len(gone))


def size(tx: Tx) -> int:
    return _count(tx) * ROW_BYTES


def retained_ids(tx: Tx) -> range:
    [(first, last)] = tx.all("SELECT (SELECT MIN(id) FROM contents), (SELECT MAX(id) FROM contents)")
    return range(first, last + 1) if first else range(0)


def newest_at(tx: Tx) -> float:
    return tx.value("SELECT received_at FROM answer_index ORDER BY id DESC LIMIT 1") or 0.0


def _first_indexed(tx: Tx) -> int:
    """Every answer from this one on has its row, since earlier answers are added from the newest back."""
    return tx.value("SELECT MIN(id) FROM answer_index") or 2**62


def _unindexed(tx: Tx, before: int, limit: int) -> list[Row]:
    received_at = "(SELECT received_at FROM interactions i WHERE i.id = c.id)"
    return tx.all(
        f"SELECT id, {received_at}, {contents.COLUMNS} FROM contents c WHERE id < ? ORDER BY id DESC LIMIT ?",
        before,
        limit,
    )


def missing(tx: Tx, limit: int) -> list[Stored]:
    """The newest of the answers that were stored before there was an index."""
    return list(contents.answers(_unindexed(tx, _first_indexed(tx), limit)))


def _any_of(tags: Sequence[str]) -> tuple[Any, ...]:
    return f"({' OR '.join([_HAS] * len(tags))})", *(f"%{tag}%" for tag in tags)


def _none_of(tags: Sequence[str]) -> tuple[Any, ...]:
    sql, *patterns = _any_of(tags)
    return f"NOT {sql}", *patterns


def _conditions(wanted: AnswerFilter) -> Iterator[tuple[Any, ...]]:
    """SQL with its parameters. Those that tend to rule out most come first."""
    scope = wanted.scope
    if scope.since is not None:
        yield "received_at >= ?", scope.since
    if scope.until is not None:
        yield "received_at < ?", scope.until
    if (signal := wanted.signal) and signal.name in SIGNALS:
        yield f"{signal.name} BETWEEN ? AND ?", max(signal.low, 0.0), signal.high
    if wanted.users:
        yield f"SUBSTR(tags, 1, 7) IN ({marks(wanted.users)})", *(_tag(_USER, form) for form in wanted.users)
    if wanted.liked is not None:
        yield _any_of([_LIKED[wanted.liked]])
    if wanted.check:
        yield _any_of([_tag(_CHECK, wanted.check)])
    if score := wanted.score:
        tag = _tag(_CRITERION, score.name) if score.name else _LOWEST
        yield _any_of([tag])
        yield _any_of([f"{tag}{whole}" for whole in range(1, 6) if score.low < whole + 1 and whole <= score.high])
    if wanted.verdict:
        yield _none_of([*_VERDICT.values()]) if wanted.verdict == "none" else _any_of([_VERDICT[wanted.verdict]])
    if wanted.flagged is not None:
        yield (_any_of if wanted.flagged else _none_of)([_FLAGGED])
    for name, value in sorted(scope.slices.items(), key=lambda item: item[0] in DIMENSIONS):
        yield _any_of([_slice(name, value)]) if value else _none_of([_tag(_SLICE, name)])
    if scope.service:
        yield _any_of([_tag(_SERVICE, scope.service)])


def _within(tx: Tx, wanted: AnswerFilter, stretches: Sequence[range], limit: int) -> list[Row]:
    """`stretches` are of ids, highest first."""
    conditions = [(_IDS, stretches[-1].start, stretches[0].stop), *_conditions(wanted)]
    if stretches[1:]:
        ends = (end for ids in stretches for end in (ids.start, ids.stop))
        conditions.append((f"({' OR '.join([_IDS] * len(stretches))})", *ends))
    where = " AND ".join(sql for sql, *_ in conditions)
    return tx.all(
        f"SELECT c.id, (SELECT received_at FROM answer_index a WHERE a.id = c.id), {contents.COLUMNS} FROM contents c "
        f"WHERE c.id IN (SELECT id FROM answer_index WHERE {where} ORDER BY id DESC LIMIT ?) ORDER BY c.id DESC",
        *(value for _, *values in conditions for value in values),
        limit,
    )


def candidates(tx: Tx, wanted: AnswerFilter, before: int, limit: int) -> tuple[Iterator[Stored], int]:
    """One bounded step of a scan: answers below the id `before` that may match, newest first, and where to go on."""
    first = _first_indexed(tx)
    if before <= first:
        rows, floor = _unindexed(tx, before, limit), 0
    else:
        rows, floor = [], before
        spacing = max(1, (before - first) // _count(tx))  # retention may leave few answers among many ids
        for window in _WINDOWS:
            stretches, floor = word_index.narrow(tx, wanted.terms, max(first, floor - window * spacing), floor)
            rows += _within(tx, wanted, stretches, limit - len(rows)) if stretches else []
            if len(rows) >= limit // 8 or floor == first:
                break
    matches = (row for row in rows if not wanted.terms or wanted.admits_words(contents.text(row[2])))
    return contents.answers(matches), rows[-1][0] if len(rows) == limit else floor
