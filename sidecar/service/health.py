"""How this instance is doing, for the probes, the scrape and `sidecar status`."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from importlib.metadata import version

from sidecar.model.errors import where
from sidecar.model.interaction import Record
from sidecar.model.losses import LOSSES
from sidecar.model.metrics import METRICS, Notice, Sample
from sidecar.receive.intake import Intake
from sidecar.service.pipeline import Pipeline
from sidecar.store import counters, labels
from sidecar.store.database import StoreUnavailableError, Tx

log = logging.getLogger(__name__)

_STORE_SECONDS = 4  # that a scrape waits for a database server in all; Prometheus gives it 10

# Each takes a reading transaction and the time, and is done in a few milliseconds.
Gauges = Callable[[Tx, float], Iterable[Sample]]
Notices = Callable[[Tx, float], Iterable[Notice]]


class Loss(Record, frozen=True):
    stage: str
    reason: str
    count: int
    fix: str


class Status(Record, frozen=True):
    ready: bool
    pending_traces: int  # on this instance
    funnel: dict[str, int]
    drops: list[Loss]
    notices: list[Notice]


def _status(counts: Iterable[Sample], notices: Sequence[Notice], *, ready: bool, pending: int) -> Status:
    totals: Counter[str] = Counter()
    reasons: Counter[tuple[str, str]] = Counter()
    for sample in counts:
        totals[sample.name] += int(sample.value)
        if sample.name in LOSSES:
            reason = sample.labels[-1] if "reason" in METRICS[sample.name].labels else "queue_full"
            reasons[sample.name, reason] += int(sample.value)
    funnel = {
        "spans": totals["spans_total"],
        "traces": totals["traces_total"],
        "interactions": totals["responses_total"] + totals["interactions_dropped_total"],
        "checked": totals["responses_total"],
        "with_content": totals["responses_total"] - totals["no_content_total"],
        "sampled": totals["sampled_total"],
        "judged": totals["judged_total"],
        "queued": totals["queued_total"],
    }
    drops = [
        Loss(stage, reason, reasons[name, reason], fix)
        for name, (stage, fixes) in LOSSES.items()
        for reason, fix in fixes.items()
        if reasons[name, reason]
    ]
    found = sorted(notices, key=lambda notice: ("error", "warning", "info").index(notice.level))
    return Status(ready, pending, funnel, drops, found)


class Health:
    def __init__(
        self, intake: Intake, pipeline: Pipeline, gauges: Sequence[Gauges], notices: Sequence[Notices], url: str
    ) -> None:
        self.intake = intake
        self.pipeline = pipeline
        self._gauges, self._notices = gauges, notices
        self._url = url
        self._info = Sample("info", (version("llm-quality-sidecar"), url), 1)
        self._lock = threading.Lock()
        self._counters: dict[tuple[str, tuple[str, ...]], float] = {}
        self._stored: list[Sample] = []
        self._services: list[str] | None = None  # until the store has been read

    def _store_fault(self) -> str | None:
        return self.pipeline.store_fault or self.pipeline.db.fault

    def _failed(self, error: Exception) -> str:
        """Whatever is wrong, this is how people hear of it, so it must answer."""
        if isinstance(error, StoreUnavailableError):
            return str(error)
        log.error("The figures cannot be read: %s.", where(error))
        return f"its figures cannot be read, with {where(error)}"

    def scrape(self) -> tuple[list[Sample], list[str] | None]:
        """The samples and the known services. Without the store, counters keep their last values and gauges go."""
        db, assembler, now = self.pipeline.db, self.pipeline.assembler, time.time()
        fault, gauges = self._store_fault(), []
        try:
            with db.read(_STORE_SECONDS) as tx:
                self._stored, self._services = counters.of_instance(tx, db.instance), labels.values(tx, "service")
                gauges = [sample for source in self._gauges for sample in source(tx, now)]
                db.probe(tx)
        except Exception as error:
            fault = self._failed(error)
        gauges.append(Sample("store_up", (), fault is None))
        with self._lock:
            current = {(sample.name, sample.labels): sample.value for sample in self._stored}
            for sample in self.pipeline.db.unsaved.peek() if self._services is not None else ():
                current[sample.name, sample.labels] = current.get((sample.name, sample.labels), 0) + sample.value
            # A count on its way from the tally to the store is in neither, and a dip would read as a restart.
            self._counters = {key: max(value, self._counters.get(key, 0)) for key, value in current.items()}
            return [
                *(Sample(name, values, value) for (name, values), value in self._counters.items()),
                *gauges,
                self._info,
                Sample("clock_timestamp_seconds", (), now),
                Sample("ready", (), self.intake.obstacle() is None),
                Sample("pending_traces", (), len(assembler)),
                Sample("spool_bytes", (), assembler.spool.bytes),
                Sample("spool_limit_bytes", (), assembler.max_bytes),
            ], self._services

    def status(self, without: Collection[Notices] = ()) -> Status:
        fault, counts, notices, now = self._store_fault(), [], [], time.time()
        try:
            with self.pipeline.db.read(_STORE_SECONDS) as tx:
                counts = counters.totals(tx)
                notices = [notice for source in self._notices if source not in without for notice in source(tx, now)]
                self.pipeline.db.probe(tx)
        except Exception as error:
            fault = self._failed(error)
        if fault:
            fix = (
                "Check the disk or the database, and restore a backup if it is damaged. "
                "Traces wait in the spool, up to ingest.max_spool_mb."
            )
            notices.append(Notice("error", f"The store is not available: {fault}", fix))
        if obstacle := self.intake.obstacle():
            notices.append(Notice("error", obstacle.message, "It accepts traces again by itself once there is room."))
        pending = len(self.pipeline.assembler)
        notices += self.pipeline.checker.custom.notices()
        counts += self.pipeline.db.unsaved.peek()
        if not (fault or pending or any(s.name in ("spans_total", "spans_dropped_total") and s.value for s in counts)):
            fix = f"In the app, set OTEL_EXPORTER_OTLP_ENDPOINT={self._url}"
            notices.append(Notice("warning", "No traces have come yet.", fix))
        return _status(counts, notices, ready=not obstacle, pending=pending)
