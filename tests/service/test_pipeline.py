"""A whole sidecar in this process, whose background work the tests run by hand."""

import gzip
import socket
import time
import zlib

import pytest
import zstandard
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from starlette.testclient import TestClient

from sidecar.config import Settings
from sidecar.read import content
from sidecar.receive import http as otlp_http
from sidecar.receive.listener import Listener, listen
from sidecar.service import pipeline
from sidecar.service.wiring import Sidecar
from sidecar.store import drift
from sidecar.store.database import StoreUnavailableError
from sidecar.store.folder import DataFolder
from sidecar.web.access import Access
from sidecar.web.site import Site
from tests.support.traces import App


@pytest.fixture
def sidecar(tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "_RETRY_SECONDS", 0)
    opened = Sidecar(Settings(ingest={"settle_seconds": 0, "max_body_mb": 4}), DataFolder(tmp_path))
    opened.http = TestClient(Site(opened, Access(None, None)), base_url="http://127.0.0.1")
    yield opened
    opened.db.close()


def post(sidecar, body, encoding="identity", signal="traces"):
    headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": encoding}
    return sidecar.http.post(f"/v1/{signal}", content=body, headers=headers).status_code


def settle(sidecar):
    """The answers stored, the traces that wait, and the losses."""
    for _ in range(3):
        sidecar.pipeline.step(time.time())
    status = sidecar.health.status()
    return status.funnel["checked"], status.pending_traces, {drop.reason: drop.count for drop in status.drops}


def refuse(sidecar, trace_ids):
    with sidecar.db.write() as tx:
        tx.run("DROP TRIGGER IF EXISTS refuse")
        when = f"new.trace_id IN ({', '.join(map(repr, trace_ids))})"
        tx.run(f"CREATE TRIGGER refuse BEFORE INSERT ON interactions WHEN {when} BEGIN SELECT RAISE(ABORT, 'no'); END")


def test_a_trace_is_blamed_only_if_it_alone_fails_while_others_succeed(sidecar):
    app = App()
    refuse(sidecar, [app.chat()])
    post(sidecar, app.body())
    assert settle(sidecar) == (0, 1, {})
    assert "refuses traces" in sidecar.health.status().notices[0].text
    app.chat()
    post(sidecar, app.body())
    assert settle(sidecar) == (1, 0, {"set_aside": 1, "no_judge": 1})
    assert "llm_quality_store_up 1" in sidecar.http.get("/metrics").text

    refuse(sidecar, [app.chat() for _ in range(40)][::2])
    post(sidecar, app.body())
    assert settle(sidecar) == (21, 20, {"set_aside": 1, "no_judge": 21})
    assert "llm_quality_store_up 0" in sidecar.http.get("/metrics").text
    refuse(sidecar, [])
    assert settle(sidecar) == (41, 0, {"set_aside": 1, "no_judge": 41})


def test_a_trace_that_breaks_the_reader_leaves_its_batch_alone(sidecar, tmp_path, monkeypatch):
    monkeypatch.setattr(content, "shown", lambda turn, said: {"fine": said}[said])
    app = App()
    _, broken, _ = (app.chat(answer=answer) for answer in ("fine", "boom", "fine"))
    post(sidecar, app.body())
    assert settle(sidecar) == (2, 0, {"set_aside": 1, "no_judge": 2})
    assert (tmp_path / "set-aside" / f"{broken}.msgpack").exists()


def test_a_frame_that_is_damaged_while_it_waits_is_counted_and_not_read(sidecar, tmp_path):
    app = App()
    app.chat(answer="Tuesday"), app.chat(answer="Friday")
    post(sidecar, app.body())
    [path] = (tmp_path / "spool").iterdir()
    path.write_bytes(path.read_bytes().replace(b"Friday", b"Sunday"))
    assert settle(sidecar) == (1, 0, {"spool_damaged": 2, "no_judge": 1})


def test_check_results_that_wait_for_their_drift_test_outlast_an_outage(sidecar):
    app = App()
    for number in range(30):
        app.chat(f"Question {number}?")
    post(sidecar, app.body())
    settle(sidecar)
    with sidecar.db.write() as tx:
        tx.run("ALTER TABLE drift_watches RENAME TO away")
    with pytest.raises(StoreUnavailableError):
        sidecar.stages.test_checks(time.time())
    with sidecar.db.write() as tx:
        tx.run("ALTER TABLE away RENAME TO drift_watches")
    for _ in range(2):
        sidecar.stages.test_checks(time.time())
    with sidecar.db.read() as tx:
        assert [state.samples for state in drift.states(tx) if state.name == "empty"] == [30]


def test_the_compressions_of_a_collector_are_read_whole_or_refused(sidecar):
    app = App()
    for encoding, pack in (("zstd", zstandard.compress), ("zlib", zlib.compress), ("gzip", gzip.compress)):
        app.chat()
        body = pack(app.body())
        assert {post(sidecar, body[:cut], encoding) for cut in range(4, len(body), 17)} == {400}
        assert post(sidecar, pack(bytes(5 << 20)), encoding) == 413
        assert post(sidecar, body, encoding) == 200
    frames = [zstandard.compress(app.body()) for _ in range(2) if app.chat()]
    assert post(sidecar, b"".join(frames), "zstd") == 200
    assert settle(sidecar)[0] == 5


def test_a_genai_log_record_with_no_trace_id_is_a_counted_drop(sidecar):
    records = [{"event_name": "gen_ai.choice"}, {"event_name": "something.else"}]
    request = ExportLogsServiceRequest(resource_logs=[{"scope_logs": [{"log_records": records}]}])
    assert post(sidecar, request.SerializeToString(), signal="logs") == 200
    assert settle(sidecar) == (0, 0, {"no_trace_id": 1})
    assert "No traces have come" not in sidecar.http.get("/api/status").text


def test_stalled_uploads_time_out_and_shut_nobody_out(sidecar, monkeypatch):
    monkeypatch.setattr(otlp_http, "_STALL_SECONDS", 1)
    port = (listening := listen("127.0.0.1", 0, "")).getsockname()[1]
    listener, app = Listener(sidecar.http.app, listening), App()

    def upload(body, length):
        link = socket.create_connection(("127.0.0.1", port), timeout=60)
        head = f"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n"
        link.sendall(f"{head}Content-Type: application/x-protobuf\r\n\r\n".encode() + body)
        return link

    stalled = [upload(bytes((4 << 20) - 1), 4 << 20) for _ in range(16)]
    app.chat()
    with upload(body := app.body(), len(body)) as link:
        assert b"200 OK" in link.recv(1000)
    for link in stalled:
        with link:
            assert b"503" in link.recv(1000)
    listener.stop()
    assert settle(sidecar)[2]["stalled"] >= 15
