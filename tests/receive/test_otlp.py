import json
import math
import re

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from sidecar.model.errors import UserError
from sidecar.model.interaction import OWN_TRAFFIC
from sidecar.model.spans import Event
from sidecar.receive.otlp import decode
from tests.support import captures
from tests.support.spans import TRACE, as_json, as_protobuf, chat, pairs, read, span, wire

GOOD = wire(span(1, 0, 0, 1, {"a": "b"}))
BOTH = pytest.mark.parametrize(("encode", "is_json"), [(as_json, True), (as_protobuf, False)], ids=["json", "protobuf"])


def one(record, encode=as_json):
    (found,) = decode(encode([record]), "traces", encode is as_json).traces[TRACE]
    return found


def field(number, body):
    size, length = len(body), bytearray()
    while size > 127:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + body


def test_both_encodings_give_the_same_span():
    values = {"text": "é", "empty": "", "zero": 0, "count": -3, "ratio": 0.5, "no": False, "deep": [{"a": [1, "b"]}]}
    made = span(1, 2, 0, 1, values, kind=2, events=(Event("gen_ai.choice", {"message": "hi"}),))
    assert one(wire(made)) == one(wire(made), as_protobuf) == made


def test_json_is_read_as_senders_write_it():
    attributes = [
        {"key": "big", "value": {"intValue": "9007199254740993"}},
        {"key": "too_big", "value": {"intValue": "9" * 30}},
        {"key": "nan", "value": {"doubleValue": "NaN"}},
        {"key": "bare"},
        {"key": "empty", "value": {}},
        {"key": "cut", "value": {"stringValue": "\\ud83d 😀 \ud83d"}},
    ]
    status = {"code": "STATUS_CODE_ERROR", "message": "boom"}
    changes = {"traceId": TRACE.upper(), "endTimeUnixNano": 5, "startTimeUnixNano": None, "new": [1], "status": status}
    found = one(GOOD | changes | {"attributes": attributes, "parentSpanId": "0" * 16, "kind": "SPAN_KIND_SERVER"})
    assert math.isnan(found.attributes.pop("nan"))
    assert found.attributes == {
        "big": 2**53 + 1,
        "too_big": None,
        "bare": None,
        "empty": None,
        "cut": "\\ud83d 😀 \ufffd",
    }
    assert (found.start, found.end, found.error, found.parent_id, found.kind) == (0, 5, "boom", "", 2)


@BOTH
@pytest.mark.parametrize("bad", [{"traceId": "abcd"}, {"traceId": "0" * 32}, {"spanId": ""}, {"spanId": "0" * 16}])
def test_a_span_with_a_bad_id_is_rejected_alone(encode, is_json, bad):
    decoded = decode(encode([GOOD | bad, GOOD]), "traces", is_json)
    assert (len(decoded.traces[TRACE]), decoded.rejected) == (1, 1)
    assert " id " in decoded.reason


@pytest.mark.parametrize("bad", [GOOD | {"name": 7}, GOOD | {"spanId": "z" * 16}, GOOD | {"attributes": {}}, None])
def test_a_malformed_span_is_rejected_alone(bad):
    decoded = decode(as_json([bad, GOOD]), None, True)
    assert (len(decoded.traces[TRACE]), decoded.rejected) == (1, 1)


@pytest.mark.parametrize(("body", "is_json"), [(b"", False), (b"", True), (b"{}", True), (b"\xef\xbb\xbf{}", True)])
def test_an_empty_request_succeeds(body, is_json):
    assert decode(body, "traces", is_json).traces == {}


