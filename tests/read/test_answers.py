"""Which call is the answer, for each kind of app that calls a model several times."""

import json
import tomllib

import pytest
from msgspec.structs import replace
from opentelemetry.trace import use_span

from exporters.golden import FORMATS
from sidecar.checks.request import tool_schema
from sidecar.model.golden import GoldenCase, digest, flatten, unflatten
from sidecar.model.interaction import Message, ToolCall
from tests.support.agents import SUPPORT, Agents
from tests.support.spans import asks_for, only, read, said

Q, A = "When does the reading room open?", "It opens at ten, and closes at four."
NOTES = (
    "The timetable lists the reading room from ten to four.\nOn holidays it stays shut, as the board decided in May."
)
OTHER = "Our café serves soup at noon, and the garden is open all day."
NEXT = "1. Is it open on Sunday?\n2. Can I book a desk?"


@pytest.fixture
def app():
    return Agents()


def why(got):
    return [step.why for step in got.how_read.steps if step.kind == "model"]


def sure(app, **settings):
    got = app.only(**settings)
    assert not got.unsure
    return got.input, got.output


def result(text, call_id="c1"):
    return said("tool", {"type": "tool_call_response", "id": call_id, "response": text})


@pytest.mark.parametrize(
    "returned",
    [
        A,
        {"raw": A, "tasks_output": [{"raw": NOTES}, {"raw": A}]},
        {"question": Q, "written_for_the_visitor": A},
        {"messages": [{"role": "user", "content": Q}, {"role": "assistant", "content": A}]},
        f"StopEvent(result='{A}')",
        {"status": "success", "steps": {"write": {"output": {"body": A}}}},
    ],
    ids=range(6),
)
@pytest.mark.parametrize("order", [(NOTES, A), (A, NOTES)], ids=["last", "first"])
def test_what_the_outermost_run_returned_is_the_answer_wherever_it_stands(app, returned, order):
    with app.request(), app.function("workflow", {"question": Q}, returned):
        for at, text in enumerate(order):
            with app.function(f"node {'ab'[at]}", {"question": Q}, text):
                app.call(Q, text, f"You are worker {at}.")
    got = app.only()
    assert (got.input, got.output, got.unsure, set(why(got))) == (Q, A, False, {"returned", "unreturned"})


def test_what_was_returned_overrules_what_the_instructions_suggest(app):
    with app.function("workflow", Q, "Opening hours"):
        app.call(Q, A)
        app.call(Q, "Opening hours", "Give a title.")
    assert sure(app) == (Q, "Opening hours")


def test_a_framework_may_record_its_runs_under_names_of_its_own(app):
    run = {"gen_ai.operation.name": "workflow_run", "x.run.input": json.dumps({"query": Q}), "x.run.output": A}
    with app.span("run", run):
        app.call(f"Help with this.\n{Q}", A)
        app.call(f"Muse on this.\n{Q}", OTHER, "You muse.")
    assert sure(app) == (Q, A)


@pytest.mark.parametrize("rooted", [True, False])
@pytest.mark.parametrize(
    "handed",
    [
        {"question": f"Task: {Q}\n\nInputs from earlier nodes:\n{NOTES}"},
        {"question": NOTES},
        {"question": NOTES, "before": [said("user", Q)]},
        {"question": f"For context:\n[researcher] said: {json.dumps(NOTES)}", "before": [said("user", Q)]},
        {"question": Q, "after": [said("assistant", NOTES)]},
        {"question": Q, "system": f"You write. The notes:\n{NOTES}"},
    ],
    ids=range(6),
)
def test_a_writer_answers_however_it_is_handed_the_longer_notes(app, handed, rooted):
    with app.request() if rooted else app.span("main"):
        with app.agent("researcher"):
            app.call(Q, NOTES, "Collect the facts.")
        with app.agent("writer"):
            app.call(**{"answer": A, "system": "You write."} | handed)
    got = app.only()
    assert (got.input, got.output, got.unsure, got.history) == (Q, A, False, ())


def test_a_writer_answers_with_no_framework(app):
    with app.request():
        app.call(Q, NOTES, "Collect the facts.")
        app.call(f"Notes: {NOTES}\nThe visitor asked: {Q}", A, "Check the draft. Then write the final answer.")
    assert sure(app) == (Q, A)


