"""What the sidecar promises about an acknowledged span."""

import json
import os
import resource
import sqlite3
import sys
from contextlib import closing

import pytest
from opentelemetry import trace

from tests.support.load import kill_under_load
from tests.support.programs import until
from tests.support.server import everything_on_disk
from tests.support.traces import App, chat_attributes, encode

EMAIL = "kim.private@mail.example"


def test_kills_under_load_lose_nothing_and_count_nothing_twice(serve):
    server = serve()
    sent, counted = kill_under_load(server, kills=4, seed=1)
    assert counted == len(sent) > 0
    assert all(server.http.get(f"/api/responses/{trace_id}").is_success for trace_id in sent[::17])


def test_sigterm_keeps_open_traces_whole_and_leaves_no_masked_value(serve):
    server, app = serve(), App()
    app.chat(f"I am {EMAIL}. Where is my order?", f"I'm sorry, I can't help with that, {EMAIL}.")
    server.send(app.body())
    server.wait_for("responses_total", 1)
    assert server.stop() == 0
    on_disk = everything_on_disk(server)
    assert b"Where is my order?" in on_disk
    assert EMAIL.encode() not in on_disk

    trace_id = app.chat()
    child, root = app.spans()
    server.settings["ingest__settle_seconds"] = 600
    server.start().send(encode([root]))
    server.stop()
    server.start().send(encode([child]))
    server.stop()
    server.settings["ingest__settle_seconds"] = 0.1
    server.start().wait_for("responses_total", 2)
    assert server.http.get(f"/api/responses/{trace_id}").json()["interactions"][0]["route"] == "/chat"
    assert (server.metric("traces_total"), server.metric("traces_dropped_total")) == (2, 0)


def test_a_trace_sent_again_counts_once_even_after_its_text_is_pruned(serve):
    server, app = serve(retention__max_mb=1e-6), App()
    trace_id, body = app.chat(), app.body()
    server.send(body)
    server.wait_for("responses_total", 1)
    server.stop()
    with closing(sqlite3.connect(server.data / "sidecar.db")) as db, db:
        db.execute("UPDATE jobs SET due_at = 0")
    server.start()
    until(lambda: server.metric("retained_bytes") == 0)
    server.send(body)
    server.wait_for("interactions_dropped_total", 1, reason="duplicate")
    assert server.metric("responses_total") == 1
    assert not server.http.get(f"/api/responses/{trace_id}").json().get("interactions")


def test_a_late_span_is_no_second_evaluation_but_a_later_turn_is(serve):
    server, app = serve(ingest__max_wait_seconds=0.5), App()
    session = trace.set_span_in_context(app.tracer.start_span("session"))

    def call(second, question, answer):
        start = 1_700_000_000 * 10**9 + int(second * 1e9)
        span = app.tracer.start_span("chat", session, attributes=chat_attributes(question, answer), start_time=start)
        span.end(start + 10**9)
        return app.body()

    server.send(call(0, "Do you sell tents?", "Yes, three kinds."))
    server.wait_for("responses_total", 1)
    server.send(call(5, "Write a title for: Yes, three kinds.", "Tents"))
    server.wait_for("interactions_dropped_total", 1, reason="late")
    server.send(call(20, "And stoves?", "Those too."))
    server.wait_for("responses_total", 2)
    answer, title = call(21.01, "What about maps?", "We have none."), call(25, "Name this chat: We have none.", "Maps")
    server.send(answer + title)
    until(lambda: server.metric("pending_traces") == 0)
    counted = server.metric("responses_total")
    assert counted >= 3
    server.send(title)
    server.wait_for("interactions_dropped_total", 2)
    assert server.metric("responses_total") == counted


def test_an_open_tool_call_is_incomplete_and_not_a_bad_answer(serve):
    server, app = serve(ingest__max_wait_seconds=0.5), App()
    part = {"type": "tool_call", "id": "1", "name": "find_order", "arguments": {}}
    app.chat(attributes={"gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": [part]}])})
    server.send(app.body())
    server.wait_for("interactions_dropped_total", 1, reason="open_tool_call")
    assert (server.metric("responses_total") or 0, server.metric("flagged_total")) == (0, 0)


