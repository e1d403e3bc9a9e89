"""From a miss on the page to the same judge in CI."""

import json

from playwright.sync_api import expect

from sidecar.judge.rubrics import BUILT_IN
from tests.support.golden import jsonl, labelled_rows, learns
from tests.support.llm import ScriptedLLM
from tests.support.server import cli
from tests.support.traces import App


def test_a_miss_is_taught_tried_adopted_copied_and_taken_back(serve, visit, tmp_path):
    with ScriptedLLM(learns) as llm:
        judge = {"judge__model": "judge", "judge__base_url": llm.url}
        server = serve(**judge, judge__sample_rate=1, calibration__defects_per_kind=0)
        rows = [row | {"service": "shop"} for row in labelled_rows(4, 4)]
        server.http.post("/api/golden/import?name=set.jsonl", content=jsonl(*rows).read())
        page = visit(server, "/judge")
        page.get_by_role("button", name="Run calibration").click()
        page.get_by_role("link", name="Teach the judge").first.click()
        page.get_by_label("Why is this answer bad?").fill("It shouts <b>WRONG</b>.")
        page.get_by_role("button", name="Propose this example").click()
        page.get_by_role("button", name="Try on 7 labelled cases").click()
        expect(page.locator("#newly-right li")).to_have_count(3)
        expect(page.locator("#newly-wrong li")).to_have_count(1)
        page.get_by_role("button", name="Adopt").click()
        expect(page.locator("#adopted")).to_contain_text("It shouts <b>WRONG</b>.")

        app = App()
        app.chat(answer="WRONG again.")
        server.send(app.body())
        server.wait_for("judge_failed_cases_total", 1)
        assert server.metric("score", criterion="accuracy") == 1

        assert "Wrote 1 example" in server.cli("rubrics", "copy", tmp_path / "rubrics").stdout
        (tmp_path / "set.jsonl").write_bytes(jsonl(*labelled_rows(1, 0)).read())
        (tmp_path / "app.py").write_text("def answer(question):\n    return 'WRONG'\n")
        gate = ("gate", "run", "set.jsonl", "--app", "app:answer", "-o", "run.json")
        assert "name no service" in cli(*gate, cwd=tmp_path, judge__rubrics_dir="rubrics", **judge).stderr
        ran = cli(*gate, "--service", "shop", cwd=tmp_path, judge__rubrics_dir="rubrics", **judge)
        assert ran.returncode == 1, ran.stderr
        in_use = server.http.get("/api/judge/examples?service=shop").json()["version"]
        assert json.loads((tmp_path / "run.json").read_text())["versions"]["judge"] == in_use
        compared = cli(
            "calibrate", "--candidate-model", "other", "--json", "--max-cases", 2, "--url", server.url, **judge
        )
        assert json.loads(compared.stdout)["current"]["services"]["shop"]["judge_version"] == in_use

        page.get_by_role("button", name="Go back one step").click()
        expect(page.locator("#adopted")).to_contain_text("has no examples")
        assert server.metric("score", criterion="accuracy") is None
        server.cli("rubrics", "copy", tmp_path / "rubrics")
        assert not (tmp_path / "rubrics/examples.jsonl").exists()


def test_erasing_an_example_says_that_the_judge_changes(serve):
    with ScriptedLLM(learns) as llm:
        server = serve(judge__model="judge", judge__base_url=llm.url)
        [row] = [row | {"id": "one", "service": "shop", "trace_id": "a" * 32} for row in labelled_rows(0, 1)]
        server.http.post("/api/golden/import?name=set.jsonl", content=jsonl(row).read())
        server.http.post("/api/judge/examples", json={"case_id": "one", "reason": "It shouts.", "reviewer": "ana"})
        server.http.post("/api/judge/adopt", json={"service": "shop", "reviewer": "ana"}).raise_for_status()
        assert "The judge lost 1 example, so it has a new version" in server.cli("erase", "--trace", "a" * 32).stdout
        assert "The judge" not in server.cli("erase", "--trace", "a" * 32).stdout


def test_the_rubrics_of_overrides_are_copied_into_subfolders(serve, tmp_path):
    usual, copy = tmp_path / "usual", tmp_path / "copy"
    folders = usual / "desk", tmp_path / "legal"
    for folder in folders:
        folder.mkdir(parents=True)
        (folder / "accuracy.toml").write_text(f"# {folder.name}\n{(BUILT_IN / 'accuracy.toml').read_text()}")
    overrides = [{"service": folder.name, "rubrics_dir": str(folder)} for folder in folders]
    said = serve(judge__rubrics_dir=usual, judge__overrides=overrides).cli("rubrics", "copy", copy).stdout
    [legal] = copy.rglob("legal")
    for folder in (copy / "desk", legal):
        assert (folder / "accuracy.toml").read_text().startswith(f"# {folder.name}\n")
        assert f"The rubrics of an override are in {folder}." in said
