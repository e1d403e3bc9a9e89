"""Message shapes, damaged content and the short fields."""

import json

import pytest
from msgspec.structs import replace

from sidecar.model.interaction import ToolCall
from sidecar.model.spans import Event
from sidecar.read.dialects.payloads import tool_specs
from sidecar.read.values import MAX_TEXT, parsed
from tests.support.spans import asks_for, chat, only, said, span

Q, A = "When?", "At ten."
CALL = {"name": "hours", "arguments": '{"day": 1}'}


def alone(attributes, **fields):
    return only(span(1, 0, 0, 1, attributes, **fields))


def generation(request, response):
    values = {"type": "generation", "input": json.dumps(request), "output": json.dumps(response)}
    return {f"langfuse.observation.{key}": value for key, value in values.items()}


SHAPES = {
    "chat completions": (
        {
            "messages": [
                {"role": "developer", "content": "Be kind."},
                {"role": "user", "content": [{"type": "text", "text": Q}]},
                {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "function": CALL}]},
                {"role": "tool", "tool_call_id": "c", "content": "10"},
            ]
        },
        {"choices": [{"message": {"role": "assistant", "content": A}, "finish_reason": "length"}, {"text": "No"}]},
    ),
    "responses": (
        {
            "instructions": "Be kind.",
            "input": [
                {"role": "user", "content": Q},
                {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}]},
                {"type": "function_call", "id": "fc", "call_id": "c", **CALL},
                {"type": "function_call_output", "call_id": "c", "output": "10"},
            ],
        },
        {
            "object": "response",
            "incomplete_details": {"reason": "max_output_tokens"},
            "output": [{"type": "reasoning"}, {"role": "assistant", "content": [{"type": "output_text", "text": A}]}],
        },
    ),
    "anthropic": (
        {
            "system": [{"type": "text", "text": "Be kind."}],
            "messages": [
                {"role": "user", "content": Q},
                {
                    "role": "assistant",
                    "content": [{"type": "tool_use", "id": "c", "name": "hours", "input": {"day": 1}}],
                },
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "10"}]},
            ],
        },
        {
            "role": "assistant",
            "stop_reason": "max_tokens",
            "content": [
                {"type": "thinking", "thinking": "Hm."},
                *({"type": "text", "text": t} for t in ("At ", "ten.")),
            ],
        },
    ),
    "gemini": (
        {
            "systemInstruction": {"parts": [{"text": "Be kind."}]},
            "contents": [
                {"role": "user", "parts": [{"text": Q}]},
                {"role": "model", "parts": [{"functionCall": {"name": "hours", "args": {"day": 1}}}]},
                {"role": "user", "parts": [{"functionResponse": {"name": "hours", "response": 10}}]},
            ],
        },
        {
            "candidates": [
                {"content": {"parts": [{"text": "Hm.", "thought": True}, {"text": A}]}, "finishReason": "MAX_TOKENS"}
            ]
        },
    ),
    "bedrock": (
        {
            "system": [{"text": "Be kind."}],
            "messages": [
                {"role": "user", "content": [{"text": Q}]},
                {
                    "role": "assistant",
                    "content": [{"toolUse": {"toolUseId": "c", "name": "hours", "input": {"day": 1}}}],
                },
                {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "10"}]}}]},
            ],
        },
        {
            "output": {"message": {"role": "assistant", "content": [{"reasoningContent": {}}, {"text": A}]}},
            "stopReason": "max_tokens",
        },
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_api_gives_the_same_interaction(shape):
    got = alone(generation(*SHAPES[shape]))
    assert (got.system_prompt, got.input, got.output, got.finish_reason) == ("Be kind.", Q, A, "length")
    assert got.tool_calls == (ToolCall("hours", {"day": 1}, "10"),)


@pytest.mark.parametrize(
    "answer", ['{"type": "refund", "output": 1}', '[{"text": "a"}]', "[1, 2]", "42", "[1] says so"]
)
def test_an_answer_that_is_json_stays_as_written(answer):
    assert alone(chat(Q, answer)).output == answer
    assert alone(generation(Q, None) | {"langfuse.observation.output": answer}).output == answer