@pytest.mark.parametrize(
    ("body", "signal", "is_json", "words"),
    [
        (as_protobuf([GOOD])[:-3], "traces", False, "cut short"),
        (as_json([GOOD])[:-3], "traces", True, "not OTLP in JSON"),
        (b"[]", "traces", True, "not OTLP in JSON"),
        (b'{"input": "hi"}', None, True, "neither resourceSpans"),
        (as_json([GOOD]), "logs", True, "send it to /v1/traces"),
        (b'{"x":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "traces", True, "nested too deeply"),
    ],
    ids=range(6),
)
def test_an_unreadable_body_is_explained(body, signal, is_json, words):
    with pytest.raises(UserError, match=re.escape(words)):
        decode(body, signal, is_json)


def test_logs_sent_as_traces_give_no_spans():
    for path in captures.FOLDER.rglob("*.logs.pb"):
        try:
            decoded = decode(path.read_bytes(), "traces", False)
        except UserError as error:
            assert "another kind" in str(error)
        else:
            assert decoded.rejected and not decoded.traces


def test_only_genai_log_records_of_a_trace_are_kept():
    request = ExportLogsServiceRequest()
    logs = request.resource_logs.add().scope_logs.add().log_records
    ids = {"trace_id": bytes.fromhex(TRACE), "span_id": b"12345678"}
    logs.add(**ids).body.string_value = "card 4111 declined"
    logs.add(event_name="gen_ai.choice")
    logs.add(event_name="gen_ai.choice", **ids)
    decoded = decode(request.SerializeToString(), "logs", False)
    assert ([log.is_log for log in decoded.traces[TRACE]], decoded.ignored, decoded.untraced) == ([True], 1, 1)


def test_json_log_records_join_their_span():
    def log(name, time, body):
        ids = {"traceId": TRACE, "spanId": GOOD["spanId"], "timeUnixNano": time}
        return ids | {"attributes": pairs({"event.name": name}), "body": {"kvlistValue": {"values": pairs(body)}}}

    records = [
        log("gen_ai.choice", 2, {"message": {"content": "Ten."}}),
        log("gen_ai.user.message", 1, {"content": "When?"}),
    ]
    body = json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}).encode()
    model = span(1, 0, 0, 1, {"gen_ai.operation.name": "chat"})
    (got,) = read(model, *decode(body, None, True).traces[TRACE]).interactions
    assert (got.input, got.output) == ("When?", "Ten.")


@BOTH
def test_bulk_that_is_never_read_is_not_kept(encode, is_json):
    attributes = {"embedding.embeddings.0.embedding.vector": [0.5] * 9, "ai.embedding": "[0.5]", "kept": 1}
    events = (Event("llm.content.completion.chunk", {}), Event("exception", {"exception.stacktrace": "..."}))
    found = one(wire(span(1, 0, 0, 1, attributes, events=events)), encode)
    assert (found.attributes, found.events) == ({"kept": 1}, (Event("exception", {}),))


@BOTH
def test_our_own_scope_marks_its_trace(encode, is_json):
    body = encode([wire(span(1, 0, 0, 1, chat("Hi", "Hello")))], scope=OWN_TRAFFIC)
    assert read(*decode(body, "traces", is_json).traces[TRACE]).skipped == "own_traffic"


def test_deep_values_are_cut_off():
    deep = "bottom"
    for _ in range(40):
        deep = [deep]
    assert "bottom" not in str(one(wire(span(1, 0, 0, 1, {"deep": deep}))))


@pytest.mark.parametrize(
    ("body", "is_json"),
    [
        (field(1, field(2, b"\x12\x00" * 120_000)), False),
        (field(1, field(2, b"\x12\x00" * 3_000_000)), False),
        (field(1, field(2, field(2, b"\x5a\x00" * 3_000_000))), False),
        (b'{"resourceSpans":[{"scopeSpans":[{"spans":[' + b"{}," * 3_000_000 + b"{}]}]}]}", True),
    ],
    ids=["spans", "many spans", "events", "json"],
)
def test_a_small_body_of_very_many_things_is_refused(body, is_json):
    with pytest.raises(UserError, match="smaller batches"):
        decode(body, "traces", is_json)


def test_a_large_text_is_not_taken_for_many_things():
    assert len(one(wire(span(1, 0, 0, 1, {"a": "\n" * 1_000_000})), as_protobuf).attributes["a"]) == 1_000_000


@BOTH
def test_attributes_past_the_limit_are_dropped_and_that_is_marked(encode, is_json):
    found = one(wire(span(1, 0, 0, 1, {f"k{number}": "v" for number in range(10_001)})), encode)
    assert (len(found.attributes), found.dropped) == (10_000, True)
