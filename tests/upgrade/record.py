"""Records what a release stores, for the upgrade test. Run it once for each released format:

    python -m tests.upgrade.record PATH/TO/THAT/RELEASE/bin/sidecar tests/fixtures/upgrade/format-N

It uses only the commands and the API, so it needs nothing of that release's code.
"""

import json
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from tests.support import server as servers
from tests.support.llm import ScriptedLLM
from tests.support.postgres import PostgresServer
from tests.support.programs import until
from tests.support.traces import App

JUDGE = {"model": "judge", "criteria": ["accuracy"], "sample_rate": 1, "max_calls_per_hour": 100_000}
SETTINGS = {"drift__frozen_cases": 16, "review__second_review_share": 1, "mapping__slice_by": ["tenant"]}
CONVERSATION = "ada@example.com"  # stored as a hash
ROUTES = (
    *("/api/alarms", "/api/drift", "/api/cases?limit=200", "/api/review/queue", "/api/review/agreement"),
    *("/api/trust", "/api/golden/cases?limit=500&retired=also", "/api/golden/stats", "/api/calibration"),
)
IMPORTED = [
    {"id": "refund", "input": "Can I get a refund?", "output": "Yes, within 30 days.", "label": "good"},
    {
        "input": "退货要多久？",
        "history": [{"role": "user", "content": "你好"}, {"role": "assistant", "content": "您好！"}],
        "contexts": ["退货需要 3 天。"],
        "output": "It is on the moon.",
        "label": "bad",
        "scores": {"accuracy": 1},
        "reviewer": "ana",
        "reference_answer": "3 天。",
        "expected_tools": [{"name": "lookup", "arguments": {"order": 7}}],
    },
]
GATE_APP = 'def answer(question):\n    return "It arrives on Tuesday."\n'


def send(server, version, count, answer):
    app = App(version=version)
    ids = [app.chat(f"Where is order {n}?", answer, {"tenant": f"t{n % 2}"}) for n in range(count)]
    server.send(app.body())
    return ids


def fill(server):
    """Returns some trace ids."""
    http, app = server.http, App()
    traces = [app.chat("Write to ada@example.com", "I can't help with that.", {"session.id": CONVERSATION})]
    server.send(app.body())
    traces += send(server, "1.0.0", 150, "It arrives on Tuesday.")[:2]
    until(lambda: server.metric("drift_armed", signal="judge") == 1)
    server.wait_for("judged_total", 151)
    traces += send(server, "1.1.0", 30, "It is on the moon.")[:2]
    server.wait_for("judged_total", 181)
    until(lambda: [alarm["cause"] for alarm in http.get("/api/alarms").json()] == ["app"])
    http.post("/api/feedback", json={"trace_id": traces[1], "positive": False, "comment": "Too late."})
    for reviewer in ("ana", "ben") * 8:
        case = http.post("/api/review/next", json={"reviewer": reviewer}).json()
        bad = "Tuesday" not in case["output"]
        review = {"reviewer": reviewer, "bad": bad, "scores": {"accuracy": 1 if bad else 5}, "notes": "Seen."}
        http.post(f"/api/cases/{case['case_id']}/reviews", json=review).raise_for_status()
    rows = "\n".join(map(json.dumps, IMPORTED))
    http.post("/api/golden/import", params={"service": "shop"}, content=rows).raise_for_status()
    http.patch("/api/golden/cases/refund", json={"notes": "Edited.", "difficulty": "edge"}).raise_for_status()
    assert server.cli("calibrate").returncode == 0
    time.sleep(5)  # the drift test of the checks runs every few seconds
    return traces


def record(folder, llm, **settings):
    judge = JUDGE | {"base_url": llm.url}
    server = servers.Server(folder, judge=judge, **SETTINGS, **settings).start()
    traces = fill(server)
    cases = [case["case_id"] for case in server.http.get("/api/cases?limit=200").json()["cases"]]
    routes = [*ROUTES, *(f"/api/responses/{id_}" for id_ in traces), *(f"/api/cases/{id_}" for id_ in cases)]
    replies = {route: server.http.get(route).json() for route in routes}
    for form in ("jsonl", "csv"):
        server.cli("golden", "export", "--output", folder / f"golden.{form}")
    (folder / "app.py").write_text(GATE_APP)
    servers.cli("gate", "run", "golden.jsonl", "--app", "app.py:answer", "-o", "run.json", cwd=folder, judge=judge)
    funnel = server.http.get("/api/status").json()["funnel"]
    server.stop()
    server.settings["ingest__settle_seconds"] = 600
    spooled = send(server.start(), "1.1.0", 3, "It was still in the spool.")
    server.kill()
    facts = {"made_at": time.time(), "replies": replies, "funnel": funnel, "spooled": spooled}
    (folder / "expected.json").write_text(json.dumps(facts))
    (folder / "log").unlink()


def main(program, target):
    servers.SIDECAR = program
    postgres = PostgresServer()
    script = lambda request: request.verdict(5 if "Tuesday" in request.case["answer"] else 1)  # noqa: E731
    target.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, ScriptedLLM(script) as llm:
        record(Path(scratch, "sqlite"), llm)
        record(Path(scratch, "postgres"), llm, database_url=(url := postgres.new_database()))
        dump = Path(scratch, "postgres", "dump.sql")
        subprocess.run([postgres.bin / "pg_dump", "--no-owner", "--inserts", "--file", dump, url], check=True)
        for store in ("sqlite", "postgres"):
            with tarfile.open(target / f"{store}.tar.xz", "w:xz") as archive:
                archive.add(Path(scratch, store), ".", filter=lambda one: None if "__pycache__" in one.name else one)
    postgres.remove()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
