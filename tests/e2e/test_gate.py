"""The gate through its commands: from production to a blocked release, and the examples in the docs."""

import json
import random
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import yaml

from sidecar.demo import shop
from sidecar.demo.standin import MODEL, stand_in_judge
from tests.gate.test_simulate import user_and_judge
from tests.support.llm import ScriptedLLM
from tests.support.programs import until
from tests.support.server import SIDECAR, cli, environment

DOCS = Path(__file__).parents[2] / "docs" / "guide"

# Instrumented as in production, and still exporting there. Its title call loses the context on a thread.
APP = """
import threading
from openai import OpenAI
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
OpenAIInstrumentor().instrument()
client = OpenAI(base_url={url!r}, api_key="unused")

def ask(text):
    messages = [dict(role="system", content="Be brief."), dict(role="user", content=text)]
    return client.chat.completions.create(model="shop-model", messages=messages)

def answer(question):
    print("The app's own noise.")
    title = threading.Thread(target=ask, args=["Write a title."])
    title.start()
    title.join()
    return ask(question)
"""


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def test_the_bad_release_is_caught_reviewed_exported_and_then_blocked(serve, tmp_path):
    with stand_in_judge() as url:
        judge = {"judge__model": MODEL, "judge__base_url": url}
        server, rng = serve(judge__sample_rate=1, judge__max_calls_per_hour=10**7, **judge), random.Random(1)
        with closing(shop.Assistant(shop.BAD_RELEASE, server.url, None, rng)) as assistant:
            for _ in range(60):
                assistant.handle(shop.ask(rng))
        server.wait_for("judged_total", 60)
        while (response := server.http.post("/api/review/next", json={"reviewer": "ada"})).status_code == 200:
            case = response.json()
            [article] = case["contexts"]
            bad = not (article.startswith(case["output"]) and case["output"].endswith("."))
            review = {"reviewer": "ada", "bad": bad, "reference_answer": article}
            assert server.http.post(f"/api/cases/{case['case_id']}/reviews", json=review).is_success
        assert server.cli("golden", "export", "-o", tmp_path / "golden.jsonl").returncode == 0
        server.stop()

        def gate(release):
            app = f"sidecar.demo.replay:{release}"
            return cli("gate", "run", "golden.jsonl", "--app", app, "-o", f"{release}.json", cwd=tmp_path, **judge)

        bad, good = gate("bad"), gate("good")
    assert (bad.returncode, good.returncode) == (1, 0), bad.stdout + good.stdout
    saved = json.loads((tmp_path / "bad.json").read_text())
    assert len(saved["cases"]) >= 15
    assert (saved["versions"]["app"], saved["versions"]["judge_model"]) == (shop.BAD_RELEASE, MODEL)
    comparison = cli("gate", "compare", "good.json", "bad.json", cwd=tmp_path)
    assert (comparison.returncode, comparison.stdout.splitlines()[-1][:11]) == (1, "REGRESSION.")


def test_gate_traffic_is_captured_and_is_not_production_traffic(serve, tmp_path):
    server = serve()
    (tmp_path / "golden.csv").write_text("question,expected\nDo you sell tents?,Yes.\n")
    otel = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": server.url,
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "EVENT_ONLY",
    }
    with ScriptedLLM(lambda request: "Yes, in three sizes.") as model, ScriptedLLM() as llm:
        (tmp_path / "app.py").write_text(APP.format(url=model.url))
        result = subprocess.run(
            [SIDECAR, "gate", "run", "golden.csv", "--app", "app.py:answer", "--json"],
            env=environment(judge__model="judge", judge__base_url=llm.url) | otel,
            cwd=tmp_path,
            capture_output=True,
        )
    run = json.loads(result.stdout)
    assert (result.returncode, run["cases"][0]["attempts"][0]["seen"]["system_prompt"]) == (0, "Be brief.")
    assert run["versions"]["prompt"]
    assert [json.loads(path.read_text()) for path in (tmp_path / "gate-runs").iterdir()] == [run]
    until(lambda: server.metric("traces_dropped_total", reason="own_traffic") == 2)
    assert not server.metric("responses_total")


def test_exit_codes_of_a_hung_app_an_empty_set_and_no_judge(tmp_path):
    (tmp_path / "app.py").write_text(
        "import time, concurrent.futures as f\n"
        "def answer(question): return f.ThreadPoolExecutor().submit(time.sleep, 600).result()"
    )
    (tmp_path / "one.jsonl").write_text('{"input": "Hello?"}')
    (tmp_path / "none.jsonl").write_text("")

    def gate(*arguments):
        return cli("gate", "run", "--app", "app:answer", *arguments, cwd=tmp_path).returncode

    assert gate("one.jsonl", "--no-judge", "--timeout", 0.1) == 1
    assert gate("none.jsonl", "--no-judge") == 3
    assert gate("one.jsonl") == 2
    assert gate("one.jsonl", "--no-judge", "-o", "one.jsonl") == 2


def test_the_examples_in_the_docs(tmp_path):
    (tmp_path / "app.py").write_text("def answer(question, history): return 'Refunded.'")
    (tmp_path / "golden.jsonl").write_text('{"input": "Refund it.", "reference_answer": "Refunded."}')
    (tmp_path / "test_example.py").write_text(example("gate.md", "python"))
    steps = [step.get("run", "") for step in yaml.safe_load(example("gate.md", "yaml"))["jobs"]["gate"]["steps"]]
    run, compare, summary = [step for step in steps if "reports/" in step]
    script = [f"{sys.executable} -m pytest -q", run, "cp reports/run.json gate-base.json", compare, summary]
    with ScriptedLLM(user_and_judge) as llm:
        env = environment(judge__model="judge", judge__base_url=llm.url)
        env |= {"PATH": f"{Path(SIDECAR).parent}:{env['PATH']}", "GITHUB_SHA": "abc", "GITHUB_STEP_SUMMARY": "summary"}
        result = subprocess.run(["sh", "-ec", "\n".join(script)], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "1 passed" in result.stdout
    assert re.findall("^## (.*)", (tmp_path / "summary").read_text(), re.MULTILINE) == [
        "Comparison: no change",
        "Release gate: pass",
    ]
    assert ElementTree.parse(tmp_path / "reports/run.xml").find("testsuite").get("tests") == "2"
