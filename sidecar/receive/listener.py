"""An HTTP server on a thread of its own."""

import errno
import logging
import socket
import sys
import threading

import uvicorn
from starlette.types import ASGIApp

from sidecar.model.errors import UserError

REQUESTS_SECONDS = 1  # that requests under way get at the end


def listen(host: str, port: int, option: str) -> socket.socket:
    """`option` is the one that chooses the port."""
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


class Listener:
    def __init__(self, app: ASGIApp, listening: socket.socket) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            http="httptools",
            loop="uvloop" if sys.platform != "win32" else "asyncio",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level=logging.ERROR,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=75,  # past the exporters' 5 s rhythm, or each export would race the close
            timeout_graceful_shutdown=REQUESTS_SECONDS,
        )
        self._server = uvicorn.Server(config)
        self.thread = threading.Thread(target=self._server.run, args=([listening],), name="http", daemon=True)
        self.thread.start()

    def stop(self) -> None:
        """Returns at once."""
        self._server.should_exit = True

    def join(self) -> None:
        self.thread.join(REQUESTS_SECONDS + 0.3)
