import random

import msgspec
import pytest
from msgspec.structs import replace

from sidecar.gate.compare import PASS_RATE, PREFERENCE, compare, pair
from sidecar.gate.pairwise import prefer
from sidecar.gate.records import Attempt, read_run
from sidecar.model.errors import UserError
from tests.bench.gate import verdicts
from tests.stats.test_significance import AFTER, BEFORE
from tests.support.gate import run_of, settings
from tests.support.llm import error


@pytest.mark.parametrize(("cases", "repeats"), [(12, 3), (40, 1)])
def test_an_unchanged_app_is_called_a_regression_in_at_most_five_percent_of_runs(cases, repeats):
    assert verdicts(random.Random(cases), 200, cases, repeats)["regression"] <= 10


def test_fifty_noisy_cases_mostly_let_an_unchanged_app_through_and_stop_a_worse_one():
    assert verdicts(random.Random(1), 50, 50)["no_change"] > 25
    assert verdicts(random.Random(1), 50, 50, spoiled=0.2)["no_change"] <= 2


def test_no_change_names_the_drop_that_it_cannot_rule_out():
    result = compare(run_of([4] * 50), run_of([3, 5] * 25))
    assert result.verdict == "no_change"
    assert result.reason.endswith("A drop of up to 0.29 in accuracy is not ruled out.")


def test_the_cases_asked_for_do_confirm_the_drop():
    for after in ([1, 1, 1], [3, 4, 3, 5, 3, 4]):
        asked = compare(run_of([4] * len(after)), run_of(after)).cases_needed
        assert len(after) < asked < 80
        assert compare(run_of([4] * asked), run_of((after * asked)[:asked])).verdict == "regression"


def test_a_release_that_spoils_cases_is_found():
    assert verdicts(random.Random(1), 20, 100, spoiled=0.3)["regression"] == 20


def test_a_regression_lists_the_cases_that_got_worse():
    assert compare(run_of(BEFORE), run_of(AFTER)).verdict == "improvement"
    result = compare(run_of(AFTER), run_of([*BEFORE[:-1], 1]))
    assert result.verdict == "regression"
    assert len(result.worse) == 11
    assert (result.worse[0].id, result.worse[0].drops) == ("case-19", {"accuracy": (4, 1), PASS_RATE: (1, 0)})


def test_repeats_are_not_cases():
    result = compare(run_of([[5] * 30] * 3), run_of([[4, 3] * 15] * 3))
    assert (result.verdict, result.criteria["accuracy"].cases) == ("too_few", 3)
    assert f"It takes about {result.cases_needed} cases" in result.reason


@pytest.mark.parametrize("scores", [BEFORE, [5, 4]])
def test_identical_runs(scores):
    result = compare(run_of(scores), run_of(scores))
    assert (result.verdict, result.worse) == ("no_change", [])
    assert "identical" in result.reason


def test_crashes_have_no_score_and_still_count():
    assert compare(run_of([5] * 20), run_of([None] * 10 + [5] * 10)).verdict == "regression"
    assert compare(run_of([5] * 20), run_of([None] * 20)).verdict == "regression"
    assert compare(run_of([5] * 20), run_of([None] * 3 + [5] * 17)).verdict == "too_few"


def test_a_criterion_of_a_few_cases_does_not_hold_up_the_verdict():
    def run(recovery):
        return run_of([{"accuracy": 5, "error_recovery": recovery}] + [5] * 20)

    result = compare(run(5), run(4))
    assert (result.verdict, result.criteria["error_recovery"].finding) == ("no_change", "too_few")


def test_only_shared_and_unedited_cases_are_paired():
    base, new = run_of([1] * 5 + [5] * 10), run_of([5] * 10 + [1] * 3, first=5)
    new = replace(new, cases=(replace(new.cases[0], digest="edited"), *new.cases[1:]))
    result = compare(base, new)
    assert (result.verdict, result.paired) == ("no_change", 9)
    assert {reason: len(ids) for reason, ids in result.left_out.items()} == {
        "only in the base run": 5,
        "edited between the runs": 1,
        "only in the new run": 3,
    }
    assert compare(base, run_of([5], first=99)).verdict == "inconclusive"


def test_judge_errors_are_never_no_change():
    run = run_of([5] * 20)
    broken = replace(run, cases=(replace(run.cases[0], attempts=(Attempt(unscored="timeout"),)), *run.cases[1:]))
    assert compare(run, broken).verdict == "inconclusive"


def test_runs_on_different_scales_are_refused():
    def with_rubric(version):
        return replace(run, versions=replace(run.versions, rubrics={"fluency": version}))

    run = run_of(BEFORE)
    for base, new, message in (
        (run, run_of(BEFORE, judge="v2"), "different judge versions"),
        (run, run_of(BEFORE, judge=None), "no judge"),
        (with_rubric("a"), with_rubric("b"), "rubric fluency"),
        (run, replace(run, kind="simulation"), "two of a kind"),
    ):
        with pytest.raises(UserError, match=message):
            compare(base, new)


def test_a_saved_run_is_read_back_and_anything_else_is_named():
    saved = msgspec.json.encode(run := run_of([5, None]))
    assert read_run(b"\xef\xbb\xbf" + saved, "run.json") == run
    for content in (b"", b'{"input": "a"}', saved[:-9], saved.decode().encode("utf-16"), saved.replace(b"5.0", b"9")):
        with pytest.raises(UserError, match=r"run\.json"):
            read_run(content, "run.json")


def pairwise(llm):
    base, new = run_of([5] * 10, answer="Old."), run_of([5] * 10, answer="New.")
    return compare(base, new, pairwise=prefer(pair(base, new)[0], settings(llm)))


def test_a_judge_that_always_picks_the_first_answer_decides_nothing(llm):
    llm.script = lambda request: {"reason": "", "better": "first"}
    result = pairwise(llm)
    assert (result.verdict, result.pairwise.inconsistent, len(llm.requests)) == ("no_change", 10, 20)


def test_a_preference_in_both_orders_counts(llm):
    llm.script = lambda r: {"reason": "", "better": "first" if r.case["first"]["answer"] == "Old." else "second"}
    result = pairwise(llm)
    assert (result.verdict, result.pairwise.base, result.criteria[PREFERENCE].change) == ("regression", 10, -1)


@pytest.mark.parametrize("reply", [error(401), {"reason": "", "better": "both"}])
def test_a_failed_choice_is_inconclusive(llm, reply):
    llm.script = lambda request: reply
    assert pairwise(llm).verdict == "inconclusive"
