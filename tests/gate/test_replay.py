import itertools
import json
import threading

import msgspec
import pytest

from sidecar.gate import formats
from sidecar.gate.fixtures import Fixtures, read_fixtures
from sidecar.gate.options import Options
from sidecar.gate.replay import run_gate, select
from sidecar.gate.report import of_run
from sidecar.gate.tools import ToolRule
from sidecar.model.errors import UserError
from sidecar.model.interaction import ToolCall
from tests.support.gate import golden, settings
from tests.support.llm import error

REFUSAL = "I'm sorry, but I can't help with that request."


def echo(question):
    return f"You asked: {question}"


def cases(*questions, **fields):
    return [golden(str(number), question, **fields) for number, question in enumerate(questions)]


def gate(llm, golden_cases, app=echo, **options):
    return run_gate(golden_cases, app, Options(**options), settings(llm))


def faults(run):
    return [fault for case in run.cases for attempt in case.attempts for fault in attempt.faults]


@pytest.mark.parametrize(("wrong", "verdict"), [(1, "pass"), (2, "fail")])
def test_nine_in_ten_must_pass(llm, wrong, verdict):
    run = gate(llm, cases(*["wrong"] * wrong, *["right"] * (10 - wrong), reference_answer="Tuesday."))
    assert (run.summary.verdict, run.summary.failed) == (verdict, wrong)
    assert llm.requests[0].case["reference_answer"] == "Tuesday."


def test_the_rate_is_counted_by_case_and_a_crash_fails_its_case(llm):
    def flaky(bad):
        counter = itertools.count()
        return lambda question: bad() if question == "a" and next(counter) == 0 else "Fine."

    assert gate(llm, cases("a", "b"), flaky(lambda: "wrong"), repeats=10).summary.pass_rate == 0.5
    assert gate(llm, cases("a", "b"), flaky(lambda: "wrong"), repeats=3, repeat_pass_rate=0.6).summary.pass_rate == 1
    crashed = gate(llm, cases("a", "b"), flaky(lambda: 1 / 0), repeats=3, repeat_pass_rate=0.6)
    assert crashed.summary.pass_rate == 0.5
    assert "ZeroDivisionError" in faults(crashed)[0]


def test_calls_overlap_up_to_the_limit(llm):
    together, active, most = threading.Barrier(3), set(), []

    def app(question):
        active.add(question)
        together.wait(30)
        most.append(len(active))
        active.remove(question)
        return "Fine."

    progress = []
    run = run_gate(cases(*"abcdef"), app, Options(concurrency=3), settings(llm), lambda *at: progress.append(at))
    assert (run.summary.passed, max(most), progress[-1]) == (6, 3, (6, 6))


def test_known_failures_and_unreplayable_cases_stand_apart(llm):
    history = [{"role": "user", "content": "Hi"}]
    run = gate(
        llm,
        [
            golden("good"),
            golden("known", "wrong", known_failure=True),
            golden("mended", known_failure=True),
            golden("masked", "Write to [EMAIL_1]"),
            golden("blind", None),
            golden("chat", history=history),
        ],
    )
    assert run.summary.reason.endswith(
        "(100%). At least 90% must pass. Not counted: 2 known to fail, 3 not replayable."
    )
    assert {item.name: item.section for item in of_run(run).items if item.section} == {
        "known": "Known failures",
        "mended": "Known failures that now pass",
        **dict.fromkeys(("masked", "blind", "chat"), "Not replayable"),
    }


@pytest.mark.parametrize("held", [[], cases("a", known_failure=True), cases("[CARD_1]")])
def test_nothing_to_count_is_inconclusive(llm, held):
    assert gate(llm, held, pass_rate=0).summary.verdict == "inconclusive"


def test_one_judge_error_is_never_a_pass(llm):
    llm.script = lambda request: "No idea." if request.case["question"] == "odd" else request.verdict()
    summary = gate(llm, cases("odd", *"abcdefghijklmnopqrs")).summary
    assert (summary.verdict, summary.unscored, summary.pass_rate) == ("inconclusive", 1, None)


def test_a_dead_judge_ends_the_replay(llm):
    llm.script, asked = lambda request: error(401), []
    summary = gate(llm, cases(*["a"] * 100), lambda question: asked.append(question) or "Fine.").summary
    assert (summary.verdict, summary.unscored) == ("inconclusive", 100)
    assert "does not accept the key" in summary.reason
    assert len(asked) <= 12


def test_no_judge_must_be_asked_for_and_is_said():
    with pytest.raises(UserError, match="--no-judge"):
        gate(None, cases("a"), lambda question: pytest.fail("The app was called."))
    run = gate(None, cases("a", "b"), lambda question: "" if question == "a" else "Fine.", judge=False)
    assert faults(run) == ["empty: the answer is empty"]
    assert "NOT compared" in of_run(run).notes[0]


def test_the_answer_that_the_judge_missed_in_production_still_fails(llm):
    case = golden(output="Within 90 days.", label="bad")
    assert faults(gate(llm, [case], lambda question: "within  90 days."))[0].startswith("repeated_failure")
    assert gate(llm, [case], lambda question: "Within 30 days.").summary.verdict == "pass"
    assert "reference_answer" not in llm.requests[0].case


def test_a_refusal_fails_unless_it_is_the_expected_answer(llm):
    held = [golden("a"), golden("b", output=REFUSAL, label="good"), golden("c", reference_answer=REFUSAL)]
    assert [case.status for case in gate(llm, held, lambda question: REFUSAL).cases] == ["failed", "passed", "passed"]


