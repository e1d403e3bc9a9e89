"""Frameworks that no capture has: names of their own, and text that stands beside the model's span."""

import json

import pytest

from sidecar.read.dialects.libraries import advice
from tests.support.agents import SUPPORT, Agents
from tests.support.spans import asks_for, chat, only, read, request, said, span

Q, A = "When does the reading room open?", "It opens at ten, and closes at four."
DRAFT, REMARK = "It opens at nine on every day.", "That is wrong, since the timetable says ten."
CHAT = json.dumps([{"role": "system", "content": SUPPORT}, {"role": "user", "content": Q}])
REPLY = json.dumps({"model": "big", "choices": [{"message": {"role": "assistant", "content": A}}]})


@pytest.fixture
def app():
    return Agents()


def silent(finish="stop"):
    attributes = chat(Q, A) | {"gen_ai.response.finish_reasons": [finish]}
    del attributes["gen_ai.output.messages"]
    return attributes


@pytest.mark.parametrize(
    "attributes",
    [
        {"acme.span.type": "LLM", "acme.span.input": CHAT, "acme.span.output": REPLY},
        {"acme.input_json": CHAT, "acme.output_json": REPLY},
        {"acme:requestMessages": CHAT, "acme:responseText": A, "acme:modelId": "big"},
        {"llm.model": "big", "llm.prompt": Q, "llm.completion": A},
        {"span_type": "generation", "inputs": f'{{"model": "big", "messages": {CHAT}}}', "output": A},
        {"gen_ai.operation.name": "chat", "gen_ai.request.model": "big", "input": CHAT, "output": A},
        {"gen_ai.request.model": "big", "gen_ai.request.messages": CHAT, "gen_ai.response.text": A},
        {"x.type": "llm", "x.input": CHAT, "x.output": json.dumps({"text": A, "toolCalls": []}), "x.model": "big"},
        {"x.model": "big", "x.input": CHAT, "x.output": f"Generated(content='{A}', usage=None)"},
        {"x.model": '"big"', "x.input": CHAT, "x.output": json.dumps(A)},
    ],
    ids=range(10),
)
def test_a_span_that_plainly_holds_a_request_and_a_reply_is_a_call(attributes):
    got = only(request(), span(2, 1, 1, 2, attributes))
    assert (got.input, got.output, got.model) == (Q, A, "big")


@pytest.mark.parametrize(
    "attributes",
    [
        {"car.model": "Octavia", "request": "a quote", "response": "It costs 300 a month."},
        {"span.type": "memory", "input": CHAT, "output": '{"saved": true}'},
        {"job.type": "generation", "job.input": "report.csv", "job.output": "report.pdf"},
        {"llm.model": "text-embedding-3", "llm.input": Q},
        {"http.request.body": CHAT, "http.response.body": REPLY},
    ],
    ids=range(5),
)
def test_other_spans_with_such_names_are_no_calls(attributes):
    assert read(request(), span(2, 1, 1, 2, attributes)).skipped == "no_model_call"


@pytest.mark.parametrize(
    "attributes",
    [{"x.span.kind": "llm", "x.model": "big"}, {"x.model": "big", "x.usage.output_tokens": 9}],
    ids=range(2),
)
def test_a_call_whose_text_cannot_be_found_says_how_to_name_it(attributes):
    spans = request(), span(2, 1, 1, 2, attributes | {"x.heard": Q, "x.spoken": A})
    got = only(*spans)
    assert got.gap == "not_captured" and "mapping.output" in advice(got.how_read.library)
    got = only(*spans, input="x.heard", output="x.spoken")
    assert (got.input, got.output, got.gap) == (Q, A, None)


def test_the_runs_tools_and_searches_of_an_unknown_framework_are_read(app):
    with app.span("desk", {"x.span.type": "agent", "x.input": Q, "x.output": A, "x.threadId": "t-1"}):
        app.step(app.span("find", {"x.span.type": "retriever", "x.query": Q, "x.result": '["Open ten to four."]'}))
        app.step(app.span("hours", {"x.span.type": "tool", "x.args": '{"room": 1}', "x.result": "10-16"}))
        for text in (A, REMARK):
            app.step(app.span("model", {"x.span.type": "llm", "x.input": CHAT, "x.output": text}))
    got = app.only()
    assert (got.output, got.unsure, got.contexts, got.conversation_id) == (A, False, ("Open ten to four.",), "t-1")
    assert [(call.name, call.arguments, call.result) for call in got.tool_calls] == [("hours", {"room": 1}, "10-16")]


def test_an_agent_that_repeats_its_calls_messages_is_no_call(app):
    with app.span("agent", {"x.model": "big", "x.input": CHAT, "x.output": A}), app.span("step"):
        app.step(app.span("model", {"x.input": CHAT, "x.output": REPLY, "x.model": "big"}))
    assert [step.kind for step in app.only().how_read.steps] == ["function", "model"]


