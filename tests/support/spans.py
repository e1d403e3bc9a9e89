"""Hand-made spans for the cases that no capture has, and their OTLP bodies in both encodings."""

import base64
import json

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from sidecar.config.mapping import MappingSettings
from sidecar.model.spans import SERVER, Span
from sidecar.read.traces import TraceReader

TRACE = "ab" * 16
EPOCH = 1_800_000_000


def span(number, parent, start, end, attributes=None, name="step", resource=None, **fields):
    """Ids are small numbers, with 0 for no parent, and times are seconds."""
    start, end = (int((EPOCH + time) * 1e9) for time in (start, end))
    resource = {"service.name": "desk"} if resource is None else resource
    return Span(
        f"{number:016x}", f"{parent:016x}" if parent else "", name, start, end, attributes or {}, resource, **fields
    )


def request(number=1, parent=0, start=0, end=100, attributes=None, **fields):
    attributes = {"http.route": "/ask"} | (attributes or {})
    return span(number, parent, start, end, attributes, "POST /ask", kind=SERVER, **fields)


def said(role, *parts):
    return {"role": role, "parts": [{"type": "text", "content": p} if isinstance(p, str) else p for p in parts]}


def asks_for(name, call_id="c1", **arguments):
    return {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}


def chat(question, answer, system="You work at a library.", before=(), after=(), model="big"):
    inputs = [said("system", system), *before, said("user", question), *after]
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": model,
        "gen_ai.input.messages": json.dumps(inputs),
        "gen_ai.output.messages": json.dumps([said("assistant", answer)]),
        "gen_ai.response.finish_reasons": ["stop" if isinstance(answer, str) else "tool_calls"],
    }


def tool(name, call_id="c1", result="done"):
    names = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": call_id}
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.result": result, **names}


def read(*spans, **settings):
    return TraceReader(MappingSettings(**settings)).read(TRACE, spans)


def only(*spans, **settings):
    (interaction,) = read(*spans, **settings).interactions
    return interaction


def _value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": [_value(item) for item in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    return {{str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}[type(value)]: value}


def pairs(attributes):
    return [{"key": key, "value": _value(value)} for key, value in attributes.items()]


def wire(one, trace_id=TRACE):
    """A span in OTLP/JSON."""
    return {
        "traceId": trace_id,
        "spanId": one.span_id,
        "parentSpanId": one.parent_id,
        "name": one.name,
        "kind": one.kind,
        "startTimeUnixNano": str(one.start),
        "endTimeUnixNano": str(one.end),
        "attributes": pairs(one.attributes),
        "events": [{"name": event.name, "attributes": pairs(event.attributes)} for event in one.events],
    }


def _envelope(records, scope):
    resource = {"attributes": pairs({"service.name": "desk"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": scope}, "spans": records}]}]}


def as_json(records, scope="app"):
    return json.dumps(_envelope(records, scope), separators=(",", ":")).encode()


def as_protobuf(records, scope="app"):
    ids = ("traceId", "spanId", "parentSpanId")
    records = [one | {key: base64.b64encode(bytes.fromhex(one[key])).decode() for key in ids} for one in records]
    return ParseDict(_envelope(records, scope), ExportTraceServiceRequest()).SerializeToString()
