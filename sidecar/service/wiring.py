"""Wires the sidecar together."""

import logging
import threading
import time

from exporters.webhook import Webhook
from sidecar.calibration.calibrator import Calibrator
from sidecar.checks.checker import Checker
from sidecar.config import Settings
from sidecar.config.service import EventsSettings
from sidecar.drift.monitor import Monitor
from sidecar.golden.golden_set import GoldenSet
from sidecar.masking.masker import Masker
from sidecar.model.alarm import Alarm
from sidecar.model.verdict import Judged
from sidecar.part import Job, Part
from sidecar.read.traces import TraceReader
from sidecar.receive.assembly import Assembler
from sidecar.receive.http import OtlpHttp
from sidecar.receive.intake import Intake
from sidecar.receive.quarantine import Quarantine
from sidecar.review.reviewing import Reviewing
from sidecar.sampling.judging import Judging
from sidecar.service.background import Scheduler
from sidecar.service.health import Health
from sidecar.service.outbound import EventSender, WebhookSender
from sidecar.service.pipeline import Pipeline
from sidecar.service.recorder import Recorder
from sidecar.service.retention import Retention
from sidecar.store.database import Database, Tx
from sidecar.store.folder import DataFolder
from sidecar.store.labels import Labels
from sidecar.store.tally import Tally
from sidecar.web import api, drift_api, golden_api, pages, review_api
from sidecar.web.access import Access
from sidecar.web.site import Site

log = logging.getLogger(__name__)


def _results(db: Database, endpoint: str, settings: EventsSettings) -> EventSender:
    from exporters.events import Events  # it loads the OpenTelemetry SDK

    headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
    events = Events(endpoint, headers, passed_checks=settings.passed_checks, explanations=settings.explanations)
    return EventSender(db, events.emit)


class Sidecar:
    def __init__(self, settings: Settings, folder: DataFolder, access: Access) -> None:
        checker, masker = Checker(settings.checks), Masker(settings.masking)
        labels, tally = Labels(settings.ingest.max_label_values), Tally()
        self._shared = settings.database_url is not None
        self.db = db = folder.open(settings.database_url.get_secret_value() if settings.database_url else None)

        self.judging = Judging(db, settings.judge, labels, self._on_judged)
        reviewing = Reviewing(db, settings, self.judging, masker)
        golden = GoldenSet(db, masker)
        monitor = Monitor(db, settings, self.judging, reviewing, self._on_alarm)
        calibrator = Calibrator(db, settings, self.judging, checker, masker)
        retention = Retention(db, settings.retention)
        self._parts: list[Part] = [self.judging, reviewing, golden, monitor, calibrator, retention]

        self._notifier = None
        if url := settings.webhook.url:
            self._notifier = WebhookSender(db, Webhook(url.get_secret_value(), settings.server.url).send)
            self._parts.append(self._notifier)
        if settings.events.endpoint:
            # First, so that it stops last.
            self._parts.insert(0, _results(db, settings.events.endpoint.get_secret_value(), settings.events))

        assembler = Assembler(folder.path / "spool", settings.ingest, time.monotonic())
        quarantine = Quarantine(folder.path / "set-aside")
        shared_jobs = [job for part in self._parts for job in part.jobs()]
        own_jobs = [Job("set_aside", 60, quarantine.prune), Job("heartbeat", 60, retention.heartbeat)]
        self._parts.append(Scheduler(db, shared_jobs, own_jobs))
        self.intake = Intake(assembler, settings.ingest, tally)
        self.pipeline = Pipeline(
            db=db,
            assembler=assembler,
            reader=TraceReader(settings.mapping),
            checker=checker,
            masker=masker,
            recorder=Recorder(labels, self._parts),
            quarantine=quarantine,
            tally=tally,
            pause_seconds=min(max(settings.ingest.settle_seconds / 2, 0.05), 0.25),
        )
        health = Health(self.intake, self.pipeline, self._parts, settings.server.url)
        routers = [
            api.router(health, reviewing, self._parts),
            review_api.router(db, reviewing),
            golden_api.router(db, golden, reviewing, calibrator),
            drift_api.router(db, monitor),
            pages.router(settings, health, self.judging, reviewing, golden, monitor, calibrator),
        ]
        self.site = Site(OtlpHttp(self.intake, access), access, routers)

    def _on_judged(self, tx: Tx, judged: Judged, now: float) -> None:
        for part in self._parts:
            part.on_judged(tx, judged, now)

    def _on_alarm(self, tx: Tx, alarm: Alarm, now: float) -> None:
        log.warning("Drift alarm %s for %s: %s", "ended" if alarm.ended_at else "raised", alarm.service, alarm.summary)
        if self._notifier:
            self._notifier.on_alarm(tx, alarm, now)

    def start(self) -> None:
        self.pipeline.start()
        for part in self._parts:
            part.start()

    def stop(self, seconds: float) -> None:
        """Whatever is not done in time stays in the spool or the store, and goes on at the next start."""
        deadline = time.monotonic() + seconds

        def finish() -> None:
            self.pipeline.stop()
            if self._shared:  # a replica's disk may go with it
                self.pipeline.drain(deadline - 1)
            for part in reversed(self._parts):
                part.stop()
            self.db.close()

        thread = threading.Thread(target=finish, name="stop", daemon=True)
        thread.start()
        thread.join(seconds)
        if left := len(self.pipeline.assembler):
            log.info("%d traces wait in the spool for the next start.", left)
