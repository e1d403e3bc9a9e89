"""Takes traces from the spool, and reads, checks and masks them. `stages` has what happens to them in the store."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

import msgspec

from sidecar.checks.checker import Checker
from sidecar.masking.masker import Masker
from sidecar.model.errors import where
from sidecar.model.interaction import OWN_TRACE_PREFIX, Checked, Interaction
from sidecar.model.lockstep import Phases, alone, together
from sidecar.model.spans import Span
from sidecar.model.times import HOUR
from sidecar.read.traces import Reading, TraceReader
from sidecar.receive.assembly import Assembler, Trace
from sidecar.receive.quarantine import Quarantine
from sidecar.receive.spool import Frame, read_checked
from sidecar.service.stages import Stages
from sidecar.store import erasure, interactions
from sidecar.store.database import Database, StoreUnavailableError, Tx

log = logging.getLogger(__name__)

A = TypeVar("A")
B = TypeVar("B")

_BATCH_TRACES = 256
_BATCH_BYTES = 4 << 20
_RETRY_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 30
_STUCK_SECONDS = 120
_FEW_SUSPECTS = 5  # in an hour; if the store refuses more traces than this, the fault is its own
_decode_spans = msgspec.msgpack.Decoder(list[Span]).decode


class _Closed(msgspec.Struct, frozen=True):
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
        # A transaction needs several times its size on the disk, which a small volume must be able to spare.
        self._batch_bytes = min(_BATCH_BYTES, self.assembler.max_bytes // 16 + 1)
        self._damaged: set[Frame] = set()
        self._stores = 0  # commits that stored an interaction
        self._suspects: dict[str, int] = {}  # traces that the store refused, with `_stores` at the time
        self._blamed_at: deque[float] = deque(maxlen=_FEW_SUSPECTS)
        if damaged := self.assembler.spool.damaged_spans:
            self.db.unsaved.count("spans_dropped_total", "spool_damaged", by=damaged)

    @property
    def stuck(self) -> bool:
        """Reading that never returns needs a restart, after a few of which its trace is set aside."""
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
            while time.monotonic() < deadline and (
                traces := self.assembler.due(math.inf, _BATCH_TRACES, self._batch_bytes)
            ):
                try:
                    self._close(traces, lambda *_: True)
                    if self._suspects:
                        time.sleep(_RETRY_SECONDS / 4)
                except (StoreUnavailableError, OSError):
                    self.assembler.retry(traces, 0)
                    time.sleep(_RETRY_SECONDS / 4)
            with suppress(OSError):
                self.assembler.tidy(time.monotonic())

    def discard_erased(self, trace_ids: Iterable[str], needle: bytes | None = None) -> set[str]:
        """Wipe those of these traces from the spool that were erased, and return them.

        With a needle, the traces that hold it are read, to find the turns of erased conversations.
        """
        discarded: set[str] = set()
        for trace_id in trace_ids:
            with self._lock:
                while trace := self.assembler.take(trace_id):  # a large one comes in pieces
                    if needle is not None and trace_id not in discarded and not self._of_erased(trace, needle):
                        break
                    self._commit([_Closed(trace, dropped="erased")])
                    discarded.add(trace_id)
        return discarded

    def _of_erased(self, trace: Trace, needle: bytes) -> bool:
        [payloads] = self._payloads([trace])
        if not any(needle in payload for payload in payloads):
            return False
        try:
            read = alone(self._read(trace, payloads)).interactions
            masked = [self.masker.mask(Checked(i)).interaction for i in read if i.conversation_id]
        except Exception:
            return bool(needle)  # it would be set aside, raw
        with self.db.read() as tx:
            return bool(masked and erasure.erased_among(tx, [], masked))

    def step(self, now: float) -> float:
        """Close the traces that are due. Returns the seconds until the next batch."""
        try:
            with self._lock:
                return 0.0 if not self._stopping.is_set() and self._step() else self.pause_seconds
        except (StoreUnavailableError, OSError) as error:
            self._note_fault(str(error))
            return _RETRY_SECONDS

    def _note_fault(self, reason: str) -> None:
        if self.store_fault is None:
            log.error("Cannot store traces, so they wait in the spool: %s", reason)
        self.store_fault = reason

    def _step(self) -> bool:
        """Returns whether more is due."""
        if self.store_fault is not None:
            with self.db.write():  # so that no checks are spent on a batch that cannot be stored
                pass
        now = time.monotonic()
        traces = self.assembler.due(now, _BATCH_TRACES, self._batch_bytes)
        traces = traces or self.assembler.crowded_out(_BATCH_TRACES, self._batch_bytes)
        try:
            self._close(traces, lambda trace, reading: not self.assembler.keeps_waiting(trace, reading.progress, now))
        except BaseException:
            self.assembler.retry(traces, now)
            raise
        finally:
            with suppress(OSError):  # on a full disk nothing can be moved, and the next step tries again
                self.assembler.tidy(now)
        if self.store_fault is not None and not self._suspects:
            log.info("Traces are being stored again.")
            self.store_fault = None
            self.db.forget_fault()
        return len(traces) == _BATCH_TRACES or sum(trace.bytes for trace in traces) >= self._batch_bytes // 2

    def _close(self, traces: Sequence[Trace], ready: Callable[[Trace, Reading], bool]) -> None:
        batch, stores = self._evaluate(traces, ready), self._stores
        if self._refusal(batch) is None:
            return
        # One trace must not block the rest, so each is tried alone.
        refused = [(closed.trace, why) for closed in batch if (why := self._refusal([closed]))]
        known = self._suspects.copy()
        self._suspects = dict.fromkeys([trace.id for trace, _ in refused], stores) | known
        for trace, why in refused:
            if trace.id in known and self._is_to_blame(trace):
                self._commit([self._set_aside(trace, why)])
                self._blamed_at.append(time.monotonic())
            else:
                self._note_fault(f"it refuses traces, with {why}")
                pause = min(_RETRY_SECONDS * (1 + len(self._suspects) / 100), _LONGEST_RETRY_SECONDS)
                self.assembler.retry([trace], time.monotonic() + pause)

    def _refusal(self, batch: Sequence[_Closed]) -> str | None:
        """Commit, or say why not. A fault that is surely the store's is raised."""
        try:
            self._commit(batch)
        except StoreUnavailableError:
            raise
        except Exception as error:
            return where(error)
        return None

    def _is_to_blame(self, trace: Trace) -> bool:
        """It failed twice while others were stored, and is one of few. Many go only when they would fill the spool."""
        lately = sum(time.monotonic() - at < HOUR for at in self._blamed_at)
        few = len(self._suspects) + lately <= _FEW_SUSPECTS
        return self._stores > self._suspects[trace.id] and (few or self.assembler.crowded)

    def _payloads(self, traces: Sequence[Trace]) -> list[list[bytes]]:
        whole = read_checked(frames := [frame for trace in traces for frame in trace.frames])
        for lost in [frame for frame in frames if frame not in whole and frame not in self._damaged]:
            self._damaged.add(lost)
            log.error("%s is damaged, so %d spans of trace %s are lost.", lost.segment.path, lost.spans, lost.trace_id)
        return [[whole[frame] for frame in trace.frames if frame in whole] for trace in traces]

    def _read(self, trace: Trace, payloads: Sequence[bytes]) -> Phases[Reading]:
        return self.reader.phases(trace.id, chain.from_iterable(map(_decode_spans, payloads)))

    def _read_together(self, works: list[tuple[Trace, Phases[Reading]]]) -> list[tuple[Trace, Reading | Exception]]:
        alike = sorted(works, key=lambda each: (each[0].spans, each[0].bytes))  # they take the same path
        self._reading_since = time.monotonic()
        try:
            readings = together({trace.id: work for trace, work in alike}, self.quarantine.reading_several())
        finally:
            self._reading_since = None
            self.quarantine.reading(None)
        return [(trace, readings[trace.id]) for trace, _ in works]

    def _evaluate(self, traces: Sequence[Trace], ready: Callable[[Trace, Reading], bool]) -> list[_Closed]:
        """A stage takes the whole batch before the next begins, which keeps its code in the processor's cache."""
        self.masker.load_key()  # here, so that traces wait in the spool while the store cannot give it
        closed: list[_Closed] = []
        ends: dict[str, float] = {}

        def unpack(trace: Trace, payloads: list[bytes]) -> Phases[Reading] | None:
            if trace.id.startswith(OWN_TRACE_PREFIX):
                closed.append(_Closed(trace, dropped="own_traffic"))
                return None
            if not payloads:
                closed.append(_Closed(trace))
                return None
            return self._read(trace, payloads)

        def answers_of(trace: Trace, reading: Reading | Exception) -> list[Interaction] | None:
            if isinstance(reading, Exception):
                raise reading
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

        works = self._stage(unpack, list(zip(traces, self._payloads(traces), strict=True)), closed)
        found = self._stage(answers_of, self._read_together(works), closed)
        self.checker.prepare([i for _, each in found for i in each if i.gap != "open_tool_call"])
        checked = self._stage(check, found, closed)
        checked.sort(key=lambda item: item[1][0].interaction.started_at)  # masking learns from earlier turns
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
        return _Closed(trace, dropped="set_aside")

    def _commit(self, batch: Sequence[_Closed]) -> None:
        if not batch and not self.db.unsaved.peek():
            return
        with self.db.write() as tx:
            now = time.time()
            batch = self._without_erased(tx, batch, now)
            frames = [frame for closed in batch for frame in closed.trace.frames]
            damaged = self._damaged.intersection(frames) if self._damaged else set()
            if lost := sum(frame.spans for frame in damaged):
                tx.count("spans_dropped_total", "spool_damaged", by=lost)
            tx.count("traces_total", by=len(batch))
            tx.count("spans_total", by=sum(frame.spans for frame in frames) - lost)
            for closed in batch:
                if closed.dropped:
                    tx.count("traces_dropped_total", closed.dropped)
            ends = {closed.trace.id: closed.calls_ended_at for closed in batch}
            self.stages.take_answers(tx, [c for closed in batch for c in closed.checked], ends, now)
        self._stores += any(name == "responses_total" for name, _ in tx.counts)
        self._damaged -= damaged
        for closed in batch:
            self._suspects.pop(closed.trace.id, None)
            if closed.dropped == "set_aside":
                with suppress(OSError):  # the copy is only for finding the cause
                    self.quarantine.keep(closed.trace.id, (frame.read() for frame in closed.trace.frames))
        self.assembler.release([closed.trace for closed in batch], time.monotonic())

    def _without_erased(self, tx: Tx, batch: Sequence[_Closed], now: float) -> Sequence[_Closed]:
        """In the transaction that stores them, so that an erasure comes either before it or after it."""
        held = (c.interaction for closed in batch for c in closed.checked)
        erased = erasure.erased_among(tx, (closed.trace.id for closed in batch), held)
        erased.update(closed.trace.id for closed in batch if closed.dropped == "erased")
        if not erased:
            return batch
        # A turn of an erased conversation takes its early feedback and its later spans with it.
        erasure.erase_traces(tx, sorted(erased))
        erasure.remember(tx, erased, [], self.db.instance, now)
        tx.after_commit.append(self.db.scrub_later)
        seen = interactions.seen(tx, erased)

        def is_repeat(closed: _Closed) -> bool:
            """The recorder counts those, and never stores them."""
            known = {earlier.span_id for earlier in seen[closed.trace.id]}
            return bool(closed.checked) and all(c.interaction.span_id in known for c in closed.checked)

        return [_Closed(c.trace, dropped="erased") if c.trace.id in erased and not is_repeat(c) else c for c in batch]
