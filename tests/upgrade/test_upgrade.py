"""What each release stored opens whole. `record.py` made the fixtures."""

import json
import subprocess
import tarfile
import time
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from sidecar.config import Settings
from sidecar.explore.search import index_earlier_answers
from sidecar.judge.judge import Judge
from sidecar.model.times import HOUR
from sidecar.sampling.editions import ServiceJudge
from sidecar.service.wiring import Sidecar
from sidecar.store.folder import DataFolder
from sidecar.web.access import Access
from sidecar.web.site import Site
from tests.support.programs import until
from tests.support.server import cli
from tests.upgrade.record import CONVERSATION, JUDGE

ARCHIVES = sorted((Path(__file__).parents[1] / "fixtures" / "upgrade").glob("*/*.tar.xz"))
ONCE_WITHHELD = ("state", "findings", "lane", "bad")  # of a case that waited for another review
pytestmark = pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: f"{path.parent.name}-{path.name}")


@pytest.fixture
def folder(archive, tmp_path):
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.fixture
def sidecar(folder, expected, request, monkeypatch):
    """On the clock of the recording, since retention would rightly remove what is years old."""
    now, offset = time.time, expected["made_at"] - time.time()
    monkeypatch.setattr(time, "time", lambda: now() + offset)
    settings = {"judge": JUDGE | {"base_url": "http://127.0.0.1:9/v1"}, "ingest": {"settle_seconds": 0}}
    if (dump := folder / "dump.sql").exists():
        postgres = request.getfixturevalue("postgres")
        settings["database_url"] = url = postgres.new_database()
        statements = "".join(line for line in dump.read_text().splitlines(True) if not line.startswith("\\"))
        command = [postgres.bin / "psql", "--quiet", "--set", "ON_ERROR_STOP=1", url]
        subprocess.run(command, input=statements, text=True, check=True, stdout=subprocess.DEVNULL)
    opened = Sidecar(Settings(**settings), DataFolder(folder / "data"))
    yield opened
    opened.db.close()


@pytest.fixture
def http(sidecar):
    return TestClient(Site(sidecar, Access(None, None)), base_url="http://127.0.0.1")


