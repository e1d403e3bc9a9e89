import pytest

from sidecar.calibration.local import LocalCalibration, candidate_settings
from sidecar.calibration.trial import choose
from sidecar.config import Settings
from sidecar.config.judge import JudgeSettings
from sidecar.golden.files import read_cases
from sidecar.judge.llm import LlmJudge
from sidecar.model.calibration import Labelled
from sidecar.model.errors import UserError
from tests.support.golden import jsonl, labelled_rows, marks
from tests.support.llm import ScriptedLLM, error
from tests.support.server import cli


@pytest.fixture
def llm():
    with ScriptedLLM(marks(4)) as server:
        yield server


def bench(rows, defects=0):
    return LocalCalibration(
        read_cases(jsonl(*rows), "set.jsonl"), Settings(calibration={"defects_per_kind": defects}), 1000
    )


def judge(llm, model="current", **settings):
    return LlmJudge(JudgeSettings(model=model, base_url=llm.url, consensus_calls=1, **settings))


def calibrate(llm, rows, defects=0):
    return bench(rows, defects).calibrate(judge(llm), lambda *_: None)


def test_a_lenient_judge_is_found_out_and_a_threshold_recommended(llm):
    report = calibrate(llm, labelled_rows())
    found = report.overall
    assert (report.judged, report.complete, report.threshold) == (48, True, 3.5)
    assert (found.confusion.missed, found.confusion.cleared, found.auc) == (24, 24, 1)
    assert set(found.misses) == {f"bad{n}" for n in range(24)}
    assert (found.gap.mean, found.gap.lean, list(found.gaps)) == (1, 1, ["accuracy"])
    best = found.recommendation
    assert (best.threshold, best.chosen_on, best.holds) == (4.5, 24, True)
    assert (best.checked.miss.count, best.checked.miss.of, best.current.miss.count) == (0, 12, 12)
    assert [warning[:24] for warning in found.warnings] == ["The judge passed 24 of 2", "The judge's scores are 1"]


def test_one_low_criterion_fails_a_case_at_any_threshold(llm):
    llm.script = lambda request: request.verdict(5, accuracy=2 if "WRONG" in request.case["answer"] else 5)
    found = calibrate(llm, labelled_rows(20, 20)).overall
    assert (found.confusion.caught, found.warnings) == (20, ())
    assert {point.miss for point in found.roc} == {0}
    assert found.threshold_advice.startswith("Keep judge.threshold = 3.5")


def test_a_threshold_that_fails_most_good_answers_is_not_recommended(llm):
    llm.script = lambda request: request.verdict(4)
    found = calibrate(llm, labelled_rows(20, 20)).overall
    assert found.recommendation is None
    assert "fails 100% of the good answers" in found.threshold_advice


def test_answers_to_one_question_cannot_check_each_other(llm):
    rows = [row | {"input": "The same?", "contexts": []} for row in labelled_rows(20, 20)]
    assert calibrate(llm, rows).overall.recommendation is None


def test_seeded_defects_are_reported_by_kind_and_apart(llm):
    rows = labelled_rows(4, 1)
    rows[0]["output"] = "It arrives in a dozen days, and 12."  # failed as it is, so its defects would prove nothing
    found = calibrate(llm, rows, defects=9).overall
    assert {each.kind: (each.let_through.count, each.let_through.of) for each in found.seeded} == {
        "changed_number": (0, 3),
        "dropped_number": (0, 3),
        "flipped_negation": (3, 3),
        "swapped_subjects": (3, 3),
        "cut_ending": (0, 3),
    }
    assert (found.confusion.miss.of, found.confusion.false_alarm.of, len(llm.requests)) == (1, 4, 20)


def test_an_error_is_neither_a_pass_nor_a_fail(llm):
    llm.script = lambda request: "No idea." if "WRONG" in request.case["answer"] else request.verdict()
    report = calibrate(llm, labelled_rows(2, 3))
    assert (report.judged, report.chosen, report.errors) == (2, 5, {"unreadable": 3})
    assert (report.overall.confusion.miss, report.overall.misses) == (None, ())


def test_a_judge_that_is_down_is_not_asked_about_every_case(llm):
    llm.script = lambda _: error(401)
    report = calibrate(llm, labelled_rows())
    assert (report.judged, report.complete) == (0, False)
    assert (report.not_tried, report.errors) == (48, {}) and len(llm.requests) < 20
    assert "401" in report.outage and "judge.api_key" in report.remedies["auth"]


