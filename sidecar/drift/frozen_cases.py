"""App or judge? The judge is asked again about frozen cases: if their scores move, it has changed."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from sidecar.config.quality import DriftSettings
from sidecar.drift.announcer import AlarmEnding, Announcer
from sidecar.drift.rules import chance_per_look
from sidecar.judge.batch import NOT_ASKED, BatchRunner
from sidecar.judge.calls import OUTAGE
from sidecar.model.alarm import Alarm, SeriesState
from sidecar.model.interaction import Interaction
from sidecar.model.verdict import NoVerdict, Verdict, values_of
from sidecar.sampling.editions import note_shift
from sidecar.stats.drift_judge import MIN_CASES, READINGS, Shift, shift
from sidecar.store import alarms, drift, golden
from sidecar.store.database import Database, Tx
from sidecar.store.leases import Lease

_FIRST_AFTER = 100  # verdicts; a service with fewer has no baseline to defend
_LEASE_SECONDS = 600
_RETRY_SECONDS = 60
_TOP_UP_SECONDS = 3600


@dataclass
class RejudgeState:
    version: str
    active: bool = False  # verdicts have come since the last look, so the judge is in use
    fresh: bool = False  # cases have been added since the last top-up
    topped_up_at: float = 0.0
    looking: bool = False
    looked_at: float = 0.0  # when the last look began
    concluded_at: float = 0.0
    answered: int = 0  # the id of the last score alarm that it was consulted on
    retry_at: float = 0.0  # after the judge could not be asked


class _InterruptedError(Exception):
    """The judge cannot be asked now, or the work has passed to another replica."""


def _lease(service: str) -> Lease:
    return Lease(f"frozen cases of {service}", _LEASE_SECONDS)


def _is_poor(verdict: Verdict) -> bool:
    return verdict.failed or any(score.value <= 3 for score in verdict.scores.values())


def _shifts(cases: Sequence[drift.FrozenCase]) -> dict[str, Shift]:
    names = sorted({name for case in cases for reading in case.readings.then for name in reading})
    found = {
        name: shift(
            ([r[name] for r in case.readings.then if name in r], [r[name] for r in case.readings.now if name in r])
            for case in cases
        )
        for name in names
    }
    return {name: value for name, value in found.items() if value}


@dataclass(frozen=True)
class FrozenCases:
    db: Database
    settings: DriftSettings
    assess: Callable[[Interaction], Verdict | NoVerdict]
    announcer: Announcer

    def read_ahead(self, tx: Tx, service: str, verdict: Verdict) -> None:
        tx.read_ahead(drift.get, service, "judge", RejudgeState)
        tx.read_ahead(drift.count_cases, service, bad=_is_poor(verdict))

    def offer(
        self, tx: Tx, state: RejudgeState | None, interaction: Interaction, verdict: Verdict, seen: int, now: float
    ) -> None:
        """Take a verdict of the current judge, the `seen`-th, and freeze its case if there is room."""
        service = interaction.service
        if state is None or state.version != verdict.version:
            state = self.restart(tx, service, verdict.version, "new_judge", now)
        was = state.active, state.fresh
        state.active |= seen >= _FIRST_AFTER
        # A lenient judge shows only on poor answers, and a harsh one on good ones, so half are of each kind.
        bad = _is_poor(verdict)
        if (count := drift.count_cases(tx, service, bad=bad)) < self.settings.frozen_cases // 2:
            drift.freeze(tx, interaction, bad=bad, reviewed=False)
            state.fresh |= drift.count_cases(tx, service, bad=bad) > count
        if (state.active, state.fresh) != was:
            self._save(tx, service, state)

    def restart(self, tx: Tx, service: str, version: str, by: AlarmEnding, now: float) -> RejudgeState:
        """Take the judge as it is from now on for the reference."""
        for alarm in alarms.ongoing(tx, service):
            if alarm.signal == "judge":
                self.announcer.end(tx, alarm, by, now)
        for case in drift.cases(tx, service):
            drift.set_readings(tx, service, case.digest, drift.Readings())
        _lease(service).revoke(tx)
        state = RejudgeState(version, fresh=True, looked_at=now, concluded_at=now)
        self._save(tx, service, state)
        return state

    def _save(self, tx: Tx, service: str, state: RejudgeState) -> None:
        ongoing = {alarm.name: alarm for alarm in alarms.ongoing(tx, service) if alarm.signal == "judge"}
        scores: dict[str, list[float]] = {}
        for case in drift.cases(tx, service):
            then = case.readings.then
            for name in then[0].keys() & then[-1].keys() if len(then) == READINGS else ():
                scores.setdefault(name, []).append(sum(reading[name] for reading in then) / READINGS)
        states = []
        for name in scores.keys() | ongoing.keys():
            values, alarm = scores.get(name, []), ongoing.get(name)
            phase: Literal["frozen", "forming"] = "frozen" if len(values) >= MIN_CASES else "forming"
            series = SeriesState(service, "judge", name, phase, len(values), MIN_CASES)
            if alarm:
                states.append(replace(series, baseline=alarm.baseline, level=alarm.level, alarm_id=alarm.id))
            else:
                states.append(replace(series, baseline=round(sum(values) / len(values), 3)))
        drift.put(tx, service, "judge", state, states)

    def _wants_look(self, state: RejudgeState, ongoing: Sequence[Alarm], now: float) -> bool:
        asked = any(alarm.signal == "score" and alarm.id > state.answered for alarm in ongoing)
        return asked or state.looking or self._is_scheduled(state, now)

    def _is_scheduled(self, state: RejudgeState, now: float) -> bool:
        return state.active and abs(now - state.looked_at) >= self.settings.rejudge_hours * 3600

    def _is_due(self, tx: Tx, service: str, version: str | None, now: float) -> RejudgeState | None:
        state = drift.get(tx, service, "judge", RejudgeState)
        if state is None or state.version != version or now < state.retry_at <= now + 2 * _RETRY_SECONDS:
            return None
        top_up = state.active and state.fresh and abs(now - state.topped_up_at) >= _TOP_UP_SECONDS
        return state if top_up or self._wants_look(state, alarms.ongoing(tx, service), now) else None

    def work(self, version_of: Callable[[Tx, str], str | None], now: float) -> None:
        """Do the re-judging that is due, on the calling thread."""
        with self.db.read() as tx:
            due = [name for name in drift.services(tx, "judge") if self._is_due(tx, name, version_of(tx, name), now)]
            alarmed = {alarm.service for alarm in alarms.ongoing(tx)} if due else set()
        offset = now - time.monotonic()
        for service in sorted(due, key=lambda service: service not in alarmed):
            rejudging = _Rejudging(self, service, lambda: offset + time.monotonic(), _lease(service))
            with self.db.write() as tx:
                state = self._is_due(tx, service, version_of(tx, service), rejudging.clock())
                if not state or not rejudging.lease.take(tx, rejudging.clock()):
                    continue
                look = self._wants_look(state, alarms.ongoing(tx, service), rejudging.clock())
            rejudging.run(look=look)


@dataclass(frozen=True)
class _Rejudging:
    """One replica's turn with one service's frozen cases. Each reading is stored, so a turn can stop at any point."""

    frozen: FrozenCases
    service: str
    clock: Callable[[], float]
    lease: Lease
    runner: BatchRunner = field(default_factory=lambda: BatchRunner(1))

    @contextmanager
    def _held(self) -> Iterator[tuple[Tx, RejudgeState]]:
        with self.frozen.db.write() as tx:
            state = drift.get(tx, self.service, "judge", RejudgeState)
            if state is None or not self.lease.renew(tx, self.clock()):
                raise _InterruptedError
            yield tx, state
            self.frozen._save(tx, self.service, state)

    def run(self, *, look: bool) -> None:
        try:
            if look:
                self._look()
            self._top_up()
        except _InterruptedError:
            pass
        finally:
            with self.frozen.db.write() as tx:
                self.lease.release(tx)

    def _cases(self) -> list[drift.FrozenCase]:
        with self.frozen.db.read() as tx:
            return drift.cases(tx, self.service)

    def _read(
        self, cases: Sequence[drift.FrozenCase], keep: Callable[[Tx, drift.FrozenCase, drift.FrozenScores], object]
    ) -> None:
        """Have the judge score each case once. One that it cannot score has no scores; an outage leaves it unread."""

        def read(case: drift.FrozenCase) -> None:
            with self.frozen.db.read() as tx:
                interaction = drift.interaction_of(tx, self.service, case.digest)
            result = self.runner.assess(self.frozen.assess, interaction) if interaction else NoVerdict("no_content")
            if isinstance(result, Verdict) or (result is not NOT_ASKED and result.reason not in OUTAGE):
                with self._held() as (tx, state):
                    if isinstance(result, Verdict) and result.version != state.version:
                        raise _InterruptedError  # it has just been taught, which is no shift
                    keep(tx, case, values_of(result.scores) if isinstance(result, Verdict) else {})

        list(self.runner.run(read, cases))
        if self.runner.stopped.is_set():
            with self._held() as (_, state):
                state.retry_at = self.clock() + _RETRY_SECONDS
            raise _InterruptedError

    def _read_again(self, times: int) -> dict[str, Shift]:
        def keep(tx: Tx, case: drift.FrozenCase, scores: drift.FrozenScores) -> None:
            drift.set_readings(tx, self.service, case.digest, replace(case.readings, now=(*case.readings.now, scores)))

        cases = self._cases()
        self._read([one for one in cases if len(one.readings.then) == READINGS and len(one.readings.now) < times], keep)
        return _shifts(self._cases())

    def _look(self) -> None:
        with self._held() as (tx, state):
            now = self.clock()
            scores = [alarm for alarm in alarms.ongoing(tx, self.service) if alarm.signal == "score"]
            # The alarms of several criteria follow each other closely, and readings from after the change serve all.
            changed_at = max((alarm.began_at + alarm.raised_at) / 2 for alarm in scores) if scores else 0.0
            stale = changed_at > state.looked_at or state.looked_at > now + _LEASE_SECONDS  # by a wrong clock
            if stale or (not state.looking and self.frozen._is_scheduled(state, now)):
                state.looked_at, state.active = now, False
                for case in drift.cases(tx, self.service):
                    drift.set_readings(tx, self.service, case.digest, drift.Readings(case.readings.then))
            state.looking = True
        widest_last = sorted(scores, key=lambda alarm: -len(alarm.within))
        drops = {alarm.name: alarm.baseline - alarm.level for alarm in widest_last}
        shifts = self._read_again(1)
        least = self.frozen.settings.judge_shift
        if any(found.worth_a_second_reading(least, drops.get(name)) for name, found in shifts.items()):
            shifts = self._read_again(READINGS)
        with self._held() as (tx, state):
            self._conclude(tx, state, shifts, drops)
            state.concluded_at, state.looking = now, False
            state.answered = max([state.answered, *(alarm.id for alarm in scores)])

    def _conclude(self, tx: Tx, state: RejudgeState, shifts: dict[str, Shift], drops: dict[str, float]) -> None:
        settings, announcer, now = self.frozen.settings, self.frozen.announcer, self.clock()
        ongoing = alarms.ongoing(tx, self.service)
        moved = {alarm.name: alarm for alarm in ongoing if alarm.signal == "judge"}
        chance = chance_per_look(settings, max(len(shifts), 1))
        shifted = False
        for name, found in shifts.items():
            alarm, drop = moved.get(name), drops.get(name)
            then, level = round(found.then, 3), round(found.now, 3)
            if not found.moved(settings.judge_shift, chance, alarmed=alarm is not None, drop=drop):
                if alarm:
                    shifted = True
                    announcer.end(tx, alarm, "recovery", now)
            elif alarm:
                shifted |= abs(level - alarm.level) >= settings.judge_shift
                announcer.revise(tx, alarm, baseline=then, level=level)
            else:
                shifted = True
                began_at = state.concluded_at  # when it was last seen unchanged
                announcer.start(
                    tx, Alarm(0, self.service, "judge", name, then, level, began_at, now, "", None, "judge"), now
                )
            # Once known, a cause stands: the judge may be back to normal before the live scores show it.
            for score in ongoing if drop is not None else ():
                if (score.signal, score.name, score.cause) == ("score", name, "unknown"):
                    announcer.revise(
                        tx, score, cause="judge" if found.explains(score.baseline - score.level) else "app"
                    )
        if shifted:
            note_shift(tx, self.service)

    def _top_up(self) -> None:
        """Take the reference readings of new cases, unless the judge is in doubt."""
        with self._held() as (tx, state):
            ongoing = alarms.ongoing(tx, self.service)
            doubted = any(a.signal == "judge" or (a.signal == "score" and a.cause != "app") for a in ongoing)
            if not doubted:
                self._admit_reviewed(tx)

        def keep(tx: Tx, case: drift.FrozenCase, scores: drift.FrozenScores) -> None:
            if scores:
                drift.set_readings(tx, self.service, case.digest, drift.Readings((*case.readings.then, scores)))
            else:
                drift.drop_case(tx, self.service, case.digest)

        for _ in range(0 if doubted else READINGS):
            self._read([case for case in self._cases() if len(case.readings.then) < READINGS], keep)
        with self._held() as (tx, state):
            state.topped_up_at = self.clock()
            state.fresh = any(len(case.readings.then) < READINGS for case in drift.cases(tx, self.service))

    def _admit_reviewed(self, tx: Tx) -> None:
        """Reviewed golden cases take the places of cases from the traffic."""
        labelled = [case for case in golden.labelled(tx) if case.service == self.service]
        room = self.frozen.settings.frozen_cases // 2
        for bad in (False, True):
            ids = sorted(case.id for case in labelled if case.bad == bad)[:room]
            held = [case for case in drift.cases(tx, self.service) if case.bad == bad]
            known = {case.digest for case in held if case.reviewed}
            found = (kept.case.interaction for kept in golden.get(tx, ids).values())
            for interaction in [i for i in found if drift.digest(i) not in known][: max(room - len(known), 0)]:
                drift.freeze(tx, interaction, bad=bad, reviewed=True)
            held = [case for case in drift.cases(tx, self.service) if case.bad == bad]
            for case in sorted(held, key=lambda case: (not case.reviewed, not case.readings.then))[room:]:
                drift.drop_case(tx, self.service, case.digest)
