"""Each export, loaded by the tool that it is for. docs/development.md says how to install them."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from exporters.golden import FORMATS
from tests.support.golden import AWKWARD, varied_cases
from tests.support.llm import ScriptedLLM

pytestmark = pytest.mark.optin

QUIET = {
    "DO_NOT_TRACK": "1",
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "ERROR_REPORTING": "0",
    "RAGAS_DO_NOT_TRACK": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_SHARING": "1",
    "PROMPTFOO_DISABLE_REMOTE_GENERATION": "1",
    "OPENAI_API_KEY": "none",
}


@pytest.fixture
def run(tmp_path):
    """Exports the cases to the working folder and runs a tool there, behind a proxy that leads nowhere."""

    def run(name, program, *arguments, **environment):
        path = Path(os.environ.get("GOLDEN_TOOLS", "/nowhere"), program)
        if not path.exists():
            pytest.skip(f"set GOLDEN_TOOLS to a folder that has {program}")
        form = FORMATS[name]
        (tmp_path / form.file_name).write_bytes(form.write(list(filter(form.fits, varied_cases()))))
        (tmp_path / "notes.txt").write_text("FROM THE DISK")
        with ScriptedLLM() as dead_end:  # promptfoo reports that its telemetry is off
            proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), dead_end.url.removesuffix("/v1"))
            base = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "NO_PROXY": "127.0.0.1"}
            done = subprocess.run(
                [path, *arguments],
                cwd=tmp_path,
                env=base | QUIET | proxies | environment,
                capture_output=True,
                text=True,
            )
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads((tmp_path / "out.json").read_text())

    return run


DEEPEVAL = """
import json
from deepeval.dataset import EvaluationDataset
from deepeval.dataset.utils import convert_goldens_to_test_cases
dataset = EvaluationDataset()
dataset.add_goldens_from_json_file("golden.deepeval.json")
assert len(convert_goldens_to_test_cases(dataset.goldens)) == len(dataset.goldens)
json.dump([g.model_dump(mode="json") | {"multimodal": g.multimodal} for g in dataset.goldens], open("out.json", "w"))
"""


def test_deepeval(run):
    goldens = run("deepeval", "deepeval/bin/python", "-c", DEEPEVAL)
    assert [golden["expected_output"] for golden in goldens[:3]] == ["It arrives on Tuesday.", "On Friday.", None]
    assert goldens[0]["retrieval_context"] == ["Orders | parcels arrive on Tuesday.", "Returns are free."]
    assert goldens[0]["expected_tools"][0]["input_parameters"] == {"order": 7}
    assert goldens[0]["additional_metadata"]["golden_id"] == "a-good"
    assert [golden["input"] for golden in goldens[3:-1]] == list(AWKWARD[:-1])
    assert not any(golden["multimodal"] for golden in goldens)


RAGAS = """
import json
from ragas import EvaluationDataset
dataset = EvaluationDataset.from_jsonl("golden.ragas.jsonl")
assert not dataset.is_multi_turn()
json.dump(dataset.to_list(), open("out.json", "w"))
"""


def test_ragas(run):
    samples = run("ragas", "ragas/bin/python", "-c", RAGAS)
    assert [sample.get("reference") for sample in samples[:3]] == ["It arrives on Tuesday.", "On Friday.", None]
    assert len(samples[0]["retrieved_contexts"]) == 2
    assert [sample["user_input"] for sample in samples[3:]] == list(AWKWARD)


EVALS = """
import json, pathlib
from evals.base import RunSpec
from evals.elsuite.basic.match import Match
from evals.record import DummyRecorder

class Echo:
    def __init__(self, prompt, **_):
        self.get_completions = lambda: [prompt[-1]["content"]]

recorder = DummyRecorder(RunSpec([], "golden", "golden", "all", {}, ""), log=False)
samples = str(pathlib.Path("golden.evals.jsonl").resolve())
Match([Echo], samples, eval_registry_path=pathlib.Path(), name="golden.all").run(recorder)
json.dump([event.data["correct"] for event in recorder.get_events("match")], open("out.json", "w"))
"""


def test_openai_evals(run):
    """The model repeats the question, which is the ideal answer of the awkward cases alone."""
    assert sorted(run("openai-evals", "evals/bin/python", "-c", EVALS)) == [False] * 2 + [True] * len(AWKWARD)


@pytest.mark.parametrize("tests", ["file://golden.promptfoo.json", ["file://golden.promptfoo.json"]])
def test_promptfoo(run, tmp_path, tests):
    with ScriptedLLM(lambda _: {"category": "C", "pass": True, "score": 1, "reason": "Scripted."}) as grader:
        provider = {"id": "openai:chat:grader", "config": {"apiBaseUrl": grader.url}}
        config = {"prompts": ["{{input}}"], "providers": ["echo"], "tests": tests}
        (tmp_path / "config.json").write_text(json.dumps(config | {"defaultTest": {"options": {"provider": provider}}}))
        arguments = ("eval", "-c", "config.json", "-o", "out.json", "--no-cache", "--no-write")
        results = run("promptfoo", "promptfoo/node_modules/.bin/promptfoo", *arguments)["results"]["results"]
    outputs = [result["response"]["output"] for result in sorted(results, key=lambda result: result["testIdx"])]
    assert outputs == ["When does my order arrive?"] * 3 + list(AWKWARD)
    graded = [request.user for request in grader.requests]
    assert len(graded) == len(outputs)
    assert all(any(text.count(awkward) == 3 for text in graded) for awkward in AWKWARD)  # question, expected, answer
    assert not any("FROM THE DISK" in text or "Is 49" in text for text in graded)
