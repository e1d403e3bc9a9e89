"""Tests scores, checks, signals, complaints and audits for drift, and keeps each series' figures."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from sidecar.config import Settings
from sidecar.drift import announcer, notes
from sidecar.drift.announcer import Announcer
from sidecar.drift.frozen_cases import FrozenCases, RejudgeState
from sidecar.drift.notes import AnswerNote
from sidecar.drift.rules import rules_for
from sidecar.model.alarm import Alarm, AlarmExamples, AuditedMiss, SeriesState, Signal
from sidecar.model.errors import NotFoundError
from sidecar.model.interaction import Stored
from sidecar.model.metrics import Notice, Sample
from sidecar.model.times import HOUR
from sidecar.model.verdict import Judged, Verdict
from sidecar.sampling.judging import Judging
from sidecar.stats.drift_samples import Observations
from sidecar.store import alarms, drift, interactions
from sidecar.store.database import Database, Tx

if TYPE_CHECKING:
    from sidecar.drift.tracker import Tracker

_MAX_PENDING = 200_000
_KEPT_ALARMS = 1000
_LATE_COMPLAINT = HOUR  # later ones may come in bulk, and say little of the answers of now


class Monitor:
    def __init__(self, db: Database, settings: Settings, judging: Judging) -> None:
        self._db = db
        self._settings = settings.drift
        self._judging = judging
        self._rules = rules_for(settings.drift)
        self._frozen = FrozenCases(db, settings.drift, judging.assess, Announcer())
        # By id, so that a batch which is rolled back and stored again takes its own place.
        self._pending: dict[int, AnswerNote] = {}
        self._lock = threading.Lock()

    @cached_property
    def _tracker(self) -> "Tracker":
        """Its first use is slow, so that should come before a writing transaction."""
        from sidecar.drift.tracker import Tracker

        return Tracker(self._rules, Announcer(), has_judge=self._judging.judge is not None)

    def note_answers(self, batch: Sequence[Stored]) -> None:
        """Only takes notes. A crash loses a few seconds of them, which a test of rates does not miss."""
        with self._lock:
            if len(self._pending) <= _MAX_PENDING:
                self._pending.update({stored.id: notes.note_of(stored) for stored in batch})

    def read_ahead_for_verdict(self, tx: Tx, judged: Judged) -> None:
        if isinstance(judged.result, Verdict):
            service = judged.stored.checked.interaction.service
            self._tracker.read_ahead(tx, service, ["score"])
            self._frozen.read_ahead(tx, service, judged.result)

    def test_verdict(self, tx: Tx, judged: Judged, now: float, balance: float = 1.0) -> list[AlarmExamples]:
        """Of a turn or of a conversation. `balance` undoes the sampler's leaning among the answers of its slices."""
        verdict, seen = judged.result, judged.stored.checked.interaction
        if judged.weight is None or not isinstance(verdict, Verdict):
            return []
        note, values = notes.note_of(judged.stored), [score.value for score in verdict.scores.values()]
        sample = Observations(
            note.received_at,
            list(verdict.scores),
            [values],
            [note.slices],
            [note.id],
            [note.asker],
            judged.weight,
            balance,
        )
        rejudging = drift.get(tx, seen.service, "judge", RejudgeState)  # before the watch is written to the same table
        count, examples = self._tracker.verdict(tx, seen.service, verdict.version, sample, now)
        # A frozen case is read again as a turn.
        rubrics = self._judging.standards.of(seen).rubrics
        of_turn = not any(name in rubrics and rubrics[name].of_conversation for name in verdict.scores)
        if self._settings.frozen_cases and count and of_turn:
            self._frozen.offer(tx, rejudging, seen, verdict, count, now)
        return examples

    def take_notes(self, now: float) -> dict[str, list[AnswerNote]]:
        """The answers that have not been tested yet, for each service that has any work for `test_answers`."""
        with self._lock:
            pending = list(self._pending.values())
        with self._db.read() as tx:
            by_service: dict[str, list[AnswerNote]] = {service: [] for service in drift.complained_of(tx)}
        if pending or by_service or "_tracker" in vars(self):
            by_service |= {service: [] for service, _ in self._tracker.watches.overdue(now)}
        for note in pending:
            by_service.setdefault(note.service, []).append(note)
        return by_service

    def test_answers(self, tx: Tx, service: str, noted: Sequence[AnswerNote], now: float) -> list[AlarmExamples]:
        """The notes go only when the test commits, so they outlast an outage of the store."""

        def forget() -> None:
            with self._lock:
                for note in noted:
                    self._pending.pop(note.id, None)

        tx.after_commit.append(forget)
        self._tracker.read_ahead(tx, service, ["check", "signal"] if noted else [])
        tx.read_ahead(drift.revision, service, "feedback")
        work: dict[Signal, Observations | None] = {
            signal: None for own, signal in self._tracker.watches.overdue(now) if own == service
        }
        if noted:
            work["check"], work["signal"] = notes.checks_and_signals(noted)
        complained = interactions.get(tx, drift.take_complaints(tx, service))
        complained = [stored for stored in complained if now - stored.received_at < _LATE_COMPLAINT]
        # The series starts with the first complaint, so an app that begins to send feedback raises no alarm.
        if complained or (noted and drift.revision(tx, service, "feedback")):
            work["feedback"] = notes.feedback(noted, complained, now)
        return [
            one for signal, samples in work.items() for one in self._tracker.answers(tx, service, signal, samples, now)
        ]

    def redate(self, tx: Tx, now: float) -> None:
        """After a wrong clock."""
        for signal in self._rules:
            for service in drift.services(tx, signal):
                self._tracker.redate(tx, service, signal, now)

    def test_misses(self, service: str, window: Sequence[AuditedMiss], now: float) -> None:
        if window:
            tracker = self._tracker
            with self._db.write() as tx:
                tracker.misses(tx, service, window, now)

    def test_judge(self, now: float) -> None:
        """Re-judge the frozen cases where that is due. It blocks while the judge is asked."""
        if self._judging.judge and self._settings.frozen_cases:
            self._frozen.work(self._judging.version_of, now)

    def series(self, tx: Tx, service: str | None = None) -> list[SeriesState]:
        return [state for state in drift.states(tx) if service in (None, state.service)]

    def reset(
        self, now: float, service: str | None, signal: Signal | None, name: str | None, *, everything: bool
    ) -> list[SeriesState]:
        """Start new baselines for the matching series whose alarm is on, or for all. Returns them as they were."""
        with self._db.write() as tx:
            matching = [s for s in self.series(tx, service) if signal in (None, s.signal) and name in (None, s.name)]
            if not matching and (service or signal or name):
                raise NotFoundError("No drift series matches. GET /api/drift lists their services, signals and names.")
            chosen = [state for state in matching if everything or state.alarm_id is not None]
            names = defaultdict(list)
            for state in chosen:
                names[state.service, state.signal].append(state.name)
            for (service, signal), group in names.items():
                if signal != "judge":
                    self._tracker.reset(tx, service, signal, group, now)
                elif panel := drift.get(tx, service, "judge", RejudgeState):
                    self._frozen.restart(tx, service, panel.version, "reset", now)
        return chosen

    def accept(self, tx: Tx, accepted: Sequence[Alarm], now: float) -> None:
        """End these alarms, and take their levels for normal: in their slices alone, if they have any."""
        on = {alarm.id for alarm in alarms.ongoing(tx)}
        for alarm in accepted:
            if alarm.id in on and alarm.signal != "judge":
                self._tracker.accept(tx, alarm, now)
            elif alarm.id in on and (panel := drift.get(tx, alarm.service, "judge", RejudgeState)):
                self._frozen.restart(tx, alarm.service, panel.version, "reset", now)

    def prune(self, now: float) -> None:
        with self._db.read() as tx:
            watches = [(service, signal) for signal in self._rules for service in drift.services(tx, signal)]
        for service, signal in watches:
            tracker = self._tracker
            with self._db.write() as tx:
                left = tracker.drop_silent(tx, service, signal, now)
                if signal == "score" and not (left and self._settings.frozen_cases):
                    drift.drop_cases(tx, service)
                    self._frozen.restart(tx, service, "", "silence", now)
        with self._db.write() as tx:
            alarms.prune(tx, _KEPT_ALARMS)

    def figures(self, tx: Tx, now: float) -> Iterator[Sample]:
        changes = {alarm.id: round(alarm.level - alarm.baseline, 5) for alarm in alarms.ongoing(tx)}
        for state in drift.states(tx):
            labels = (state.service, state.signal, state.name)
            yield Sample("drift_alarm", labels, float(state.alarm_id is not None))
            yield Sample("drift_armed", labels, float(state.phase != "forming"))
            if state.baseline is not None:
                yield Sample("drift_baseline", labels, state.baseline)
            if state.alarm_id in changes:
                yield Sample("drift_change", labels, changes[state.alarm_id])

    def notices(self, tx: Tx, now: float) -> Iterator[Notice]:
        yield from announcer.notices(states := drift.states(tx))
        for state in states:
            if state.waits_for_judge:
                text = f"The signal {state.name} has changed. It becomes an alarm if the judge's scores fall too."
                yield Notice("info", text, service=state.service)