@pytest.mark.parametrize("returned", [False, True])
def test_a_team_that_takes_turns_is_one_request_and_its_critic_is_not_the_answer(app, returned):
    draft, feedback = "It opens in the morning.", "Say at what hour it opens, and when it closes."
    chat = [{"role": "assistant", "content": text} for text in (draft, feedback, A, "APPROVE")]
    with app.request(), app.function("team", Q, {"messages": chat}) if returned else app.span("team"):
        with app.agent("first"):
            app.call(Q, draft)
        with app.agent("second"):
            app.call(draft, feedback, "Sei streng.", before=[said("user", Q)])
        with app.agent("first"):
            app.call(feedback, A, before=[said("user", Q), said("assistant", draft)])
        with app.agent("second"):
            app.call(
                A, "APPROVE", "Sei streng.", before=[said("user", Q), said("user", draft), said("assistant", feedback)]
            )
    assert sure(app) == (Q, A)


@pytest.mark.parametrize("first", [False, True], ids=["after", "before"])
@pytest.mark.parametrize(
    ("system", "reply"),
    [
        ("Schlage vor, wie es weitergeht.", NEXT),
        ("Schlage vor, wie es weitergeht.", json.dumps({"items": NEXT.splitlines()})),
        ("为对话起名。", "阅览室开放时间"),
        ("Est-ce permis ?", json.dumps({"unsafe": False, "reasoning": NOTES})),
        ("Qui parle ensuite ?", '{"next": "FINISH"}'),
        ("Summarize the conversation for the records.", NOTES),
        ("You keep notes. Extract the user's preferences.", NOTES),
    ],
    ids=range(7),
)
def test_a_side_job_is_known_by_its_reply_in_any_language_or_by_its_instructions(app, system, reply, first):
    with app.request():
        for text, instructions in [(A, SUPPORT), (reply, system)][:: -1 if first else 1]:
            app.call(Q, text, instructions)
    assert sure(app) == (Q, A)


def test_suggestions_that_are_asked_for_within_the_chat_are_no_turn(app):
    with app.request():
        app.call(Q, A)
        app.call("Was könnte ich noch fragen", NEXT, before=[said("user", Q), said("assistant", A)])
    assert sure(app) == (Q, A)


@pytest.mark.parametrize(
    "system", [SUPPORT + " Suggest follow-up questions.", "You help with critical repairs. Answer in two sentences."]
)
@pytest.mark.parametrize("question", [Q, "Suggest a title for my essay on libraries."])
def test_an_assistant_is_not_taken_for_a_side_job(app, system, question):
    with app.request():
        app.call(question, "hours", "Welches Thema?")
        app.call(question, A, system)
    assert sure(app) == (question, A)


def test_a_side_job_that_is_done_for_each_document_is_no_turn(app):
    with app.request():
        for shelf in "abc":
            app.call(f"Shelf {shelf} holds maps.\n{Q}", "no", "Grade whether this document helps to answer.")
        app.call(Q, A)
    assert sure(app) == (Q, A)


def test_a_guardrail_is_never_the_answer(app):
    with app.request():
        app.call(Q, A)
        with app.function("policy", kind="GUARDRAIL"):
            app.call(A, NOTES, "Think aloud.")
    got = app.only()
    assert (got.output, why(got)) == (A, ["kinds", "inner"])


def test_a_request_that_a_guardrail_stopped_has_no_answer_and_no_error(app):
    with app.request(), app.function("policy", kind="GUARDRAIL"):
        app.call(Q, '{"unsafe": true}', "Is this allowed?")
    got = app.only()
    assert (got.input, got.output, got.error, got.left_out) == (Q, None, None, "blocked")


def test_a_guardrail_may_hold_the_very_call_that_it_guards(app):
    with app.request(), app.function("guard", kind="GUARDRAIL"):
        app.call(Q, A)
    assert sure(app) == (Q, A)


def test_a_leader_may_return_what_its_sub_agent_wrote(app):
    with app.function("team", Q, A, "AGENT"):
        app.call(Q, asks_for("delegate", member="desk"))
        with app.tool("delegate", result=A), app.function("desk", "Find the hours.", A, "AGENT"):
            app.call("Find the hours.", A, "You staff the desk.")
    got = app.only()
    assert (got.input, got.output, got.finish_reason, got.gap) == (Q, A, "stop", None)


