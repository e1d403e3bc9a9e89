"""What each reviewer did with each case, and which answers they have opened."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from sidecar.model.interaction import Interaction
from sidecar.model.review import Review, ReviewerTally
from sidecar.store import cases
from sidecar.store.codec import pack, unpack
from sidecar.store.database import Tx

_JOINED = "FROM cases c JOIN reviews r ON r.case_id = c.id WHERE c.service = COALESCE(?, c.service)"


def _insert(tx: Tx, case_id: str, review: Review, on_conflict: str) -> None:
    row = (case_id, review.reviewer, review.outcome, int(review.blind), review.at, pack(review))
    tx.run(f"INSERT INTO reviews VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (case_id, reviewer) DO {on_conflict}", *row)


def start(tx: Tx, case_id: str, review: Review) -> None:
    """Earlier dealings of this reviewer with the case stand."""
    _insert(tx, case_id, review, "NOTHING")


def put(tx: Tx, case_id: str, review: Review) -> None:
    columns = ", ".join(f"{name} = excluded.{name}" for name in ("outcome", "blind", "at", "body"))
    _insert(tx, case_id, review, f"UPDATE SET {columns}")


def of_case(tx: Tx, case_id: str) -> dict[str, Review]:
    """By reviewer, oldest first."""
    rows = tx.all("SELECT reviewer, body FROM reviews WHERE case_id = ? ORDER BY at, reviewer", case_id)
    return {reviewer: unpack(body, Review) for reviewer, body in rows}


def votes(tx: Tx, case_ids: Iterable[str], *, bad: bool) -> Counter[str]:
    """How many reviewers have given each case this verdict."""
    sql = f"SELECT case_id FROM reviews WHERE outcome = '{'bad' if bad else 'good'}' AND case_id IN ({{}})"
    return Counter(case_id for (case_id,) in tx.among(sql, case_ids))


def planned_answers(tx: Tx, service: str | None, since: float) -> list[tuple[str, list[Review]]]:
    """For each case that was to get several answers whatever they said, its service and those answers."""
    found = defaultdict(list)
    for case_id, name, planned, body in tx.all(
        f"SELECT c.id, c.service, c.planned, r.body {_JOINED} AND c.planned > 1 AND c.answered_at >= ? "
        "AND r.outcome IN ('good', 'bad') ORDER BY r.at, r.reviewer",
        *(service, since),
    ):
        found[case_id, name, planned].append(unpack(body, Review))
    return [(name, given[:planned]) for (_, name, planned), given in found.items()]


def latest(tx: Tx, reviewer: str, service: str | None, since: float) -> tuple[str, Review] | None:
    """The case and the review of their last verdict or skip."""
    sql = f"SELECT c.id, r.body {_JOINED} AND r.at >= ? AND r.reviewer = ? AND r.outcome IS NOT NULL ORDER BY r.at DESC"
    found = ((case_id, unpack(body, Review)) for case_id, body in tx.all(sql, service, since, reviewer))
    return next(((case_id, one) for case_id, one in found if one.verdict or one.outcome == "skipped"), None)


def not_blind(tx: Tx, service: str, first_day: int) -> int:
    """The number of audits whose verdicts are all from people who had opened the case."""
    sql = (
        "SELECT COUNT(DISTINCT c.id) FROM audit_draws d JOIN cases c ON c.id = d.case_id WHERE d.service = ? "
        "AND d.day >= ? AND c.blind_bad IS NOT NULL AND NOT EXISTS "
        "(SELECT 1 FROM reviews r WHERE r.case_id = c.id AND r.blind = 1 AND r.outcome IN ('good', 'bad'))"
    )
    return int(tx.value(sql, service, first_day))


def note_opened(tx: Tx, reviewer: str, shown: Iterable[Interaction], now: float) -> None:
    rows = [(cases.id_of(one), reviewer, one.trace_id, now) for one in shown if one.trace_id]
    tx.insert("opened", rows, "ON CONFLICT DO NOTHING")


def has_opened(tx: Tx, reviewer: str, case_id: str) -> bool:
    return bool(tx.one("SELECT 1 FROM opened WHERE reviewer = ? AND case_id = ?", reviewer, case_id))


def name_visitor(tx: Tx, visitor: str, reviewer: str) -> None:
    """What somebody opened before they gave their name is theirs."""
    rows = tx.all("DELETE FROM opened WHERE reviewer = ? RETURNING case_id, trace_id, at", visitor)
    named = [(*row, reviewer) for row in rows]
    tx.insert("opened (case_id, trace_id, at, reviewer)", named, "ON CONFLICT DO NOTHING")


def prune_opened(tx: Tx, before: float) -> None:
    """No audit can draw an answer that was opened before the window."""
    tx.run("DELETE FROM opened WHERE at < ? AND NOT EXISTS (SELECT 1 FROM cases c WHERE c.id = opened.case_id)", before)


def anyone_else(tx: Tx, reviewer: str, since: float) -> bool:
    """Whether this reviewer has company. The latest reviews tell, and keep the look short."""
    latest = "SELECT reviewer, outcome FROM reviews WHERE at >= ? ORDER BY at DESC LIMIT 200"
    return bool(
        tx.one(f"SELECT 1 FROM ({latest}) r WHERE reviewer <> ? AND outcome IS NOT NULL LIMIT 1", since, reviewer)
    )


def tallies(tx: Tx, service: str | None, since: float) -> list[ReviewerTally]:
    counts = ", ".join(f"COUNT(*) FILTER (WHERE r.outcome = '{outcome}')" for outcome in ("good", "bad", "skipped"))
    rows = tx.all(
        f"SELECT r.reviewer, {counts} {_JOINED} AND r.at >= ? AND r.outcome IS NOT NULL GROUP BY 1 ORDER BY 1",
        *(service, since),
    )
    return [ReviewerTally(*row) for row in rows]


def skips(tx: Tx, since: float) -> tuple[int, int]:
    """The number of skips, and of all outcomes."""
    [row] = tx.all(
        "SELECT COUNT(*) FILTER (WHERE outcome = 'skipped'), COUNT(outcome) FROM reviews WHERE at >= ?", since
    )
    return row
