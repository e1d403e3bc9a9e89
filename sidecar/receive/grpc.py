"""OTLP/gRPC. Bodies reach the intake as bytes, so they are decoded by the same code as those of HTTP."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import grpc

from sidecar.receive.http import STATUSES, success_body
from sidecar.receive.intake import Accepted, Denied, Export, Intake, Refused
from sidecar.receive.otlp import OtlpSignal

_SERVICES: dict[str, OtlpSignal] = {
    "opentelemetry.proto.collector.trace.v1.TraceService": "traces",
    "opentelemetry.proto.collector.logs.v1.LogsService": "logs",
}
_CODES = {code.value[0]: code for code in grpc.StatusCode}
_WORKERS = 4


def grpc_server(intake: Intake, deny: Callable[[str], Denied | None], address: str) -> grpc.Server:
    """`deny` takes the authorization header. Raises RuntimeError if the address is taken."""

    def export(signal: OtlpSignal, body: bytes, context: grpc.ServicerContext) -> bytes:
        outcome: Accepted | Refused
        if denied := deny(str(dict(context.invocation_metadata()).get("authorization", ""))):
            outcome = Refused("unauthorized", denied.message)
        else:
            done: Future[Accepted | Refused] = Future()
            intake.submit(Export(body, signal, done.set_result))
            outcome = done.result()
        if isinstance(outcome, Refused):
            intake.count(outcome)
            context.abort(_CODES[STATUSES[outcome.reason][1]], outcome.message)
        return success_body(outcome, signal)

    server = grpc.server(
        ThreadPoolExecutor(_WORKERS, "grpc"),
        handlers=[
            grpc.method_handlers_generic_handler(
                service, {"Export": grpc.unary_unary_rpc_method_handler(partial(export, signal))}
            )
            for service, signal in _SERVICES.items()
        ],
        options=[
            # With some to spare, since what gRPC itself refuses is never seen or counted.
            ("grpc.max_receive_message_length", min(2 * intake.max_body, 2**31 - 1)),
            # With port reuse on, we would silently share the port, and the traffic, with a Collector.
            ("grpc.so_reuseport", 0),
            # A call holds a worker while its body comes, so a connection that has stalled must be ended.
            ("grpc.keepalive_time_ms", 5000),
            ("grpc.keepalive_timeout_ms", 5000),
            ("grpc.http2.ping_timeout_ms", 5000),
        ],
    )
    server.add_insecure_port(address)
    return server
