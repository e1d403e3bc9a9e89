"""Runs the queued jobs, several at a time, and backs off while the judge is down."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from sidecar.config.judge import JudgeSettings
from sidecar.judge.blame import SAMPLE_CASE, Blame, OutageError, Tries
from sidecar.judge.calls import PASSING, CallError, Meter, NotSentError
from sidecar.judge.judge import Judge
from sidecar.model.interaction import Stored
from sidecar.model.losses import remedy
from sidecar.model.verdict import NoVerdict, Verdict
from sidecar.sampling import conversations, records
from sidecar.sampling.meter import BudgetMeter, PausedError
from sidecar.sampling.records import JudgeState
from sidecar.store import interactions, judge_examples, judge_jobs
from sidecar.store.database import Database, StoreUnavailableError, Tx
from sidecar.store.judge_jobs import LEASE_SECONDS, ClaimedJob

log = logging.getLogger(__name__)

Finish = Callable[[Tx, ClaimedJob, Stored, Verdict | NoVerdict, float], None]

_POLL = 1.0
_FIRST_BACKOFF = 0.3
_BACKOFF_RANGE = 30.0, 600.0  # the longest pause is a tenth of the outage so far, within this range
_LONGEST_FREE_BACKOFF = 3.0  # while nothing connects, a try burdens neither the server nor the budget
_BUDGET_WAIT = 10.0
_FIRST_RETRY = 0.25  # doubles with each strike


class _ErasedError(Exception):
    pass


class _JobMeter(BudgetMeter):
    """A job may make several calls, and none may begin after its trace was erased."""

    def __init__(self, db: Database, settings: JudgeSettings, job: ClaimedJob) -> None:
        super().__init__(db, settings, job.kind, job.service)
        self._job = job

    def _check(self, tx: Tx) -> None:
        if not judge_jobs.exists(tx, self._job.id):
            raise _ErasedError


class JudgeWorker:
    def __init__(self, db: Database, judge: Judge, finish: Finish, wake: threading.Event) -> None:
        self._db = db
        self._judge = judge
        self._finish = finish
        self._wake = wake
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self._running: set[int] = set()
        self._renewed_at = 0.0
        self._resume_at = 0.0
        self._broke_until = 0.0  # the budget refused a job
        self._booked_at = 0.0
        self._failures = 0  # in a row; calls that were under way together count once
        self._failed_at = self._failing_since = 0.0
        self._answered_at = 0.0
        self._passes = judge.settings.concurrency  # since the server was last overloaded
        self._blame = Blame()
        self._logged: set[str] = set()
        self._outages: set[str] = set()  # the reasons that were logged since the judge last answered
        self._started = self._clock_set = False

    def stop(self) -> None:
        """Calls under way are left, and their jobs are done again."""
        self._stopped.set()

    def hand_over(self) -> None:
        """Stop, and let other replicas have our jobs without waiting for the lease."""
        self.stop()
        with suppress(StoreUnavailableError), self._db.write() as tx:
            judge_jobs.release(tx, self._db.instance)

    def clock_was_set(self) -> None:
        """Its pauses are times of the clock. One try too early is harmless, and starts them anew."""
        with self._lock:
            self._renewed_at = self._resume_at = self._broke_until = self._booked_at = self._failed_at = 0.0
            self._answered_at = min(self._answered_at, time.time())
            self._failing_since = time.time()
            self._blame.clock_was_set()
            self._clock_set = True
        self._wake.set()

    def step(self, now: float) -> float:
        """Start the jobs that there is room for. Returns the seconds until it is worth looking again."""
        if not self._started:
            self._persist(self._take_over)
            threading.Thread(target=self._probe, name="judge-probe", daemon=True).start()
            self._started = True
        if self._clock_set:
            self._clock_set = False
            self._persist(_end_pause)
        if not self._stopped.is_set():
            self._claim(now)
        pause = self._resume_at - time.time()
        return pause if 0 < pause < _POLL else _POLL

    def _take_over(self, tx: Tx) -> None:
        judge_jobs.release(tx, self._db.instance)
        condition = records.load(tx, JudgeState)
        condition.adopt(self._judge.version, time.time())
        condition.fault, condition.faults, condition.paused_until = None, 0, 0  # the settings may have been mended
        records.save(tx, condition)

    def _probe(self) -> None:
        """Shows a wrong key or name before any traffic. Only a real call can confirm what the free probe suspects."""
        if self._judge.probe() is None:
            return
        meter, fault = BudgetMeter(self._db, self._judge.settings, "calibration"), None
        try:
            self._judge.attempt(SAMPLE_CASE, tuple(self._judge.rubrics), None, meter)
        except CallError as error:
            if error.reason != "budget" and not self._answered_at:
                self._log_outage(fault := error)

        def note(tx: Tx) -> None:
            meter.close(tx)
            if fault and not self._answered_at:
                _note_fault(tx, fault, outage=True)

        self._persist(note)

    def _claim(self, now: float) -> None:
        with self._lock:
            running = list(self._running)
        if not running:
            self._renewed_at = now
        elif now - self._renewed_at > LEASE_SECONDS / 3:
            with self._db.write() as tx:
                judge_jobs.lease_of(self._db.instance).hold(tx, now)
            self._renewed_at = now
        # Starting slowly keeps a rate limit from failing the same cases again and again.
        at_once = 1 if self._failures > 1 else min(max(1, self._passes), self._judge.settings.concurrency)
        free = at_once - len(running)
        if free <= 0 or now < max(self._resume_at, self._broke_until):
            return
        with self._db.read() as tx:
            if not judge_jobs.any_due(tx, now):
                return
        with self._db.write() as tx:
            now = time.time()
            claims = [] if self._stopped.is_set() else judge_jobs.claim(tx, self._db.instance, free, now)
        for job in claims:
            with self._lock:
                if job.id in self._running:  # its lease ran out while the store was away
                    continue
                self._running.add(job.id)
            threading.Thread(target=self._guarded, args=(job,), name="judge-job", daemon=True).start()

    def _guarded(self, job: ClaimedJob) -> None:
        try:
            self._run(job)
        except StoreUnavailableError:
            self._persist(lambda tx: judge_jobs.postpone(tx, job.id, time.time() + _POLL, job.tried_at, job.strikes))
        except Exception:
            if not self._stopped.is_set():
                log.exception("A judge job failed")
                self._persist(lambda tx: self._strike_out(tx, job))
        finally:
            with self._lock:
                self._running.discard(job.id)
            self._wake.set()

    def _strike_out(self, tx: Tx, job: ClaimedJob) -> None:
        """A fault of our own must not spend the budget on one case for ever."""
        tries = Tries(job.strikes, job.tried_at)
        if tries.crash():
            _drop(tx, job, "internal")
        else:
            judge_jobs.postpone(tx, job.id, time.time() + LEASE_SECONDS, tries.failed_at, tries.strikes)

    def _run(self, job: ClaimedJob) -> None:
        began = time.time()
        with self._db.read() as tx:
            tx.read_ahead(judge_examples.adopted, job.service)
            stored = next(iter(interactions.get(tx, [job.interaction_id])), None)
            judge = (
                records.taught(tx, self._judge, job.service).of(stored.checked.interaction) if stored else self._judge
            )
            criteria = judge.conversation_criteria if job.kind == "conversation" else ()
            if stored and job.kind == "conversation":
                stored = conversations.whole(tx, stored) if criteria else None
        if stored is None:
            self._persist(lambda tx: _drop(tx, job, "gone"))
            return
        case = stored
        meter = _JobMeter(self._db, self._judge.settings, job)
        tries = Tries(job.strikes, job.tried_at)
        call = partial(judge.attempt, case.checked.interaction, criteria, None, meter)
        try:
            result = self._blame.attempt(call, partial(self._control, judge, criteria, meter), tries)
        except _ErasedError:
            self._persist(meter.close)
            return
        except CallError as error:
            self._postpone(job, tries, error, meter, began)
            return
        if isinstance(result, Verdict):
            self._answered()
        elif result.reason != "no_content" and result.reason not in self._logged:
            self._logged.add(result.reason)  # once for each reason; the counters say how often
            log.warning("A case got no verdict: %s. %s", result.detail, remedy(result.reason))
        if self._judge.wrote(model := case.checked.interaction.model) and "self" not in self._logged:
            self._logged.add("self")
            log.warning("The judge is the model that wrote the answers (%s), and may favour them.", model)

        def finish(tx: Tx) -> None:
            meter.read_ahead(tx)
            self._finish(tx, job, case, result, time.time())
            meter.close(tx, typical=job.kind == "sample")

        self._persist(finish)
        with self._lock:  # the call has given back the tokens that it did not use
            self._broke_until, self._booked_at = 0.0, time.time()

    def _control(self, judge: Judge, criteria: Sequence[str], meter: Meter) -> None:
        judge.attempt(SAMPLE_CASE, criteria, None, meter)
        self._answered()

    def _postpone(self, job: ClaimedJob, tries: Tries, error: CallError, meter: BudgetMeter, began: float) -> None:
        now = time.time()
        due_at: float | None = None  # it keeps its place, and so is the first after the pause
        failed = error.reason != "budget" and not isinstance(error, PausedError)
        outage = failed and isinstance(error, OutageError | NotSentError)
        if failed:
            paused = self._back_off(error, outage, began, now)
            if outage or not (error.retry_after or (paused and not tries.suspected)):
                due_at = now + _FIRST_RETRY * 2**tries.strikes
        elif isinstance(error, PausedError):
            self._resume_at = max(self._resume_at, now + error.retry_after)
        elif job.kind == "complaint":  # they have a share of the budget of their own
            due_at = now + (error.retry_after or _BUDGET_WAIT)
        else:
            due_at = now
            with self._lock:
                if self._booked_at < began:
                    self._broke_until = now + (error.retry_after or _BUDGET_WAIT)

        def postpone(tx: Tx) -> None:
            meter.close(tx)
            judge_jobs.postpone(tx, job.id, due_at, tries.failed_at, tries.strikes)
            if failed:
                _note_fault(tx, error, outage=outage, mended=tries.suspected and not outage)

        self._persist(postpone)

    def _back_off(self, error: CallError, outage: bool, began: float, now: float) -> bool:
        """Returns whether all jobs pause. One failure by itself may be its case's."""
        with self._lock:
            if not self._failures:
                self._failing_since = now
            if began >= self._failed_at:
                self._failures, self._failed_at = self._failures + 1, now
            paused = outage or self._failures > 1
            if error.reason == "rate_limit" or (paused and error.reason in PASSING):
                self._passes = 0
            least, most = _BACKOFF_RANGE
            longest = min(max(least, (now - self._failing_since) / 10), most)
            longest = _LONGEST_FREE_BACKOFF if isinstance(error, NotSentError) else longest
            backoff = min(longest, _FIRST_BACKOFF * 1.6 ** min(self._failures, 20)) if paused else 0
            self._resume_at = max(self._resume_at, now + max(backoff, error.retry_after))
        if outage:
            self._log_outage(error)
        return paused

    def _answered(self) -> None:
        with self._lock:
            if self._outages:
                log.info("The judge answers again.")
                self._outages.clear()
            self._failures, self._answered_at = 0, time.time()
            self._passes += 1

    def _log_outage(self, error: CallError) -> None:
        if error.reason not in self._outages:
            self._outages.add(error.reason)
            log.error("The judge gives no verdict: %s. %s", error.detail, remedy(error.reason))

    def _persist(self, write: Callable[[Tx], None]) -> None:
        """Wait for the store, since a verdict has been paid for."""
        while not self._stopped.is_set():
            try:
                with self._db.write() as tx:
                    write(tx)
                return
            except StoreUnavailableError:
                self._stopped.wait(_POLL)


def redate(tx: Tx, now: float) -> None:
    """After a wrong clock."""
    condition = records.load(tx, JudgeState)
    for name in ("version_since", "version_used_at", "paused_until", "lost_at", "withheld_at"):
        setattr(condition, name, min(getattr(condition, name), now))
    condition.services = {name: own._replace(since=min(own.since, now)) for name, own in condition.services.items()}
    records.save(tx, condition)


def _end_pause(tx: Tx) -> None:
    condition = records.load(tx, JudgeState)
    condition.paused_until = 0
    records.save(tx, condition)


def _drop(tx: Tx, job: ClaimedJob, reason: str) -> None:
    if judge_jobs.end(tx, job.id) and job.kind == "sample":
        tx.count("judge_skipped_total", job.service, reason)


def _note_fault(tx: Tx, error: CallError, *, outage: bool, mended: bool = False) -> None:
    """`mended` says that the server was seen to work, so that only this case fails."""
    condition = records.load(tx, JudgeState)
    condition.fault = NoVerdict(error.reason, error.detail)
    condition.faults = 0 if mended else condition.faults + outage
    records.save(tx, condition)
