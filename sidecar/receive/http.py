"""OTLP/HTTP, as plain ASGI: a framework would cost more than the trace does, and its errors do not conform."""

import asyncio

import msgspec
from google.rpc import code_pb2, status_pb2
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from starlette.types import Receive, Scope, Send

from sidecar.receive.intake import ENCODINGS, Accepted, Denied, Export, Receiver, Refused
from sidecar.receive.otlp import OtlpSignal

PATHS: dict[str, OtlpSignal] = {"/v1/traces": "traces", "/v1/logs": "logs", "/api/public/otel/v1/traces": "traces"}
_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_BUSY = Refused("backlog", "Too many large requests at once. Retry shortly.")
_STALLED = Refused("stalled", "The body came too slowly. Send it again.")
# An upload may pause this long, and must keep up this rate beyond that. Exporters give up after 10 seconds anyway.
_STALL_SECONDS = 10
_LEAST_BYTES_A_SECOND = 256 << 10
# Ordinary batches have some memory to themselves, so that large uploads cannot shut them out.
_ORDINARY_BYTES = 2 << 20
_KEPT_FOR_ORDINARY = 32 << 20

# Senders retry a 503 and drop the batch on the others.
STATUSES = {
    "undecodable": (400, code_pb2.INVALID_ARGUMENT),
    "unauthorized": (401, code_pb2.UNAUTHENTICATED),
    "wrong_path": (404, code_pb2.NOT_FOUND),
    "too_large": (413, code_pb2.RESOURCE_EXHAUSTED),
    "unsupported": (415, code_pb2.UNIMPLEMENTED),
    "backlog": (503, code_pb2.UNAVAILABLE),
    "stalled": (503, code_pb2.UNAVAILABLE),
    "disk": (503, code_pb2.UNAVAILABLE),
}


def headers_of(scope: Scope) -> dict[str, str]:
    return {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}


def is_export(scope: Scope) -> bool:
    """Also one to a mistaken path, which must be counted. SDKs send metrics here too, which lose nothing."""
    path = scope["path"]
    return path in PATHS or (scope["method"] == "POST" and (path == "/" or "v1/traces" in path or "v1/logs" in path))


def success_body(accepted: Accepted, signal: OtlpSignal, is_json: bool = False) -> bytes:
    if not accepted.rejected:
        return b"{}" if is_json else b""
    if is_json:
        field = "rejectedSpans" if signal == "traces" else "rejectedLogRecords"
        return msgspec.json.encode(
            {"partialSuccess": {field: str(accepted.rejected), "errorMessage": accepted.message}}
        )
    if signal == "traces":
        spans = {"rejected_spans": accepted.rejected, "error_message": accepted.message}
        return ExportTraceServiceResponse(partial_success=spans).SerializeToString()  # type: ignore[arg-type]
    records = {"rejected_log_records": accepted.rejected, "error_message": accepted.message}
    return ExportLogsServiceResponse(partial_success=records).SerializeToString()  # type: ignore[arg-type]


class OtlpHttp:
    def __init__(self, intake: Receiver) -> None:
        self._intake = intake
        self._held = 0  # bytes of bodies in memory

    async def __call__(self, scope: Scope, receive: Receive, send: Send, denied: Denied | None = None) -> None:
        headers = headers_of(scope)
        signal = PATHS.get(scope["path"])
        kind = headers.get("content-type", "").partition(";")[0].strip().lower()
        encoding = headers.get("content-encoding", "").strip().lower() or "identity"
        is_json = kind == _JSON
        status = None
        outcome: Accepted | Refused | None
        if denied:
            status, outcome = denied.status, Refused("unauthorized", denied.message)
        elif signal is None:
            outcome = Refused("wrong_path", "Send traces to /v1/traces, and logs to /v1/logs.")
        elif scope["method"] != "POST":
            status, outcome = 405, Refused("unsupported", "Send OTLP with POST.")
        elif kind not in (_JSON, _PROTOBUF, "application/protobuf"):
            outcome = Refused("unsupported", f"Content-Type must be {_PROTOBUF} or {_JSON}.")
        elif encoding not in ENCODINGS:
            outcome = Refused("unsupported", "Content-Encoding must be gzip, zstd, deflate or zlib, or absent.")
        elif int(headers.get("content-length", 0)) > self._intake.max_body:
            outcome = self._intake.too_large
        else:
            outcome = await self._take(receive, signal, is_json, encoding)
        if outcome is None:
            return
        reply = [(b"content-type", (_JSON if is_json else _PROTOBUF).encode())]
        if isinstance(outcome, Accepted):
            assert signal
            status, body = 200, success_body(outcome, signal, is_json)
        else:
            self._intake.count(outcome)
            usual, code = STATUSES[outcome.reason]
            status = status or usual
            error = {"code": code, "message": outcome.message}
            body = msgspec.json.encode(error) if is_json else status_pb2.Status(**error).SerializeToString()
            if status == 503:
                reply.append((b"retry-after", b"1"))
            if outcome is _STALLED:
                reply.append((b"connection", b"close"))
        reply.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": reply})
        await send({"type": "http.response.body", "body": body})

    async def _take(
        self, receive: Receive, signal: OtlpSignal, is_json: bool, encoding: str
    ) -> Accepted | Refused | None:
        """None if the sender went away."""
        chunks, size, more = [], 0, True
        loop = asyncio.get_running_loop()
        began, most_held = loop.time(), max(2 * self._intake.max_body, 64 << 20)
        try:
            while more:
                try:
                    async with asyncio.timeout_at(
                        min(loop.time(), began + size / _LEAST_BYTES_A_SECOND) + _STALL_SECONDS
                    ):
                        message = await receive()
                except TimeoutError:
                    return _STALLED
                if message["type"] != "http.request":
                    return None
                chunks.append(message.get("body", b""))
                more = message.get("more_body", False)
                size += len(chunks[-1])
                self._held += len(chunks[-1])
                if size > self._intake.max_body:
                    return self._intake.too_large
                if self._held > most_held + _KEPT_FOR_ORDINARY * (size <= _ORDINARY_BYTES):
                    return _BUSY
            done: asyncio.Future[Accepted | Refused] = loop.create_future()

            def settle(outcome: Accepted | Refused) -> None:
                if not done.cancelled():
                    done.set_result(outcome)

            body = b"".join(chunks)
            chunks.clear()
            self._intake.submit(Export(body, signal, lambda o: loop.call_soon_threadsafe(settle, o), is_json, encoding))
            return await done
        finally:
            self._held -= size