def test_a_refusal_is_an_answer():
    assert alone(generation(Q, {"role": "assistant", "content": None, "refusal": "No."})).output == "No."


def test_an_empty_answer_and_a_hidden_one_differ():
    blank = chat(Q, A) | {"gen_ai.output.messages": json.dumps([said("assistant")])}
    assert alone(blank | {"gen_ai.usage.output_tokens": 0}).output == ""
    assert alone(blank | {"gen_ai.usage.output_tokens": 90}).gap == "not_captured"
    unseen = {"gen_ai.output.messages": None, "gen_ai.response.finish_reasons": None, "gen_ai.usage.output_tokens": 0}
    assert alone(blank | unseen).gap == "not_captured"
    thought = json.dumps([said("assistant", {"type": "reasoning", "content": "Hm."})])
    assert alone(blank | {"gen_ai.output.messages": thought, "gen_ai.response.finish_reasons": ["length"]}).output == ""


def test_json_cut_at_any_length_is_missing_telemetry():
    whole = chat(Q, A)
    for length in range(1, len(whole["gen_ai.output.messages"])):
        got = alone(whole | {"gen_ai.output.messages": whole["gen_ai.output.messages"][:length]})
        assert (got.input, got.output, got.gap) == (Q, None, "cut_telemetry")
    got = alone(whole | {"gen_ai.input.messages": whole["gen_ai.input.messages"][:-9]})
    assert (got.input, got.output, got.partial) == (None, A, True)


def test_a_text_cut_to_the_length_of_its_cut_payload_is_missing_telemetry():
    flattened = {"llm.output_messages.0.message.role": "assistant", "llm.output_messages.0.message.content": "a" * 20}
    assert alone(flattened | {"output.value": '{"choices": [{"messa'}).gap == "cut_telemetry"


def test_flattened_indexes_sort_as_numbers_and_may_be_huge():
    texts = {"9" * 5000: "last", "2": "first", "10": "second"}
    attributes = {f"gen_ai.prompt.{index}.content": text for index, text in texts.items()}
    got = alone(attributes | {"llm.request.type": "chat"})
    assert ([one.content for one in got.history], got.input) == (["first", "second"], "last")


def test_what_cannot_be_stored_is_mended():
    arguments = {"a\0": ["\ud800", float("nan"), 2**70]}
    got = alone(chat("a\0b \ud83d", asks_for("hours", **arguments)))
    assert got.input == "a\ufffdb \ufffd"
    assert got.tool_calls[0].arguments == {"a\ufffd": ["\ufffd", None, str(2**70)]}


def test_long_texts_are_kept_whole_up_to_the_limit():
    assert not alone(chat("q" * 1_000_000, A)).partial
    got = alone(chat("q" * (MAX_TEXT + 1), "a" * (MAX_TEXT + 1)))
    assert (len(got.input), got.partial, got.output, got.gap) == (MAX_TEXT, True, None, "cut_telemetry")


def test_python_literals_are_read_as_python_would():
    value = [{"a": 'None\'s "x"\n\\ é 书 😀 \x07', "b": [None, True, False, 1.5], "c": "it's"}]
    assert parsed(repr(value)) == value


@pytest.mark.parametrize(
    ("name", "route"),
    [("answer", "answer"), ("GET /users/42?token=x", None), ("job 8f14e45fceea167a", None), ("POST", None)],
)
def test_a_route_is_never_a_url_or_an_id(name, route):
    assert only(span(1, 0, 0, 9, name=name), span(2, 1, 1, 2, chat(Q, A))).route == route


def test_short_fields():
    root = {"user.id": 7, "session.id": "s" * 999, "gen_ai.prompt.name": "desk", "gen_ai.prompt.version": 3}
    got = only(span(1, 0, 0, 9, root), span(2, 1, 1, 2, chat(Q, A), resource={"service.version": "2.1"}))
    assert (got.service, got.service_version, got.user_id, got.prompt_version) == (
        "unknown_service",
        "2.1",
        "7",
        "desk@3",
    )
    assert (len(got.conversation_id), got.latency_seconds) == (200, 9)
    assert alone(chat(Q, A) | {"session.id": "[Scrubbed due to 'session']"}).conversation_id is None


