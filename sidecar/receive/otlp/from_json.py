"""OTLP in JSON. A stock protobuf JSON parser will not do: it reads the hex ids as base64, and is slow."""

import binascii
import codecs
import re
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

from sidecar.model.errors import UserError
from sidecar.model.interaction import OWN_TRAFFIC
from sidecar.model.spans import CLIENT, CONSUMER, SERVER, Attributes, Span
from sidecar.model.text import without_lone_surrogates
from sidecar.receive.otlp import batch
from sidecar.receive.otlp.batch import MAX_ITEMS, Decoded, OtlpSignal

S = TypeVar("S")
L = TypeVar("L")
Number = int | float | str | None  # 64-bit integers come as numbers or as strings

_ENUMS: dict[object, int] = {"SPAN_KIND_SERVER": SERVER, "SPAN_KIND_CONSUMER": CONSUMER, "STATUS_CODE_ERROR": 2}
_ENUMS |= {"SPAN_KIND_CLIENT": CLIENT} | {number: number for number in range(6)}
_BASE64_ID = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")


class _Wire(Struct, rename="camel", gc=False):
    """Any field may be null or left out, and unknown fields are ignored."""


class _Value(_Wire):
    string_value: str | None = None
    int_value: Number = None
    double_value: Number = None
    bool_value: bool | None = None
    array_value: "_JsonArray | None" = None
    kvlist_value: "_JsonPairs | None" = None


class _JsonPair(_Wire):
    key: str = ""
    value: _Value | None = None


class _JsonArray(_Wire):
    values: list[_Value] | None = None


class _JsonPairs(_Wire):
    values: list[_JsonPair] | None = None


class _Named(_Wire):
    """A resource, a scope or an event."""

    name: str | None = None
    attributes: list[_JsonPair] | None = None


class _JsonStatus(_Wire):
    code: Number = None
    message: str | None = None


class _JsonRecord(_Wire):
    trace_id: str | None = None
    span_id: str | None = None
    attributes: list[_JsonPair] | None = None


class _JsonSpan(_JsonRecord):
    parent_span_id: str | None = None
    name: str | None = None
    kind: Number = None
    start_time_unix_nano: Number = None
    end_time_unix_nano: Number = None
    dropped_attributes_count: Number = None
    events: list[_Named] | None = None
    status: _JsonStatus | None = None
    flags: Number = None


class _Log(_JsonRecord):
    event_name: str | None = None
    time_unix_nano: Number = None
    observed_time_unix_nano: Number = None
    body: _Value | None = None


class _Scope(_Wire, Generic[S, L]):
    scope: _Named | None = None
    spans: list[S] | None = None
    log_records: list[L] | None = None


class _JsonGroup(_Wire, Generic[S, L]):
    resource: _Named | None = None
    scope_spans: list[_Scope[S, L]] | None = None
    scope_logs: list[_Scope[S, L]] | None = None


class _JsonRequest(_Wire, Generic[S, L]):
    resource_spans: list[_JsonGroup[S, L]] | None = None
    resource_logs: list[_JsonGroup[S, L]] | None = None


_WHOLE = msgspec.json.Decoder(_JsonRequest[_JsonSpan, _Log])
_ENVELOPE = msgspec.json.Decoder(_JsonRequest[Raw, Raw])
_SPAN = msgspec.json.Decoder(_JsonSpan)
_LOG = msgspec.json.Decoder(_Log)


def decode_json(body: bytes, signal: OtlpSignal | None) -> Decoded:
    decoded = Decoded()
    request = _parse(body.removeprefix(codecs.BOM_UTF8) or b"{}")
    spans, logs = request.resource_spans, request.resource_logs
    if signal is None and spans is None and logs is None:
        raise UserError("The JSON is not OTLP: it has neither resourceSpans nor resourceLogs.")
    if (signal == "traces" and logs and not spans) or (signal == "logs" and spans and not logs):
        sent = "logs" if logs else "traces"
        raise UserError(f"The body holds {sent}, not {signal}: send it to /v1/{sent}.")
    for record, resource, is_log in _records(request):
        try:
            if is_log:
                _add_log(decoded, _LOG.decode(record) if type(record) is Raw else record, resource)
            else:
                _add_span(decoded, _SPAN.decode(record) if type(record) is Raw else record, resource)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            decoded.reject(f"A {'log record' if is_log else 'span'} is malformed: {str(error)[:200]}")
    return decoded


