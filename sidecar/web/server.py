"""The sidecar on its ports."""

import errno
import logging
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

import uvicorn

from sidecar.config import Settings
from sidecar.config.service import ServerSettings
from sidecar.model.errors import UserError
from sidecar.service.wiring import Sidecar
from sidecar.store.folder import DataFolder
from sidecar.web.access import Access, is_local

_REQUESTS_SECONDS = 1
_DRAIN_SECONDS = 3.3  # with the requests' second, inside the five that SIGTERM promises
_FLEET_DRAIN_SECONDS = 25  # a replica's spool may go with its pod, which Kubernetes gives 30


@dataclass(frozen=True)
class Running:
    server: ServerSettings  # with the ports that it got
    access: Access
    judge: str  # its monthly ceiling, or how to name one
    listener: threading.Thread


def _listen(host: str, port: int, option: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024, dualstack_ipv6=host == "::")
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise UserError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
        raise UserError(
            f"Port {port} is in use. An OpenTelemetry Collector listens on 4317 and 4318, as does another sidecar. "
            f"Choose a free port with {option}, and have the Collector export to it."
        ) from None


def _access(server: ServerSettings, folder: DataFolder) -> tuple[Access, list[str]]:
    """Beyond loopback both tokens are needed. A secret is printed once, when it is made."""
    exposed = not is_local(server.host) or not is_local(urlsplit(server.url).netloc)
    tokens: dict[str, str | None] = {}
    lines = []
    for name, given, usage in (
        ("ingest", server.ingest_token, 'OTEL_EXPORTER_OTLP_HEADERS="authorization=Bearer%20{}"'),
        ("reviewer", server.reviewer_token, "SIDECAR_TOKEN={}  (in a browser, the password for any user name)"),
    ):
        tokens[name] = given.get_secret_value() if given else None
        if exposed and not given:
            token, new = folder.random_name(f"{name}-token")
            tokens[name] = token
            lines.append(f"The {name} token is in {folder.path / f'{name}-token'}.")
            lines += [f"  {usage.format(token)}"] * new
    return Access(tokens["ingest"], tokens["reviewer"], server.url if server.public_url else None), lines


@contextmanager
def running(settings: Settings) -> Iterator[Running]:
    """Serves on other threads until the block ends."""
    os.umask(0o077)
    server = settings.server
    http = _listen(server.host, server.port, "--port")
    server = server.model_copy(update={"port": http.getsockname()[1]})
    if server.grpc_port:
        # gRPC's own error names no cause.
        _listen(server.host, server.grpc_port, "--grpc-port (0 turns gRPC off)").close()
    folder = DataFolder(settings.data_dir)
    access, token_lines = _access(server, folder)
    for line in token_lines:
        print(line, flush=True)  # now, since a bad setting could still end this start
    sidecar = Sidecar(settings.model_copy(update={"server": server}), folder, access)

    grpc = None
    if server.grpc_port:
        from sidecar.receive.grpc import grpc_server

        host = f"[{server.host}]" if ":" in server.host else server.host
        grpc = grpc_server(sidecar.intake, access, f"{host}:{server.grpc_port}")
        grpc.start()
    config = uvicorn.Config(
        sidecar.site,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        log_level=logging.ERROR,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,  # past the exporters' 5 s rhythm, or each export would race the close
        timeout_graceful_shutdown=_REQUESTS_SECONDS,
    )
    web = uvicorn.Server(config)
    listener = threading.Thread(target=web.run, args=([http],), name="http", daemon=True)
    sidecar.start()
    listener.start()
    try:
        yield Running(server, access, sidecar.judging.describe(), listener)
    finally:
        web.should_exit = True
        if grpc:
            grpc.stop(_REQUESTS_SECONDS).wait()
        listener.join(_REQUESTS_SECONDS + 0.3)
        sidecar.stop(_FLEET_DRAIN_SECONDS if settings.database_url else _DRAIN_SECONDS)
