import pytest

from sidecar.config.judge import JudgeSettings
from sidecar.judge.llm import LlmJudge
from tests.support.llm import ScriptedLLM


@pytest.fixture
def llm():
    with ScriptedLLM() as server:
        yield server


@pytest.fixture
def judge(llm):
    return lambda **settings: LlmJudge(JudgeSettings(**{"model": "judge", "base_url": llm.url} | settings))
