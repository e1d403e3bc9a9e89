"""Erased means gone, and a backup restores."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.llm import ScriptedLLM
from tests.support.programs import until
from tests.support.server import Server, cli, everything_on_disk
from tests.support.traces import App

CONVERSATION = {"gen_ai.conversation.id": "kim.private@mail.example/" + "longer-than-is-kept/" * 12}


def raw_files(server):
    return b"".join(path.read_bytes() for path in server.data.rglob("*") if path.is_file())


def test_what_is_erased_through_one_replica_is_stored_and_judged_by_none(postgres, serve):
    url, app = postgres.new_database(), App()
    with ScriptedLLM() as llm:
        judge = {"judge__model": "judge", "judge__base_url": llm.url, "judge__sample_rate": 1}
        quick, slow = serve(database_url=url, **judge), serve(database_url=url, ingest__settle_seconds=600, **judge)
        spooled = [app.chat("Quokka in the spool?") for _ in range(2)]
        app.chat("Quokka in a conversation?", attributes=CONVERSATION)
        app.chat("Somebody else's question?")
        slow.send(app.body())
        unsent = app.chat("Quokka not yet sent?")
        turn = app.chat("Quokka's next turn?", attributes=CONVERSATION)
        quick.http.post("/api/feedback", json={"trace_id": turn, "positive": False, "comment": "Quokka, early"})

        assert slow.http.delete(f"/api/responses/{spooled[0]}").json()["traces"] == 1
        for trace_id in (spooled[1], unsent):
            assert quick.http.delete(f"/api/responses/{trace_id}").json()["traces"] == 0
        said = quick.cli("erase", "--conversation", *CONVERSATION.values()).stdout
        assert "is dropped" in said and "until it vacuums" in said
        quick.http.post("/api/feedback", json={"trace_id": unsent, "positive": False, "comment": "Quokka, late"})
        quick.send(app.body())
        quick.wait_for("traces_dropped_total", 2, reason="erased")
        slow.wait_for("traces_dropped_total", 3, reason="erased")
        until(lambda: b"Quokka" not in raw_files(slow))
        slow.stop()
        until(lambda: llm.requests)
        assert {request.case["question"] for request in llm.requests} == {"Somebody else's question?"}
        assert quick.http.get("/api/status").json()["funnel"]["checked"] == 1
        assert "Quokka" not in "".join(quick.http.get(f"/api/responses/{id_}").text for id_ in (unsent, turn))


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_erasing_a_user_takes_their_answers_and_cases_and_leaves_those_of_others(serve, request, tmp_path, kind):
    settings = {"database_url": request.getfixturevalue("postgres").new_database()} if kind == "postgres" else {}
    server, app, kim = serve(**settings), App(), "kim@mail.example"
    app.chat("Quokka, labelled?", answer="I'm sorry, I can't help with that.", attributes={"user.id": kim})
    server.send(app.body())
    server.wait_for("responses_total", 1)
    case = server.http.post("/api/review/next", json={"reviewer": "ada"}).json()
    server.http.post(f"/api/cases/{case['case_id']}/reviews", json={"reviewer": "ada", "bad": True})
    app.chat("Quokka again?", attributes={"user.id": kim})
    app.chat("Wombat?", attributes={"user.id": "lee"})
    server.send(app.body())
    server.wait_for("responses_total", 3)
    rows = [
        {"input": "Quokka with no trace?", "user_id": kim},
        {"input": "Quokka whose answer has expired?", "user_id": kim, "trace_id": "ab" * 16},
        {"input": "Wombat with no trace?", "user_id": "lee"},
    ]
    (tmp_path / "set.jsonl").write_text("".join(json.dumps(row | {"output": "Yes."}) + "\n" for row in rows))
    assert "3 added" in server.cli("golden", "import", tmp_path / "set.jsonl").stdout

    assert server.cli("erase", "--user", kim).stdout.startswith("Erased 4 traces.")
    for path in ("/api/answers", "/api/golden"):
        assert "Wombat" in (left := server.http.get(path).text) and "Quokka" not in left
    assert kind == "postgres" or b"Quokka" not in everything_on_disk(server)
    assert "Nothing is stored" in server.cli("erase", "--user", kim).stdout
    assert "Give one of" in server.cli("erase", "--user", kim, "--conversation", "c").stderr


def test_an_erasure_says_that_a_reader_holds_it_up_and_finishes_by_itself(serve):
    server, app = serve(), App()
    trace_id = app.chat()
    server.send(app.body())
    server.wait_for("responses_total", 1)
    server.http.post("/api/feedback", json={"trace_id": trace_id, "positive": False, "comment": "Quokka"})
    with closing(sqlite3.connect(server.data / "sidecar.db")) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM feedback").fetchall()
        erased = server.http.delete(f"/api/responses/{trace_id}").json()
        assert (erased["traces"], erased["wiped"], "still holds" in erased["note"]) == (1, False, True)
        assert "An erasure is not finished" in server.status()
    until(lambda: "An erasure" not in server.status())
    assert b"Quokka" not in everything_on_disk(server)
    again = server.http.delete(f"/api/responses/{trace_id}").json()
    assert again == {"traces": 0, "wiped": True, "note": None, "examples": 0}


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_backup_of_a_running_sidecar_is_private_and_restores(serve, tmp_path, request, kind):
    settings = {"database_url": request.getfixturevalue("postgres").new_database()} if kind == "postgres" else {}
    server, app = serve(**settings), App()
    trace_id, erased = app.chat(answer="I'm sorry, I can't help with that."), app.chat()
    server.send(body := app.body())
    server.wait_for("responses_total", 2)
    server.http.delete(f"/api/responses/{erased}")
    case = server.http.post("/api/review/next", json={"reviewer": "ada"}).json()
    server.http.post(f"/api/cases/{case['case_id']}/reviews", json={"reviewer": "ada", "bad": True})

    restored = Server(tmp_path / "restored")
    restored.data.mkdir()
    command = ("backup", copy := restored.data / "sidecar.db", "--data-dir", server.data)
    assert cli(*command, **settings).returncode == 0
    assert (list(restored.data.iterdir()), copy.stat().st_mode & 0o777) == ([copy], 0o600)
    assert "--force" in cli(*command, **settings).stderr
    try:
        restored.start()
        for path in ("/api/golden", f"/api/responses/{trace_id}"):
            assert restored.http.get(path).json() == server.http.get(path).json()
        app.chat()
        restored.send(body + app.body())
        restored.wait_for("responses_total", 1)
        assert restored.http.get("/api/status").json()["funnel"]["checked"] == 3
        assert not restored.holds(erased)
    finally:
        restored.kill()