@pytest.mark.parametrize(("start", "end"), [(0, 0), (0, 10**18), (10**18, 2**64 - 1), (10**18, 5)])
def test_a_broken_clock_gives_no_latency(start, end):
    assert only(replace(span(1, 0, 0, 1, chat(Q, A)), start=start, end=end)).latency_seconds is None


@pytest.mark.parametrize(
    "marker",
    [{}, {"gen_ai.system": "openai"}, {"gen_ai.request.model": "big"}, {"openinference.span.kind": "LLM"}],
    ids=range(4),
)
@pytest.mark.parametrize(
    "content",
    [
        {"gen_ai.prompt": "When?", "gen_ai.completion": "At ten."},
        {"gen_ai.prompt.0.content": "When?", "gen_ai.completion.0.content": "At ten."},
        {
            "llm.input_messages.0.message.role": "user",
            "llm.input_messages.0.message.content": "When?",
            "llm.output_messages.0.message.content": "At ten.",
        },
        {
            "gen_ai.input.messages": [json.dumps(said("user", "When?"))],
            "gen_ai.output.messages": "\n " + json.dumps([said("assistant", "At ten.")]),
        },
    ],
    ids=range(4),
)
def test_messages_are_read_whichever_dialect_marks_the_span(marker, content):
    got = alone(marker | content)
    assert (got.input, got.output) == ("When?", "At ten.")


@pytest.mark.parametrize(
    "choice", [{"message": '{"role": "assistant", "content": "At ten."}'}, {"message.content": "At ten."}]
)
def test_a_span_event_holds_its_message_as_json_or_flattened(choice):
    assert only(span(1, 0, 0, 1, events=(Event("gen_ai.choice", choice),))).output == "At ten."


@pytest.mark.parametrize("unset", ["", "null"])
def test_an_attribute_with_no_value_is_not_an_empty_answer(unset):
    assert alone(chat("When?", "") | {"gen_ai.output.messages": unset}).gap == "not_captured"


def test_an_answer_that_only_begins_like_a_placeholder_is_kept():
    assert alone(chat("Who?", "[REDACTED] wrote it.")).output == "[REDACTED] wrote it."


def test_documents_on_the_call_itself_are_its_contexts():
    assert alone(chat("When?", "At ten.") | {"gen_ai.retrieval.documents": '["Ten."]'}).contexts == ("Ten.",)


def test_an_old_question_is_not_paired_with_the_answer_when_the_last_messages_were_dropped():
    attributes = {"gen_ai.completion.0.role": "assistant", "gen_ai.completion.0.content": A}
    for at in range(63):
        attributes |= {f"gen_ai.prompt.{at}.role": ("user", "assistant")[at % 2], f"gen_ai.prompt.{at}.content": "Old."}
    got = alone(attributes, dropped=True)
    assert (got.input, got.output, got.partial) == (None, A, True)


def test_lists_of_tools_are_remembered_within_a_limit_of_size():
    def declared(number):
        return json.dumps([{"name": f"tool_{number}", "description": "Look it up. " * 10_000}])

    first = tool_specs(declared(0))
    assert tool_specs(declared(0)) is first
    assert [tool_specs(declared(number))[0].name for number in range(20)] == [f"tool_{n}" for n in range(20)]
    again = tool_specs(declared(0))
    assert again == first
    assert again is not first


@pytest.mark.parametrize("reason", [0, [], {}, False])
def test_a_finish_reason_that_is_no_text_does_not_cost_the_answer(reason):
    reply = json.dumps([said("assistant", A) | {"finish_reason": reason}])
    assert alone(chat(Q, A) | {"gen_ai.output.messages": reply, "gen_ai.response.finish_reasons": []}).output == A
