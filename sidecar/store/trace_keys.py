"""Finds the interactions of a trace, by an index that stays cheap to write however large the store is.

Trace ids are random, so with a plain index each answer would write a page of its own. This one holds short hashes, and
the new ones stand together at its end, in a few pages. They move to their places in bulk, one range at a time.
"""

from collections.abc import Iterable
from hashlib import sha256

from sidecar.store.database import Row, Tx

_NEW = 1 << 44  # is above every key, and is added to one until it has moved
_RANGES = 8
_ROWS_BETWEEN_MOVES = 2048


def key_of(trace_id: str) -> int:
    """A migration works out the same in PostgreSQL's SQL."""
    return int(sha256(trace_id.encode()).hexdigest()[:11], 16)


def new_key_of(trace_id: str) -> int:
    return _NEW + key_of(trace_id)


def move_new(tx: Tx, last_id_before: int, last_id: int) -> None:
    """After rows were added."""
    for turn in range(last_id_before // _ROWS_BETWEEN_MOVES, last_id // _ROWS_BETWEEN_MOVES):
        low = _NEW + turn % _RANGES * (size := _NEW // _RANGES)
        sql = "UPDATE interactions SET trace_key = trace_key - ? WHERE trace_key >= ? AND trace_key < ?"
        tx.run(sql, _NEW, low, low + size)


def rows(tx: Tx, columns: str, trace_ids: Iterable[str]) -> list[Row]:
    """For each interaction of these traces: the trace's id, and then these columns."""
    wanted = set(trace_ids)
    keys = sorted(set(map(key_of, wanted)))  # the same statement each time, so that it can be read ahead
    sql = f"SELECT trace_id, {columns} FROM interactions WHERE trace_key IN ({{}})"
    return [row for row in tx.among(sql, [*keys, *(_NEW + key for key in keys)]) if row[0] in wanted]


def ids(tx: Tx, trace_ids: Iterable[str]) -> list[int]:
    return [id_ for _, id_ in rows(tx, "id", trace_ids)]


def retained(tx: Tx, trace_ids: Iterable[str]) -> set[str]:
    """Those of which the text is still held."""
    return {trace_id for trace_id, bare in rows(tx, "bare", trace_ids) if not bare}
