"""Runs the scheduled jobs."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.interval import IntervalTrigger

from sidecar.model.metrics import Notice, Sample
from sidecar.part import Job, Part
from sidecar.store import jobs
from sidecar.store.database import Database, StoreUnavailableError, Tx

log = logging.getLogger(__name__)

_POLL_SECONDS = 30
_RETRY_SECONDS = 300


def run_if_due(db: Database, job: Job, now: float) -> None:
    """The store keeps the schedule, so a daily job runs daily under daily deploys, and once in a fleet."""
    lease = min(max(5 * job.every_seconds, 30), 3600)  # after which the run of a replica that died is made again
    latest = now + 2 * max(lease, job.every_seconds)
    with db.read() as tx:
        if not jobs.is_due(tx, job.name, now, latest):
            return
    with db.write() as tx:
        if not jobs.is_due(tx, job.name, now, latest):
            return
        jobs.postpone(tx, job.name, now + lease, now)
    try:
        job.run(now)
    except Exception as error:
        log.error("The job %s failed: %s", job.name, error, exc_info=not isinstance(error, StoreUnavailableError))
        with db.write() as tx:
            jobs.postpone(tx, job.name, now + min(job.every_seconds, _RETRY_SECONDS), now)
            tx.count("job_failures_total", job.name)
    else:
        with db.write() as tx:
            # A little early, or a poll that comes a moment too soon would double the interval.
            jobs.succeeded(tx, job.name, now + job.every_seconds - min(job.every_seconds / 10, 1), now)


class Scheduler(Part):
    def __init__(self, db: Database, shared: Iterable[Job], local: Iterable[Job]) -> None:
        """Every replica runs the `local` jobs."""
        self._db = db
        self._shared = list(shared)
        self._local = list(local)
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": ThreadPoolExecutor(len(self._shared) + len(self._local))},
            job_defaults={"misfire_grace_time": None, "coalesce": True},
        )

    def start(self) -> None:
        logging.getLogger("apscheduler").setLevel(logging.ERROR)  # it warns of each poll during a long run
        for job in self._shared + self._local:
            trigger = IntervalTrigger(seconds=min(job.every_seconds, _POLL_SECONDS), timezone=UTC)
            self._scheduler.add_job(self._poll, trigger, [job], next_run_time=datetime.now(UTC))
        self._scheduler.start()

    def stop(self) -> None:
        self._scheduler.shutdown(wait=False)

    def _poll(self, job: Job) -> None:
        with suppress(StoreUnavailableError):
            if job in self._local:
                job.run(time.time())
            else:
                run_if_due(self._db, job, time.time())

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
            if (idle := now - successes.get(job.name, now)) > 2 * job.every_seconds + 3600:
                text = f"The job {job.name} has not succeeded for {idle / 3600:.0f} hours."
                yield Notice("warning", text, "The log says why it fails.")
