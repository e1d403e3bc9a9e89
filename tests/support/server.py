"""A real `sidecar serve` process."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx2
import zstandard
from prometheus_client.parser import text_string_to_metric_families

from tests.support.programs import free_port, until

SIDECAR = str(Path(sys.executable).with_name("sidecar"))


def environment(**settings):
    """Settings are named as in the environment, in lower case: `judge__model="m"`."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("SIDECAR_", "OTEL_"))}
    return inherited | {
        f"SIDECAR_{name.upper()}": json.dumps(value) if isinstance(value, list | dict) else str(value)
        for name, value in settings.items()
    }


def cli(*arguments, cwd=None, **settings):
    return subprocess.run(
        [SIDECAR, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, env=environment(**settings)
    )


def everything_on_disk(server):
    """Stored records are compressed, so a search of the raw files alone would prove little."""
    found = [path.read_bytes() for path in server.data.rglob("*") if path.is_file()]
    with closing(sqlite3.connect(f"file:{server.data / 'sidecar.db'}?mode=ro", uri=True)) as db:
        for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            cells = (cell for row in db.execute(f"SELECT * FROM {table}") for cell in row if isinstance(cell, bytes))
            found += [zstandard.decompress(cell) for cell in cells if cell.startswith(zstandard.FRAME_HEADER)]
    return b"".join(found)


class Server:
    def __init__(self, folder, grpc=False, under=(), **settings):
        """`under` is a command that the sidecar's is added to."""
        self.under = under
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.data = folder / "data"
        self.port = free_port()
        self.grpc_port = free_port() if grpc else 0
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx2.Client(base_url=self.url, timeout=60)
        self.settings = {"ingest__settle_seconds": 0.1} | settings
        self.process = None

    def launch(self):
        ports = ["--port", str(self.port), "--grpc-port", str(self.grpc_port)]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [*self.under, SIDECAR, "serve", "--data-dir", self.data, *ports],
                cwd=self.folder,
                env=environment(**self.settings),
                stdout=log,
                stderr=log,
            )
        return self

    def start(self):
        self.launch()
        until(self.is_up)
        return self

    def is_up(self):
        assert self.process.poll() is None, self.log
        try:
            return self.http.get("/healthz").is_success
        except httpx2.TransportError:
            return False

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def send(self, body, signal="traces"):
        return self.http.post(f"/v1/{signal}", content=body, headers={"Content-Type": "application/x-protobuf"})

    def metric(self, name, /, **labels):
        """The sum over the series that match, or None if there are none."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.http.get("/metrics").text)
            for sample in family.samples
            if sample.name == f"llm_quality_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def wait_for(self, name, value, /, **labels):
        until(lambda: (self.metric(name, **labels) or 0) >= value)

    def status(self):
        """The notices' texts."""
        return " ".join(notice["text"] for notice in self.http.get("/api/status").json()["notices"])

    def holds(self, trace_id):
        return bool(self.http.get(f"/api/responses/{trace_id}").json().get("interactions"))

    def cli(self, *arguments):
        return cli(*arguments, "--url", self.url)
