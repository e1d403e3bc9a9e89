"""Calibration inside the sidecar: on a schedule or on request, within the judge's budget."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from hashlib import sha256

from msgspec.structs import replace

from sidecar.calibration.local import NO_CASES
from sidecar.calibration.report import report
from sidecar.calibration.trial import Trial, choose, questions
from sidecar.checks.checker import Checker
from sidecar.config import Settings
from sidecar.judge.judge import HOW_TO_NAME, Judge
from sidecar.masking.masker import Masker
from sidecar.model.calibration import CalibrationReport, CalibrationState
from sidecar.model.errors import ConflictError
from sidecar.model.metrics import Notice, Sample
from sidecar.model.times import DAY
from sidecar.sampling.judging import Judging
from sidecar.store import calibration, golden
from sidecar.store.calibration import Round
from sidecar.store.database import Database, StoreUnavailableError, Tx
from sidecar.store.leases import Lease

_LOOK_SECONDS = 300
_LEASE_SECONDS = 30
_SAVE_SECONDS = 1
_AFTER_OUTAGE_SECONDS = 1800
_WORKERS = 4  # at most, so that the sample keeps most of a provider's rate limit


class Calibrator:
    def __init__(self, db: Database, settings: Settings, judging: Judging, checker: Checker, masker: Masker) -> None:
        self._db = db
        self._settings = settings
        self._judging = judging
        self._checker = checker
        self._masker = masker
        self._every = settings.calibration.every_hours * 3600
        self._lease = Lease("calibration", _LEASE_SECONDS)
        self._next: Callable[[], None] | None = None
        self.work_waits = threading.Event()
        self.look_seconds = min(_LOOK_SECONDS, self._every)  # how often to call `begin_if_due`; 0 is never

    def state(self, tx: Tx, now: float) -> CalibrationState:
        version = self._judging.judge.version if self._judging.judge else None
        round_ = calibration.get_round(tx) if self._lease.is_held(tx, now) else None
        return CalibrationState(
            version, round_.progress if round_ else None, calibration.latest(tx), calibration.last_run(tx)
        )

    def request(self, now: float) -> bool:
        """Begin a run, unless one is going. A round that stopped early goes on."""
        if self._judging.judge is None:
            raise ConflictError(f"The sidecar has no judge. {HOW_TO_NAME}")
        with self._db.read() as tx:
            if not golden.labelled(tx):
                raise ConflictError(f"{NO_CASES} Review some cases, or run `sidecar golden import`.")
        return self._begin(self._judging.judge, now, requested=True)

    def begin_if_due(self, now: float) -> bool:
        return self._begin(self._judging.judge, now, requested=False) if self._judging.judge else False

    def _begin(self, judge: Judge, now: float, *, requested: bool) -> bool:
        with self._db.read() as tx:
            labelled = golden.labelled(tx)
            chosen = choose(labelled, self._settings.calibration.max_cases)
            rules = (judge.settings.threshold, judge.settings.thresholds, self._settings.calibration)
            goals = (self._settings.review.miss_goal, self._settings.review.false_alarm_goal)
            basis = sha256(repr((chosen, rules, goals)).encode()).hexdigest()
            if not chosen or self._due(tx, judge, basis, now, requested) is None:
                return False
            kept = golden.get(tx, [case.id for case in chosen])
        # Again, since cases outlive the masking rules that they were stored under.
        cases = [self._masker.case(kept[case.id].case) for case in chosen]
        planned = questions(cases, self._settings.calibration.defects_per_kind)
        with self._db.write() as tx:
            if (round_ := self._due(tx, judge, basis, now, requested)) is None:
                return False
            trial = Trial(judge, self._checker, planned, round_.outcomes, min(_WORKERS, judge.settings.concurrency))
            self._lease.take(tx, time.time())
            calibration.put_round(tx, replace(round_, progress=trial.progress()))
            calibration.forget_last_run(tx)
        self._next = partial(self._run, trial, round_, basis, len(labelled), now)
        self.work_waits.set()
        return True

    def step(self, now: float) -> float:
        """Do the run that has begun, if any. If it fails, the lease runs out and a later one goes on from there."""
        run, self._next = self._next, None
        if run:
            run()
        return _LOOK_SECONDS

    def _due(self, tx: Tx, judge: Judge, basis: str, now: float, requested: bool) -> Round | None:
        """The round to work on. Cases that are new since it began are added to it, without asking the others again."""
        if self._lease.is_held(tx, time.time()):
            return None
        old = calibration.get_round(tx)
        if old is None or old.version != judge.version:
            return Round(judge.version, now)
        # An unfinished round has longer, or one that a small budget stretches past the interval would never end.
        lifetime = (self._every or DAY) * (1 if old.complete_for else 7)
        if not 0 <= now - old.began_at < lifetime or (requested and old.complete_for):
            return Round(judge.version, now)
        waits = old.complete_for == basis or now < old.resume_at
        return None if waits and not requested else replace(old, complete_for=None)

    def _run(self, trial: Trial, round_: Round, basis: str, available: int, now: float) -> None:
        began = saved = time.monotonic()

        def so_far() -> Round:
            return replace(round_, outcomes=tuple(trial.outcomes.values()), progress=trial.progress())

        def save() -> None:
            nonlocal saved
            if time.monotonic() - saved >= _SAVE_SECONDS:
                saved = time.monotonic()
                with suppress(StoreUnavailableError), self._db.write() as tx:
                    self._lease.renew(tx, time.time())
                    calibration.put_round(tx, so_far())

        trial.run(partial(self._judging.assess, purpose="calibration"), save)
        now += time.monotonic() - began
        found = report(trial, available, self._settings, now)
        pause = min(_AFTER_OUTAGE_SECONDS, self._every) if found.outage and not found.complete else 0
        ended = replace(so_far(), complete_for=basis if found.complete else None, resume_at=now + pause if pause else 0)
        with self._db.write() as tx:
            calibration.put_round(tx, ended)
            calibration.publish(tx, found)
            self._lease.release(tx)

    def _current(self, tx: Tx) -> CalibrationReport | None:
        """A report on another version says nothing about the judge in use."""
        found, judge = calibration.latest(tx), self._judging.judge
        return found if found and judge and found.judge_version == judge.version else None

    def figures(self, tx: Tx, now: float) -> Iterator[Sample]:
        found = self._current(tx)
        for service, findings in found.services.items() if found else ():
            if miss := findings.confusion.miss:
                yield Sample("golden_miss_ratio", (service,), miss.value)
            if findings.gap:
                yield Sample("calibration_gap", (service,), findings.gap.mean)
            for seeded in findings.seeded:
                yield Sample("seeded_caught_ratio", (service, seeded.kind), 1 - seeded.let_through.value)

    def notices(self, tx: Tx, now: float) -> Iterator[Notice]:
        if (found := self._current(tx)) is None:
            return
        for warning in found.overall.warnings:
            yield Notice("warning", f"Calibration: {warning}", "`sidecar calibrate --last` has the details.")
        last = calibration.last_run(tx) or found
        if last.over_budget:
            text = f"Calibration has {last.over_budget} questions left, and waits for the judge's budget."
            yield Notice("info", text, "Raise the budget or lower calibration.max_cases to finish sooner.")
        elif not last.complete or not last.judged:
            reasons = last.outage or ", ".join(last.errors)
            yield Notice("warning", f"Calibration got too few verdicts: {reasons}.", "Check the judge's settings.")
