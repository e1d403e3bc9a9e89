"""Alarms that wait for the webhook."""

from sidecar.model.alarm import Alarm
from sidecar.model.interaction import Record
from sidecar.store.codec import pack, unpack
from sidecar.store.database import Tx


class WebhookMessage(Record, frozen=True):
    id: int
    created_at: float
    attempts: int
    alarm: Alarm


def add(tx: Tx, alarm: Alarm, now: float) -> None:
    tx.insert("outbox (alarm_id, created_at, due_at, attempts, body)", [(alarm.id, now, now, 0, pack(alarm))])


def next_due(tx: Tx, now: float) -> WebhookMessage | None:
    """The end of an alarm waits for its start."""
    row = tx.one(
        "SELECT id, created_at, attempts, body FROM outbox "
        "WHERE due_at <= ? AND id IN (SELECT MIN(id) FROM outbox GROUP BY alarm_id) ORDER BY id LIMIT 1",
        now,
    )
    return WebhookMessage(row[0], row[1], row[2], unpack(row[3], Alarm)) if row else None


def postpone(tx: Tx, message: WebhookMessage, until: float, error: str) -> None:
    tx.run("UPDATE outbox SET due_at = ?, attempts = attempts + 1, error = ? WHERE id = ?", until, error, message.id)


def remove(tx: Tx, message: WebhookMessage) -> None:
    tx.run("DELETE FROM outbox WHERE id = ?", message.id)


def last_error(tx: Tx) -> str | None:
    error: str | None = tx.value("SELECT error FROM outbox WHERE error IS NOT NULL ORDER BY id DESC LIMIT 1")
    return error