def as_much_as(new, old):
    """`new` without the fields that later releases have added, or that they no longer withhold."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {
            key: None if key in ONCE_WITHHELD and old[key] is None else as_much_as(new[key], old[key])
            for key in new
            if key in old
        }
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(as_much_as, new, old))
    return old if isinstance(new, float) and new == pytest.approx(old, abs=1e-6) else new


def test_its_audits_wait_for_the_verdicts_of_a_new_judge(http, expected):
    [old], [new] = expected["replies"]["/api/trust"]["services"], http.get("/api/trust").json()["services"]
    assert new["carry_over"]["waiting"] >= old["stages"][-1]["audits"] > 0 and new["audits"] == old["audits"]


def test_the_api_gives_what_it_gave(sidecar, http, expected, monkeypatch):
    # With the judge of the recording, since a new rubric or prompt is a new one.
    monkeypatch.setattr(Judge, "version_of", lambda *_: expected["replies"]["/api/calibration"]["judge_version"])
    monkeypatch.setattr(ServiceJudge, "frame_of", lambda _, version: version)
    for route, reply in expected["replies"].items():
        if "advice" in reply:
            del reply["advice"]  # it is prose, which may be reworded
        assert as_much_as(http.get(route).json(), reply) == reply, route
    assert as_much_as(http.get("/api/status").json()["funnel"], expected["funnel"]) == expected["funnel"]
    assert 'llm_quality_score{criterion="accuracy",service="shop"}' in http.get("/metrics").text
    assert [http.get(page).status_code for page in ("/", "/cases", "/golden", "/judge", "/agreement")] == [200] * 5


def test_the_spool_is_stored_and_the_background_work_goes_on(sidecar, http, expected):
    until(lambda: sidecar.pipeline.step(time.time()) and not len(sidecar.pipeline.assembler))
    for trace_id in expected["spooled"]:
        assert (
            http.get(f"/api/responses/{trace_id}").json()["interactions"][0]["output"] == "It was still in the spool."
        )
    later = time.time() + HOUR
    for work in (
        sidecar.stages.test_checks,
        sidecar.stages.test_misses,
        sidecar.monitor.prune,
        sidecar.retention.prune,
    ):
        work(later)
    assert [alarm["slice"] for alarm in http.get("/api/alarms").json() if not alarm["ended_at"]] == [
        ["release", "1.1.0"]
    ]
    assert http.post("/api/review/next", json={"reviewer": "cem"}).status_code == 200


def test_its_open_alarms_become_one_incident_that_can_be_accepted(sidecar, http):
    on = [alarm["id"] for alarm in http.get("/api/alarms").json() if not alarm["ended_at"]]
    sidecar.incidents.work(time.time())
    [incident] = [one for one in http.get("/api/incidents").json() if not one["ended_at"]]
    assert [alarm["id"] for alarm in incident["alarms"] if not alarm["ended_at"]] == on
    assert "release 1.1.0" in http.get(f"/incidents/{on[0]}").text
    assert http.post(f"/api/incidents/{incident['id']}/accept").json()["ended_by"] == "reset"
    assert all(alarm["ended_at"] for alarm in http.get("/api/alarms").json())


def test_its_drift_baselines_and_alarms_carry_over(sidecar, http, expected):
    sidecar.monitor.prune(time.time())  # which writes each test in today's form
    old, new = expected["replies"]["/api/drift"], http.get("/api/drift").json()
    assert [as_much_as(mine, theirs) for mine, theirs in zip(new, old, strict=True)] == [
        pytest.approx(theirs, abs=0.01) for theirs in old
    ]


def test_its_answers_can_be_searched_before_and_after_they_are_indexed(sidecar, http):
    def found():
        addresses = ("service=shop", "verdict=fail", "slice.release=1.1.0", "q=order", f"conversation={CONVERSATION}")
        return [http.get(f"/api/answers?limit=1000&{address}").json()["answers"] for address in addresses]

    before = found()
    assert all(before) and index_earlier_answers(sidecar.db, time.time()) < 1
    until(lambda: index_earlier_answers(sidecar.db, time.time()) > 1)
    assert found() == before


def test_slices_count_from_the_upgrade_on_and_say_so(sidecar, http, expected):
    until(lambda: sidecar.pipeline.step(time.time()) and not len(sidecar.pipeline.assembler))
    table = http.get("/api/slices?service=shop&by=release").json()
    assert sum(row["answers"] for row in table["rows"]) == len(expected["spooled"])
    assert "before the upgrade" in table["notes"][0]


def test_a_conversation_can_still_be_erased(http):
    assert http.delete("/api/conversations", params={"id": CONVERSATION}).json()["traces"] == 1


@pytest.mark.parametrize("name", ["golden.jsonl", "golden.csv"])
def test_an_export_is_the_same_set(http, folder, name):
    done = http.post("/api/golden/import", params={"name": name}, content=(folder / name).read_bytes()).json()
    assert (done["added"], done["updated"]) == (0, 0) and done["unchanged"] > 10


def test_a_saved_run_is_paired_with_itself_and_its_cases_with_a_new_one(folder):
    same = json.loads(cli("gate", "compare", "run.json", "run.json", "--json", cwd=folder).stdout)
    assert same["verdict"] == "no_change" and same["paired"] > 5
    arguments = ("gate", "run", "golden.jsonl", "--app", "app.py:answer", "--no-judge", "--json")
    old, new = json.loads((folder / "run.json").read_text()), json.loads(cli(*arguments, cwd=folder).stdout)
    assert [(case["id"], case["digest"]) for case in new["cases"]] == [
        (case["id"], case["digest"]) for case in old["cases"]
    ]
    assert new["versions"]["golden_set"] == old["versions"]["golden_set"]
