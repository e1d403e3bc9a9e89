"""The sidecar on its ports."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

from sidecar.config import Settings
from sidecar.config.service import ServerSettings
from sidecar.model.hosts import is_local
from sidecar.receive.listener import REQUESTS_SECONDS, Listener, listen
from sidecar.service.wiring import Sidecar
from sidecar.store.folder import DataFolder
from sidecar.web.access import Access
from sidecar.web.site import Site

_DRAIN_SECONDS = 3.3  # with the requests' second, inside the five that SIGTERM promises
_FLEET_DRAIN_SECONDS = 25  # a replica's spool may go with its pod, which Kubernetes gives 30


@dataclass(frozen=True)
class Running:
    server: ServerSettings  # with the ports that it got
    access: Access
    judge: str  # its monthly ceiling, or how to name one
    listener: threading.Thread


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
    http = listen(server.host, server.port, "--port")
    server = server.model_copy(update={"port": http.getsockname()[1]})
    if server.grpc_port:
        # gRPC's own error names no cause.
        listen(server.host, server.grpc_port, "--grpc-port (0 turns gRPC off)").close()
    folder = DataFolder(settings.data_dir)
    access, token_lines = _access(server, folder)
    for line in token_lines:
        print(line, flush=True)  # now, since a bad setting could still end this start
    sidecar = Sidecar(settings.model_copy(update={"server": server}), folder)

    grpc = None
    if server.grpc_port:
        from sidecar.receive.grpc import grpc_server

        host = f"[{server.host}]" if ":" in server.host else server.host
        grpc = grpc_server(sidecar.intake, partial(access.deny_token, "ingest"), f"{host}:{server.grpc_port}")
        grpc.start()
    site = Site(sidecar, access)
    sidecar.start()
    listener = Listener(site, http)
    try:
        yield Running(server, access, sidecar.judging.describe(), listener.thread)
    finally:
        listener.stop()
        if grpc:
            grpc.stop(REQUESTS_SECONDS).wait()
        listener.join()
        sidecar.stop(_FLEET_DRAIN_SECONDS if settings.database_url else _DRAIN_SECONDS)
