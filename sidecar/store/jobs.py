"""When each scheduled job is next due, and when it last succeeded."""

from sidecar.store.database import Tx


def is_due(tx: Tx, name: str, now: float, latest: float) -> bool:
    """A time past `latest` is left over from a longer interval or a clock that was wrong."""
    due_at = tx.value("SELECT due_at FROM jobs WHERE name = ?", name)
    return due_at is None or not now < due_at <= latest


def postpone(tx: Tx, name: str, due_at: float, now: float) -> None:
    tx.insert("jobs", [(name, due_at, now)], "ON CONFLICT (name) DO UPDATE SET due_at = excluded.due_at")


def succeeded(tx: Tx, name: str, due_at: float, now: float) -> None:
    tx.run("UPDATE jobs SET due_at = ?, succeeded_at = ? WHERE name = ?", due_at, now, name)


def last_successes(tx: Tx) -> dict[str, float]:
    return dict(tx.all("SELECT name, succeeded_at FROM jobs"))
