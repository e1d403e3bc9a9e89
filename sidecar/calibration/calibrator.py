"""Calibration inside the sidecar: on a schedule or on request, within the judge's budget."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from hashlib import sha256

from msgspec.structs import replace

from sidecar.calibration.local import NO_CASES
from sidecar.calibration.report import report
from sidecar.calibration.trial import Trial, choose, questions
from sidecar.checks.checker import Checker
from sidecar.config import Settings
from sidecar.golden.edits import masked
from sidecar.judge.judge import HOW_TO_NAME, Judge
from sidecar.masking.masker import Masker
from sidecar.model.calibration import CalibrationReport, CalibrationState
from sidecar.model.errors import ConflictError
from sidecar.model.metrics import Notice, Sample
from sidecar.part import Job, Part
from sidecar.sampling.judging import Judging
from sidecar.store import calibration, golden
from sidecar.store.calibration import Round
from sidecar.store.database import Database, StoreUnavailableError, Tx

log = logging.getLogger(__name__)

_LOOK_SECONDS = 300
_LEASE_SECONDS = 30
_SAVE_SECONDS = 1
_AFTER_OUTAGE_SECONDS = 1800
_WORKERS = 4  # at most, so that the sample keeps most of a provider's rate limit


class Calibrator(Part):
    def __init__(self, db: Database, settings: Settings, judging: Judging, checker: Checker, masker: Masker) -> None:
        self._db = db
        self._settings = settings
        self._judging = judging
        self._checker = checker
        self._masker = masker
        self._every = settings.calibration.every_hours * 3600
        self._stop = threading.Event()

    def state(self, tx: Tx, now: float) -> CalibrationState:
        version = self._judging.judge.version if self._judging.judge else None
        return CalibrationState(version, calibration.running(tx, now), calibration.latest(tx), calibration.last_run(tx))

    def request(self, now: float) -> threading.Thread | None:
        """Start a run in the background, unless one is going. A round that stopped early goes on."""
        if self._judging.judge is None:
            raise ConflictError(f"The sidecar has no judge. {HOW_TO_NAME}")
        with self._db.read() as tx:
            if not golden.labelled(tx):
                raise ConflictError(f"{NO_CASES} Review some cases, or run `sidecar golden import`.")
        return self._begin(self._judging.judge, now, requested=True)

    def run_if_due(self, now: float) -> threading.Thread | None:
        return self._begin(self._judging.judge, now, requested=False) if self._judging.judge else None

    def _begin(self, judge: Judge, now: float, *, requested: bool) -> threading.Thread | None:
        with self._db.read() as tx:
            labelled = golden.labelled(tx)
            chosen = choose(labelled, self._settings.calibration.max_cases)
            rules = (judge.settings.threshold, judge.settings.thresholds, self._settings.calibration)
            goals = (self._settings.review.miss_goal, self._settings.review.false_alarm_goal)
            basis = sha256(repr((chosen, rules, goals)).encode()).hexdigest()
            if not chosen or self._due(tx, judge, basis, now, requested) is None:
                return None
            kept = golden.get(tx, [case.id for case in chosen])
        # Again, since cases outlive the masking rules that they were stored under.
        cases = [masked(kept[case.id].case, self._masker) for case in chosen]
        planned = questions(cases, self._settings.calibration.defects_per_kind)
        with self._db.write() as tx:
            if (round_ := self._due(tx, judge, basis, now, requested)) is None:
                return None
            trial = Trial(judge, self._checker, planned, round_.outcomes)
            calibration.claim(tx, trial.progress(), time.time() + _LEASE_SECONDS)
            calibration.forget_last_run(tx)
        arguments = (trial, round_, basis, len(labelled), now)
        thread = threading.Thread(target=self._run, args=arguments, name="calibration", daemon=True)
        thread.start()
        return thread

    def _due(self, tx: Tx, judge: Judge, basis: str, now: float, requested: bool) -> Round | None:
        """The round to work on. Cases that are new since it began are added to it, without asking the others again."""
        if calibration.running(tx, time.time()):
            return None
        old = calibration.get_round(tx)
        if old is None or old.version != judge.version:
            return Round(judge.version, now)
        # An unfinished round has longer, or one that a small budget stretches past the interval would never end.
        lifetime = (self._every or 86_400) * (1 if old.complete_for else 7)
        if not 0 <= now - old.began_at < lifetime or (requested and old.complete_for):
            return Round(judge.version, now)
        waits = old.complete_for == basis or now < old.resume_at
        return None if waits and not requested else replace(old, complete_for=None)

    def _run(self, trial: Trial, round_: Round, basis: str, available: int, now: float) -> None:
        began = saved = time.monotonic()

        def so_far() -> Round:
            return replace(round_, outcomes=tuple(trial.outcomes.values()))

        def save() -> None:
            nonlocal saved
            if time.monotonic() - saved >= _SAVE_SECONDS and not self._stop.is_set():
                saved = time.monotonic()
                with suppress(StoreUnavailableError), self._db.write() as tx:
                    calibration.claim(tx, trial.progress(), time.time() + _LEASE_SECONDS)
                    calibration.put_round(tx, so_far())

        try:
            assess = partial(self._judging.assess, purpose="calibration")
            trial.run(assess, min(_WORKERS, trial.judge.settings.concurrency), save, self._stop)
            if self._stop.is_set():
                return
            now += time.monotonic() - began
            found = report(trial, available, self._settings, now)
            pause = min(_AFTER_OUTAGE_SECONDS, self._every) if found.outage and not found.complete else 0
            ended = replace(
                so_far(), complete_for=basis if found.complete else None, resume_at=now + pause if pause else 0
            )
            with self._db.write() as tx:
                calibration.put_round(tx, ended)
                calibration.publish(tx, found)
                calibration.release(tx)
        except Exception as error:  # the claim runs out, and the next look goes on from what was saved
            log.error("Calibration failed: %s", error, exc_info=not isinstance(error, StoreUnavailableError))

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

    def jobs(self) -> list[Job]:
        return [Job("calibration", min(_LOOK_SECONDS, self._every), self.run_if_due)] if self._every else []

    def stop(self) -> None:
        self._stop.set()
