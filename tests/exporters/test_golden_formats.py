import json

import pytest
from msgspec.structs import replace

from exporters.golden import FORMATS
from sidecar.golden.golden_set import unreviewed_case
from sidecar.model.interaction import Checked, Failure
from tests.support.golden import case, varied_cases
from tests.support.records import interaction

EXPECTED = {
    "deepeval": lambda row: row["expected_output"],
    "ragas": lambda row: row["reference"],
    "promptfoo": lambda row: next((a["value"] for a in row["assert"] if a["type"] == "factuality"), None),
    "openai-evals": lambda row: row["ideal"],
}


def rows(name, cases):
    form = FORMATS[name]
    text = form.write(list(filter(form.fits, cases))).decode()
    return json.loads(text) if form.file_name.endswith(".json") else [json.loads(line) for line in text.splitlines()]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_bad_answer_is_never_the_expected_one(name):
    left_as_it_was = case("e", True, " WRONG  ANSWER\n", output="WRONG ANSWER")
    unlabelled = case("f", None, output="WRONG ANSWER")
    expected = [EXPECTED[name](row) for row in rows(name, [*varied_cases()[:3], left_as_it_was, unlabelled])]
    assert expected == ["It arrives on Tuesday.", "On Friday."] + [None] * (0 if name == "openai-evals" else 3)


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "openai-evals"])
def test_an_unreviewed_case_is_marked(name):
    data = FORMATS[name].write([unreviewed_case(Checked(interaction(), failures=(Failure("refusal", ""),)))])
    assert b"unreviewed" in data
    assert b"refusal" in data


@pytest.mark.parametrize("name", ["jsonl", *EXPECTED])
def test_a_case_is_one_line_and_no_cases_are_a_valid_file(name):
    cases = [case(input="one\u2028two\x85three\nfour")] * 2
    assert len(FORMATS[name].write(cases).decode().splitlines()) == (4 if name in ("deepeval", "promptfoo") else 2)
    assert rows(name, []) == []


def test_promptfoo_gets_no_list_no_file_and_no_test_without_an_assertion():
    tests = rows("promptfoo", varied_cases())
    values = [value for test in tests for value in (*test["vars"].values(), *test["metadata"].values())]
    assert all(isinstance(value, str) and not value.startswith(("file://", "package:")) for value in values)
    assert not any("{{ 7" in value or "{%" in value for value in values)
    assert tests[2]["assert"][0]["type"] == "llm-rubric"


def test_an_eval_gets_what_the_app_looked_up_once():
    rich = varied_cases()[0]
    (sample,) = rows("openai-evals", [rich])
    assert [message["role"] for message in sample["input"]] == ["system", "user", "user", "assistant", "user", "user"]
    assert "Returns are free." in sample["input"][-2]["content"]
    templated = replace(rich, interaction=replace(rich.interaction, prompt="Returns are free. When?"))
    assert json.dumps(rows("openai-evals", [templated])[0]["input"]).count("Returns are free.") == 1
