"""Recent interactions, and the ledger of keys that keeps each from being counted twice."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from itertools import takewhile

from msgspec import field

from sidecar.model.interaction import Checked, Interaction, Record, Stored
from sidecar.model.metrics import OTHER
from sidecar.store import answer_index, contents, state, trace_keys, word_index
from sidecar.store.codec import unpack
from sidecar.store.contents import ROW_OVERHEAD
from sidecar.store.database import Row, Tx

_SELECT = f"SELECT i.id, i.received_at, {contents.COLUMNS} FROM interactions i JOIN contents c ON c.id = i.id "
_STEP_BYTES = 1 << 20  # deleting overwrites them, which takes as much room in the WAL


class Seen(Record, frozen=True):
    id: int
    span_id: str
    ended_at: float


class _Totals(Record, frozen=True):
    last_id: int = 0
    retained_bytes: int = 0
    by_service: dict[str, int] = field(default_factory=dict)  # without the rows that have no service yet


def _totals(tx: Tx) -> _Totals:
    return state.get(tx, "interactions", _Totals) or _Totals()


def _add_to_totals(tx: Tx, totals: _Totals, last_id: int, sizes: Iterable[tuple[str, int]]) -> None:
    change: Counter[str] = Counter()
    for service, size in sizes:
        change[service] += size
    retained = totals.retained_bytes + change.total()
    change.update(totals.by_service)
    by_service = {service: size for service, size in change.items() if service and size > 0}
    state.put(tx, "interactions", _Totals(last_id, retained, by_service))


def _conversation(conversation_id: str | None) -> int | None:
    if conversation_id is None:
        return None
    return int.from_bytes(blake2b(conversation_id.encode(), digest_size=8).digest(), signed=True)


def _key(interaction: Interaction, calls_ended_at: float) -> Row:
    # An unfinished turn closes nothing: its answer may still come.
    ended_at = 0.0 if interaction.gap == "open_tool_call" else max(interaction.ended_at, calls_ended_at)
    trace_id, conversation = interaction.trace_id, _conversation(interaction.conversation_id)
    return trace_id, trace_keys.new_key_of(trace_id), interaction.span_id, conversation, ended_at


def _stored(rows: Iterable[Row]) -> list[Stored]:
    return list(contents.answers(rows))


def seen(tx: Tx, trace_ids: Iterable[str]) -> defaultdict[str, list[Seen]]:
    found = defaultdict(list)
    for trace_id, *row in trace_keys.rows(tx, "id, span_id, ended_at", trace_ids):
        found[trace_id].append(Seen(*row))
    return found


def read_ahead(tx: Tx, trace_ids: Iterable[str]) -> None:
    """For `seen` and `add`."""
    tx.read_ahead(seen, trace_ids)
    tx.read_ahead(_totals)
    tx.read_ahead(answer_index.size)


def add(tx: Tx, batch: Sequence[Checked], now: float, ends: Mapping[str, float] = {}) -> list[Stored]:
    """The caller has made sure, with `seen`, that the keys are new. `ends` has each trace's last model call."""
    if not batch:
        return []
    totals = _totals(tx)
    stored = [Stored(id_, now, checked) for id_, checked in enumerate(batch, totals.last_id + 1)]
    tx.insert(
        "interactions (id, received_at, trace_id, trace_key, span_id, conversation, ended_at)",
        [(s.id, now, *_key(i := s.checked.interaction, ends.get(i.trace_id, 0.0))) for s in stored],
    )
    trace_keys.move_new(tx, totals.last_id, stored[-1].id)
    sizes = contents.add(tx, stored)
    answer_index.add(tx, stored)
    _add_to_totals(tx, totals, stored[-1].id, sizes)
    return stored


def get(tx: Tx, ids: Iterable[int]) -> list[Stored]:
    """Those that retention has not removed."""
    return _stored(tx.among(_SELECT + "WHERE i.id IN ({}) ORDER BY i.id", sorted(ids)))