@pytest.mark.parametrize("name", ["final_answer", "submit"])
def test_a_tool_that_only_delivers_the_answer_is_no_tool_call(app, name):
    with app.function("agent", {"task": Q}, A, "AGENT"):
        app.call(f"New task:\n{Q}", asks_for(name, answer=A))
        app.step(app.tool(name, result=A))
    got = app.only()
    assert (got.input, got.output, got.tool_calls, got.expects_json) == (Q, A, (), False)


@pytest.mark.parametrize(
    "written",
    [
        f"[[ ## reasoning ## ]]\nEasy.\n\n[[ ## hint ## ]]\n{A}\n\n[[ ## completed ## ]]",
        f"Thought: Easy.\nFinal Answer: {A}",
    ],
)
def test_the_answer_is_taken_out_of_a_frameworks_markup(app, written):
    with app.function("predict", {"question": Q}, {"reasoning": "Easy.", "hint": A}):
        app.call(f"[[ ## question ## ]]\n{Q}", written)
    assert sure(app) == (Q, A)


def two_unrelated(app, system=("You know the library.", "You know the town."), models=("big", "big"), names=None):
    with app.request():
        for at, text in enumerate((A, OTHER)):
            with app.span(names[at]) if names else app.span("work"):
                app.call(Q, text, system[at], model=models[at])


LONG = "You work for the public library of a small town by the sea, where you "


@pytest.mark.parametrize(
    ("shape", "pattern"),
    [
        ({}, "system_prompt=You know the library.*"),
        ({"system": (LONG + "advise.", LONG + "chat.")}, f"system_prompt={LONG}advise.*"),
        ({"system": ('Say\n"a=b" [x]*', "Say more")}, 'system_prompt=Say "a?b" ?x]?*'),
        ({"system": ("你是图书馆的助手" * 20, "你是导游")}, "system_prompt=" + ("你是图书馆的助手" * 8)[:60] + "*"),
        ({"system": ("7 rules", "8 rules"), "names": ("advise", "chat along")}, "advise"),
        ({"system": ("7 rules", "8 rules"), "models": ("big", "small")}, "model=big"),
    ],
    ids=range(6),
)
def test_a_guess_says_so_and_each_line_that_it_offers_settles_it(app, shape, pattern):
    two_unrelated(app, **shape)
    sent = app.sent()
    got = only(*sent)
    assert (got.unsure, got.judgeable, got.how_read.candidates[0].pattern) == (True, False, pattern)
    for remedy, text in zip(got.how_read.remedies(["model=*"]), (A, OTHER), strict=True):
        settled = only(*sent, **tomllib.loads(remedy.split("`")[1]))
        assert (settled.unsure, settled.output, set(why(settled))) == (False, text, {"settings", "unpicked"})


def test_agents_are_told_apart_by_name_and_other_traffic_is_read_as_before(app):
    with app.request():
        for name, text in (("desk", A), ("guide", OTHER)):
            with app.agent(name):
                app.call(Q, text, f"You are the {name}.")
    assert [one.pattern for one in app.only().how_read.candidates] == ["agent=desk", "agent=guide"]
    app.call(Q, A)
    assert sure(app, prefer_spans="agent=desk") == (Q, A)


def test_the_apps_own_attribute_settles_it_and_picks_the_call(app):
    with app.request() as request:
        request.set_attribute("app.answer", A)
        app.call(Q, A, "You know the library.", model="big")
        app.call(Q, OTHER, "You know the town.", model="small")
    got = app.only(output="app.answer")
    assert (got.output, got.model, got.unsure) == (A, "big", False)


def test_a_text_made_from_the_answer_alone_may_or_may_not_replace_it(app):
    with app.request():
        app.call(Q, A)
        app.call(A, "Er öffnet um zehn und schließt um vier.", "Auf Deutsch, bitte.")
    assert app.only().unsure


def hand_off(app, first=None, second=None, used="renew"):
    with app.request():
        with app.agent("desk"):
            app.call(
                Q, asks_for("find", "c1", title="Maps"), tools=first or {"find": ["title"], "transfer_to_loans": []}
            )
            app.step(app.tool("find", "c1"))
            app.call(
                Q, asks_for("transfer_to_loans", "c2"), tools={"transfer_to_loans": []}, after=[result("Shelf four")]
            )
            app.step(app.tool("transfer_to_loans", "c2"))
        with app.agent("loans"):
            app.call(Q, asks_for(used, "c3", card=7), "You renew loans.", second or {"renew": ["card"]})
            app.step(app.tool(used, "its own id"))
            app.call(Q, A, "You renew loans.", second or {"renew": ["card"]})
    return app.only()


