"""Recent interactions, and the ledger of keys that keeps each from being counted twice."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b

from sidecar.model.interaction import Checked, Interaction, Record, Stored
from sidecar.store import answer_index, state
from sidecar.store.codec import pack, unpack
from sidecar.store.database import Row, Tx

_SELECT = "SELECT i.id, i.received_at, c.body FROM interactions i JOIN contents c ON c.id = i.id "
# What a ledger row, its index entries and unused space in pages add to the compressed content.
_ROW_OVERHEAD = 250


class Seen(Record, frozen=True):
    id: int
    span_id: str
    ended_at: float


class _Totals(Record, frozen=True):
    last_id: int = 0
    retained_bytes: int = 0


def _totals(tx: Tx) -> _Totals:
    return state.get(tx, "interactions", _Totals) or _Totals()


def _conversation(conversation_id: str | None) -> int | None:
    if conversation_id is None:
        return None
    return int.from_bytes(blake2b(conversation_id.encode(), digest_size=8).digest(), signed=True)


def _key(interaction: Interaction, calls_ended_at: float) -> Row:
    # An unfinished turn closes nothing: its answer may still come.
    ended_at = 0.0 if interaction.gap == "open_tool_call" else max(interaction.ended_at, calls_ended_at)
    return interaction.trace_id, interaction.span_id, _conversation(interaction.conversation_id), ended_at


def _stored(rows: Iterable[Row]) -> list[Stored]:
    return [Stored(id_, received_at, unpack(body, Checked)) for id_, received_at, body in rows]


def seen(tx: Tx, trace_ids: Iterable[str]) -> defaultdict[str, list[Seen]]:
    found = defaultdict(list)
    for trace_id, *row in tx.among(
        "SELECT trace_id, id, span_id, ended_at FROM interactions WHERE trace_id IN ({})", trace_ids
    ):
        found[trace_id].append(Seen(*row))
    return found


def add(tx: Tx, batch: Sequence[Checked], now: float, ends: Mapping[str, float] = {}) -> list[Stored]:
    """The caller has made sure, with `seen`, that the keys are new. `ends` has each trace's last model call."""
    if not batch:
        return []
    totals = _totals(tx)
    stored = [Stored(id_, now, checked) for id_, checked in enumerate(batch, totals.last_id + 1)]
    tx.insert(
        "interactions (id, received_at, trace_id, span_id, conversation, ended_at)",
        [(s.id, now, *_key(i := s.checked.interaction, ends.get(i.trace_id, 0.0))) for s in stored],
    )
    contents = [(s.id, pack(s.checked)) for s in stored]
    tx.insert("contents (id, body)", contents)
    answer_index.add(tx, stored)
    size = sum(len(body) + _ROW_OVERHEAD for _, body in contents)
    state.put(tx, "interactions", _Totals(stored[-1].id, totals.retained_bytes + size))
    return stored


def get(tx: Tx, ids: Iterable[int]) -> list[Stored]:
    """Those that retention has not removed."""
    return _stored(tx.among(_SELECT + "WHERE i.id IN ({}) ORDER BY i.id", sorted(ids)))


def of_trace(tx: Tx, trace_id: str) -> list[Stored]:
    return _stored(tx.all(_SELECT + "WHERE i.trace_id = ? ORDER BY i.ended_at, i.id", trace_id))


def of_conversation(tx: Tx, conversation_id: str, limit: int) -> list[Stored]:
    """Its last turns, oldest first, from every service."""
    rows = tx.all(
        _SELECT + "WHERE i.conversation = ? ORDER BY i.id DESC LIMIT ?", _conversation(conversation_id), limit
    )
    return sorted(_stored(rows), key=lambda s: (s.checked.interaction.started_at, s.id))


def traces_of_conversation(tx: Tx, conversation_id: str) -> list[str]:
    rows = tx.all("SELECT DISTINCT trace_id FROM interactions WHERE conversation = ?", _conversation(conversation_id))
    return [trace_id for (trace_id,) in rows]


def retained_bytes(tx: Tx) -> int:
    return _totals(tx).retained_bytes + answer_index.size(tx)


def _delete_contents(tx: Tx, ids: Sequence[int]) -> int:
    answer_index.delete(tx, ids)
    sizes = tx.among("DELETE FROM contents WHERE id IN ({}) RETURNING LENGTH(body)", ids)
    if sizes:
        totals = _totals(tx)
        freed = sum(size + _ROW_OVERHEAD for (size,) in sizes)
        state.put(tx, "interactions", _Totals(totals.last_id, totals.retained_bytes - freed))
    return len(sizes)


def erase(tx: Tx, trace_ids: Sequence[str]) -> int:
    """The bare keys stay until the horizon, or a retry of the export would bring the text back."""
    rows = tx.among("UPDATE interactions SET conversation = NULL WHERE trace_id IN ({}) RETURNING id", trace_ids)
    return _delete_contents(tx, [id_ for (id_,) in rows])


def prune_contents(tx: Tx, before: float, max_bytes: float, limit: int) -> int:
    """Delete up to `limit` of the oldest, while they are too old or the rest is too large."""
    excess = retained_bytes(tx) - max_bytes
    doomed = []
    for id_, size, received_at in tx.all(
        "SELECT id, LENGTH(body), (SELECT received_at FROM interactions i WHERE i.id = c.id) "
        "FROM contents c ORDER BY id LIMIT ?",
        limit,
    ):
        if excess <= 0 and received_at >= before:
            break
        doomed.append(id_)
        excess -= size + _ROW_OVERHEAD + answer_index.ROW_BYTES
    return _delete_contents(tx, doomed)


def prune_keys(tx: Tx, before: float, limit: int) -> int:
    """Delete up to `limit` of the oldest keys that are past the horizon and have no content."""
    first_retained = tx.value("SELECT MIN(id) FROM contents") or _totals(tx).last_id + 1
    return tx.run(
        "DELETE FROM interactions WHERE received_at < ? "
        "AND id IN (SELECT id FROM interactions WHERE id < ? ORDER BY id LIMIT ?)",
        before,
        first_retained,
        limit,
    )
