"""The rules that find turns and answers, on traces that no capture has."""

import json

import pytest
from msgspec.structs import replace

from sidecar.model.interaction import OWN_PROMPT, OWN_TRAFFIC, Message, ToolCall
from sidecar.model.spans import CLIENT
from tests.support.spans import asks_for, chat, only, read, request, said, span, tool

Q, A = "When does the reading room open?", "The reading room opens at ten, and closes at four."
RUN = {"gen_ai.operation.name": "invoke_agent"}
NO_CONTENT = {"gen_ai.operation.name": "chat", "gen_ai.response.finish_reasons": ["stop"]}


def pairs(*spans):
    return [(one.input, one.output) for one in read(*spans).interactions]


def in_a_row(*calls):
    return [span(number, 1, number, number + 0.9, call) for number, call in enumerate(calls, 2)]


def function(given, returned):
    return {"openinference.span.kind": "CHAIN", "input.value": json.dumps(given), "output.value": returned}


def result(text, call_id="c1"):
    return said("tool", {"type": "tool_call_response", "id": call_id, "response": text})


@pytest.mark.parametrize("root", [[], [request()], [span(1, 0, 0, 100)]], ids=["no root", "request", "plain root"])
@pytest.mark.parametrize(
    "calls",
    [
        [chat(Q, A), chat(f"Q: {Q}\nA: {A}", "Opening hours", "Give a title.")],
        [chat(Q, A), chat(Q, "Opening hours", "Give a title.")],
        [chat(Q, A), chat(A, "safe", "Is this safe?")],
        [chat(Q, A), chat(f"User: {Q}\nAssistant: {A}", A * 3, "Suggest what to ask next.")],
        [chat(Q, A), chat("Title?", "Hours", "Name chats.", [said("user", Q), said("assistant", A)], model="small")],
        [chat(Q, "opening hours", "Make a search query."), chat(Q, A)],
        [chat(Q, "opening hours", "Make a search query."), chat("opening hours", A)],
        [chat(Q, "hours", "Classify."), chat(f"Topic: hours\nQuestion: {Q}", A)],
        [chat(Q, "Hours?", "Classify."), chat(Q, A), chat(f"{Q} {A}", "ok", "Grade it.")],
        [chat(Q, "Dunno."), chat(Q, A)],
    ],
    ids=range(10),
)
def test_calls_before_and_after_the_answer_are_not_turns(root, calls):
    assert pairs(*root, *in_a_row(*calls)) == [(Q, A)]


def test_a_short_answer_after_a_retrieval_is_the_answer():
    found = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": '[{"content": "Ten."}]'}
    got = only(request(), *in_a_row(chat(Q, "reading room opening hours", "Rewrite."), found, chat(Q, "Ten.")))
    assert (got.output, got.contexts) == ("Ten.", ("Ten.",))


@pytest.mark.parametrize("root", [[], [request()]])
def test_a_long_lived_trace_holds_many_turns(root):
    before = [said("user", Q), said("assistant", A)]
    calls = [
        *(chat(Q, "hours", "Rewrite."), chat(Q, A)),
        chat("And on Sunday?", "sunday", "Rewrite."),
        chat("And on Sunday?", asks_for("hours", day=7), before=before),
        tool("hours", result="closed"),
        chat("And on Sunday?", "It is closed.", before=before, after=[said("assistant", asks_for("hours", day=7))]),
    ]
    first, second = read(*root, *in_a_row(*calls)).interactions
    assert (first.output, first.tool_calls, second.output) == (A, (), "It is closed.")
    assert second.history == (Message("user", Q), Message("assistant", A))
    assert second.tool_calls == (ToolCall("hours", {"day": 7}, "closed"),)
    assert (first.latency_seconds, second.latency_seconds) == pytest.approx((1.9, 3.9))


@pytest.mark.parametrize("root", [[], [request()], [span(1, 0, 0, 100)], [span(1, 0, 0, 100, RUN)]], ids=range(4))
@pytest.mark.parametrize("with_history", [False, True])
@pytest.mark.parametrize(
    "turns",
    [
        [(Q, A), ("Is there a café?", "There is none."), ("Can I bring a dog?", "Only a guide dog.")],
        [("hi", "Hello!"), ("Is this thing on?", "It is.")],
        [("What is 1 + 1?", "2"), ("What is 2 + 2?", "4")],
        [("Find shelf 1", "Upstairs."), ("Find shelf 10?", "Downstairs.")],
    ],
    ids=range(4),
)
def test_unrelated_questions_with_no_system_prompt_are_turns(root, with_history, turns):
    calls, before = [], []
    for question, answer in turns:
        calls.append(chat(question, answer, "", before if with_history else ()))
        before = [*before, said("user", question), said("assistant", answer)]
    assert pairs(*root, *in_a_row(*calls)) == turns


