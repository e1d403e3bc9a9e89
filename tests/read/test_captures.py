"""What real instrumentation libraries sent, read in any order."""

import random

import msgspec
import pytest

from sidecar.checks.request import tool_schema
from sidecar.config.mapping import MappingSettings
from sidecar.model.memo import forget_texts
from sidecar.model.spans import Span
from sidecar.read.traces import TraceReader
from tests.support import captures

READER = TraceReader(MappingSettings())
# The span of the failed run was never sent, and only that one shows the question without "New task:" before it.
KNOWN_MISSES = {"openinference-smolagents/http_500": ["input"]}
KNOWN_MISSES |= {
    "logfire-openai-agents/session_quick_replies": ["finish_reason"],  # a streamed call's span has none
    "strands-ts/swarm": ["finish_reason"],  # an answer that a tool delivers ends with "stop" for us
    "mirascope/best_of_two": ["output", "model"],
    "openllmetry-agno/output_model": ["output", "model"],
    "langfuse-langgraph-js/draft_review_suggest": ["output", "model"],
    "openinference-openai-js/guards_both_sides": ["output", "model"],
    "langfuse-pydantic-ai/session_title": ["conversation_id"],  # the library's own id comes before the app's session
}
# Nothing in these says which text the user saw.
GUESSES = {"mirascope/best_of_two", "openllmetry-agno/output_model", "ag2/fallback_crm_note"}
GUESSES |= {"openinference-vercel/translate_around", "logfire-openai-agents/session_quick_replies"}
GUESSES |= {"langfuse-langgraph-js/draft_review_suggest", "openinference-openai-js/guards_both_sides"}
SPLIT = "ax/flow"  # each of its nodes is marked as a server's request, and has no text


def of(name):
    scenario = captures.FOLDER / name
    trace_id = captures.expected(scenario)["interactions"][-1]["trace_id"]
    (interaction,) = READER.read(trace_id, captures.traces(captures.bodies(scenario))[trace_id]).interactions
    return interaction


@pytest.mark.parametrize("scenario", captures.scenarios(), ids=lambda path: f"{path.parent.name}/{path.name}")
def test_every_fact_is_read_whatever_the_order(scenario):
    traces, expected = captures.traces(captures.bodies(scenario)), captures.expected(scenario)
    name = f"{scenario.parent.name}/{scenario.name}"
    for want in expected["interactions"]:
        spans = traces[want["trace_id"]]
        reading = READER.read(want["trace_id"], spans)
        *others, got = reading.interactions
        assert len(others) == (name == SPLIT)
        assert captures.wrong_fields(got, want) == KNOWN_MISSES.get(name, [])
        assert reading.rooted and (name in GUESSES or not got.unsure)
        assert got.unsure or "output" not in KNOWN_MISSES.get(name, ())
        assert tool_schema(got, None) in (True, None)
        assert (got.gap in (None, "hung_up")) == (got.output is not None or got.error is not None)

        spooled = msgspec.msgpack.decode(msgspec.msgpack.encode(spans), type=list[Span])
        assert spooled == spans
        again = random.Random(0).sample(spans + spooled, 2 * len(spans))
        assert READER.read(want["trace_id"], again) == reading
    for trace_id in expected.get("other_trace_ids", ()):
        assert READER.read(trace_id, traces[trace_id]).skipped == "no_model_call"


@pytest.mark.parametrize("scenario", sorted(captures.FOLDER.glob("*/split")), ids=lambda path: path.parent.name)
def test_a_turn_in_progress_never_shows_another_answer_or_id(scenario):
    bodies = captures.bodies(scenario)
    final = of(scenario)
    for count in range(1, len(bodies)):
        for got in READER.read(final.trace_id, captures.traces(bodies[:count]).get(final.trace_id, [])).interactions:
            assert got.gap == "open_tool_call" or (got.span_id, got.output) == (final.span_id, final.output)


@pytest.mark.parametrize(
    ("name", "gap"),
    [
        ("otel-genai-openai-default/chat", "not_captured"),
        ("otel-openai-v2-default/tools", "not_captured"),
        ("openinference-openai-hidden/chat", "not_captured"),
        ("openinference-langchain/long_80", "cut_telemetry"),
        ("openllmetry-0.40-openai/long_80", "cut_telemetry"),
    ],
)
def test_missing_content_has_a_reason_and_no_older_question_stands_in(name, gap):
    got = of(name)
    assert (got.input, got.output, got.gap) == (None, None, gap)


def test_a_call_recorded_twice_counts_its_tokens_once():
    assert of("openinference-langchain-and-openai/chat").output_tokens == 18
    assert of("openinference-anthropic/thinking").output_tokens == 7
    assert of("openlit/stream").output_tokens == 21


def test_the_other_fields_are_filled():
    rag = of("openinference-langchain/rag")
    assert rag.input in rag.prompt and rag.prompt != rag.input
    assert (rag.route, rag.service) == ("/chat", "support-bot")
    assert 0 < rag.latency_seconds < 1

    tools = of("vercel-ai-6/tool_error")
    assert [spec.name for spec in tools.tools] == ["get_order", "check_stock", "issue_refund"]
    assert tools.tools[0].parameters["required"] == ["order_id"]
    assert tools.tool_calls[0].error and "timed out" in tools.tool_calls[0].result

    assert [said.role for said in of("strands/session").history] == ["user", "assistant"]
    assert of("strands-latest/chat").system_prompt.startswith("You are")
    assert of("openinference-openai-old-sdk/long_80").partial
    assert not of("openinference-openai/long_80").partial
    for name in ("openinference-openai/structured", "vercel-ai-6/structured"):
        assert of(name).expects_json and "urgent" in of(name).output_schema["properties"]


def test_neither_a_batch_nor_what_is_remembered_changes_a_reading():
    traces = captures.traces(body for scenario in captures.scenarios() for body in captures.bodies(scenario))
    afresh = [forget_texts(0) or READER.read(*trace) for trace in traces.items()]
    assert list(READER.read_all(traces)) == afresh
