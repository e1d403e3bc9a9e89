"""The figures by slice. Each answer, verdict and complaint is noted in a journal, and `explore.tallies` sums it up.

An entry holds a time, masked slice values and numbers. It holds no text, and no id that leads to a trace.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import ceil, nan
from typing import Any, NamedTuple

from msgspec import json

from sidecar.model.interaction import DIMENSIONS, SIGNALS, Checked, Record, Stored, dimensions_of
from sidecar.model.times import HOUR
from sidecar.model.verdict import Verdict
from sidecar.store.codec import pack, unpack
from sidecar.store.database import Tx, marks

ANSWERS, COMPLAINTS, JUDGE = "answers", "complaints", "judge:"  # the kinds of entry. The judge's version follows.
ENTRIES, PARTS = 0, 1  # the spans under which an hour's entries are kept, and the sums of each full part of them
FULL_PART = 20_000  # entries
MARKS = ""  # the label that names the counts to which an entry adds 1, a line each
UPGRADE = "upgrade"


class TallyLabel(Record, frozen=True):
    values: list[str]
    codes: bytes  # for each row, the place of its value in 32 bits


class TallyBlock(Record, frozen=True):
    """Entries, or their sums, column by column. So a thousand tenants are one row to write and to read."""

    size: int
    labels: dict[str, TallyLabel]
    numbers: dict[str, bytes]  # doubles


class TallyKey(NamedTuple):
    span: int
    dimensions: tuple[str, ...]
    start: int
    kind: str
    part: int = 0


def _coded(column: Sequence[Any]) -> tuple[list[Any], bytes]:
    places = {value: place for place, value in enumerate(dict.fromkeys(column))}
    return list(places), array("I", map(places.__getitem__, column)).tobytes()


def _marks(passed: tuple[str, ...], failed: tuple[str, ...], flagged: bool, has_outcome: bool) -> str:
    counts = ["answers", *["flagged"] * flagged, *["captured"] * has_outcome]
    return "\n".join([*counts, *(f"ran:{name}" for name in passed + failed), *(f"failed:{name}" for name in failed)])


def _outcome(checked: Checked) -> tuple[tuple[str, ...], tuple[str, ...], bool, bool]:
    captured = checked.interaction.output is not None or checked.interaction.error is not None
    if not checked.failures:
        return checked.passed, (), False, captured
    return checked.passed, tuple({failure.check: 0 for failure in checked.failures}), checked.flagged, captured


def _note(tx: Tx, kind: str, batch: Sequence[Stored], numbers: Mapping[str, Sequence[Any]], now: float) -> None:
    turns = [stored.checked.interaction for stored in batch]
    columns: dict[str, Sequence[Any]] = dict(zip(DIMENSIONS, zip(*map(dimensions_of, turns), strict=True), strict=True))
    attributes = [turn.attributes or {} for turn in turns]
    columns |= {name: [own.get(name) for own in attributes] for name in set().union(*attributes)}
    labels = {}
    for name, column in columns.items():
        values, codes = _coded(column)
        if any(values):
            labels[name] = TallyLabel([value or "" for value in values], codes)
    if kind == ANSWERS:
        outcomes, codes = _coded([_outcome(stored.checked) for stored in batch])
        labels[MARKS] = TallyLabel([_marks(*outcome) for outcome in outcomes], codes)
    doubles = {
        name: array("d", [nan if value is None else value for value in column]).tobytes()
        for name, column in {"at": [stored.received_at for stored in batch], **numbers}.items()
        if column.count(None) < len(batch)
    }
    row = (turns[0].service, kind, len(batch), now, pack(TallyBlock(len(batch), labels, doubles)))
    tx.insert("tally_journal (service, kind, size, noted_at, body)", [row])


def add_answers(tx: Tx, batch: Sequence[Stored], now: float) -> None:
    """One statement for each service, however many slices the batch has."""
    by_service = defaultdict(list)
    for stored in batch:
        by_service[stored.checked.interaction.service].append(stored)
    for own in by_service.values():
        signals = zip(SIGNALS, zip(*[stored.checked.signals for stored in own], strict=True), strict=True)
        _note(tx, ANSWERS, own, {**dict(signals), "cost": [stored.checked.interaction.cost for stored in own]}, now)


def add_verdict(tx: Tx, stored: Stored, verdict: Verdict, weight: float | None, now: float) -> None:
    """It counts at the time of its answer. One that was not drawn has no weight, and does not count."""
    if weight and was_counted(tx, stored):
        scores = {f"score:{name}": [score.value] for name, score in verdict.scores.items()}
        _note(tx, JUDGE + verdict.version, [stored], {"weight": [weight], **scores}, now)


def add_complaint(tx: Tx, stored: Stored, change: int, now: float) -> None:
    """`change` is -1 for one that is taken back."""
    if change and was_counted(tx, stored):
        _note(tx, COMPLAINTS, [stored], {"complaints": [change]}, now)


def was_counted(tx: Tx, stored: Stored) -> bool:
    return not tx.one("SELECT 1 FROM tally_horizons WHERE name = ? AND since >= ?", UPGRADE, stored.received_at)


def backlog(tx: Tx) -> list[tuple[str, int, float, float]]:
    """For each service: the journal's rows, its entries, and when the oldest was noted."""
    return tx.all("SELECT service, COUNT(*), SUM(size), MIN(noted_at) FROM tally_journal GROUP BY service")


