"""What is known of the clock, and the repair of rows that a wrong one has dated in the future."""

from typing import NamedTuple

from sidecar.model.times import DAY, HOUR
from sidecar.store import audit
from sidecar.store.database import Tx

# When something is due, or a hold on it ends.
_DEADLINES = {
    "judge_jobs": ("ready_at", "due_at"),
    "leases": ("until",),
    "outbox": ("due_at",),
    "cases": ("held_until",),
}
# When something happened.
_DATES = {
    "interactions": ("received_at",),
    "answer_index": ("received_at",),
    "verdicts": ("received_at", "judged_at"),
    "cases": ("opened_at", "last_seen_at", "answered_at"),
    "reviews": ("at",),
    "audit_rulings": ("at",),
    "opened": ("at",),
    "feedback": ("at",),
    "outbox": ("created_at",),
    "incident_quotes": ("received_at",),
    "label_values": ("seen_at", "since"),
    "instances": ("seen_at",),
}


class ClockState(NamedTuple):
    believed: float
    read_at: float
    doubted: float


def get(tx: Tx) -> ClockState | None:
    row = tx.one("SELECT believed, read_at, doubted FROM clock")
    return ClockState(*row) if row else None


def put(tx: Tx, state: ClockState) -> None:
    update = "believed = excluded.believed, read_at = excluded.read_at, doubted = excluded.doubted"
    tx.insert("clock", [(1, *map(float, state))], f"ON CONFLICT (id) DO UPDATE SET {update}")


def move_deadlines(tx: Tx, back: float, now: float) -> None:
    """The clock was set back by `back` seconds. A deadline that is nearer to its old time goes with it."""
    for table, columns in _DEADLINES.items():
        for column in columns:
            moved = f"CASE WHEN {column} - ? > ? THEN {column} - ? ELSE ? END"
            tx.run(f"UPDATE {table} SET {column} = {moved} WHERE {column} > ?", back, now, back, now, now + back / 2)


def redate(tx: Tx, now: float) -> None:
    """Whatever is dated in the future is taken to have happened now."""
    for table, columns in _DATES.items():
        for column in columns:
            tx.run(f"UPDATE {table} SET {column} = ? WHERE {column} > ?", now, now)
    hour = int(now // HOUR * HOUR)
    for name, labels, value in tx.all("DELETE FROM counter_hours WHERE hour > ? RETURNING name, labels, value", hour):
        add = "ON CONFLICT (name, hour, labels) DO UPDATE SET value = counter_hours.value + excluded.value"
        tx.insert("counter_hours (hour, name, labels, value)", [(hour, name, labels, value)], add)
    _redate_audits(tx, int(now // DAY))


def _redate_audits(tx: Tx, today: int) -> None:
    """Two reservoirs become one by keeping the lots below the lower cutoff, so every case keeps a known chance."""
    cells = tx.all("DELETE FROM audit_cells WHERE day > ? RETURNING service, stratum, mass, squares, cutoff", today)
    for table, column in (("audit_pool", "day"), ("audit_draws", "day"), ("audit_draws", "drawn_day")):
        tx.run(f"UPDATE {table} SET {column} = ? WHERE {column} > ?", today, today)
    for service, stratum, mass, squares, cutoff in cells:
        place = audit.Place(service, today, stratum)
        audit.count(tx, place, mass, squares)
        audit.cut(tx, place, min(cutoff, audit.cutoff_of(tx, place)))
    audit.revise(tx, None)
