"""Takes traces from the spool, and reads, checks and masks them. `stages` has what happens to them in the store."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from sidecar.checks.checker import Checker
from sidecar.masking.masker import Masker
from sidecar.model.errors import where
from sidecar.model.interaction import OWN_TRACE_PREFIX, Checked, Interaction
from sidecar.model.spans import Span
from sidecar.read.traces import Reading, TraceReader
from sidecar.receive.assembly import Assembler, Trace
from sidecar.receive.quarantine import Quarantine
from sidecar.service.stages import Stages
from sidecar.store.database import Database, StoreUnavailableError

log = logging.getLogger(__name__)

A = TypeVar("A")
B = TypeVar("B")

_BATCH_TRACES = 256
_BATCH_BYTES = 4 << 20
_RETRY_SECONDS = 1.0
_STUCK_SECONDS = 120
_decode_spans = msgspec.msgpack.Decoder(list[Span]).decode


@dataclass(frozen=True, slots=True)
class _Closed:
    trace: Trace
    checked: Sequence[Checked] = ()
    dropped: str | None = None
    calls_ended_at: float = 0.0


@dataclass
class Pipeline:
    db: Database
    assembler: Assembler
    reader: TraceReader
    checker: Checker
    masker: Masker
    stages: Stages
    quarantine: Quarantine
    pause_seconds: float  # between batches, so that each commit is worth its sync

    def __post_init__(self) -> None:
        self.store_fault: str | None = None
        self._lock = threading.Lock()  # held by whoever takes traces from the assembler
        self._stopping = threading.Event()
        self._reading_since: float | None = None
        if damaged := self.assembler.spool.damaged_spans:
            self.db.unsaved.count("spans_dropped_total", "spool_damaged", by=damaged)

    @property
    def stuck(self) -> bool:
        """A user's check that never returns needs a restart, after a few of which its trace is set aside."""
        since = self._reading_since
        return since is not None and time.monotonic() - since > _STUCK_SECONDS

    def stop(self) -> None:
        """Traces that are still open wait in the spool, where their last spans can join them after the next start."""
        self._stopping.set()
        with self._lock, suppress(StoreUnavailableError):
            self._commit([])

    def drain(self, deadline: float) -> None:
        """After `stop`, close every trace, finished or not."""
        with self._lock:
            while time.monotonic() < deadline and (traces := self.assembler.due(math.inf, _BATCH_TRACES, _BATCH_BYTES)):
                try:
                    self._close(traces, lambda *_: True)
                except (StoreUnavailableError, OSError):
                    self.assembler.retry(traces, 0)
                    time.sleep(_RETRY_SECONDS / 4)
            with suppress(OSError):
                self.assembler.tidy(time.monotonic())

    def flush(self, trace_ids: Sequence[str], conversation_id: str | None) -> None:
        """Move these traces from the spool to the store now, where they can be erased."""

        def wanted(trace: Trace, reading: Reading) -> bool:
            return trace.id in trace_ids or any(i.conversation_id == conversation_id for i in reading.interactions)

        with self._lock:
            for trace_id in self.assembler.ids() if conversation_id else trace_ids:
                trace = self.assembler.take(trace_id)
                needle = (conversation_id or "").encode()
                if trace and (trace_id in trace_ids or any(needle in frame.read() for frame in trace.frames)):
                    self._close([trace], wanted)

    def step(self, now: float) -> float:
        """Close the traces that are due. Returns the seconds until the next batch."""
        try:
            with self._lock:
                return 0.0 if not self._stopping.is_set() and self._step() else self.pause_seconds
        except (StoreUnavailableError, OSError) as error:
            if self.store_fault is None:
                log.error("Cannot store traces, so they wait in the spool: %s", error)
            self.store_fault = str(error)
            return _RETRY_SECONDS

    def _step(self) -> bool:
        """Returns whether more is due."""
        if self.store_fault is not None:
            with self.db.write():  # so that no checks are spent on a batch that cannot be stored
                pass
        now = time.monotonic()
        traces = self.assembler.due(now, _BATCH_TRACES, _BATCH_BYTES)
        traces = traces or self.assembler.crowded_out(_BATCH_TRACES, _BATCH_BYTES)
        try:
            self._close(traces, lambda trace, reading: not self.assembler.keeps_waiting(trace, reading.progress, now))
        except BaseException:
            self.assembler.retry(traces, now)
            raise
        finally:
            with suppress(OSError):  # on a full disk nothing can be moved, and the next step tries again
                self.assembler.tidy(now)
        if self.store_fault is not None:
            log.info("Traces are being stored again.")
            self.store_fault = None
        return len(traces) == _BATCH_TRACES or sum(f.size for t in traces for f in t.frames) >= _BATCH_BYTES // 2

    def _close(self, traces: Sequence[Trace], ready: Callable[[Trace, Reading], bool]) -> None:
        batch = self._evaluate(traces, ready)
        try:
            self._commit(batch)
        except StoreUnavailableError:
            raise
        except Exception:
            # One trace must not block the rest, so find it.
            for closed in batch:
                try:
                    self._commit([closed])
                except StoreUnavailableError:
                    raise
                except Exception as error:
                    self._commit([self._set_aside(closed.trace, where(error))])

    def _evaluate(self, traces: Sequence[Trace], ready: Callable[[Trace, Reading], bool]) -> list[_Closed]:
        """A stage takes the whole batch before the next begins, which keeps its code in the processor's cache."""
        self.masker.load_key()  # here, so that traces wait in the spool while the store cannot give it
        closed: list[_Closed] = []
        ends: dict[str, float] = {}

        def read(trace: Trace, payloads: list[bytes]) -> list[Interaction] | None:
            if trace.id.startswith(OWN_TRACE_PREFIX):
                closed.append(_Closed(trace, dropped="own_traffic"))
                return None
            reading = self.reader.read(trace.id, [span for payload in payloads for span in _decode_spans(payload)])
            if not ready(trace, reading):
                return None
            if not reading.interactions:
                closed.append(_Closed(trace, dropped=reading.skipped or "no_model_call"))
            ends[trace.id] = reading.calls_ended_at
            return reading.interactions

        def check(_: Trace, interactions: list[Interaction]) -> list[Checked]:
            return [Checked(i) if i.gap == "open_tool_call" else self.checker.run(i) for i in interactions]

        def mask(_: Trace, checked: list[Checked]) -> list[Checked]:
            return [self.masker.mask(each) for each in checked]

        spooled = [(trace, [frame.read() for frame in trace.frames]) for trace in traces]
        interactions = self._stage(read, spooled, closed)
        checked = self._stage(check, interactions, closed)
        masked = self._stage(mask, checked, closed)
        return closed + [_Closed(trace, answers, calls_ended_at=ends[trace.id]) for trace, answers in masked]

    def _stage(
        self, work: Callable[[Trace, A], B | None], items: Sequence[tuple[Trace, A]], closed: list[_Closed]
    ) -> list[tuple[Trace, B]]:
        """The traces that go on. One that breaks `work` joins `closed` instead."""
        results = []
        try:
            for trace, item in items:
                if trace.id == self.quarantine.fatal:
                    closed.append(self._set_aside(trace, "the process died on it three times"))
                    continue
                self.quarantine.reading(trace.id)
                self._reading_since = time.monotonic()
                try:
                    if result := work(trace, item):
                        results.append((trace, result))
                except Exception as error:
                    closed.append(self._set_aside(trace, where(error)))
        finally:
            self._reading_since = None
            self.quarantine.reading(None)
        return results

    def _set_aside(self, trace: Trace, why: str) -> _Closed:
        log.error("Trace %s is set aside: %s.", trace.id, why)
        self.quarantine.keep(trace.id, (frame.read() for frame in trace.frames))
        return _Closed(trace, dropped="set_aside")

    def _commit(self, batch: Sequence[_Closed]) -> None:
        if not batch and not self.db.unsaved.peek():
            return
        with self.db.write() as tx:
            tx.count("traces_total", by=len(batch))
            tx.count("spans_total", by=sum(frame.spans for closed in batch for frame in closed.trace.frames))
            for closed in batch:
                if closed.dropped:
                    tx.count("traces_dropped_total", closed.dropped)
            ends = {closed.trace.id: closed.calls_ended_at for closed in batch}
            self.stages.take_answers(tx, [c for closed in batch for c in closed.checked], ends, time.time())
        self.assembler.release([closed.trace for closed in batch], time.monotonic())
