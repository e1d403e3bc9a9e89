import pytest
from typer.testing import CliRunner

from sidecar.cli.main import app
from tests.support.llm import error, in_turn


@pytest.fixture
def try_with(tmp_path):
    def run(settings):
        (tmp_path / "sidecar.toml").write_text(f"[judge]\n{settings}")
        return CliRunner().invoke(app, ["judge", "try", "--config", str(tmp_path / "sidecar.toml")])

    return run


@pytest.mark.parametrize(("score", "words"), [(1, "the judge works"), (5, "passed the test answer, although")])
def test_it_prints_the_prompt_the_verdict_and_the_cost(try_with, llm, score, words):
    llm.script = lambda request: request.verdict(score)
    done = try_with(f'model = "m"\nbase_url = "{llm.url}"\ninput_price = 2\noutput_price = 10')
    (request,) = llm.requests
    assert done.exit_code == 0
    for text in (request.system, request.user, f"faithfulness {score}: Scripted.", words, "0.40 for 1,000"):
        assert text in done.stdout


def test_it_prints_the_servers_words_and_the_remedy_but_no_secret(try_with, llm):
    llm.script = in_turn(error(400, "Set enable_thinking. You sent hush-1, hush-2 and \x1b[2J."))
    secrets = 'api_key = "hush-1"\nheaders = { X-Key = "Token hush-2" }'
    done = try_with(f'model = "m"\nbase_url = "{llm.url}"\n{secrets}')
    assert done.exit_code == 1
    assert "Set enable_thinking" in done.stdout and "judge.extra_body" in done.stdout
    assert "hush" not in done.output and "\x1b" not in done.output


def test_it_prints_the_traceback_of_a_function(try_with, tmp_path):
    (tmp_path / "mine.py").write_text("def judge(case):\n    raise ValueError('no weights')")
    done = try_with(f'function = "{tmp_path}/mine.py:judge"')
    assert (done.exit_code, "ValueError: no weights" in done.stdout) == (1, True)
