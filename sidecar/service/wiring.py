"""Wires the sidecar together, and lists all that it does in the background."""

import logging
import threading
import time
from contextlib import suppress
from functools import partial

from exporters.webhook import Webhook
from sidecar.calibration.calibrator import Calibrator
from sidecar.calibration.candidates import CandidateTrials
from sidecar.calibration.teaching import Teaching
from sidecar.checks.checker import Checker
from sidecar.config import Settings
from sidecar.config.service import EventsSettings
from sidecar.drift.incidents import Incidents
from sidecar.drift.monitor import Monitor
from sidecar.explore.questions import SliceQuestions
from sidecar.explore.search import index_earlier_answers, index_words
from sidecar.explore.search_filter import FilterReader
from sidecar.explore.tallies import SliceTallies
from sidecar.golden.golden_set import GoldenSet
from sidecar.masking.masker import Masker
from sidecar.model.memo import FORGET_SECONDS, forget_texts
from sidecar.model.times import DAY, HOUR
from sidecar.read.traces import TraceReader
from sidecar.receive.assembly import Assembler
from sidecar.receive.intake import Intake
from sidecar.receive.quarantine import Quarantine
from sidecar.review.reviewing import Reviewing
from sidecar.sampling.judging import Judging
from sidecar.sampling.worker import JudgeWorker, redate
from sidecar.service import hints, silence
from sidecar.service.allocator import release_memory
from sidecar.service.background import Job, Scheduler, Worker
from sidecar.service.clock import Clock
from sidecar.service.erasing import Eraser
from sidecar.service.health import Gauges, Health, Notices
from sidecar.service.outbound import EventSender, WebhookSender
from sidecar.service.pipeline import Pipeline
from sidecar.service.recorder import Recorder
from sidecar.service.retention import Retention
from sidecar.service.stages import Stages
from sidecar.service.traffic import TrafficMetrics
from sidecar.store.database import Database, StoreUnavailableError
from sidecar.store.folder import SPOOL_FOLDER, DataFolder
from sidecar.store.labels import Labels
from sidecar.store.labels import notices as label_notices
from sidecar.store.masking import MaskingKey

log = logging.getLogger(__name__)


def _event_sender(db: Database, settings: EventsSettings) -> EventSender | None:
    if settings.endpoint is None:
        return None
    from exporters.events import Events  # it loads the OpenTelemetry SDK

    endpoint = settings.endpoint.get_secret_value()
    headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
    events = Events(endpoint, headers, passed_checks=settings.passed_checks, explanations=settings.explanations)
    return EventSender(db, events.emit)