def journal(tx: Tx, service: str, limit: int = 2**31) -> list[tuple[int, str, TallyBlock]]:
    rows = tx.all("SELECT id, kind, body FROM tally_journal WHERE service = ? ORDER BY id LIMIT ?", service, limit)
    return [(id_, kind, unpack(body, TallyBlock)) for id_, kind, body in rows]


def take_journal(tx: Tx, service: str, first_id: int, last_id: int) -> bool:
    """False if another replica has taken it since it was read. Each begins at the oldest row, so that one tells."""
    if not tx.change("DELETE FROM tally_journal WHERE id = ?", first_id):
        return False
    tx.run("DELETE FROM tally_journal WHERE service = ? AND id <= ?", service, last_id)
    return True


_PLACE = "FROM tallies WHERE service = ? AND span = ? AND dimensions = ? AND start >= ? AND start < ?"


def _names(dimensions: Iterable[str]) -> str:
    return json.encode(sorted(dimensions)).decode()


def _blocks(tx: Tx, kinds: Sequence[str], condition: str, *parameters: object) -> list[tuple[str, TallyBlock]]:
    rows = tx.all(f"SELECT kind, body {_PLACE} {condition} AND kind IN ({marks(kinds)})", *parameters, *kinds)
    return [(kind, unpack(body, TallyBlock)) for kind, body in rows]


def sums(
    tx: Tx, service: str, span: int, dimensions: Iterable[str], times: tuple[float, float], kinds: Sequence[str]
) -> list[tuple[str, TallyBlock]]:
    """Of the days, hours or parts that lie wholly within `times`."""
    place = (service, span, _names(dimensions), *_hours(times))
    return _blocks(tx, kinds, "AND first_at >= ? AND last_at < ?", *place, *times)


def entries(
    tx: Tx, service: str, times: tuple[float, float], kinds: Sequence[str], unsummed: bool
) -> list[tuple[str, TallyBlock]]:
    """The parts that reach into `times`, or only those of them that `sums` does not give."""
    place = (service, ENTRIES, _names(()), *_hours(times))
    condition = "AND last_at >= ? AND first_at < ? AND NOT (first_at >= ? AND last_at < ? AND size >= ?)"
    return _blocks(tx, kinds, condition, *place, *times, *times, FULL_PART if unsummed else 2**31)


def _hours(times: tuple[float, float]) -> tuple[int, int]:
    return int(times[0] // HOUR * HOUR), ceil(times[1])


def extent(tx: Tx, service: str, times: tuple[float, float]) -> tuple[float, float, float] | None:
    """The number of entries kept of the hours that reach into `times`, and the times of the first and the last."""
    sql = f"SELECT SUM(size), MIN(first_at), MAX(last_at) {_PLACE}"
    row = tx.one(sql, service, ENTRIES, _names(()), *_hours(times))
    return row if row and row[0] else None


def last_part(tx: Tx, service: str, hour: int, kind: str) -> tuple[int, list[TallyBlock]]:
    """The part of an hour's entries that takes the next ones, with what it holds."""
    sql = f"SELECT part, CASE WHEN size < ? THEN body END {_PLACE} AND kind = ? ORDER BY part DESC LIMIT 1"
    part, body = tx.one(sql, FULL_PART, service, ENTRIES, _names(()), hour, hour + 1, kind) or (-1, None)
    return (part, [unpack(body, TallyBlock)]) if body else (part + 1, [])


def as_row(service: str, key: TallyKey, block: TallyBlock, first_at: float, last_at: float) -> tuple[object, ...]:
    """For `put`. It compresses, which is best done before the writing transaction begins."""
    return service, key.span, _names(key.dimensions), *key[2:], block.size, first_at, last_at, pack(block)


def put(tx: Tx, rows: Sequence[Sequence[object]]) -> None:
    changed = ", ".join(f"{name} = excluded.{name}" for name in ("size", "first_at", "last_at", "body"))
    tx.insert("tallies", rows, f"ON CONFLICT (service, span, dimensions, start, kind, part) DO UPDATE SET {changed}")


def horizons(tx: Tx) -> dict[str, float]:
    return dict(tx.all("SELECT name, since FROM tally_horizons"))


def set_horizon(tx: Tx, name: str, since: float | None) -> None:
    tx.run("DELETE FROM tally_horizons WHERE name = ?", name)
    if since is not None:
        tx.run("INSERT INTO tally_horizons VALUES (?, ?)", name, since)


def _with_parts(span: int) -> tuple[int, int]:
    return span, span or PARTS


def sizes(tx: Tx, span: int) -> list[tuple[int, float]]:
    """The bytes of each hour or day, newest first."""
    # Without MATERIALIZED, SQLite copies every body into memory in order to sort the rows.
    rows = "MATERIALIZED (SELECT start, LENGTH(body) AS bytes FROM tallies WHERE span IN (?, ?))"
    return tx.all(f"WITH t AS {rows} SELECT start, SUM(bytes) FROM t GROUP BY 1 ORDER BY 1 DESC", *_with_parts(span))


def delete(tx: Tx, span: int, start: int) -> None:
    tx.run("DELETE FROM tallies WHERE span IN (?, ?) AND start = ?", *_with_parts(span), start)
