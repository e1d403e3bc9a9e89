import json
import re
import sys
from pathlib import Path

import pytest

from sidecar.config.judge import JudgeSettings
from sidecar.gate.options import Options
from sidecar.gate.pairwise import prefer
from sidecar.gate.replay import run_gate
from sidecar.gate.simulate import simulate
from sidecar.judge.calls import CallError, Meter
from sidecar.judge.choice import build_judge
from sidecar.model.errors import UserError
from tests.support import gate
from tests.support.records import interaction
from tests.support.server import cli

# The answer is the expression that the function returns.
ECHO = """
import os, time
print("Loading.")

class Number:
    def item(self):
        return 4.5

def judge(interaction, reference=None):
    return eval(interaction.output)
"""


def named(folder, code, name="mine.py", **settings):
    (folder / name).write_text(code)
    return JudgeSettings(function=f"{folder / name}:judge", **settings)


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    return build_judge(named(tmp_path_factory.mktemp("judge"), ECHO))


def test_its_scores_are_a_verdict_like_any_other(echo):
    code = '{"accuracy": {"score": 2, "reason": reference, "quote": "reference"}, "relevance": Number(), "fluency": 1}'
    verdict = echo.assess(interaction(output=code), reference="Tuesday.")
    assert {name: (s.value, s.failed) for name, s in verdict.scores.items()} == {
        "relevance": (4.5, False),
        "accuracy": (2, True),
    }
    accuracy = verdict.scores["accuracy"]
    assert (accuracy.reason, code[accuracy.start : accuracy.end]) == ("Tuesday.", "reference")
    assert (verdict.failed, verdict.version) == (True, echo.version)


@pytest.mark.parametrize("returned", ["None", "{}", '{"accuracy": None}', '{"faithfulness": 1}'])
def test_it_may_skip_a_case(echo, returned):
    assert echo.assess(interaction(output=returned)).reason == "no_content"


@pytest.mark.parametrize(
    "returned",
    [
        "4",
        "True",
        "[5]",
        '"private"',
        '{"private": 5}',
        *(f'{{"accuracy": {score}}}' for score in ("0.9", "6", "True", "float('nan')", "'private'", "{}", "[5]")),
        "{}['private']",
        "exit(3)",
    ],
)
def test_a_wrong_result_is_an_error_that_repeats_no_text(echo, returned):
    result = echo.assess(interaction(output=returned))
    assert result.reason == "function"
    assert "private" not in result.detail


def test_one_that_hangs_or_dies_is_started_again_but_not_with_other_code(tmp_path):
    judge = build_judge(named(tmp_path, ECHO, timeout_seconds=0.5))

    def reason_for(code):
        with pytest.raises(CallError) as raised:
            judge.attempt(interaction(output=code), (), None, Meter())
        return raised.value.reason, raised.value.detail

    assert reason_for("time.sleep(600)")[0] == "timeout"
    assert reason_for("os._exit(1)") == ("function", "the function's process ended")
    named(tmp_path, f"{ECHO}\nchanged = True")
    assert "restart the sidecar" in reason_for('{"accuracy": 5}')[1]


def test_its_version_follows_its_code_and_not_its_place(tmp_path, monkeypatch):
    def version(folder, helper):
        (folder := tmp_path / folder).mkdir()
        monkeypatch.setattr(sys, "path", [str(folder), *sys.path])
        (folder / "my_limits.py").write_bytes(helper)
        return build_judge(named(folder, f"import my_limits\n{ECHO}")).version

    assert version("a", b"LIMIT = 1\n") == version("b", b"LIMIT = 1\r\n") != version("c", b"LIMIT = 2\n")


def test_code_that_does_not_load_stops_the_start(tmp_path):
    with pytest.raises(UserError, match=r"judge\.function.*no_such_library"):
        build_judge(named(tmp_path, "import no_such_library"))


def test_it_gates_a_release_but_cannot_compare_or_play_a_user(tmp_path):
    code = 'def judge(case, reference=None):\n    return {"accuracy": 5 if case.output == reference else 1}'
    settings = gate.settings(function=named(tmp_path, code).function)
    cases = [gate.golden(day, reference_answer=f"It comes on {day}.") for day in ("Monday", "Tuesday")]
    run = run_gate(cases, lambda question: "It comes on Monday.", Options(), settings)
    assert [case.status for case in run.cases] == ["passed", "failed"]
    for start in (lambda: prefer([], settings), lambda: simulate([], None, Options(), settings)):
        with pytest.raises(UserError, match="needs a chat model"):
            start()


@pytest.mark.optin
def test_the_example_in_the_docs_with_its_real_model(tmp_path):
    pytest.importorskip("transformers", reason="pip install torch transformers")
    page = (Path(__file__).parents[2] / "docs" / "guide" / "extend.md").read_text(encoding="utf-8")
    page = page.partition("### With a real model")[2]
    for language, name in (("python", "my_judge.py"), ("toml", "sidecar.toml")):
        (tmp_path / name).write_text(re.search(rf"```{language}\n(.*?)```", page, re.DOTALL)[1])
    source = "The museum opens at nine in the morning. Children under twelve enter for free."
    answers = {
        "The museum opens at nine in the morning.": "good",
        "Children under twelve do not pay.": "good",
        "The museum opens at noon every day.": "bad",
        "Children under twelve pay the full price.": "bad",
    }
    rows = [{"input": "Tell me more.", "contexts": [source], "output": a, "label": b} for a, b in answers.items()]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert "The case fails" in cli("judge", "try", cwd=tmp_path).stdout
    confusion = json.loads(cli("calibrate", "cases.jsonl", "--json", cwd=tmp_path).stdout)["overall"]["confusion"]
    assert (confusion["miss"]["value"], confusion["false_alarm"]["value"]) == (0, 0)
