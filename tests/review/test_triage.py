import secrets
from random import Random

import pytest
from msgspec.structs import replace

from sidecar.checks.checker import Checker
from sidecar.config import Settings
from sidecar.model.alarm import AlarmExamples
from sidecar.model.errors import UserError
from sidecar.model.interaction import ToolCall
from sidecar.model.times import DAY
from sidecar.model.verdict import NoVerdict, Score
from sidecar.store import erasure
from tests.support.llm import ScriptedLLM
from tests.support.records import checked, interaction
from tests.support.reviewing import Office, failing

check = Checker(Settings().checks).run
random = Random(0)


@pytest.fixture(scope="module")
def llm():
    with ScriptedLLM() as server:
        yield server


def words(count):
    return " ".join("".join(random.choices("abcdefghiklmnoprstu", k=6)) for _ in range(count))


OUTAGES = {
    "order numbers": lambda n: {"output": f"I'm sorry, I can't help with order {n} right now."},
    "ids": lambda n: {"output": None, "error": f"Upstream timeout, request {secrets.token_hex(8)}-A{n}"},
    "echoes": lambda n: {"input": (asked := words(9)), "output": f"I'm sorry, but I cannot help with '{asked}'."},
    "names": lambda n: {"output": f"I'm sorry {words(1)}, I can't help with that request."},
    "empty": lambda n: {"input": words(5), "output": ""},
    "cut off": lambda n: {"output": words(20), "finish_reason": "length"},
    "placeholder": lambda n: {"output": f"Dear {{{{customer_name}}}}, {words(20)}."},
    "tool": lambda n: {"output": words(9), "tool_calls": (ToolCall("stock", {}, f"no {words(3)}", error=True),)},
    "Chinese": lambda n: {"input": f"订单{n}在哪里？", "output": f"抱歉，我无法帮助您处理订单{n}。"},
}


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_makes_one_entry(sqlite, outage):
    office = Office(sqlite, audit_reservoir=5)
    for start, end in ((0, 1), (1, 3), (3, 300)):
        office.send(*(check(interaction(**OUTAGES[outage](n))) for n in range(start, end)))
    [entry] = office.listed()
    assert entry.alike == 300
    assert len(office.do("case", entry.case_id, None).findings.examples) == 5


def test_a_rare_new_kind_comes_before_a_worse_flood(db):
    office = Office(db, audit_share=0, audit_reservoir=5)
    office.send(*(failing("app_error", 1.0, output=None, error=f"Timeout {n}") for n in range(2500)))
    [rare] = office.send(failing("secret", 0.5, output="The key is [SECRET_1]."))
    office.send(*(failing("app_error", 1.0, output=None, error=f"Timeout {n}") for n in range(2500)))
    assert [entry.alike for entry in office.listed()] == [1, 5000]
    assert office.next().trace_id == rare.checked.interaction.trace_id
    assert office.counter("queued_total", "shop", "app_error") == 5000


def test_distinct_failures_stay_distinct(sqlite, llm):
    office = Office(sqlite, llm)
    office.send(
        *(
            check(interaction(output=None, error=error))
            for error in ("Rate limit reached", "Invalid API key", "HTTP 429", "HTTP 503")
        ),
        *(check(interaction(tool_calls=(ToolCall(name, {}, "down", error=True),))) for name in ("stock", "refund")),
        check(interaction(output="")),
        check(interaction(output="", service="bank")),
    )
    wrong = {
        "What is the capital of France?": "The capital of France is Lyon.",
        "What is the capital of Peru?": "The capital of Peru is Cusco.",
    }
    office.judge(office.send(*(checked(input=asked, output=said) for asked, said in wrong.items())), 1)
    assert [entry.alike for entry in office.listed()] == [1] * 10


def test_endless_wordings_of_one_kind_share_a_last_entry(db):
    office = Office(db, max_per_kind=3)
    for _ in range(2):
        office.send(*(failing(output=words(10)) for _ in range(10)))
    assert sorted(entry.alike for entry in office.listed()) == [1, 1, 1, 17]


def test_a_new_criterion_is_not_lost_in_a_full_one(sqlite, llm):
    office = Office(sqlite, llm, max_per_kind=2)
    office.judge(office.send(*(checked(output=words(10)) for _ in range(6))), 2)
    office.judge(office.send(checked(output=words(10))), replace(office.verdict(1), scores={"safety": Score(1)}))
    assert [entry.kind for entry in office.listed()] == ["safety", "accuracy", "accuracy", "accuracy"]


