"""What the app's users said of an answer: the latest word on each trace."""

from collections.abc import Iterable

from sidecar.model.review import Feedback
from sidecar.store import answer_index
from sidecar.store.database import Row, Tx

_SELECT = "SELECT trace_id, positive, comment, at, service FROM feedback "


def _feedback(row: Row) -> Feedback:
    return Feedback(row[0], bool(row[1]), *row[2:])


def put(tx: Tx, given: Feedback) -> None:
    tx.run(
        "INSERT INTO feedback VALUES (?, ?, ?, ?, ?) ON CONFLICT (trace_id) DO UPDATE SET service = excluded.service, "
        "positive = excluded.positive, comment = excluded.comment, at = excluded.at",
        *(given.trace_id, given.service, int(given.positive), given.comment, given.at),
    )
    answer_index.add_feedback(tx, given.trace_id, given.positive)


def get(tx: Tx, trace_id: str) -> Feedback | None:
    row = tx.one(_SELECT + "WHERE trace_id = ?", trace_id)
    return _feedback(row) if row else None


def liked(tx: Tx, trace_ids: Iterable[str]) -> dict[str, bool]:
    rows = tx.among("SELECT trace_id, positive FROM feedback WHERE trace_id IN ({})", trace_ids)
    return {trace_id: bool(positive) for trace_id, positive in rows}


def early(tx: Tx, trace_ids: Iterable[str]) -> list[Feedback]:
    """What came before these traces did."""
    if not tx.one("SELECT 1 FROM feedback WHERE service IS NULL LIMIT 1"):
        return []
    return [_feedback(row) for row in tx.among(_SELECT + "WHERE trace_id IN ({}) AND service IS NULL", trace_ids)]


def unmatched(tx: Tx, before: float) -> int:
    return int(tx.value("SELECT COUNT(*) FROM feedback WHERE service IS NULL AND at < ?", before))


def prune(tx: Tx, before: float, keep: int) -> list[bool]:
    """What a case shows stays with the case. Gives the sentiment of each that never found its trace."""
    before = max(before, tx.value("SELECT at FROM feedback ORDER BY at DESC LIMIT 1 OFFSET ?", keep - 1) or 0.0)
    rows = tx.all(
        "DELETE FROM feedback WHERE at < ? AND NOT EXISTS (SELECT 1 FROM cases c WHERE c.trace_id = feedback.trace_id) "
        "RETURNING service, positive",
        before,
    )
    return [bool(positive) for service, positive in rows if service is None]