def test_a_call_that_a_known_library_recorded_is_not_counted_again(app):
    with app.span("generate", {"x.span.type": "llm", "x.model": "big", "x.input": CHAT, "x.output": A}):
        app.call(Q, A)
    assert [step.kind for step in app.only().how_read.steps] == ["function", "model"]


def test_a_reply_may_stand_on_the_span_above_or_below_its_call():
    run = span(1, 0, 0, 9, {"gen_ai.operation.name": "invoke_agent", "x.run.output": json.dumps({"text": A})})
    assert only(run, span(2, 1, 1, 2, silent())).output == A
    assert only(request(), span(2, 1, 1, 3, silent()), span(3, 2, 2, 3, {"x.chunk.output": A})).output == A


def test_a_reply_is_not_taken_from_a_function_that_had_another_job():
    job = span(1, 0, 0, 9, {"job.input": "ticket 7", "job.output": "The ticket was closed."})
    assert only(job, span(2, 1, 1, 2, silent())).gap == "not_captured"


def test_a_failed_attempt_within_a_call_that_replied_is_no_error(app):
    with app.span("chat", chat(Q, A)):
        app.step(app.span("attempt", {"gen_ai.request.model": "huge"}, "overloaded"))
    got = app.only()
    assert (got.output, got.model, got.error) == (A, "big", None)


@pytest.mark.parametrize("review", [REMARK, json.dumps({"ok": False, "why": REMARK})])
def test_a_review_that_is_sent_back_within_the_chat_starts_no_turn(app, review):
    with app.request():
        app.call(Q, DRAFT)
        app.call(f"{Q}\n{DRAFT}", review, "Finde die Fehler.")
        app.call(f"Kritik: {REMARK}\nBitte neu.", A, before=[said("user", Q), said("assistant", DRAFT)])
    got = app.only()
    assert (got.input, got.output, got.unsure) == (Q, A, False)


def test_a_reviewer_that_has_the_last_word_is_not_judged_as_the_answer(app):
    with app.request():
        with app.agent("writer"):
            app.call(Q, DRAFT)
        with app.agent("fact_checker"):
            app.call(f"{Q}\n{DRAFT}", REMARK, "Finde die Fehler.")
    assert app.only().unsure


@pytest.mark.parametrize("name", ["final_result", "Ideas"])
def test_a_structured_side_job_is_neither_the_answer_nor_a_tool_call(app, name):
    ideas = {"items": ["Is it open on Sunday?", "Can I book a desk?"]}
    with app.request():
        with app.function("first", Q, {"on_topic": True}):
            app.call(Q, asks_for(name, on_topic=True), "Geht es um Bücher?")
        app.call(Q, A)
        with app.function("last", f"{Q}\n{A}", ideas):
            app.call(f"{Q}\n{A}", asks_for(name, "c2", **ideas), "Was kommt danach?")
    got = app.only()
    assert (got.output, got.unsure, got.tool_calls) == (A, False, ())


@pytest.mark.parametrize("label", ["Answer", "Final Answer"])
def test_a_react_agents_thought_is_no_part_of_its_answer(app, label):
    app.call(Q, f"Thought: I know this.\n{label}: {A}")
    assert app.only().output == A


@pytest.mark.parametrize("key", ["answer", "svar"])
def test_the_apps_own_reply_after_a_guardrail_is_what_the_user_saw(app, key):
    with app.function("desk", Q, {key: "I cannot help with that."}):
        app.call(Q, A)
        app.step(app.function("check", A, {"safe": False}, "GUARDRAIL"))
    assert app.only().output == "I cannot help with that."


def test_a_tool_that_no_model_asked_for_is_the_apps_own_function(app):
    with app.request(), app.function("faq", {"question": Q, "notes": "Ten to four."}, A, "TOOL"):
        app.call(f"Ten to four.\n{Q}", A)
    got = app.only()
    assert (got.input, got.output, got.tool_calls) == (Q, A, ())


def test_a_step_before_the_call_may_show_the_question_without_its_template(app):
    with app.request():
        app.step(app.function("prepare", {"message": Q}, "ready"))
        app.call(f"State: new visitor\nMessage:\n{Q}", A)
    assert app.only().input == Q


@pytest.mark.parametrize(
    ("word", "reason"),
    [("endTurn", "stop"), ("MAX_TOKENS", "length"), ("maxTokens", "length"), ("contentFiltered", "content_filter")],
)
def test_a_finish_reason_is_read_in_any_spelling(word, reason):
    assert only(span(2, 1, 1, 2, chat(Q, A) | {"gen_ai.response.finish_reasons": [word]})).finish_reason == reason


@pytest.mark.parametrize(
    ("named", "model"),
    [("openai/gpt-4o:responses", "gpt-4o"), ("meta/llama-3", "meta/llama-3"), ("llama3:8b", "llama3:8b")],
)
def test_a_model_is_named_without_its_routing(named, model):
    facts = {"gen_ai.provider.name": "openai", "gen_ai.response.model": named}
    assert only(span(2, 1, 1, 2, chat(Q, A) | facts)).model == model
