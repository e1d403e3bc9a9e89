"""All background work. A `Job` is periodic, and APScheduler runs it. A `Worker` empties a queue whenever it fills."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from sidecar.model.metrics import Notice, Sample
from sidecar.model.times import HOUR
from sidecar.store import jobs
from sidecar.store.database import Database, StoreUnavailableError, Tx
from sidecar.store.leases import Lease

log = logging.getLogger(__name__)

T = TypeVar("T")

_POLL_SECONDS = 30
_JOB_RETRY_SECONDS = 300
_WORKER_RETRY_SECONDS = 1.0


def _attempt(name: str, work: Callable[[float], T]) -> T | None:
    try:
        return work(time.time())
    except StoreUnavailableError:
        pass  # the status says so
    except Exception:
        log.exception("The %s work failed, and will be tried again.", name)
    return None


class Worker:
    """Calls `step` on a thread of its own. `step` takes the time, and returns how long to wait unless woken."""

    def __init__(self, name: str, step: Callable[[float], float], wake: threading.Event | None = None) -> None:
        self._name, self._step = name, step
        self._wake = wake or threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """It goes on until it has nothing to do, but is waited for only briefly."""
        self._stopping = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(0.3)

    def _run(self) -> None:
        while True:
            self._wake.clear()
            last = self._stopping
            pause = _attempt(self._name, self._step)
            if last and pause != 0:
                return
            self._wake.wait(_WORKER_RETRY_SECONDS if pause is None else 0 if self._stopping else pause)


@dataclass(frozen=True)
class Job:
    """A shared job runs on one replica at a time, from the first start on, in a rhythm that outlasts restarts."""

    name: str
    every_seconds: float
    run: Callable[[float], object]  # takes the time
    shared: bool = True  # or else every replica runs it


def run_if_due(db: Database, job: Job, now: float) -> None:
    """The store keeps the schedule, so a daily job runs daily under daily deploys, and once in a fleet."""
    lease = Lease(f"job {job.name}", min(max(5 * job.every_seconds, 30), HOUR))
    latest = now + 2 * job.every_seconds
    with db.read() as tx:
        if not jobs.is_due(tx, job.name, now, latest):
            return
    with db.write() as tx:
        if not (jobs.is_due(tx, job.name, now, latest) and lease.take(tx, now)):
            return
        jobs.postpone(tx, job.name, now, now)
    failed = False
    try:
        job.run(now)
    except Exception as error:
        failed = True
        log.error("The job %s failed: %s", job.name, error, exc_info=not isinstance(error, StoreUnavailableError))
    with db.write() as tx:
        lease.release(tx)
        if failed:
            jobs.postpone(tx, job.name, now + min(job.every_seconds, _JOB_RETRY_SECONDS), now)
            tx.count("job_failures_total", job.name)
        else:
            # A little early, or a poll that comes a moment too soon would double the interval.
            jobs.succeeded(tx, job.name, now + job.every_seconds - min(job.every_seconds / 10, 1), now)


class _Every(BaseTrigger):  # type: ignore[misc]
    """Counts from now. An interval trigger would list every run that a clock which jumped ahead has missed."""

    def __init__(self, seconds: float) -> None:
        self._interval = timedelta(seconds=seconds)

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        return now + self._interval


class Scheduler:
    def __init__(self, db: Database, planned: Iterable[Job]) -> None:
        self._db = db
        self._jobs = list(planned)
        self._shared = [job for job in self._jobs if job.shared]
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": ThreadPoolExecutor(len(self._jobs))},
            job_defaults={"misfire_grace_time": None, "coalesce": True},
        )

    def start(self) -> None:
        logging.getLogger("apscheduler").setLevel(logging.ERROR)  # it warns of each poll during a long run
        for job in self._jobs:
            trigger = _Every(min(job.every_seconds, _POLL_SECONDS))
            self._scheduler.add_job(self._poll, trigger, [job], next_run_time=datetime.now(UTC))
        self._scheduler.start()

    def poll_now(self) -> None:
        """After the clock was set. APScheduler would wait for the times that it had planned."""
        for job in self._scheduler.get_jobs():
            job.modify(next_run_time=datetime.now(UTC))

    def stop(self) -> None:
        if self._scheduler.running:
            self._scheduler.shutdown(wait=False)

    def _poll(self, job: Job) -> None:
        _attempt(job.name, lambda now: run_if_due(self._db, job, now) if job.shared else job.run(now))

    def figures(self, tx: Tx, now: float) -> Iterator[Sample]:
        successes = jobs.last_successes(tx)
        for job in self._shared:
            if job.name in successes:
                yield Sample("job_last_success_timestamp_seconds", (job.name,), successes[job.name])
                yield Sample("job_interval_seconds", (job.name,), job.every_seconds)
                yield Sample("job_failures_total", (job.name,), 0)

    def notices(self, tx: Tx, now: float) -> Iterator[Notice]:
        successes = jobs.last_successes(tx)
        for job in self._shared:
            if (idle := now - successes.get(job.name, now)) > 2 * job.every_seconds + HOUR:
                text = f"The job {job.name} has not succeeded for {idle / HOUR:.0f} hours."
                yield Notice("warning", text, "The log says why it fails.")