class Sidecar:
    def __init__(self, settings: Settings, folder: DataFolder) -> None:
        self.settings = settings
        checker = Checker(settings.checks)
        labels = Labels(settings.ingest.max_label_values)
        self.db = db = folder.open(settings.database_url.get_secret_value() if settings.database_url else None)
        masker = Masker(settings.masking, MaskingKey(db))
        with suppress(StoreUnavailableError):  # the pipeline tries again
            masker.load_key()

        self.judging = Judging(db, settings.judge, labels, settings.mapping.slice_by)
        criteria = len(settings.judge.all_criteria) if self.judging.judge else 0
        self.traffic = TrafficMetrics(db, settings.mapping.dimensions, settings.ingest.max_label_values, criteria)
        self.monitor = Monitor(db, settings, self.judging)
        self.reviewing = Reviewing(db, settings, self.judging, masker)
        standards = (self.judging.standards.usual, *(each for _, each in self.judging.standards.overrides))
        rubrics = {name for standard in standards for name in standard.known}
        self.golden_set = GoldenSet(db, masker, settings.mapping.slice_by, rubrics)
        self.calibrator = Calibrator(db, settings, self.judging, checker, masker)
        self._trials = CandidateTrials(db, self.judging, checker, masker, settings.calibration.max_cases)
        self.teaching = Teaching(self.judging, masker, self._trials)
        self.filters = FilterReader(db, masker, settings.mapping.dimensions, checker.names, settings.judge.all_criteria)
        self.tallies = SliceTallies(db, settings)
        self.slices = SliceQuestions(self.tallies, masker, self.judging.judge is not None)
        self.incidents = Incidents(db, settings, self.monitor, self.tallies)
        self.events = _event_sender(db, settings.events)
        url = settings.webhook.url
        self.webhook = WebhookSender(db, Webhook(url.get_secret_value(), settings.server.url).send) if url else None

        assembler = Assembler(folder.path / SPOOL_FOLDER, settings.ingest, time.monotonic())
        self.retention = Retention(db, settings.retention, assembler.spool)
        self.intake = Intake(assembler, settings.ingest, db.unsaved)
        self.stages = Stages(
            db, Recorder(labels), self.judging, self.monitor, self.reviewing, self.events, self.traffic
        )
        self.pipeline = Pipeline(
            db=db,
            assembler=assembler,
            reader=TraceReader(settings.mapping),
            checker=checker,
            masker=masker,
            stages=self.stages,
            quarantine=Quarantine(folder.path / "set-aside"),
            # Each batch of a replica takes a turn from the whole fleet, however small it is.
            pause_seconds=min(max(settings.ingest.settle_seconds / 2, 0.05), 1.0 if settings.database_url else 0.25),
        )
        judge = self.judging.judge
        self._judge_worker = judge and JudgeWorker(db, judge, self.stages.take_verdict, self.judging.work_waits)
        self.eraser = Eraser(self.pipeline)
        self.clock = Clock(db, self._clock_was_set, [redate, self.monitor.redate])
        self._workers = self._list_workers()
        self._scheduler = Scheduler(db, self._list_jobs())

        reporting = (self.judging, self.reviewing, self.monitor, self.calibrator, self._scheduler)
        gauges: list[Gauges] = [each.figures for each in (*reporting, self.golden_set, self.retention)]
        notices: list[Notices] = [each.notices for each in (*reporting, self.webhook, self.events) if each]
        notices.insert(notices.index(self.reviewing.notices), self.reviewing.miss_rate_notices)
        notices += [self.retention.notices, self.eraser.notices, self.clock.notices, label_notices]
        notices += [self.teaching.notices, partial(hints.notices, settings), self.incidents.notices, silence.notices]
        gauges.append(self.incidents.figures)
        self.health = Health(self.intake, self.pipeline, gauges, notices, settings.server.url)

    def _clock_was_set(self) -> None:
        self._scheduler.poll_now()
        self.judging.forget_scores()
        if self._judge_worker:
            self._judge_worker.clock_was_set()

    def _list_workers(self) -> list[Worker]:
        workers = [Worker("pipeline", self.pipeline.step), Worker("clock", self.clock.step)]
        workers.append(Worker("answer_index", partial(index_earlier_answers, self.db)))
        workers.append(Worker("word_index", partial(index_words, self.db)))
        if self._judge_worker:
            workers.append(Worker("judge", self._judge_worker.step, self.judging.work_waits))
            workers.append(Worker("calibration", self.calibrator.step, self.calibrator.work_waits))
        if self.teaching.is_possible:
            workers.append(Worker("candidates", self._trials.step, self._trials.work_waits))
        if self.events:
            workers.append(Worker("events", self.events.step, self.events.work_waits))
        return workers

    def _list_jobs(self) -> list[Job]:
        by_age = self.clock.doubting  # for every job that deletes what is old
        jobs = [
            Job("drift_checks", 2, self.stages.test_checks, shared=False),
            Job("drift_misses", 300, self.stages.test_misses),
            Job("incidents", 1, self.incidents.work, shared=False),
            Job("prune_incidents", HOUR, by_age(self.incidents.prune)),
            Job("slice_names", 60, self.traffic.choose_names, shared=False),
            Job("fold_slices", 2, self.tallies.fold, shared=False),
            Job("retention", 30, by_age(self.retention.prune)),
            Job("disk_room", 2, by_age(self.retention.make_room), shared=False),
            Job("erasures", 2, self.eraser.follow, shared=False),
            Job("prune_slices", 600, by_age(self.tallies.prune)),
            Job("prune_verdicts", 300, by_age(self.judging.prune)),
            Job("review_prune", HOUR, by_age(self.reviewing.prune)),
            Job("drift_prune", DAY, by_age(self.monitor.prune)),
            Job("set_aside", 60, by_age(self.pipeline.quarantine.prune), shared=False),
            Job("forget_texts", FORGET_SECONDS, forget_texts, shared=False),
            Job("release_memory", 10, release_memory, shared=False),
            Job("heartbeat", 60, self.retention.heartbeat, shared=False),
        ]
        if self.judging.judge:
            jobs.append(Job("frozen_cases", 2, self.monitor.test_judge, shared=False))
        if self.calibrator.look_seconds:
            jobs.append(Job("calibration", self.calibrator.look_seconds, self.calibrator.begin_if_due))
        if self.webhook:
            jobs.append(Job("webhook", 1, self.webhook.send_due, shared=False))
        return jobs

    def start(self) -> None:
        for worker in self._workers:
            worker.start()
        self._scheduler.start()

    def stop(self, seconds: float) -> None:
        """Whatever is not done in time stays in the spool or the store, and goes on at the next start."""
        thread = threading.Thread(target=self._finish, args=[time.monotonic() + seconds], name="stop", daemon=True)
        thread.start()
        thread.join(seconds)
        if left := len(self.pipeline.assembler):
            log.info("%d traces wait in the spool for the next start.", left)

    def _finish(self, deadline: float) -> None:
        self.pipeline.stop()
        if self.settings.database_url:  # a replica's disk may go with it
            self.pipeline.drain(deadline - 1)
        self._scheduler.stop()
        if self._judge_worker:
            self._judge_worker.hand_over()
        for worker in self._workers:
            worker.stop()
        if self.events:
            self.events.drop_waiting()
        with suppress(StoreUnavailableError), self.db.write():  # saves the last counts
            pass
        self.db.close()
