"""The durable queue of the judge."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import astuple

from sidecar.model.interaction import Record
from sidecar.store.database import Tx
from sidecar.store.leases import Lease

LEASE_SECONDS = 30
_DUE = "due_at <= ? AND (owner IS NULL OR owner NOT IN (SELECT holder FROM leases WHERE until > ?))"


class NewJob(Record, frozen=True):
    interaction_id: int
    kind: str
    trace_id: str
    service: str
    probability: float | None
    ticket: float
    thread: int | None
    ready_at: float
    balance: float = 1.0


class ClaimedJob(Record, frozen=True):
    id: int
    interaction_id: int
    kind: str
    service: str
    tried_at: float | None
    strikes: int


class JobEnding(NamedTuple):
    weight: float | None = None
    balance: float = 1.0
    is_retained: bool = False  # its answer is still held


def add(tx: Tx, jobs: Sequence[NewJob]) -> None:
    tx.insert(
        "judge_jobs (interaction_id, kind, trace_id, service, probability, ticket, thread, ready_at, balance, due_at)",
        [(*astuple(job), job.ready_at) for job in jobs],
    )


def has_turn(tx: Tx, interaction_id: int) -> bool:
    sql = "SELECT 1 FROM judge_jobs WHERE interaction_id = ? AND kind <> 'conversation'"
    return tx.one(sql, interaction_id) is not None


def exists(tx: Tx, job_id: int) -> bool:
    return tx.one("SELECT 1 FROM judge_jobs WHERE id = ?", job_id) is not None


def complaints(tx: Tx) -> int:
    return int(tx.value("SELECT COUNT(*) FROM judge_jobs WHERE kind = 'complaint'"))


def waiting(tx: Tx, now: float) -> tuple[int, float]:
    """How many drawn jobs are ready, and for how long the oldest has been."""
    rows = tx.all("SELECT COUNT(*), MIN(ready_at) FROM judge_jobs WHERE ready_at <= ? AND probability IS NOT NULL", now)
    number, oldest = rows[0]
    return number, now - oldest if number else 0.0


def lease_of(owner: str) -> Lease:
    """A replica holds the jobs that it has claimed for as long as it holds this."""
    return Lease(f"judge {owner}", LEASE_SECONDS, owner)


def any_due(tx: Tx, now: float) -> bool:
    return tx.one(f"SELECT 1 FROM judge_jobs WHERE {_DUE} LIMIT 1", now, now) is not None


def claim(tx: Tx, owner: str, limit: int, now: float) -> list[ClaimedJob]:
    rows = tx.all(
        f"UPDATE judge_jobs SET owner = ? WHERE id IN (SELECT id FROM judge_jobs WHERE {_DUE} ORDER BY due_at, id "
        "LIMIT ?) RETURNING id, interaction_id, kind, service, tried_at, strikes",
        *(owner, now, now, limit),
    )
    if rows:
        lease_of(owner).hold(tx, now)
    return [ClaimedJob(*row) for row in sorted(rows)]


def release(tx: Tx, owner: str) -> None:
    """What this instance held when it stopped."""
    tx.run("UPDATE judge_jobs SET owner = NULL, due_at = ready_at WHERE owner = ?", owner)


def postpone(tx: Tx, job_id: int, until: float | None, tried_at: float | None, strikes: int) -> None:
    """With no `until`, the job goes back to the place that it first had in the queue."""
    sql = "UPDATE judge_jobs SET owner = NULL, due_at = COALESCE(?, ready_at), tried_at = ?, strikes = ? WHERE id = ?"
    tx.run(sql, until, tried_at, strikes, job_id)


def ending(tx: Tx, job_id: int) -> JobEnding | None:
    """What `end` would give."""
    retained = "EXISTS (SELECT 1 FROM contents c WHERE c.id = j.interaction_id)"
    row = tx.one(f"SELECT 1 / (probability * kept), balance, {retained} FROM judge_jobs j WHERE id = ?", job_id)
    return None if row is None else JobEnding(row[0], row[1], bool(row[2]))


def end(tx: Tx, job_id: int) -> JobEnding | None:
    """None if the job was erased meanwhile, or another replica ended it."""
    ended = ending(tx, job_id)
    tx.run("DELETE FROM judge_jobs WHERE id = ?", job_id)
    return ended


def shed(tx: Tx, keep: int, now: float) -> None:
    """Thin the waiting sample at random to `keep` jobs, whose weights rise to stand for the others."""
    idle = "owner IS NULL AND probability IS NOT NULL AND ready_at <= ?"
    cutoff = tx.value(f"SELECT ticket FROM judge_jobs WHERE {idle} ORDER BY ticket LIMIT 1 OFFSET ?", now, keep)
    if cutoff is not None:
        sql = f"DELETE FROM judge_jobs WHERE {idle} AND ticket >= ? RETURNING service, kind"
        _count_lost(tx, "shed", tx.all(sql, now, cutoff))
        tx.run(f"UPDATE judge_jobs SET kept = ? WHERE {idle} AND kept > ?", cutoff, now, cutoff)


def expire(tx: Tx, before: float) -> None:
    _count_lost(tx, "shed", tx.all("DELETE FROM judge_jobs WHERE ready_at < ? RETURNING service, kind", before))


def erase(tx: Tx, trace_ids: Sequence[str]) -> None:
    _count_lost(
        tx, "gone", tx.among("DELETE FROM judge_jobs WHERE trace_id IN ({}) RETURNING service, kind", trace_ids)
    )


def end_threads(tx: Tx, threads: Iterable[int]) -> None:
    """These conversations went on, so the turns that wait for them to go quiet were not their last."""
    tx.among("DELETE FROM judge_jobs WHERE thread IN ({}) RETURNING 1", threads)


def _count_lost(tx: Tx, reason: str, rows: Iterable[tuple[str, ...]]) -> None:
    for service, kind in rows:
        if kind == "sample":
            tx.count("judge_skipped_total", service, reason)
