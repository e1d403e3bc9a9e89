"""What happens to an answer and to a verdict, stage by stage. `pipeline` brings answers here from the spool.

All stages of a function share one transaction, so they commit or roll back together, and may be run again after a
rollback. Other replicas change the same tables, so whatever must be exact lives in the store. A figure that a stage
counts with `tx.count` is on /metrics as soon as the transaction commits.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sidecar.drift.monitor import Monitor
from sidecar.model.interaction import Checked, Stored
from sidecar.model.verdict import Judged, NoVerdict, Verdict
from sidecar.review.reviewing import Reviewing
from sidecar.sampling.judging import Judging
from sidecar.service.outbound import EventSender
from sidecar.service.recorder import Recorder
from sidecar.service.traffic import TrafficMetrics
from sidecar.store import drift, interactions, judge_jobs, tallies
from sidecar.store.database import Database, Tx
from sidecar.store.judge_jobs import ClaimedJob, JobEnding


@dataclass(frozen=True)
class Stages:
    db: Database
    recorder: Recorder
    judging: Judging
    monitor: Monitor
    reviewing: Reviewing
    events: EventSender | None
    traffic: TrafficMetrics

    def read_ahead(self, tx: Tx, batch: Sequence[Checked], now: float) -> None:
        """For `take_answers`. It saves round trips to PostgreSQL."""
        if services := {checked.interaction.service for checked in batch}:
            interactions.read_ahead(tx, (checked.interaction.trace_id for checked in batch))
            self.judging.read_ahead_for_answers(tx, services, now)
            self.reviewing.read_ahead_for_answers(tx, services, now)

    def take_answers(self, tx: Tx, batch: Sequence[Checked], ends: Mapping[str, float], now: float) -> None:
        """The hot path: each stage runs a few statements for a batch, not one for each answer."""
        batch = sorted(batch, key=lambda checked: checked.interaction.started_at)  # lists go by the order of storing
        if not (stored := self.recorder.record(tx, batch, ends, now)):
            return
        self.traffic.add_answers(tx, stored, now)
        tallies.add_answers(tx, stored, now)
        self.judging.draw(tx, stored, now)
        self.monitor.note_answers(stored)
        self.reviewing.add_answers(tx, stored, now)
        if self.events:
            self.events.add_answers(tx, stored, now)

    def take_verdict(self, tx: Tx, job: ClaimedJob, stored: Stored, result: Verdict | NoVerdict, now: float) -> None:
        """A judge job has ended, with a verdict or for good without one."""
        coming = Judged(stored, result, None)
        self.judging.read_ahead_for_verdict(tx, job, coming)
        self.monitor.read_ahead_for_verdict(tx, coming)
        self.reviewing.read_ahead_for_verdict(tx, coming, now)
        weight, balance, _ = judge_jobs.ending(tx, job.id) or JobEnding()
        judged = self.judging.record(tx, job, stored, result, now)  # it leaves out the conversations that passed
        examples = self.monitor.test_verdict(tx, Judged(stored, result, weight), now, balance)  # raises and ends alarms
        if not judged:
            self.reviewing.promote(tx, examples, now)
            return
        if self.judging.is_reported(tx, job.service, result):
            self.traffic.add_verdict(tx, judged, now)
        self.reviewing.add_verdict(tx, judged, now)
        self.reviewing.promote(tx, examples, now)
        if self.events:
            self.events.add_verdict(tx, judged, now)

    def test_checks(self, now: float) -> None:
        for service, results in self.monitor.take_notes(now).items():
            with self.db.write() as tx:
                examples = self.monitor.test_answers(tx, service, results, now)
                self.reviewing.promote(tx, examples, now)

    def test_misses(self, now: float) -> None:
        with self.db.read() as tx:
            windows = {name: self.reviewing.audited_misses(tx, name, now) for name in drift.services(tx, "check")}
        for service, window in windows.items():
            self.monitor.test_misses(service, window, now)
