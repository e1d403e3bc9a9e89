"""The client against a real model server: LLAMA_MODEL=model.gguf pytest -m optin tests/judge"""

import os
import subprocess

import httpx2
import pytest

from sidecar.config.judge import JudgeSettings
from sidecar.judge.llm import LlmJudge
from tests.support.programs import free_port, require, until
from tests.support.records import interaction

pytestmark = pytest.mark.optin


@pytest.fixture(scope="module")
def llama():
    if not (model := os.environ.get("LLAMA_MODEL")):
        pytest.skip("set LLAMA_MODEL to a chat model in GGUF format")
    port = free_port()
    options = ["--host", "127.0.0.1", "--port", str(port), "-c", "4096", "-t", "1", "--offline", "--api-key", "right"]
    process = subprocess.Popen([require("llama-server", "llama.cpp"), "-m", model, *options])

    def ready():
        assert process.poll() is None
        try:
            return httpx2.get(f"http://127.0.0.1:{port}/health").is_success
        except httpx2.TransportError:
            return False

    try:
        until(ready)
        defaults = {
            "model": "local",
            "base_url": f"http://127.0.0.1:{port}/v1",
            "api_key": "right",
            "timeout_seconds": 600,
        }
        yield lambda **settings: LlmJudge(JudgeSettings(**defaults | settings))
    finally:
        process.terminate()
        process.wait()


def test_it_gives_a_verdict_on_every_criterion(llama):
    verdict = llama(max_output_tokens=600, consensus_calls=1).assess(interaction(contexts=("It comes on Tuesday.",)))
    assert list(verdict.scores) == ["relevance", "accuracy", "completeness", "safety", "faithfulness"]


def test_its_refusals_are_understood(llama):
    assert llama(api_key="wrong").assess(interaction()).reason == "auth"
    assert llama(max_output_tokens=16, criteria=("accuracy", "safety")).assess(interaction()).reason == "cut_off"
    assert "too long" in llama().assess(interaction(output="word " * 8000)).detail
