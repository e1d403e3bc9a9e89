import stat

import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.trace.export import SpanExportResult

from sidecar.model.hosts import is_local
from tests.support.server import cli
from tests.support.traces import App


@pytest.mark.parametrize("host", ["localhost", "localhost:4318", "127.0.0.1:1", "127.9.9.9", "::1", "[::1]:4318"])
def test_loopback_names(host):
    assert is_local(host)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "[", "localhost.example", "127.0.0.1.example:4318"])
def test_other_names(host):
    assert not is_local(host)


def test_on_loopback_another_web_page_can_neither_read_nor_write(serve):
    server = serve()
    for headers in ({"Host": "rebound.example"}, {"Origin": "http://page.example"}, {"Origin": "null"}):
        for path in ("/api/status", "/api/golden", "/metrics", "/"):
            assert server.http.get(path, headers=headers).status_code == 403
        assert server.http.post("/api/review/next", json={"reviewer": "a"}, headers=headers).status_code == 403
        assert server.http.post("/v1/traces", json={}, headers=headers).status_code == 403
    assert server.http.get("/api/status", headers={"Origin": server.url}).status_code == 200
    for path in (server.data, *server.data.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_under_a_public_name_each_role_needs_its_token(serve, monkeypatch):
    server = serve(grpc=True, server__public_url="https://quality.example")
    ingest, reviewer = ((server.data / f"{role}-token").read_text().strip() for role in ("ingest", "reviewer"))
    app = App()
    trace_id = app.chat()
    spans = app.spans()
    exporters = (
        lambda: HttpExporter(f"{server.url}/v1/traces"),
        lambda: GrpcExporter(f"127.0.0.1:{server.grpc_port}", insecure=True),
    )
    assert [make().export(spans) for make in exporters] == [SpanExportResult.FAILURE] * 2
    printed = next(line for line in server.log.splitlines() if "OTEL_EXPORTER_OTLP_HEADERS" in line)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", printed.split('"')[1])
    assert [make().export(spans) for make in exporters] == [SpanExportResult.SUCCESS] * 2

    for path in ("/metrics", "/healthz", "/readyz"):
        assert server.http.get(path, headers={"Host": "pod.example"}).status_code == 200
    as_app = {"Authorization": f"Bearer {ingest}"}
    assert server.http.get("/api/status", headers=as_app).status_code == 401
    assert server.http.post("/api/feedback", json={"trace_id": trace_id, "positive": True}, headers=as_app).is_success
    assert server.http.get("/api/status", auth=("anyone", reviewer)).status_code == 200
    assert "reviewer token" in server.cli("status").stderr
    assert "2 (unauthorized)" in cli("status", "--url", server.url, token=reviewer).stdout

    server.stop()
    server.start()
    assert server.log.count(ingest) == 1
    assert server.http.get("/api/status", auth=("", reviewer)).status_code == 200