def test_a_hand_off_is_a_step_of_its_own_and_is_not_flagged(app):
    got = hand_off(app)
    assert got.tool_calls == (ToolCall("find", {"title": "Maps"}, "Shelf four"), ToolCall("renew", {"card": 7}, "done"))
    assert (got.output, tool_schema(got, None)) == (A, True)
    kinds = " ".join(f"{step.kind}{step.depth}" for step in got.how_read.steps)
    assert kinds == "agent0 model1 tool1 model1 hand-off1 agent0 model1 tool1 model1"


def test_each_tool_call_meets_the_declarations_of_the_call_that_made_it(app):
    borrowed = hand_off(app, first={"transfer_to_loans": []}, second={"renew": ["card"], "find": ["title"]})
    assert tool_schema(borrowed, None).reason == "find is not among the declared tools"
    assert "break its schema" in tool_schema(hand_off(app, first={"find": ["isbn"]}), None).reason
    assert tool_schema(hand_off(app, second={"find": ["card"]}, used="find"), None) is True


def test_a_tool_that_is_only_named_like_a_hand_off_stays_a_tool(app):
    with app.request():
        app.call(Q, "ok", "Classify.")
        app.call(Q, asks_for("transfer_to_savings", euros=5))
        app.call(Q, A)
    assert [call.name for call in app.only().tool_calls] == ["transfer_to_savings"]


@pytest.mark.parametrize("error", ["CancelledError: cancelled", "AbortError: This operation was aborted"])
def test_a_client_that_hangs_up_is_no_failure_but_a_timeout_is(app, error):
    with app.request():
        app.call(Q, "It opens at", error=error)
    got = app.only()
    assert (got.output, got.error, got.left_out, got.judgeable) == ("It opens at", None, "hung_up", False)
    with app.request():
        app.step(app.span("receive", {"asgi.event.type": "http.disconnect"}))
        app.call(Q, None, error=error)
    assert app.only().gap == "hung_up"
    with app.request(error="TimeoutError"):
        app.call(Q, "It opens at", error=error)
    assert app.only().error == error


def test_a_failed_writer_is_a_failed_request_and_the_notes_are_no_answer(app):
    with app.request(error="500"):
        app.call(Q, NOTES, "Collect the facts.")
        app.call(f"Write from these notes: {NOTES}", None, error="overloaded")
    got = app.only()
    assert (got.output, got.error, got.unsure) == (None, "overloaded", False)


@pytest.mark.parametrize(
    ("system", "reply", "progress"),
    [
        ("Suchbegriffe, bitte.", "reading room opening hours", "running"),
        ("Formuliere es um.", "At what time does the reading room open?", "running"),
        ("Rewrite the question as a search query.", "Opening hours of the reading room.", "running"),
        (SUPPORT, A, "nearly_whole"),
    ],
)
def test_a_first_step_waits_for_the_rest_of_its_request(app, system, reply, progress):
    with app.request():
        app.call(Q, reply, system)
        assert read(*app.sent()).progress == progress


def test_an_earlier_turn_keeps_its_tool_calls_and_says_how_much_was_cut(app):
    called = [said("user", "Cancel it."), said("assistant", asks_for("cancel", order=12)), result("Cancelled")]
    app.call(Q, A, before=[said("user", "Hi"), said("assistant", "Hello")] * 129 + called)
    got = app.only()
    assert got.history[-1] == Message("tool", "Cancelled", "cancel", {"order": 12})
    assert (len(got.history), got.how_read.history_cut) == (200, 60)


def test_a_very_long_run_keeps_its_first_and_last_steps(app):
    with app.agent("desk"):
        for page in range(150):
            app.call(Q, asks_for("find", f"c{page}"))
        app.call(Q, A)
    how = app.only().how_read
    assert (len(how.steps), how.steps_cut, how.steps[0].kind, how.steps[-1].why) == (100, 202, "agent", "last")


def test_a_selector_that_is_asked_before_each_speaker_starts_no_turn(app):
    with app.request():
        app.call(f"Wer ist dran?\nuser: {Q}", "researcher", "")
        app.call(Q, NOTES, "Collect the facts.")
        app.call(f"Wer ist dran?\nuser: {Q}\nresearcher: {NOTES}", "writer", "")
        app.call(NOTES, A, "Write the final reply.", before=[said("user", Q)])
    assert sure(app) == (Q, A)


