"""Collects the spans of the gate's own requests, from this process or over OTLP/HTTP.

**With the app's traces**, the gate also scores the retrieval and the tool calls. For a function, it reads the spans
from the global OpenTelemetry provider, with no set-up. For any other app, pass `--capture 4319`, and let the app export
OTLP/HTTP to `http://127.0.0.1:4319`. The app must continue the request's `traceparent`, as every instrumented web
framework does.

A running sidecar skips the gate's traces, whose ids start with `9a7ec4ec`. If your endpoint ignores `traceparent` and
exports to production, start it with `OTEL_RESOURCE_ATTRIBUTES=llm_quality.own_traffic=true`.
"""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from sidecar.config import Settings
from sidecar.model.interaction import OWN_TRACE_PREFIX, OWN_TRAFFIC, Interaction
from sidecar.model.spans import Attributes, Span
from sidecar.read.traces import TraceReader
from sidecar.receive import otlp
from sidecar.receive.intake import Accepted, Export, Receiver, Refused

_POLL_SECONDS = 0.05
_QUIET_SECONDS = 0.25  # spans and log records travel apart


def traceparent(trace_id: str) -> str:
    """Sampled, with the trace id's second half as the parent's id."""
    return f"00-{trace_id}-{trace_id[16:]}-01"


def _unmarked(attributes: Attributes) -> Attributes:
    return {key: value for key, value in attributes.items() if key != OWN_TRAFFIC}


class Capture(Receiver):
    """Keeps a trace only while its request is open, so other traffic from the app costs no memory."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.ingest)
        self._reader = TraceReader(settings.mapping)
        self._max_spans = settings.ingest.max_spans_per_trace
        self._open: dict[str, list[Span]] = {}
        self._lock = threading.Lock()

    @contextmanager
    def trace(self) -> Iterator[str]:
        """A new trace id, of the kind that production skips."""
        trace_id = OWN_TRACE_PREFIX + secrets.token_hex(12)
        self._open[trace_id] = []
        try:
            yield trace_id
        finally:
            del self._open[trace_id]

    def wants(self, trace_id: int) -> bool:
        return f"{trace_id:032x}" in self._open

    def submit(self, export: Export) -> None:
        if isinstance(decoded := self.decode(export), Refused):
            export.answer(decoded)
        else:
            self.add(decoded)
            export.answer(Accepted(decoded.rejected, decoded.reason))

    def add(self, decoded: otlp.Decoded) -> None:
        for trace_id, spans in decoded.traces.items():
            with self._lock:
                if (held := self._open.get(trace_id)) is not None:
                    # The mark is for production, whose reader this is.
                    held += [
                        replace(span, attributes=_unmarked(span.attributes), resource=_unmarked(span.resource))
                        for span in spans[: self._max_spans - len(held)]
                    ]

    def read(self, trace_id: str, wait: float) -> list[Interaction]:
        """Waits for the trace to be whole, and gives nothing if it never is: a part would show too few tool calls."""
        now = changed_at = time.monotonic()
        deadline, count, reading = now + wait, 0, None
        while True:
            with self._lock:
                spans = list(self._open[trace_id])
            if len(spans) > count:
                count, changed_at, reading = len(spans), now, self._reader.read(trace_id, spans)
            ended = not wait or any(span.parent_id == trace_id[16:] for span in spans)
            found = reading.interactions if reading and (reading.rooted or ended) else []
            answered = found and found[-1].gap is None and now - changed_at >= _QUIET_SECONDS
            if answered or now >= deadline:
                return found
            time.sleep(_POLL_SECONDS)
            now = time.monotonic()
