"""The two ways for spans to reach a capture: the SDK in this process, and an OTLP/HTTP port."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from opentelemetry import logs, trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.logs import LoggerProvider, LogRecordProcessor, ReadableLogRecord, ReadWriteLogRecord
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, TracerProvider

from sidecar.gate.capture import Capture
from sidecar.model.errors import UserError
from sidecar.model.interaction import OWN_TRAFFIC
from sidecar.receive import otlp

_listening: list[Capture] = []
_tapped: WeakSet[object] = WeakSet()  # a processor cannot be taken off its provider, so each gets one for good


class _Spans(SpanProcessor):
    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        # Work that the app hands to a thread can lose our trace id, and its exporter may point at production.
        if _listening:
            span.set_attribute(OWN_TRAFFIC, True)

    def on_end(self, span: ReadableSpan) -> None:
        for capture in tuple(_listening):
            if span.context and capture.wants(span.context.trace_id):
                capture.add(otlp.decode(encode_spans([span]).SerializeToString(), "traces", False))


class _Logs(LogRecordProcessor):
    def on_emit(self, log_record: ReadWriteLogRecord) -> None:
        for capture in tuple(_listening):
            if capture.wants(log_record.log_record.trace_id or 0):
                resource = log_record.resource or Resource.get_empty()
                readable = ReadableLogRecord(log_record.log_record, resource, log_record.instrumentation_scope)
                capture.add(otlp.decode(encode_logs([readable]).SerializeToString(), "logs", False))

    def shutdown(self, *_: Any, **__: Any) -> None:
        pass

    def force_flush(self, timeout_millis: int = 0) -> bool:
        return True


@contextmanager
def in_process(capture: Capture) -> Iterator[None]:
    """Listens to the global providers, and sets them if the app has not."""
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        trace.set_tracer_provider(TracerProvider(resource=Resource.create({OWN_TRAFFIC: True})))
    if type(logs.get_logger_provider()).__name__ == "ProxyLoggerProvider":
        logs.set_logger_provider(LoggerProvider(resource=Resource.create({OWN_TRAFFIC: True})))
    for provider, method, processor in (
        (trace.get_tracer_provider(), "add_span_processor", _Spans()),
        (logs.get_logger_provider(), "add_log_record_processor", _Logs()),
    ):
        if hasattr(provider, method) and provider not in _tapped:
            getattr(provider, method)(processor)
            _tapped.add(provider)
    _listening.append(capture)
    try:
        yield
    finally:
        _listening.remove(capture)


@contextmanager
def on_port(capture: Capture, address: str) -> Iterator[None]:
    """`address` is PORT, on loopback, or HOST:PORT."""
    from sidecar.receive.http import OtlpHttp
    from sidecar.receive.listener import Listener, listen

    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise UserError(f"Cannot listen on --capture {address}: give a port, or HOST:PORT.")
    with listen(host.strip("[]") or "127.0.0.1", int(port), "--capture") as listening:
        listener = Listener(OtlpHttp(capture), listening)
        try:
            yield
        finally:
            listener.stop()
            listener.join()