def test_templates_with_no_system_prompt_are_one_turn_of_a_request():
    calls = chat(f"Classify: {Q}", "hours", ""), chat(f"Be brief.\n{Q}", A, "")
    assert [answer for _, answer in pairs(request(), *in_a_row(*calls))] == [A]


@pytest.mark.parametrize(("early", "late"), [(2, 3), (3, 2)])
def test_without_times_the_content_orders_the_calls(early, late):
    def untimed(number, call, **fields):
        return replace(span(number, 1, 0, 0, call, **fields), start=0, end=0)

    answering = untimed(late, chat(Q, A))
    assert pairs(untimed(early, chat(Q, asks_for("hours"))), answering) == [(Q, A)]
    assert pairs(untimed(early, chat(Q, A) | {"gen_ai.output.messages": "[]"}, error="429"), answering) == [(Q, A)]
    following = untimed(late, chat("Why?", "Rules.", before=[said("user", Q), said("assistant", A)]))
    assert pairs(request(), untimed(early, chat(Q, A)), following) == [(Q, A), ("Why?", "Rules.")]
    assert only(span(4, 1, 1, 2, {"gen_ai.retrieval.documents": '["Ten."]'}), answering).contexts == ("Ten.",)


def test_requests_that_share_a_trace_id_are_separate_turns():
    spans = [request(1, 99, 0, 9), request(2, 99, 1, 9), span(3, 1, 2, 8, chat(Q, A)), span(4, 2, 2, 8, chat(Q, A))]
    assert pairs(*spans) == [(Q, A), (Q, A)]


def test_the_same_words_said_again_are_a_new_turn():
    again = chat("yes", "Renewed.", before=[said("user", "yes"), said("assistant", "Sure?")])
    assert pairs(*in_a_row(chat("yes", "Sure?"), again)) == [("yes", "Sure?"), ("yes", "Renewed.")]


def test_without_content_a_request_is_one_turn():
    assert len(pairs(request(), *in_a_row(NO_CONTENT, NO_CONTENT))) == 1
    assert len(pairs(*in_a_row(NO_CONTENT, NO_CONTENT))) == 2


def test_an_open_tool_call_is_not_an_answer():
    asking = chat(Q, "") | {"gen_ai.output.messages": json.dumps([said("assistant", "One moment.", asks_for("hours"))])}
    got = only(request(), span(2, 1, 1, 2, asking))
    assert (got.output, got.gap, got.tool_calls) == (None, "open_tool_call", (ToolCall("hours", {}),))


def test_a_sub_agent_does_not_answer_the_user():
    asking, inner = (
        span(2, 1, 1, 2, chat(Q, asks_for("expert"))),
        span(4, 3, 3, 4, chat(Q, "Ten.", "You are an expert.")),
    )
    assert only(asking, inner).gap == "open_tool_call"
    assert only(asking, inner, span(3, 1, 2, 5, tool("expert"))).gap == "open_tool_call"
    assert only(asking, inner, span(3, 1, 2, 5, tool("expert")), span(5, 1, 6, 7, chat(Q, A))).output == A


def test_tools_that_ran_in_an_earlier_trace_are_read_from_the_prompt():
    got = only(span(1, 0, 0, 1, chat(Q, A, after=[said("assistant", asks_for("hours", day=1)), result("10-16")])))
    assert got.tool_calls == (ToolCall("hours", {"day": 1}, "10-16"),)


def test_a_retry_within_an_agent_run_is_the_same_turn():
    retry = chat("Fix the errors.", A, before=[said("user", Q), said("assistant", "Oops")])
    assert pairs(span(1, 0, 0, 9, RUN), *in_a_row(chat(Q, "Oops"), retry)) == [(Q, A)]


def test_an_agent_that_a_provider_runs_is_the_call():
    remote = chat(Q, A) | RUN | {"server.address": "agents.example"}
    assert pairs(span(1, 0, 0, 9, remote, kind=CLIENT)) == [(Q, A)]
    assert pairs(span(1, 0, 0, 9, remote, kind=CLIENT), span(2, 1, 1, 2, chat(Q, A))) == [(Q, A)]
    # A local run may come long after its calls, and must not then be evaluated again.
    assert pairs(span(1, 0, 0, 9, remote)) == []