def _parse(body: bytes) -> _JsonRequest[Any, Any]:
    # Three bytes can be an object of over a hundred in memory, so count before parsing.
    if len(body) > batch.MAX_VALUES and body.count(b"{") > batch.MAX_VALUES:
        raise batch.too_many()
    try:
        return _WHOLE.decode(body)
    except (ValueError, RecursionError, msgspec.DecodeError):
        pass
    # Leave the records unparsed, so that one bad record does not take the rest with it.
    if body.count(b",") > 2 * batch.MAX_VALUES:
        raise batch.too_many()
    try:
        return _ENVELOPE.decode(without_lone_surrogates(body.decode(errors="replace")))
    except RecursionError:
        raise UserError("The body is nested too deeply to be OTLP.") from None
    except (ValueError, msgspec.DecodeError) as error:
        raise UserError(f"The body is not OTLP in JSON: {str(error)[:200]}.") from None


def _records(request: _JsonRequest[Any, Any]) -> Iterator[tuple[Any, Attributes, bool]]:
    room = batch.MAX_RECORDS
    for is_log, groups in ((False, request.resource_spans), (True, request.resource_logs)):
        for group in groups or ():
            shared = batch.slim_resource(_attributes(group.resource.attributes)) if group.resource else {}
            for scope in (group.scope_logs if is_log else group.scope_spans) or ():
                named = scope.scope
                ours = named and (named.name == OWN_TRAFFIC or OWN_TRAFFIC in _attributes(named.attributes))
                resource = batch.own(shared) if ours else shared
                records = (scope.log_records if is_log else scope.spans) or ()
                if (room := room - len(records)) < 0:
                    raise batch.too_many()
                for record in records:
                    yield record, resource, is_log


def _add_span(decoded: Decoded, span: _JsonSpan, resource: Attributes) -> None:
    status, events = span.status, span.events
    kept = Span(
        _id(span.span_id),
        batch.parent(_id(span.parent_span_id)),
        span.name or "",
        _time(span.start_time_unix_nano),
        _time(span.end_time_unix_nano),
        _attributes(span.attributes),
        resource,
        _ENUMS.get(span.kind, 0),
        (status.message or "") if status and _ENUMS.get(status.code) == batch.STATUS_ERROR else None,
        tuple([batch.event(e.name, _attributes(e.attributes)) for e in events if e.name and batch.is_read(e.name)])
        if events
        else (),
        bool(span.flags and (_integer(span.flags) or 0) & batch.REMOTE_PARENT),
        span.dropped_attributes_count not in (None, 0, "0") or len(span.attributes or ()) > MAX_ITEMS,
    )
    decoded.add(_id(span.trace_id), kept)


def _add_log(decoded: Decoded, log: _Log, resource: Attributes) -> None:
    time = _time(log.time_unix_nano) or _time(log.observed_time_unix_nano)
    attributes, body = _attributes(log.attributes), _value(log.body, 0)
    decoded.add_log(_id(log.trace_id), _id(log.span_id), log.event_name or "", time, attributes, body, resource)


def _id(text: str | None) -> str:
    if not text:
        return ""
    try:
        return bytes.fromhex(text).hex()
    except ValueError:
        # Against the specification, but what a stock protobuf JSON printer writes.
        if _BASE64_ID.fullmatch(text):
            return binascii.a2b_base64(text).hex()
        raise ValueError("an id is not hexadecimal") from None


def _integer(number: Number) -> int | None:
    try:
        whole = int(number or 0)
    except (ValueError, OverflowError):
        return None
    return whole if -(2**63) <= whole < 2**64 else None


def _time(number: Number) -> int:
    time = _integer(number)
    return time if time and time > 0 else 0


def _attributes(pairs: list[_JsonPair] | None, depth: int = 0) -> Attributes:
    attributes = {}
    for pair in (pairs or [])[:MAX_ITEMS]:
        key = pair.key
        value = pair.value
        if value is not None and value.string_value is not None:
            if key != "ai.embedding":
                attributes[key] = value.string_value
        elif not key.endswith(batch.VECTORS):
            attributes[key] = _value(value, depth)
    return attributes


def _value(value: _Value | None, depth: int) -> Any:
    if value is None or depth >= batch.MAX_DEPTH:
        return None
    if value.string_value is not None:
        return value.string_value
    if value.int_value is not None:
        return _integer(value.int_value)
    if value.array_value is not None:
        return [_value(item, depth + 1) for item in (value.array_value.values or [])[:MAX_ITEMS]]
    if value.kvlist_value is not None:
        return _attributes(value.kvlist_value.values, depth + 1)
    if value.double_value is not None:
        try:
            return float(value.double_value)
        except (ValueError, OverflowError):
            return None
    return value.bool_value