def test_a_draft_that_is_revised_after_a_review_is_one_turn(app):
    feedback = "Say at what hour it opens, and when it closes."
    with app.request():
        app.call(Q, "It opens in the morning.")
        app.call(f"{Q}\nDraft: It opens in the morning.", feedback, "Review the draft.")
        app.call(f"{Q}\nDo better: {feedback} Thanks.", A)
        app.call(f"{Q}\nDraft: {A}", "That is clear and right.", "Review the draft.")
    assert sure(app) == (Q, A)


def test_the_steps_of_a_plan_and_the_parts_of_a_summary_are_no_turns(app):
    with app.request():
        app.call(Q, json.dumps({"steps": ["Read the timetable.", "Look at the garden."]}), "Plan.")
        app.call("Read the timetable.", NOTES, "Do one step.")
        app.call("Look at the garden.", OTHER, "Do one step.")
        app.call(f"{Q}\n{NOTES}\n{OTHER}", A)
    assert sure(app) == (Q, A)
    with app.request():
        for page, text in enumerate((NOTES, OTHER)):
            app.call(f"Page {page}: ...", text, "Take notes.")
        app.call(Q, A, f"You help.\n{NOTES}\n{OTHER}")
    assert sure(app) == (Q, A)


def test_a_tools_result_in_a_user_message_starts_no_turn(app):
    thought = "Thought: I need the timetable.\nAction: hours"
    with app.request():
        app.call(Q, thought)
        app.call("Observation: 10 to 16", A, before=[said("user", Q), said("assistant", thought)])
    assert sure(app) == (Q, A)


def test_a_member_that_runs_beside_its_tools_span_does_not_answer(app):
    with app.request():
        app.call(Q, asks_for("delegate"))
        app.step(app.tool("delegate"))
        app.call("Find the hours.", NOTES, "You staff the desk.")
        app.call(Q, A, after=[said("assistant", asks_for("delegate")), result("Ten to four.")])
    assert sure(app) == (Q, A)


def test_a_second_question_that_is_rewritten_with_the_history_is_a_turn(app):
    rewritten = "Is the reading room open on Sunday?"
    with app.request():
        app.call(f"History:\nQuestion: {Q}", Q, "Make it stand alone.")
        app.call(Q, A)
        app.call(f"History: {Q} {A}\nQuestion: And on Sunday?", rewritten, "Make it stand alone.")
        app.call(rewritten, "It is closed on Sunday.")
    assert [one.output for one in read(*app.sent()).interactions] == [A, "It is closed on Sunday."]


def test_a_graph_is_one_run_and_its_input_is_the_question(app):
    with app.span("graph", {"gen_ai.operation.name": "invoke_graph"}) as graph:
        graph.add_event("gen_ai.user.message", {"content": Q})
        for name, text in (("desk", NOTES), ("writer", A)):
            with app.agent(name):
                app.call(f"Context:\nUser Request: {Q}\n{OTHER * 3}", text, f"You are the {name}.")
    got = app.only()
    assert (got.input, got.output, got.unsure, got.contexts) == (Q, A, False, None)


def test_a_golden_case_keeps_nothing_of_how_its_trace_was_read(app):
    two_unrelated(app)
    seen = app.only()
    case, bare = (GoldenCase("a", one) for one in (seen, replace(seen, how_read=None, unsure=False)))
    assert digest(case) == digest(bare) and unflatten(flatten(case)) == bare
    case, bare = (replace(one, reference_answer=A) for one in (case, bare))
    for form in FORMATS.values():
        assert form.write([case]) == form.write([bare])


def test_a_tool_and_a_hand_off_with_no_span_are_steps_too(app):
    with app.request():
        app.call(Q, asks_for("transfer_to_loans"))
        app.call(Q, asks_for("renew", "c2"), "You renew loans.")
        app.call(Q, A, "You renew loans.")
    steps = app.only().how_read.steps
    assert [(step.kind, step.duration_ms) for step in steps[1::2]] == [("hand-off", None), ("tool", None)]