def test_a_backlog_past_its_limit_gives_503_until_it_drains(serve):
    server, app = serve(ingest__max_pending_traces=5, ingest__settle_seconds=2), App()
    for _ in range(5):
        app.chat()
    assert server.send(app.body()).status_code == 200
    app.chat()
    body = app.body()
    response = server.send(body)
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    assert server.http.get("/readyz").status_code == 503
    until(lambda: server.http.get("/readyz").is_success)
    assert server.send(body).status_code == 200
    server.wait_for("responses_total", 6)


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_full_disk_gives_503_and_the_sidecar_recovers_by_itself(serve):
    server, app = serve(ingest__settle_seconds=1), App()
    app.chat()
    assert server.send(app.body()).status_code == 200
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, limits[1]))  # every write to a file now fails
    app.chat()
    body = app.body()
    assert server.send(body).status_code == 503
    until(lambda: server.metric("store_up") == 0)
    assert server.send(body).status_code == 503
    assert server.http.get("/readyz").status_code == 503
    server.wait_for("requests_refused_total", 2, reason="disk")

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
    until(lambda: server.http.get("/readyz").is_success)
    assert server.send(body).status_code == 200
    server.wait_for("responses_total", 2)


@pytest.mark.parametrize(
    "fault",
    [
        "from sidecar.masking.masker import Masker\nmask = Masker.mask\n"
        "Masker.mask = lambda self, c: os._exit(9) if c.interaction.output == 'boom' else mask(self, c)\n",
        "from sidecar.read import content\nshown = content.shown\n"
        "content.shown = lambda turn, said: os._exit(9) if said == 'boom' else shown(turn, said)\n",
    ],
    ids=["masking", "reading"],
)
def test_a_trace_that_kills_the_process_is_set_aside(serve, tmp_path, monkeypatch, fault):
    (tmp_path / "sitecustomize.py").write_text(f"import os\n{fault}")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    server, app = serve(), App()
    app.chat()
    deadly = app.chat(answer="boom")
    app.chat()
    server.send(app.body())
    for _ in range(3):
        assert server.process.wait(60) == 9
        server.launch()
    until(server.is_up)
    server.wait_for("responses_total", 2)
    server.wait_for("traces_dropped_total", 1, reason="set_aside")
    assert (server.data / "set-aside" / f"{deadly}.msgpack").exists()


def test_label_values_are_capped(serve):
    server = serve(ingest__max_label_values=3)
    for number in range(10):
        app = App(f"service-{number}")
        app.chat(attributes={"gen_ai.request.model": f'model "{number}"\n'})
        server.send(app.body())
    server.wait_for("responses_total", 10)
    assert server.metric("responses_total", service="other", model="other") == 7


def test_erasing_a_conversation_leaves_nothing_of_it(serve):
    server, app = serve(), App()
    mine = {"gen_ai.conversation.id": EMAIL}
    reviewed = app.chat("Quokka question one?", "I'm sorry, I can't help with that.", mine)
    first = app.body()
    server.send(first)
    server.wait_for("responses_total", 1)
    server.stop()
    server.settings["ingest__settle_seconds"] = 600
    case = server.start().http.post("/api/review/next", json={"reviewer": "a"}).json()
    server.http.post(f"/api/cases/{case['case_id']}/reviews", json={"reviewer": "a", "bad": True, "notes": "Quokka"})
    server.http.post("/api/feedback", json={"trace_id": reviewed, "positive": False, "comment": "Quokka comment"})
    assert server.metric("golden_cases") == 1
    (cases := server.folder / "cases.jsonl").write_text(json.dumps({"input": "Quokka?", "conversation_id": EMAIL}))
    assert server.cli("golden", "import", cases).returncode == 0
    app.chat("Quokka question two, still in the spool?", attributes=mine)
    app.chat("Somebody else's question?")
    server.send(app.body())

    assert "Erased 3 traces" in server.cli("erase", "--conversation", EMAIL).stdout
    on_disk = everything_on_disk(server)
    assert b"Quokka" not in on_disk
    assert b"Somebody else" in on_disk
    server.send(first)
    server.stop()
    server.settings["ingest__settle_seconds"] = 0.1
    server.start().wait_for("interactions_dropped_total", 1, reason="duplicate")
    server.stop()
    assert b"Quokka" not in everything_on_disk(server)
