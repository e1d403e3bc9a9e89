"""Gathers spooled frames by trace, and says when a trace should be looked at and closed.

The spans of a trace arrive at different times, so the sidecar waits until no more have come for a while.

The trace has | It is read after a silence of
- A final answer and its root span | `ingest.settle_seconds`
- A final answer but no root span, or a root span but no model call | Three times that
- A tool call with no answer after it | `ingest.max_wait_seconds`. It then counts as unfinished, and not as a bad
  answer.
- No root span, and either no model call or only a reply that looks like a first step, such as a search query |
  `ingest.max_wait_seconds`

When the spool is 80% full, waiting traces are read early.

A model call that arrives after its trace was read counts as a new turn if it continues the conversation or asks a new
question. If it only comments on the last answer, as a title does, it is counted as `late`. So if your app rewrites a
query and may then send no span for 30 seconds, the rewrite can be taken for the answer. Name its span in
`mapping.exclude_spans`.
"""

import heapq
import math
import shutil
import threading
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from msgspec import Struct

from sidecar.config.service import IngestSettings
from sidecar.model.spans import TraceProgress
from sidecar.receive.spool import Entry, Frame, Spool

_LONG_SETTLE = 3  # times the settle time, for a root or a model call that has not come
_CROWDED = 0.8  # of a limit
_LINGER_SECONDS = 60


class BacklogError(Exception):
    """The spool is at its limit."""


class _Pending(Struct, eq=False, gc=False):
    closes_by: float  # a trace that is never quiet is closed all the same
    last_at: float
    due: float
    queued_for: float = math.inf  # its live entry in the heap
    frames: list[Frame] = []
    spans: int = 0
    bytes: int = 0
    is_too_large: bool = False

    def deadline(self, quiet: float) -> float:
        return self.last_at if self.is_too_large else min(self.last_at + quiet, self.closes_by)


class Trace(Struct, eq=False, gc=False):
    """The frames that a trace had when it was taken. Later ones start it anew."""

    id: str
    frames: list[Frame]
    forced: bool  # it may wait no longer
    spans: int
    bytes: int