def test_an_output_tool_is_the_answer():
    got = only(span(1, 0, 0, 9, RUN), span(2, 1, 1, 2, chat(Q, asks_for("final_result", hour=10))))
    assert (json.loads(got.output), got.expects_json, got.tool_calls) == ({"hour": 10}, True, ())


@pytest.mark.parametrize(
    ("returned", "shown"),
    [
        ("Sorry, I cannot say that.", "Sorry, I cannot say that."),
        ("ok", A),
        ("Reply(text='The read...", A),
        (A[:20] + "...", A),
    ],
)
def test_what_the_app_returned_is_what_the_user_saw(returned, shown):
    got = only(span(1, 0, 0, 9, function({"question": Q}, returned)), span(2, 1, 1, 2, chat(f"Be brief.\n{Q}", A)))
    assert (got.input, got.prompt, got.output) == (Q, f"Be brief.\n{Q}", shown)


def test_an_id_or_a_keyword_in_the_prompt_is_not_the_question():
    search = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.query.text": "reading room"}
    assert only(span(1, 0, 0, 9, function({"place": "room"}, A)), *in_a_row(search, chat(Q, A))).input == Q


def test_only_a_failure_that_the_user_met_is_an_error():
    failed = chat(Q, A) | {"gen_ai.output.messages": "[]"}
    assert only(request(), span(2, 1, 1, 2, failed, error="429"), span(3, 1, 3, 4, chat(Q, A))).error is None
    title = chat(f"Assistant: {A}", "", "Give a title.")
    assert only(request(), span(2, 1, 1, 2, chat(Q, A)), span(3, 1, 3, 4, title, error="500")).output == A
    assert only(span(2, 1, 1, 2, failed, error="")).error == "error"
    got = only(request(attributes={"http.response.status_code": 502}), span(2, 1, 1, 2, chat(Q, A)))
    assert (got.error, got.output, got.gap) == ("HTTP 502", None, None)


def test_a_proxy_recording_the_call_again_adds_no_turn_and_keeps_the_id():
    inner = [request(3, 2, 2, 7), span(4, 3, 3, 6, chat(Q, A))]
    assert only(request(), span(2, 1, 1, 8, chat(Q, A)), *inner).span_id == only(*inner).span_id


def test_rooted():
    call = span(2, 1, 1, 2, chat(Q, A))
    assert not read(call).rooted
    for top in (span(1, 0, 0, 3), request(1, 9), span(1, 9, 0, 3, remote_parent=True)):
        assert read(call, top).rooted


def test_own_traffic_is_skipped():
    call = span(2, 1, 1, 2, chat(Q, A))
    assert read(call, span(1, 0, 0, 3, {OWN_TRAFFIC: True})).skipped == "own_traffic"
    assert read(call, span(1, 0, 0, 3, resource={OWN_TRAFFIC: "true"})).skipped == "own_traffic"
    assert read(span(1, 0, 0, 1, chat(Q, A, f"{OWN_PROMPT} Judge."))).skipped == "own_traffic"
    assert only(span(1, 0, 0, 1, chat(f"{OWN_PROMPT} {Q}", A))).output == A


def test_a_loop_of_parents_and_a_very_deep_trace_are_read():
    assert only(span(1, 2, 0, 9), span(2, 1, 0, 9), span(3, 3, 0, 9), span(4, 2, 1, 2, chat(Q, A))).output == A
    chain = [span(number, number - 1, 0, 9, RUN) for number in range(2, 5000)]
    assert only(request(), *chain, span(5000, 4999, 1, 2, chat(Q, A))).route == "/ask"


def test_a_trace_of_very_many_messages_keeps_its_turns(monkeypatch):
    monkeypatch.setattr("sidecar.read.tree._MAX_MESSAGES", 50)
    before = [said("user", "Hi"), said("assistant", "Hello")] * 20
    first, last = read(*in_a_row(chat(Q, A, before=before), chat("Why?", "Rules.", before=before))).interactions
    assert (first.input, first.output, first.partial, len(first.history)) == (Q, A, True, 7)
    assert (last.partial, len(last.history)) == (False, 40)


def test_a_chain_that_only_rewrites_the_question_is_not_the_answer():
    query = "reading room opening hours"
    rewrite = span(2, 1, 1, 4, function(Q, query)), span(3, 2, 2, 3, chat(f"Rewrite: {Q}", query, "Search."))
    answer = span(4, 1, 5, 8, function(query, A)), span(5, 4, 6, 7, chat(f"Answer: {query}", A))
    assert pairs(request(), *rewrite, *answer) == [(Q, A)]