@pytest.mark.parametrize("short", ["At ten", "Which room do you mean?"])
def test_a_short_answer_is_never_replaced_by_the_notes_that_it_was_made_from(app, short):
    chat = [{"role": "assistant", "content": text} for text in (NOTES, short)]
    for returned in ({"messages": chat}, None):
        with app.request(), app.function("team", Q, returned):
            app.call(Q, NOTES, "Collect the facts.")
            app.call(f"{NOTES}\n{Q}", short)
        got = app.only()
        assert got.output == short or (got.unsure and returned is None)


REMARK = "Die Auskunft stimmt mit dem Plan überein, und der Gast wirkt zufrieden."
SHOWN = [A, f"Gast: {Q}\nTheke: {A}", f"{NOTES}\n---\n{A}"]


@pytest.mark.parametrize("shown", SHOWN, ids=range(3))
@pytest.mark.parametrize("model", ["gpt-4.1", "gpt-4.1-nano", "claude-haiku-4-5", "llama-3.1-8b"])
@pytest.mark.parametrize("graph", [False, True])
def test_prose_about_the_answer_is_never_judged_in_its_place(app, shown, model, graph):
    with app.request(), app.function("graph") if graph else app.span("work"):
        with app.agent("theke"):
            app.call(Q, A, "Gib Auskunft.", model="gpt-4.1")
        with app.agent("akte"):
            app.call(shown, REMARK, "Halte es fest.", model=model)
    assert app.only().unsure


@pytest.mark.parametrize("answer", [A, "Um zehn", "Welchen Saal meinen Sie?", '{"wann": "um zehn Uhr"}'])
def test_a_smaller_models_note_does_not_replace_an_answer_of_any_form(app, answer):
    with app.request():
        app.call(Q, answer, "Gib Auskunft.", model="gemini-2.5-pro")
        app.call(f"Gast: {Q}\nTheke: {answer}", REMARK, "Halte es fest.", model="gemini-2.5-flash")
    assert app.only().unsure


def test_a_smaller_model_that_is_asked_about_the_answer_checks_it(app):
    with app.request():
        app.call(Q, A, "Gib Auskunft.", model="gpt-4o")
        app.call(A, REMARK, "Stimmt das?", model="gpt-4o-mini")
    assert sure(app) == (Q, A)


@pytest.mark.parametrize("late", [False, True])
def test_a_larger_model_writes_from_notes_unless_the_request_has_ended(app, late):
    with app.span("main"):
        with app.request() as request:
            app.call(Q, NOTES, "Sammle Fakten.", model="gpt-4o-mini")
            if not late:
                app.call(f"{Q}\n{NOTES}", A, "Gib Auskunft.", model="gpt-4o")
        if late:
            with use_span(request):
                app.call(f"{Q}\n{NOTES}", A, "Gib Auskunft.", model="gpt-4o")
    got = app.only()
    assert (got.output, got.unsure) == (NOTES if late else A, late)


@pytest.mark.parametrize("compared", [False, True])
def test_either_of_two_replies_to_the_same_messages_may_be_kept(app, compared):
    with app.request():
        app.call(Q, A)
        app.call(Q, OTHER)
        if compared:
            app.call(f"{Q}\n1. {A}\n2. {OTHER}", "1", "Welche ist besser?")
    assert app.only().unsure


def test_a_call_of_another_model_under_the_same_root_is_no_turn(app):
    with app.span("main"):
        app.call(f"분류하세요: {Q}", "시간", "", model="nano")
        app.call(f"짧게 답하세요.\n문의: {Q}", A, "", model="big")
    assert app.only().output == A


@pytest.mark.parametrize(("needs", "passes"), [(["shelf"], True), (["isbn"], False)])
def test_a_sub_agents_tool_calls_are_the_turns_and_meet_its_own_declarations(app, needs, passes):
    outer, inner = {"find": ["title"]}, {"find": needs}
    with app.request():
        app.call(Q, asks_for("find", title="Maps"), tools=outer)
        with app.tool("find"), app.agent("stacks"):
            app.call("Maps", asks_for("find", "c2", shelf=4), "You search.", inner)
            app.step(app.tool("find", "c2", "There"))
            app.call("Maps", NOTES, "You search.", inner)
        app.call(Q, A, tools=outer)
    got = app.only()
    assert got.tool_calls == (ToolCall("find", {"title": "Maps"}, "done"), ToolCall("find", {"shelf": 4}, "There"))
    assert (tool_schema(got, None) is True) == passes
