"""How this instance is doing, for the probes, the scrape and the status."""

import threading
import time
from collections.abc import Sequence
from importlib.metadata import version

from sidecar.model.metrics import Notice, Sample
from sidecar.part import Part
from sidecar.receive.intake import Intake
from sidecar.service.pipeline import Pipeline
from sidecar.service.status import Status, status
from sidecar.store import counters, labels
from sidecar.store.database import StoreUnavailableError


class Health:
    def __init__(self, intake: Intake, pipeline: Pipeline, parts: Sequence[Part], url: str) -> None:
        self.intake = intake
        self.pipeline = pipeline
        self._parts = parts
        self._url = url
        self._info = Sample("info", (version("llm-quality-sidecar"), url), 1)
        self._lock = threading.Lock()
        self._counters: dict[tuple[str, tuple[str, ...]], float] = {}
        self._stored: list[Sample] = []
        self._services: list[str] | None = None  # until the store has been read

    def scrape(self) -> tuple[list[Sample], list[str] | None]:
        """The samples and the known services. Without the store, counters keep their last values and gauges go."""
        db, assembler, now = self.pipeline.db, self.pipeline.assembler, time.time()
        with self._lock:
            try:
                with db.read() as tx:
                    self._stored = counters.of_instance(tx, db.instance)
                    self._services = labels.values(tx, "service")
                    gauges = [sample for part in self._parts for sample in part.figures(tx, now)]
                gauges.append(Sample("store_up", (), self.pipeline.store_fault is None))
            except StoreUnavailableError:
                gauges = [Sample("store_up", (), 0)]
            current = {(sample.name, sample.labels): sample.value for sample in self._stored}
            for sample in self.pipeline.tally.peek() if self._services is not None else ():
                current[sample.name, sample.labels] = current.get((sample.name, sample.labels), 0) + sample.value
            # A count on its way from the tally to the store is in neither, and a dip would read as a restart.
            self._counters = {key: max(value, self._counters.get(key, 0)) for key, value in current.items()}
            return [
                *(Sample(name, values, value) for (name, values), value in self._counters.items()),
                *gauges,
                self._info,
                Sample("ready", (), self.intake.obstacle() is None),
                Sample("pending_traces", (), len(assembler)),
                Sample("spool_bytes", (), assembler.spool.bytes),
                Sample("spool_limit_bytes", (), assembler.max_bytes),
            ], self._services

    def status(self) -> Status:
        fault, counts, notices, now = self.pipeline.store_fault, [], [], time.time()
        try:
            with self.pipeline.db.read() as tx:
                counts = counters.totals(tx)
                notices = [notice for part in self._parts for notice in part.notices(tx, now)]
        except StoreUnavailableError as error:
            fault = str(error)
        if fault:
            fix = "Check the disk or the database. Traces wait in the spool, up to ingest.max_spool_mb."
            notices.append(Notice("error", f"The store is not available: {fault}", fix))
        if obstacle := self.intake.obstacle():
            notices.append(Notice("error", obstacle.message, "It accepts traces again by itself once there is room."))
        pending = len(self.pipeline.assembler)
        if not (fault or pending or any(sample.name == "spans_total" and sample.value for sample in counts)):
            fix = f"In the app, set OTEL_EXPORTER_OTLP_ENDPOINT={self._url}"
            notices.append(Notice("warning", "No traces have come yet.", fix))
        return status(counts + self.pipeline.tally.peek(), notices, ready=not obstacle, pending=pending)