def of_trace(tx: Tx, trace_id: str) -> list[Stored]:
    ends = {id_: ended_at for _, id_, ended_at in trace_keys.rows(tx, "id, ended_at", [trace_id])}
    return sorted(get(tx, ends), key=lambda stored: ends[stored.id])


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
    return _totals(tx).retained_bytes + answer_index.size(tx) + word_index.size(tx)


def _delete_contents(tx: Tx, ids: Sequence[int]) -> int:
    answer_index.delete(tx, ids)
    word_index.forget(tx, ids)
    deleted, sizes = contents.delete(tx, ids)
    if deleted:
        tx.among("UPDATE interactions SET bare = 1 WHERE id IN ({}) RETURNING 1", ids)
        tx.among("DELETE FROM verdict_texts WHERE interaction_id IN ({}) RETURNING 1", ids)
        totals = _totals(tx)
        _add_to_totals(tx, totals, totals.last_id, [(service, -size) for service, size in sizes])
    return deleted


def erase(tx: Tx, trace_ids: Sequence[str]) -> int:
    """The bare keys stay until the horizon, or a retry of the export would bring the text back."""
    ids = trace_keys.ids(tx, trace_ids)
    tx.among("UPDATE interactions SET conversation = NULL WHERE id IN ({}) RETURNING 1", ids)
    return _delete_contents(tx, ids)


def prune_contents(tx: Tx, before: float, max_bytes: float, limit: int) -> int:
    """One step, on up to `limit` rows; 0 when done. The old go first, and then what is over a fair share."""
    dated = f"SELECT id, {contents.SIZE}, (SELECT received_at FROM interactions i WHERE i.id = c.id) FROM contents c"
    if old := list(takewhile(lambda row: row[2] < before, tx.all(f"{dated} ORDER BY id LIMIT ?", limit))):
        return _delete_first(tx, old, math.inf)
    if retained_bytes(tx) <= max_bytes:
        return 0
    if named := _name_services(tx, limit):
        return named
    totals = _totals(tx)
    # In proportion, since `retained_bytes` may count more than the contents.
    share = _fair_share(totals.by_service.values(), totals.retained_bytes * max_bytes / retained_bytes(tx))
    service, held = max(totals.by_service.items(), key=lambda item: item[1], default=("", 0))
    oldest = tx.all(f"SELECT id, {contents.SIZE} FROM contents c WHERE service = ? ORDER BY id LIMIT ?", service, limit)
    return _delete_first(tx, oldest, held - share)


def _delete_first(tx: Tx, rows: Iterable[Row], excess: float) -> int:
    """Of rows that begin with an id and a size, those that make up `excess` bytes, or one step's worth."""
    doomed, excess = [], min(excess, _STEP_BYTES)
    for id_, size, *_ in rows:
        if excess <= 0:
            break
        doomed.append(id_)
        excess -= size + ROW_OVERHEAD
    return _delete_contents(tx, doomed)


def _fair_share(sizes: Iterable[int], room: float) -> float:
    """The most that one service may keep, if those that hold less keep all that they have."""
    ordered = sorted(sizes)
    for place, size in enumerate(ordered):
        if size > (share := room / (len(ordered) - place)):
            return share
        room -= size
    return math.inf


def _name_services(tx: Tx, limit: int) -> int:
    """For rows that were stored without their service."""
    rows = tx.all("SELECT id, body FROM contents WHERE service = '' ORDER BY id LIMIT ?", limit)
    sizes = []
    for id_, body in rows:
        service, size = unpack(body, Checked).interaction.service or OTHER, len(body) + ROW_OVERHEAD
        tx.run("UPDATE contents SET service = ? WHERE id = ?", service, id_)
        sizes += [(service, size), ("", -size)]
    totals = _totals(tx)
    _add_to_totals(tx, totals, totals.last_id, sizes)
    return len(rows)


def prune_keys(tx: Tx, before: float, limit: int) -> int:
    """Delete up to `limit` of the oldest keys that are past the horizon and have no content."""
    oldest = "SELECT id FROM interactions WHERE bare = 1 ORDER BY id LIMIT ?"
    return tx.change(f"DELETE FROM interactions WHERE received_at < ? AND id IN ({oldest})", before, limit)