def test_the_judge_sees_no_secret_label_or_reference(llm):
    calibrate(
        llm, [{"input": "I am al@example.com", "output": "Hi", "label": "bad", "reference": "REF", "notes": "NOTE"}]
    )
    (request,) = llm.requests
    assert "[EMAIL_1]" in request.user
    assert not any(text in request.user for text in ("al@", "REF", "NOTE"))


def test_nothing_to_calibrate_on():
    with pytest.raises(UserError, match="nothing to calibrate on"):
        bench([{"input": "Q", "output": "A"}, {"input": "R", "label": "bad"}])


@pytest.mark.parametrize(
    ("models", "verdict"), [("ab", "better"), ("ba", "worse"), ("ac", "no clear difference"), ("ad", "inconclusive")]
)
def test_two_judges_are_compared_case_by_case(llm, models, verdict):
    scripts = {"a": marks(4), "b": marks(2), "c": marks(5), "d": lambda _: error(401)}
    llm.script = lambda request: scripts[request.body["model"]](request)
    comparison = bench(labelled_rows(2, 8)).compare(*(judge(llm, model) for model in models), lambda *_: None)
    assert comparison.verdict == verdict
    if verdict == "better":
        misses = comparison.changes[0]
        assert (misses.current, misses.candidate, len(misses.fixed), misses.p) == (8, 0, 8, 2 * 2 / 2**8)


def test_a_new_threshold_is_compared_without_asking_again(llm):
    comparison = bench(labelled_rows(2, 8)).compare(judge(llm), judge(llm, threshold=4.5), lambda *_: None)
    assert (comparison.verdict, len(llm.requests)) == ("better", 10)


def test_a_candidate_on_another_server_does_not_get_the_key(tmp_path):
    current, file = JudgeSettings(model="a", api_key="secret", threshold=4), tmp_path / "new.toml"
    same = candidate_settings(current, None, "b", None)
    assert (same.model, same.api_key.get_secret_value(), same.threshold) == ("b", "secret", 4)
    file.write_text('[judge]\nbase_url = "http://127.0.0.1:9/v1"')
    assert candidate_settings(current, file, None, None).api_key is None
    assert candidate_settings(current, file, None, "other").api_key.get_secret_value() == "other"
    file.write_text("[judge]\nmodle = 'b'")
    with pytest.raises(UserError, match="modle"):
        candidate_settings(current, file, None, None)


def test_a_large_set_is_sampled_evenly_and_alike_each_time():
    cases = [Labelled(str(n), "small" if n < 20 else "large", n % 10 == 0, "") for n in range(1000)]
    chosen = choose(cases, 20)
    assert chosen == choose(reversed(cases), 20)
    assert (sum(case.bad for case in chosen), sum(case.service == "small" for case in chosen)) == (8, 8)


def test_the_command_shows_each_mistake_with_its_line_text_scores_and_reason(llm, tmp_path):
    rows = ("When?,In 12 days.,good", 'Where?,"WRONG\x1b[2J\nplace",bad', "Why?,Because.,good")
    (tmp_path / "set.csv").write_text("\n".join(["input,output,label", *rows]))
    done = cli("calibrate", "set.csv", cwd=tmp_path, judge__model="judge", judge__base_url=llm.url)
    failed, missed, *_ = done.stdout.split("\n\n")
    assert failed.startswith("Wrongly failed: set.csv, line 5\n  Question  Why?\n  Answer    Because.")
    assert missed.startswith("Missed: set.csv, line 3\n  Question  Where?\n  Answer    WRONG [2J place")
    assert "relevance 4" in missed and "Scripted." in missed


def test_a_service_is_held_to_its_own_threshold(llm):
    rows = [row | {"id": name + row["id"], "service": name} for name in "ab" for row in labelled_rows(1, 2)]
    report = bench(rows).calibrate(judge(llm, overrides=[{"service": "b", "threshold": 4.5}]), lambda *_: None)
    assert [(one.threshold, one.confusion.missed) for one in report.services.values()] == [(3.5, 2), (4.5, 0)]
    assert report.overall.misses == tuple(one.case_id for one in report.mistakes) == ("abad0", "abad1")


def test_a_candidate_gets_no_headers_of_another_server_and_may_be_a_function(tmp_path):
    current, file = JudgeSettings(model="a", headers={"X-Key": "secret"}, extra_body={"top_k": 1}), tmp_path / "c.toml"
    file.write_text('[judge]\nbase_url = "http://127.0.0.1:9/v1"')
    elsewhere = candidate_settings(current, file, None, None)
    assert (elsewhere.headers, elsewhere.extra_body) == ({}, {})
    file.write_text('[judge]\nfunction = "mine.py:judge"')
    assert candidate_settings(current, file, None, None).name == "mine.py:judge"
