"""Tries the judge with the proposed examples against the current one, within the budget."""

import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from sidecar.calibration.local import changes_between, verdict_on
from sidecar.calibration.trial import Question, Trial, choose, questions
from sidecar.checks.checker import Checker
from sidecar.judge.examples import tokens_of
from sidecar.judge.judge import Judge
from sidecar.masking.masker import Masker
from sidecar.model.calibration import Progress
from sidecar.model.errors import ConflictError
from sidecar.model.interaction import Record
from sidecar.model.teaching import Candidate, KeptExample
from sidecar.model.verdict import NoVerdict, Verdict
from sidecar.review.rejudging import WORKERS, CalledOffError, holding
from sidecar.sampling.editions import OUT_OF_BUDGET, ServiceJudge, pause
from sidecar.sampling.judging import Judging
from sidecar.store import golden, judge_examples, kept_verdicts, state
from sidecar.store.database import Database, Tx
from sidecar.store.leases import Lease

_MAX_CASES = 100
_TOGETHER = 10  # cases that both judges get before the next, so that a trial which pauses has something to show
_LOOK_SECONDS = 5
_AFTER_BUDGET_SECONDS = 60
_LEASE_SECONDS = 30


class _WantedTrial(Record, frozen=True):
    version: str  # of the candidate
    asked_at: float
    fault: NoVerdict | None = None
    paused_at: float = 0.0
    done: bool = False

    def is_due(self, now: float) -> bool:
        """The budget comes back by itself. After an outage, a person asks again."""
        waited = self.fault == OUT_OF_BUDGET and abs(now - self.paused_at) >= _AFTER_BUDGET_SECONDS
        return not self.done and (self.fault is None or waited)


def _pair(tx: Tx, judge: Judge, service: str) -> tuple[ServiceJudge, ServiceJudge]:
    """The current judge, and the candidate."""
    current = ServiceJudge.load(tx, judge, service)
    examples = (kept.example for kept in judge_examples.of_service(tx, service))
    return current, ServiceJudge(judge.taught(examples), service, current.shifts)


def _wanted(tx: Tx, candidate: ServiceJudge) -> _WantedTrial | None:
    found = state.get(tx, f"judge.trial.{candidate.service}", _WantedTrial)
    return found if found and found.version == candidate.version else None


def _want(tx: Tx, service: str, wanted: _WantedTrial) -> None:
    state.put(tx, f"judge.trial.{service}", wanted)


