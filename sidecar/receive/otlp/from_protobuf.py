"""OTLP in binary protobuf."""

from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span as WireSpan

from sidecar.model.errors import UserError
from sidecar.model.interaction import OWN_TRAFFIC
from sidecar.model.memo import Memo
from sidecar.model.spans import Attributes, Span
from sidecar.receive.otlp import batch
from sidecar.receive.otlp.batch import MAX_ITEMS, Decoded, OtlpSignal
from sidecar.receive.otlp.weigh import refuse_if_heavy


def decode_protobuf(body: bytes, signal: OtlpSignal) -> Decoded:
    try:
        if signal == "logs":
            refuse_if_heavy(body, ExportLogsServiceRequest.DESCRIPTOR)
            return _logs(ExportLogsServiceRequest.FromString(body))
        refuse_if_heavy(body, ExportTraceServiceRequest.DESCRIPTOR)
        return _traces(ExportTraceServiceRequest.FromString(body))
    except DecodeError:
        raise UserError(
            f"The body is not an OTLP {signal} request in protobuf: it is cut short, compressed or of another kind."
        ) from None


def _resource(_: str, data: bytes) -> Attributes:
    return batch.slim_resource(_attributes(Resource.FromString(data).attributes[:MAX_ITEMS]))


# A sender repeats its resource in every request, and a Collector many times in one.
_resources = Memo(_resource, lambda kept: 4 * len(repr(kept)), megabytes=1)


def _records(groups: Iterable[Any], scopes_field: str, records_field: str) -> Iterator[tuple[Any, Attributes]]:
    """Traces and logs have the same envelope, under different names."""
    room = batch.MAX_RECORDS
    for group in groups:
        shared = _resources.of("", group.resource.SerializeToString())
        for scoped in getattr(group, scopes_field):
            pairs = scoped.scope.attributes
            ours = scoped.scope.name == OWN_TRAFFIC or (pairs and any(pair.key == OWN_TRAFFIC for pair in pairs))
            resource = batch.own(shared) if ours else shared
            records = getattr(scoped, records_field)
            if (room := room - len(records)) < 0:
                raise batch.too_many()
            for record in records:
                yield record, resource


def _traces(request: ExportTraceServiceRequest) -> Decoded:
    decoded = Decoded()
    for span, resource in _records(request.resource_spans, "scope_spans", "spans"):
        decoded.add(span.trace_id.hex(), _span(span, resource))
    return decoded


def _span(span: WireSpan, resource: Attributes) -> Span:
    error = None
    if span.HasField("status") and span.status.code == batch.STATUS_ERROR:
        error = span.status.message
    events, pairs = span.events, span.attributes
    return Span(
        span.span_id.hex(),
        batch.parent(span.parent_span_id.hex()),
        span.name,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        _attributes(pairs[:MAX_ITEMS]),
        resource,
        span.kind,
        error,
        tuple([batch.event(e.name, _attributes(e.attributes[:MAX_ITEMS])) for e in events if batch.is_read(e.name)])
        if events
        else (),
        span.flags & batch.REMOTE_PARENT != 0,
        span.dropped_attributes_count > 0 or len(pairs) > MAX_ITEMS,
    )


def _logs(request: ExportLogsServiceRequest) -> Decoded:
    decoded = Decoded()
    for log, resource in _records(request.resource_logs, "scope_logs", "log_records"):
        time = log.time_unix_nano or log.observed_time_unix_nano
        attributes, body = _attributes(log.attributes[:MAX_ITEMS]), _value(log.body, 0)
        decoded.add_log(log.trace_id.hex(), log.span_id.hex(), log.event_name, time, attributes, body, resource)
    return decoded


def _attributes(pairs: Iterable[KeyValue], depth: int = 0) -> Attributes:
    attributes = {}
    for pair in pairs:
        key = pair.key
        value = pair.value
        # Most values are strings or integers, and asking for those is quicker than asking for the kind.
        if text := value.string_value:
            if key != "ai.embedding":
                attributes[key] = text
        elif number := value.int_value:
            attributes[key] = number  # type: ignore[assignment]
        elif not key.endswith(batch.VECTORS):
            attributes[key] = _value(value, depth)
    return attributes


def _value(value: AnyValue, depth: int) -> Any:
    kind = value.WhichOneof("value")
    if kind is None or kind == "bytes_value" or depth >= batch.MAX_DEPTH:
        return None
    if kind == "array_value":
        return [item.string_value or _value(item, depth + 1) for item in value.array_value.values[:MAX_ITEMS]]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values[:MAX_ITEMS], depth + 1)
    return getattr(value, kind)
