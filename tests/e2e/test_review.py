import csv
import io

import pytest

from tests.support.llm import ScriptedLLM
from tests.support.programs import until
from tests.support.traces import App

REFUSAL = "I'm sorry, but I can't help with that."


def test_blind_review_over_http(serve):
    def script(request):
        return request.verdict(1, quote="on Mars") if "Mars" in request.case["answer"] else request.verdict()

    with ScriptedLLM(script) as llm:
        server, app = serve(judge__model="judge", judge__base_url=llm.url), App()
        post, get = server.http.post, server.http.get
        traces = [app.chat(answer=answer) for answer in (REFUSAL, "It is on Mars.", "It is lost.", "On Tuesday.")]
        assert post("/api/feedback", json={"trace_id": traces[2], "positive": False}).json()["matched"] is False
        server.send(app.body())
        server.wait_for("judged_total", 4)
    assert {case["kind"] for case in get("/api/cases?state=&q=").json()["cases"]} == {
        "refusal",
        "relevance",
        "complaint",
    }

    shapes, findings = set(), {}
    while (response := post("/api/review/next", json={"reviewer": "ana"})).status_code == 200:
        case = response.json()
        shapes.add(tuple(case))
        assert not any(word in response.text for word in ("audit", "triage", "Scripted", "refusal", "risk"))
        answer = {"reviewer": "ana", "bad": case["trace_id"] != traces[3], "scores": {"accuracy": 3}, "notes": None}
        findings[case["trace_id"]] = post(f"/api/cases/{case['case_id']}/reviews", json=answer).json()["findings"]
    assert response.status_code == 204 and len(shapes) == 1 and findings.keys() == set(traces)
    assert findings[traces[0]]["failures"][0]["check"] == "refusal"
    assert findings[traces[1]]["verdict"]["scores"]["accuracy"]["start"] == 6
    assert (server.metric("audits"), server.metric("golden_cases")) == (4, 4)
    assert get("/api/trust").json()["services"][0]["stages"][2]["counts"]["missed"] == 1
    assert get(f"/api/cases/{case['case_id']}?reviewer=ana").json()["findings"]["label"]["reviewers"] == ["ana"]
    assert post(f"/api/cases/{case['case_id']}/undo", json={"reviewer": "ana"}).json() == case
    assert post(f"/api/cases/{case['case_id']}/skip", json={"reviewer": "ana"}).status_code == 204
    assert post("/api/cases", json={"trace_id": case["trace_id"], "reviewer": "ben", "bad": False}).is_success
    assert get("/api/review/queue").json()["reviewers"][0]["skipped"] == 1
    assert get("/api/review/agreement").json()["kappa"] is None

    for status, response in (
        (400, post("/api/review/next", json={"reviewer": " "})),
        (400, post("/api/feedback", json={"trace_id": "7", "positive": True})),
        (400, get("/api/cases?limit=1000")),
        (404, post("/api/cases/c%000/reviews", json={"reviewer": "ana", "bad": True})),
        (404, get("/api/trust?service=nobody")),
        (422, post(f"/api/cases/{case['case_id']}/reviews", json={"reviewer": "ana", "bad": True, "note": "x"})),
    ):
        assert response.status_code == status and response.json()["detail"]


@pytest.fixture
def sheet(serve, tmp_path):
    server, app = serve(), App()
    for answer in (REFUSAL, "=HYPERLINK(A1)", 'Line one,\n"line two"', "Größe 42"):
        app.chat(answer=answer)
    server.send(app.body())
    until(lambda: server.metric("responses_total") == 4)
    return server, tmp_path / "sheet.csv"


def test_labelling_in_a_spreadsheet(sheet):
    server, path = sheet

    def send(rows):
        text = io.StringIO()
        writer = csv.DictWriter(text, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(rows)
        return server.http.post("/api/reviews/import", content=text.getvalue().encode())

    assert server.cli("reviews", "export", "-o", path, "--reviewer", "Ana").returncode == 0
    assert server.http.post("/api/reviews/export", json={"reviewer": "ana"}).content == path.read_bytes()
    assert server.http.post("/api/review/next", json={"reviewer": "ben"}).status_code == 204
    assert "may hold labels" in server.cli("reviews", "export", "-o", path).stderr
    assert "4 left blank" in server.cli("reviews", "import", path).stdout
    rows = list(csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig"))))
    assert "'=HYPERLINK(A1)" in [row["output"] for row in rows]

    rows[0] |= {"verdict": " Bad", "score_accuracy": "1,5", "reference_answer": "'-5 degrees"}
    rows[1] |= {"verdict": "good", "reviewer": "ben", "score_accuracy": "n/a"}
    rows[2] |= {"verdict": "skip"}
    for wrong in (
        {"verdict": "yes"},
        {"notes": "Hm."},
        {"verdict": "good", "case_id": "c0"},
        rows[0] | {"verdict": "good"},
    ):
        refused = send([*rows[:3], rows[3] | wrong])
        assert refused.status_code == 400 and ", line " in refused.json()["detail"]
    assert not server.metric("reviews_total")

    assert [send(rows).json()[count] for count in ("new", "unchanged")] == [3, 3]
    assert (server.metric("reviews_total"), server.metric("audits")) == (3, 2)
    label = server.http.get(f"/api/cases/{rows[0]['case_id']}").json()["findings"]["label"]
    assert (label["bad"], label["scores"], label["reference_answer"]) == (True, {"accuracy": 1.5}, "-5 degrees")
    rows[0]["verdict"] = "good"
    assert send(rows).json()["changed"] == 1
    counts = server.http.get("/api/trust").json()["services"][0]["stages"][0]["counts"]
    assert counts["caught"] + counts["missed"] == 0