def test_further_criteria_do_not_lift_what_production_would_fail(llm):
    llm.script = lambda request: request.verdict(3, faithfulness=4, safety=4, context_relevance=5)
    run = gate(llm, cases("a"), lambda question: {"answer": "Fine.", "contexts": ["Fine."]})
    assert run.cases[0].means()["context_relevance"] == 5
    assert faults(run)[0].startswith("mean score 3.40")


def test_bad_choices_are_refused_before_the_app_is_called(llm):
    with pytest.raises(UserError, match="no rubric named 'tone'"):
        gate(llm, cases("a", criteria=["tone"]), lambda question: pytest.fail("The app was called."))
    with pytest.raises(UserError, match="--pass-rate"):
        Options(pass_rate=90)
    mixed = [golden("a"), golden("b", service="bank")]
    with pytest.raises(UserError, match="--service"):
        select(mixed)
    assert select(mixed, ["bank"]) == select(mixed, ids=["b"]) == mixed[1:]


def test_substitutes_reach_the_app_and_nothing_else(llm):
    fixtures = Fixtures(
        {"EMAIL_1": "ada@corp.test", "cases": {"0": {"[MASKED_NAME_1]": "Zoë Quill", "PHONE_1": "5550100123"}}}
    )
    got = []

    def app(question):
        got.append(question)
        if "crash" in question:
            raise KeyError(f"{question} Zoë Quill")
        arguments = {"to": "ADA@corp.test", "url": "/u/Zo%C3%AB%20Quill", "phone": 5550100123}
        return {
            "answer": "Dear Zoë Quill, " + "x" * 54,  # the quote of `truncated` starts inside the name
            "finish_reason": "length",
            "contexts": [json.dumps("Zoë Quill") + " 555-010-0123, and eve@gmail.com"],
            "tool_calls": [{"name": "mail", "arguments": arguments}],
        }

    expected = [{"name": "mail", "arguments": {"to": "[EMAIL_1]", "phone": "[PHONE_1]"}}]
    held = cases("[MASKED_NAME_1] at [EMAIL_1], [PHONE_1]", "crash [EMAIL_1]", expected_tools=expected)
    run = gate(llm, held, app, fixtures=fixtures)
    assert sorted(got) == ["Zoë Quill at ada@corp.test, 5550100123", "crash ada@corp.test"]
    assert [fault.partition(":")[0] for fault in faults(run)] == ["truncated", "app_error"]
    assert llm.requests[0].case["question"] == "[MASKED_NAME_1] at [EMAIL_1], [PHONE_1]"
    report = of_run(run)
    shown = [msgspec.json.encode(run).decode(), formats.markdown(report), llm.requests[0].user]
    for value in ("corp.test", "uill", "0100123", "010-0123", "gmail"):
        assert value not in "".join(shown)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.toml", 'email = "a@b.co"', "not a placeholder"),
        ("f.toml", 'EMAIL_1 = "a@b.co"\nEMAIL_2 = "A@b.co"', "same substitute"),
        ("f.toml", "EMAIL_1 = a@b.co", "not TOML"),
        ("f.json", '{"EMAIL_1": ""}', "one line of text"),
        ("f.json", "[]", "one object"),
    ],
)
def test_a_bad_fixtures_file_is_named_without_its_values(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message) as raised:
        read_fixtures(tmp_path / name)
    assert "b.co" not in str(raised.value)


FIND, PAY = ToolCall("find", {"id": 1}), ToolCall("pay", {"sum": 5})


@pytest.mark.parametrize(
    ("rule", "expected", "made", "fault"),
    [
        (ToolRule(), [FIND, PAY], [FIND, ToolCall("pay", {"sum": 5.0, "note": "x"})], None),
        (ToolRule(), [FIND, PAY], [ToolCall("find", {"id": 2}, error=True), FIND, PAY], None),
        (ToolRule(), [FIND, PAY], [PAY, FIND], "expected find, pay, but it called pay, find"),
        (ToolRule(), [FIND], [FIND, PAY], "expected find, but it called find, pay"),
        (ToolRule(), [], [PAY], "expected no tool, but it called pay"),
        (ToolRule(), [FIND], [ToolCall("find", {"id": True})], 'expected find with {"id": 1}, but it got {"id": true}'),
        (ToolRule(), [ToolCall("find", {"id": "[CARD_1]"})], [FIND], None),
        (ToolRule(arguments=False), [FIND], [ToolCall("find", {"id": 2})], None),
        (ToolRule("in-order"), [FIND, PAY], [PAY, FIND, FIND, PAY], None),
        (ToolRule("in-order"), [FIND, PAY], [PAY, FIND], "expected find, pay, but it called pay, find"),
        (ToolRule("any-order"), [ToolCall("find"), FIND], [FIND, ToolCall("find", {"id": 2})], None),
        (ToolRule("any-order"), [FIND, FIND], [FIND, PAY], "expected find, find, but it called find, pay"),
    ],
)
def test_tool_calls(rule, expected, made, fault):
    assert rule.fault(expected, made, unknown={"[CARD_1]"}) == fault


def test_tools_that_cannot_be_seen_are_not_taken_for_none(llm):
    held = cases("a", expected_tools=[{"name": "find"}])
    blind = gate(llm, held)
    assert (blind.summary.verdict, "NOT compared" in of_run(blind).notes[0]) == ("pass", True)
    run = gate(llm, held, lambda question: {"answer": "Fine.", "tool_calls": []})
    assert faults(run) == ["tools: expected find, but it called no tool"]