class CandidateTrials:
    """The verdicts are kept with those of calibration and of the audits, so none is paid for twice."""

    def __init__(self, db: Database, judging: Judging, checker: Checker, masker: Masker, max_cases: int) -> None:
        self._db = db
        self._judging = judging
        self._checker = checker
        self._masker = masker
        self._max_cases = min(max_cases, _MAX_CASES)
        self._lease = Lease("candidates", _LEASE_SECONDS)
        self.work_waits = threading.Event()

    def request(self, tx: Tx, judge: Judge, service: str, now: float) -> None:
        _, candidate = _pair(tx, judge, service)
        if not self._questions(tx, candidate):
            raise ConflictError("All labelled cases of this service are examples. Review some more.")
        _want(tx, service, _WantedTrial(candidate.version, now))
        tx.after_commit.append(self.work_waits.set)

    def _questions(self, tx: Tx, candidate: ServiceJudge) -> list[Question]:
        own = (c for c in golden.labelled(tx) if c.service == candidate.service and c.id not in candidate.example_cases)
        chosen = choose(own, self._max_cases)
        kept = golden.get(tx, [case.id for case in chosen])
        return questions([self._masker.case(kept[case.id].case) for case in chosen], 0)

    def _trial(self, tx: Tx, judge: ServiceJudge, planned: Sequence[Question], wanted: _WantedTrial | None) -> Trial:
        """Errors from before it was asked for are tried again."""
        known = {
            key: result
            for key, kept in kept_verdicts.of_cases(tx, ((one.key, judge.edition) for one in planned)).items()
            for at, result in kept
            if isinstance(result, Verdict) or (wanted and at >= wanted.asked_at)
        }
        return Trial(judge.judge, self._checker, planned, known, min(WORKERS, judge.judge.settings.concurrency))

    def candidate(
        self, tx: Tx, judge: Judge, service: str, held: Iterable[KeptExample], now: float
    ) -> Candidate | None:
        if not (proposed := tuple(kept for kept in held if kept.step is None)):
            return None
        current, candidate = _pair(tx, judge, service)
        planned, wanted = self._questions(tx, candidate), _wanted(tx, candidate)
        old, new = (self._trial(tx, one, planned, wanted) for one in (current, candidate))
        compared = [one for one in planned if old.verdict(one) and new.verdict(one)]
        changed = [one for one in compared if old.passed(one) != new.passed(one)]
        left, total = len(old.unasked()) + len(new.unasked()), 2 * len(planned)
        changes = changes_between(old, new)
        stop = None
        if left and wanted and wanted.fault:
            next_try = wanted.paused_at + _AFTER_BUDGET_SECONDS if wanted.fault == OUT_OF_BUDGET else None
            stop = pause(tx, judge, wanted.fault, next_try, now)
        return Candidate(
            version=candidate.version,
            proposed=proposed,
            added_tokens=tokens_of(candidate.judge.examples) - tokens_of(current.judge.examples),
            cases=len(planned),
            compared=len(compared),
            calls_left=left,
            running=Progress(total - left, total) if left and wanted and not (wanted.done or wanted.fault) else None,
            pause=stop,
            changes=changes,
            verdict=verdict_on(changes) if planned and not left else None,
            newly_right=tuple(new.mistake(one) for one in changed if new.passed(one) != one.bad),
            newly_wrong=tuple(new.mistake(one) for one in changed if new.passed(one) == one.bad),
        )

    def step(self, now: float) -> float:
        """Blocks while the judge is asked."""
        judge = self._judging.judge
        assert judge
        with self._db.read() as tx:
            pairs = [_pair(tx, judge, service) for service in judge_examples.services_with_proposals(tx)]
            due = [(pair, wanted) for pair in pairs if (wanted := _wanted(tx, pair[1])) and wanted.is_due(now)]
        for pair, wanted in due:
            with self._db.write() as tx:
                if not self._lease.take(tx, time.time()):
                    break
            try:
                with suppress(CalledOffError):
                    self._run(judge, pair, wanted)
            finally:
                with self._db.write() as tx:
                    self._lease.release(tx)
        return _LOOK_SECONDS

    def _run(self, judge: Judge, pair: tuple[ServiceJudge, ServiceJudge], wanted: _WantedTrial) -> None:
        candidate = pair[1]
        service = candidate.service

        def still_wanted(tx: Tx) -> bool:
            return [one.frame for one in _pair(tx, judge, service)] == [one.frame for one in pair]

        def keep(asked: ServiceJudge, question: Question, result: Verdict | NoVerdict) -> None:
            with self._db.write() as tx:
                asked.keep(tx, question.case.id, question.interaction, result, time.time())

        def ask_all() -> NoVerdict | None:
            tick = holding(self._db, self._lease, still_wanted)
            with self._db.read() as tx:
                planned = self._questions(tx, candidate)
            for start in range(0, len(planned), _TOGETHER):
                for one in pair:
                    with self._db.read() as tx:
                        if not still_wanted(tx):  # an erased example must not be sent again
                            raise CalledOffError
                        trial = self._trial(tx, one, planned[start : start + _TOGETHER], wanted)
                    assess = partial(self._judging.assess, purpose="calibration", judge=one.judge)
                    trial.run(assess, tick, partial(keep, one))
                    if trial.unasked():
                        return trial.runner.fault or OUT_OF_BUDGET
            return None

        fault = ask_all()
        with self._db.write() as tx:
            if _wanted(tx, candidate) == wanted:  # or else it was asked for anew
                _want(tx, service, replace(wanted, fault=fault, paused_at=time.time(), done=fault is None))
