"""Damaged captures: only a UserError may come of decoding, nothing of reading, and what is read can be stored.

FUZZ_ROUNDS=200 makes a long run of it.
"""

import json
import os
import random

import msgspec
import pytest
from msgspec.structs import replace

from sidecar.config.mapping import MappingSettings
from sidecar.model.errors import UserError
from sidecar.model.interaction import Interaction
from sidecar.model.spans import Event, Span
from sidecar.read.traces import TraceReader
from sidecar.read.values import parsed
from sidecar.receive.otlp import decode
from tests.support import captures

ROUNDS = range(int(os.environ.get("FUZZ_ROUNDS", "3")))
READERS = (
    TraceReader(MappingSettings()),
    TraceReader(
        MappingSettings(input="input.value", output="ai.prompt", contexts="metadata", slice_by="llm.model_name")
    ),
    TraceReader(MappingSettings(answer_spans="*a*", exclude_spans="gen_ai.tool.name=*")),
    TraceReader(MappingSettings(prefer_spans=["agent=*r*", "system_prompt=You*", "model=*nano*"])),
)
PLAIN = (None, True, 0, -1, 2**63 - 1, 1e308, float("nan"), "", "\0", "user", "text", "tool_call", [], {}, [[]], [None])
PLAIN += ("[" * 2000, '{"a": NaN}', '"\\ud800"', "{'a': '\\", "['\\ud800']", {"type": []}, [{"role": {}, "parts": 1}])
NESTED = (*PLAIN, "\ud800", 10**30, json.loads("[" * 99 + "]" * 99))


def damaged(value, chance, rng, odd=PLAIN):
    """Swap, drop or cut values at any depth, also within JSON that is written in a string."""
    if rng.random() < chance:
        return (
            value[: rng.randrange(len(value))]
            if type(value) is str and value and rng.random() < 0.3
            else rng.choice(odd)
        )
    if type(value) is dict:
        return {key: damaged(item, chance, rng, odd) for key, item in value.items() if rng.random() > chance}
    if type(value) is list:
        return [damaged(item, chance, rng, odd) for item in value]
    if type(inner := parsed(value)) in (dict, list) and type(value) is str:
        return json.dumps(damaged(inner, chance, rng, NESTED))
    return value


def damaged_span(span, others, chance, rng):
    attributes = span.attributes | (rng.choice(others).attributes if rng.random() < chance else {})
    values, *events = (
        {key: damaged(item, chance, rng) for key, item in fields.items() if rng.random() > chance}
        for fields in (attributes, *(event.attributes for event in span.events))
    )
    span = replace(span, attributes=values, events=tuple(map(Event, (event.name for event in span.events), events)))
    if rng.random() < 2 * chance:
        changes = {"parent_id": rng.choice(others).span_id, "start": 0, "end": 2**64 - 1, "error": "\0", "kind": 2}
        name = rng.choice([*changes, "dropped"])
        span = replace(span, **{name: changes.get(name, True)})
    return span


def check(trace_id, spans, rng):
    spooled = msgspec.msgpack.decode(msgspec.msgpack.encode(spans), type=list[Span])
    reader = rng.choice(READERS)
    reading = reader.read(trace_id, spans)
    assert reader.read(trace_id, rng.sample(spans + spooled, 2 * len(spans))) == reading
    assert bool(reading.interactions) == (reading.skipped is None)
    assert len({one.key for one in reading.interactions}) == len(reading.interactions)
    for one in reading.interactions:
        packed = msgspec.msgpack.encode(one)
        written = msgspec.json.encode(one)
        assert msgspec.json.decode(written, type=Interaction) == msgspec.msgpack.decode(packed, type=Interaction) == one
        assert b"\\u0000" not in written.replace(b"\\\\", b"")
        assert one.error != ""
        assert one.gap == "hung_up" or (one.output is None) == (one.gap is not None or one.error is not None)
        assert all(one.how_read.notes(at) is not None for at in range(len(one.how_read.steps)))


@pytest.mark.parametrize("seed", ROUNDS)
def test_damaged_spans_are_read(seed):
    rng = random.Random(seed)
    for scenario in captures.scenarios():
        for trace_id, spans in captures.traces(captures.bodies(scenario)).items():
            chance = rng.choice((0.01, 0.05, 0.2))
            check(trace_id, [damaged_span(span, spans, chance, rng) for span in spans], rng)


@pytest.mark.parametrize("seed", ROUNDS)
def test_damaged_bodies_are_decoded_or_refused(seed):
    rng = random.Random(seed)
    decoded = 0
    for scenario in captures.scenarios():
        for body, signal, is_json in captures.bodies(scenario):
            changed = bytearray(body)
            if is_json and rng.random() < 0.7:
                changed = json.dumps(damaged(json.loads(body), 0.01, rng, NESTED)).encode()
            else:
                for _ in range(rng.choice((1, 3, 20))):
                    changed[rng.randrange(len(changed))] = rng.randrange(rng.choice((128, 256)))
            try:
                traces = decode(bytes(changed), signal, is_json).traces
            except UserError:
                continue
            decoded += 1
            for trace_id, spans in traces.items():
                check(trace_id, spans, rng)
    assert decoded > 20