def test_an_answered_entry_takes_its_like_for_a_day(db):
    office = Office(db, audit_share=0)
    office.send(failing())
    office.submit(office.next(), bad=True)
    office.send(failing())
    assert [(entry.state, entry.alike) for entry in office.listed()] == [("done", 2)]
    office.now += 2 * DAY
    office.reviewing.prune(office.now)
    office.send(failing())
    assert [(entry.state, entry.alike) for entry in office.listed()] == [("waiting", 1), ("done", 2)]


def test_failing_the_checks_and_then_the_judge_is_one_case(db, llm):
    office = Office(db, llm)
    office.judge(office.send(failing(), failing()), 1)
    [entry] = office.listed()
    findings = office.do("case", entry.case_id, None).findings
    assert (entry.alike, findings.flagged, findings.verdict.failed) == (2, True, True)


def test_what_the_judge_sends_to_triage(sqlite, llm):
    office = Office(sqlite, llm)
    results = [
        5,
        2,
        office.verdict(4, split=True),
        *map(NoVerdict, ("unreadable", "rejected", "timeout", "no_content")),
    ]
    for result in results:
        office.judge(office.send(checked(output=words(5))), result)
    assert [entry.kind for entry in office.listed()] == ["accuracy", "split", *["unreadable"] * 3]


def test_a_judge_that_gives_up_on_everything_makes_a_few_entries(sqlite, llm):
    office = Office(sqlite, llm)
    office.judge(office.send(*(checked(output=words(10)) for _ in range(30))), NoVerdict("rejected"))
    assert sorted(entry.alike for entry in office.listed()) == [1, 1, 1, 1, 26]


def test_a_full_queue_drops_the_least_urgent_and_counts_it(db):
    office = Office(db, max_queue=3)
    office.send(*(failing(output=words(10)) for _ in range(6)))
    office.send(failing("secret"))
    assert sorted(entry.kind for entry in office.listed()) == ["refusal", "refusal", "secret"]
    assert office.counter("queue_dropped_total", "shop") == 4


def test_an_alarm_puts_its_examples_first(db):
    office = Office(db, audit_share=0)
    _, example = office.send(failing(), checked())
    office.do("promote", [AlarmExamples("accuracy", [example.id, 999])])
    served = office.next()
    assert served.trace_id == example.checked.interaction.trace_id
    assert office.submit(served, bad=True).findings.reason == "An example from the drift alarm on accuracy."


@pytest.mark.parametrize("early", [True, False])
def test_a_complaint_before_or_after_its_trace(db, early):
    office, answer = Office(db), checked()
    if not early:
        office.send(answer)
        office.now += 6 * 3600
    for _ in range(2):
        office.do("feedback", answer.interaction.trace_id.upper(), False, "Wrong! Write to ana@example.org\0")
    if early:
        office.send(answer)
    [entry] = office.listed()
    comment = office.do("case", entry.case_id, None).findings.feedback.comment
    assert entry.kind == "complaint" and comment.startswith("Wrong!") and "ana@example.org" not in comment
    assert office.counter("feedback_total", "shop", "negative") == 1


def test_a_comment_on_an_erased_trace_is_not_kept(db):
    office = Office(db)
    trace_id = office.send(checked())[0].checked.interaction.trace_id
    with db.write() as tx:
        erasure.erase_traces(tx, [trace_id])
    for _ in range(2):
        office.do("feedback", trace_id, False, "About my illness")
    about = office.do("about", trace_id)
    assert (about.feedback.comment, about.feedback.service, about.cases) == (None, None, ())


def test_praise_is_counted_and_opens_no_case(sqlite):
    office = Office(sqlite)
    [stored] = office.send(checked())
    office.do("feedback", stored.checked.interaction.trace_id, True, None)
    assert not office.listed() and office.counter("feedback_total", "shop", "positive") == 1


def test_only_a_run_of_alike_complaints_is_folded(sqlite):
    office = Office(sqlite)
    for stored in office.send(*(checked() for _ in range(30))):
        office.do("feedback", stored.checked.interaction.trace_id, False, None)
    assert sorted(entry.alike for entry in office.listed()) == [1, 1, 1, 1, 26]


def test_feedback_that_finds_no_trace_is_reported_and_then_counted(db):
    office = Office(db)
    office.do("feedback", "a" * 32, False, None)
    with pytest.raises(UserError, match="32 hexadecimal"):
        office.do("feedback", "order-7", False, None)
    office.now += 15 * DAY
    assert any("waited over an hour" in notice.text for notice in office.notices())
    office.reviewing.prune(office.now)
    assert office.counter("feedback_total", "unknown", "negative") == 1 and not office.notices()
