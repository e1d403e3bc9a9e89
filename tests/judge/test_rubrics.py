import pytest
from pydantic import ValidationError
from typer.testing import CliRunner

from sidecar.cli import shipped
from sidecar.cli.shipped import app
from sidecar.config.judge import JudgeSettings
from sidecar.judge.rubrics import Standards
from sidecar.model.errors import UserError
from tests.support.programs import free_port
from tests.support.records import interaction

TONE = 'description = "Is it polite?"\nbad_examples = ["Go away."]\n[scores]\n' + "".join(
    f'{score} = "Level {score}."\n' for score in range(1, 6)
)


def test_rubrics_load_with_no_judge_named():
    assert list(Standards(JudgeSettings()).usual.rubrics)[:4] == ["relevance", "accuracy", "completeness", "safety"]
    assert len(Standards(JudgeSettings()).usual.known) == 13


def test_a_rubric_saved_on_windows_reaches_the_prompt(tmp_path, judge, llm):
    (tmp_path / "tone.toml").write_text(TONE, encoding="utf-8-sig", newline="\r\n")
    verdict = judge(rubrics_dir=tmp_path, criteria=("tone",)).assess(interaction())
    assert list(verdict.scores) == ["tone"]
    assert "3: Level 3.\n" in llm.requests[0].system
    assert "Bad example: Go away." in llm.requests[0].system


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("tone", TONE.replace('3 = "Level 3."\n', ""), "each of 1, 2, 3, 4 and 5"),
        ("tone", TONE.replace("bad_examples", "examples"), "unknown field `examples`"),
        ("tone", 'needs = ["luck"]\n' + TONE, "luck"),
        ("tone", "description = ", "line 1|end of document"),
        ("My tone", TONE, "takes only a-z"),
    ],
)
def test_a_bad_rubric_is_named_with_its_fault(tmp_path, name, text, message):
    (tmp_path / f"{name}.toml").write_text(text)
    with pytest.raises(UserError, match=f"{name}.toml.*({message})"):
        Standards(JudgeSettings(rubrics_dir=tmp_path))


@pytest.mark.parametrize("settings", [{"criteria": ["acuracy"]}, {"thresholds": {"acuracy": 3}}])
def test_a_misspelt_criterion_lists_the_choices(settings):
    with pytest.raises(UserError, match=r"'acuracy'\. Choose from accuracy"):
        Standards(JudgeSettings(**settings))


@pytest.mark.parametrize(
    "settings",
    [
        {"thresholds": {"safety": 1}},
        {"max_cost_per_day": 5},
        {"input_price": 1},
        {"base_url": "localhost:8080"},
        {"base_url": "http://localhost:port/v1"},
        {"base_url": "http://[::1/v1"},
        {"base_url": "http://me:secret@localhost/v1"},
        {"consensus_models": ["a", "b", "c"]},
    ],
)
def test_settings_that_cannot_work_are_refused(settings):
    with pytest.raises(ValidationError):
        JudgeSettings(**settings)


def test_copies_change_the_version_only_when_edited_and_are_never_overwritten(tmp_path, judge, monkeypatch):
    nobody = f"http://127.0.0.1:{free_port()}"
    copy = ["rubrics", "copy", str(tmp_path), "--url", nobody]
    assert "No sidecar answers" in str(CliRunner().invoke(app, copy).exception)
    monkeypatch.setattr(shipped, "DEFAULT_URL", nobody)
    assert "with no examples.\nWrote 13" in CliRunner().invoke(app, copy).output
    assert judge(rubrics_dir=tmp_path).version == judge().version
    path = tmp_path / "accuracy.toml"
    path.write_text(path.read_text().replace("No statement is wrong", "Flawless"))
    assert "are not changed: 13.\nThese files differ" in CliRunner().invoke(app, copy).output
    assert judge(rubrics_dir=tmp_path).version != judge().version


@pytest.mark.parametrize("text", ["{", '{"service": "shop"}'])
def test_a_damaged_file_of_examples_is_refused(tmp_path, judge, text):
    (tmp_path / "examples.jsonl").write_text(text)
    with pytest.raises(UserError, match="Bad examples"):
        judge(rubrics_dir=tmp_path)
