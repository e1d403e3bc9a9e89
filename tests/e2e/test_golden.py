import json

from tests.support.golden import jsonl, labelled_rows, marks
from tests.support.llm import ScriptedLLM
from tests.support.server import cli
from tests.support.traces import App


def test_from_a_flagged_answer_to_an_export_and_back(serve, tmp_path):
    sidecar, app = serve(), App()
    trace_id = app.chat("I am al@example.com. Where is my order?", "")
    sidecar.send(app.body())
    sidecar.wait_for("flagged_total", 1)
    get = sidecar.http.get
    assert get("/api/golden").text == ""
    (waiting,) = map(json.loads, get("/api/golden?unreviewed=also").text.splitlines())
    assert (waiting["source"], waiting["flagged_by"], waiting["label"]) == ("unreviewed", ["empty"], None)

    case_id = sidecar.http.post("/api/review/next", json={"reviewer": "ana"}).json()["case_id"]
    review = {"reviewer": "ana", "bad": True, "reference_answer": "It is on its way."}
    sidecar.http.post(f"/api/cases/{case_id}/reviews", json=review).raise_for_status()
    file = tmp_path / "golden.jsonl"
    assert "Cases exported: 1." in sidecar.cli("golden", "export", "--output", file).stderr
    row = json.loads(file.read_text())
    assert (row["trace_id"], row["label"], row["reference_answer"]) == (trace_id, "bad", "It is on its way.")
    assert row["input"] == "I am [EMAIL_1]. Where is my order?"
    assert sidecar.metric("golden_cases", service="shop") == 1
    today = row["created_at"][:10]
    assert get("/api/golden", params={"since": today, "until": today, "category": ""}).content == file.read_bytes()

    with file.open("a") as more:
        more.write('{"id": "faq/1", "question": "Do you ship to Lund?", "colour": "red"}\n')
    assert sidecar.cli("golden", "import", file).stdout.startswith("1 added, 0 updated, 1 unchanged.")
    assert "Add 198 more" in sidecar.cli("golden", "stats").stdout
    assert get("/api/golden?format=openai-evals").headers["X-Golden-Left-Out"].startswith("1,")
    page = get("/api/golden/cases?search=lund").json()
    assert (page["total"], page["cases"][0]["id"], page["cases"][0]["retired"]) == (1, "faq/1", False)
    assert sidecar.http.patch("/api/golden/cases/faq/1", json={"retired": True}).json()["retired"]
    assert [get(f"/api/golden/cases?retired={which}").json()["total"] for which in ("no", "only", "also")] == [1, 1, 2]

    (sheet := tmp_path / "fixes.csv").write_text("id,reference,retired\nfaq/1,Yes.,no\n")
    assert "faq/1: retired: True, from 'someone'" in sidecar.cli("golden", "import", sheet, "--dry-run").stdout
    batch = sidecar.http.post("/api/golden/import?name=a.csv&reviewer=Ben", content=sheet.read_bytes()).json()["batch"]
    assert sidecar.http.post("/api/golden/bulk", json={"action": "delete", "matching": 1}).status_code == 409
    assert sidecar.cli("golden", "undo", batch).stdout.startswith("0 removed, 1 restored")
    undo, imported, *_ = get("/api/golden/history/faq/1").json()
    assert (imported["who"], undo["after"]) == ("ben", {"reference_answer": None, "retired": True})

    before = file.read_bytes()
    failed = sidecar.cli("golden", "export", "--format", "xml", "--output", file)
    assert (failed.returncode, "The formats are" in failed.stderr, file.read_bytes()) == (2, True, before)
    assert get("/api/golden/cases/nothing").status_code == 404
    assert get("/api/golden?since=March").status_code == 400
    assert sidecar.http.patch("/api/golden/cases/faq/1", content=b"[").status_code == 400
    assert [sidecar.http.delete("/api/golden/cases/faq/1").status_code for _ in range(2)] == [204, 404]


def test_calibrate_in_the_sidecar_on_a_file_and_against_a_candidate(serve, tmp_path):
    file = tmp_path / "labelled.jsonl"
    file.write_bytes(jsonl(*labelled_rows(2, 8)).read())
    with ScriptedLLM(lambda request: marks(2 if request.body["model"] == "new" else 4)(request)) as llm:
        judge = {"judge__model": "old", "judge__base_url": llm.url}
        alone = cli("calibrate", file, "--json", cwd=tmp_path, **judge)
        assert json.loads(alone.stdout)["overall"]["confusion"]["bad_passed"] == 8

        sidecar = serve(**judge)
        sidecar.http.post("/api/golden/import", content=file.read_bytes()).raise_for_status()
        done = sidecar.cli("calibrate")
        assert (done.returncode, "100.0% (8 of 8;" in done.stdout) == (0, True)
        assert sidecar.metric("golden_miss_ratio") == 1
        assert sidecar.metric("judge_calls_total", purpose="calibration") >= 10
        assert not sidecar.metric("judged_total")
        assert sidecar.http.get("/api/calibration").json()["report"]["judged"] == 10

        compared = cli("calibrate", "--candidate-model", "new", "--url", sidecar.url, cwd=tmp_path, **judge)
        assert compared.stdout.endswith("Result for the candidate: better\n")
        assert sidecar.metric("golden_miss_ratio") == 1