class Assembler:
    """Many threads may `add`. One thread takes traces, and ends each with `keeps_waiting` or `release`.

    Times are monotonic seconds. Only places in the spool are held in memory, never text.
    """

    def __init__(self, folder: Path, settings: IngestSettings, now: float) -> None:
        self._settings = settings
        settle, longest = settings.settle_seconds, settings.max_wait_seconds
        self._quiet = {"whole": settle, "nearly_whole": min(_LONG_SETTLE * settle, longest), "running": longest}
        self._lock = threading.Lock()
        self._pending: dict[str, _Pending] = {}
        self._waiting: dict[str, None] = {}  # looked at and found unfinished, longest first
        self._heap: list[tuple[float, str]] = []
        self._max_trace_bytes = settings.max_body_mb * 2**20
        self.spool = Spool(folder, now)
        # The rest of a small volume is for the store, which the spool drains into.
        self.max_bytes = int(min(settings.max_spool_mb * 2**20, shutil.disk_usage(folder).total / 3))
        self._gather(self.spool.replay(), now)

    def __len__(self) -> int:
        return len(self._pending)

    @property
    def fullness(self) -> float:
        return max(self.spool.bytes / self.max_bytes, len(self._pending) / self._settings.max_pending_traces)

    @property
    def crowded(self) -> bool:
        """Open traces are near a limit."""
        limits = self.spool.live_bytes / self.max_bytes, len(self._pending) / self._settings.max_pending_traces
        return max(limits) >= _CROWDED

    def add(self, entries: Sequence[Entry], now: float) -> None:
        """Returns when the entries are on disk. Raises BacklogError or OSError."""
        with self._lock:
            if self.fullness >= 1:
                raise BacklogError
            frames = self.spool.append(entries, now)
            segment = frames[0].segment
            self._gather(frames, now)
        try:
            segment.sync()
        except OSError:
            with self._lock:
                self.spool.seal()  # after a failed sync, what the file holds is unknown
            raise

    def due(self, now: float, most: int, most_bytes: int) -> list[Trace]:
        with self._lock:
            taken: dict[str, Trace] = {}
            while self._heap and self._heap[0][0] <= now and len(taken) < most and most_bytes > 0:
                queued_for, trace_id = heapq.heappop(self._heap)
                pending = self._pending.get(trace_id)
                if pending is None or pending.queued_for != queued_for:
                    continue
                pending.queued_for = math.inf
                if pending.due > now:
                    self._schedule(trace_id, pending, pending.due)
                else:
                    taken[trace_id] = self._take(trace_id, forced=False)
                    most_bytes -= pending.bytes
            return list(taken.values())

    def crowded_out(self, most: int, most_bytes: int) -> list[Trace]:
        """Near a limit, the traces that have waited longest make room, so that senders need not be refused."""
        with self._lock:
            taken: list[Trace] = []
            for trace_id in islice(self._waiting, most if self.crowded else 0):
                taken.append(self._take(trace_id, forced=True))
                if (most_bytes := most_bytes - self._pending[trace_id].bytes) <= 0:
                    break
            return taken

    def ids(self, due_after: float = -math.inf) -> list[str]:
        with self._lock:
            return [trace_id for trace_id, pending in self._pending.items() if pending.due > due_after]

    def take(self, trace_id: str) -> Trace | None:
        """A trace out of its turn."""
        with self._lock:
            return self._take(trace_id, forced=True) if trace_id in self._pending else None

    def keeps_waiting(self, trace: Trace, progress: TraceProgress, now: float) -> bool:
        """Whether more may come. If so, the trace will be due again."""
        with self._lock:
            pending = self._pending[trace.id]
            grew = len(pending.frames) > len(trace.frames)
            due = pending.deadline(self._quiet["whole" if grew else progress])
            if trace.forced or due <= now:
                return False
            if not grew:
                self._waiting[trace.id] = None
            self._schedule(trace.id, pending, due)
            return True

    def release(self, traces: Iterable[Trace], now: float) -> None:
        """These are in the store."""
        with self._lock:
            stored = []
            for trace in traces:
                stored += trace.frames
                self._waiting.pop(trace.id, None)
                if later := self._pending.pop(trace.id).frames[len(trace.frames) :]:
                    self._gather(later, now)
            self.spool.release(stored)

    def retry(self, traces: Iterable[Trace], now: float) -> None:
        """These were taken, but could not be stored."""
        with self._lock:
            for trace in traces:
                if pending := self._pending.get(trace.id):
                    self._schedule(trace.id, pending, now)

    def tidy(self, now: float) -> None:
        """Delete the files whose frames are stored. A few waiting traces must not keep the rest on disk."""
        spool = self.spool
        for _ in range(len(spool.segments)):
            with self._lock:
                oldest, dead = spool.segments[0], spool.bytes - spool.live_bytes
                if oldest.live and not (dead and self._worth_moving(dead, now)):
                    if now - oldest.opened_at > self._settings.settle_seconds and oldest is spool.segments[-1]:
                        spool.seal()  # steady traffic would otherwise keep it in use
                    return
                spool.drop_oldest(now)

    def _worth_moving(self, dead: int, now: float) -> bool:
        oldest = self.spool.segments[0]
        if now - oldest.opened_at > _LINGER_SECONDS + _LONG_SETTLE * self._settings.settle_seconds:
            return True
        return self.fullness >= _CROWDED and dead >= sum(frame.size for frame in oldest.live)

    def _gather(self, frames: Iterable[Frame], now: float) -> None:
        settle, closes_by = self._settings.settle_seconds, now + 2 * self._settings.max_wait_seconds
        for frame in frames:
            pending = self._pending.get(frame.trace_id)
            if pending is None:
                pending = self._pending[frame.trace_id] = _Pending(closes_by, now, now)
            else:
                self._waiting.pop(frame.trace_id, None)
            pending.frames.append(frame)
            pending.spans += frame.spans
            pending.bytes += frame.size
            pending.last_at = now
            pending.is_too_large = self._too_large(pending.spans, pending.bytes)
            self._schedule(frame.trace_id, pending, pending.deadline(settle))

    def _too_large(self, spans: int, size: int) -> bool:
        return spans > self._settings.max_spans_per_trace or size > self._max_trace_bytes

    def _schedule(self, trace_id: str, pending: _Pending, due: float) -> None:
        pending.due = due
        if due < pending.queued_for:
            pending.queued_for = due
            heapq.heappush(self._heap, (due, trace_id))

    def _take(self, trace_id: str, *, forced: bool) -> Trace:
        pending = self._pending[trace_id]
        frames = pending.frames.copy()
        spans, size = pending.spans, pending.bytes
        # Past a limit the trace is read in pieces, so that memory stays bounded.
        while len(frames) > 1 and self._too_large(spans, size):
            last = frames.pop()
            spans, size, forced = spans - last.spans, size - last.size, True
        return Trace(trace_id, frames, forced, spans, size)
