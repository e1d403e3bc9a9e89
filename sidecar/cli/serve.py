"""`sidecar serve`, `sidecar demo`, `sidecar move-to-postgres` and `sidecar backup`."""

import gc
import logging
import os
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from sidecar.cli.options import Config, DataDir, settings_from
from sidecar.model.errors import UserError

if TYPE_CHECKING:
    from sidecar.config import Settings

app = typer.Typer()

Host = Annotated[
    str | None, typer.Option(help="Listen on this address, in place of the setting server.host.", show_default=False)
]
Port = Annotated[int | None, typer.Option(min=0, max=65535, help="Use this port, in place of server.port (4318).")]
GrpcPort = Annotated[
    int | None,
    typer.Option(
        min=0, max=65535, help="Use this port for OTLP/gRPC, in place of server.grpc_port (4317). 0 turns gRPC off."
    ),
]


@app.command()
def serve(
    config: Config = None, data_dir: DataDir = None, host: Host = None, port: Port = None, grpc_port: GrpcPort = None
) -> None:
    """Take traces, check and judge the answers, and serve the metrics and the pages.

    Exit code 0: SIGTERM or Ctrl-C stopped it.
    Exit code 1: its HTTP server ended by itself.
    """
    stop = _prepare(logging.INFO)
    from sidecar.web.server import running

    settings = _with_options(settings_from(config), data_dir, host=host, port=port, grpc_port=grpc_port)
    with running(settings) as service:
        url, grpc_port = service.server.url, service.server.grpc_port
        print(f"Pages, API and /metrics: {url}")
        print(f"OTLP/HTTP: OTEL_EXPORTER_OTLP_ENDPOINT={url} OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf")
        print(f"OTLP/gRPC: port {grpc_port}" if grpc_port else "OTLP/gRPC: off")
        print(f"Data: {settings.data_dir.resolve()}" + (", and PostgreSQL" if settings.database_url else ""))
        print(service.judge, flush=True)
        gc.freeze()
        while service.listener.is_alive() and not stop.wait(1):
            pass
    _exit(0 if stop.is_set() else 1)


@app.command()
def demo(
    seconds: Annotated[
        float | None, typer.Option(min=1, help="End after this many seconds. By default it runs until Ctrl-C.")
    ] = None,
    port: Port = None,
    host: Host = None,
    data_dir: Annotated[
        Path | None, typer.Option(help="Keep the data in this folder. By default it is deleted at the end.")
    ] = None,
    no_judge: Annotated[bool, typer.Option("--no-judge", help="Show an incident that is found with no judge.")] = False,
    config: Config = None,
) -> None:
    """Watch a small shop assistant ship a bad release. It needs no key and no set-up.

    Of your settings it takes only server and judge. A judge that you name replaces the stand-in, and keeps its budget.
    """
    stop = _prepare(logging.ERROR)
    from sidecar.demo.run import run_demo

    settings = _with_options(settings_from(config), None, host=host, port=port, grpc_port=0)
    run_demo(settings, data_dir, seconds, stop, judged=not no_judge)
    _exit(0)


def _with_options(settings: "Settings", data_dir: Path | None, **server: object) -> "Settings":
    given = {name: value for name, value in server.items() if value is not None}
    update = {"server": settings.server.model_copy(update=given), "data_dir": data_dir or settings.data_dir}
    return settings.model_copy(update=update)


def _prepare(level: int) -> threading.Event:
    """Returns an event that SIGTERM and Ctrl-C set."""
    from sidecar.service.allocator import use_one_heap

    use_one_heap()
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        # From a thread, since a handler may interrupt the main thread while that holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("sidecar").setLevel(level)
    sys.setswitchinterval(0.001)  # a sender's answer passes three threads, and each waits this long for the checks
    return stop


def _exit(code: int) -> NoReturn:
    """All is on disk by now. A normal exit would wait for the judge's calls and the jobs in flight."""
    sys.stdout.flush()
    os._exit(code)


@app.command()
def move_to_postgres(config: Config = None, data_dir: DataDir = None) -> None:
    """Copy a stopped sidecar's data into the empty database at `database_url`, and verify the copy."""
    from contextlib import closing

    from sidecar.store.database import StoreUnavailableError
    from sidecar.store.folder import DATABASE_FILE, DataFolder
    from sidecar.store.move import move

    settings = settings_from(config)
    path = data_dir or settings.data_dir
    if settings.database_url is None:
        raise UserError("Name the database first: set database_url, or SIDECAR_DATABASE_URL.")
    if not (path / DATABASE_FILE).exists():
        raise UserError(f"{path} holds no {DATABASE_FILE}. Name the data folder with --data-dir.")
    folder = DataFolder(path)
    try:
        with closing(folder.open(None)) as source, closing(folder.open(settings.database_url.get_secret_value())) as to:
            move(source, to, lambda table, rows: print(f"{table}: {rows:,} rows copied and verified"))
    except StoreUnavailableError as error:
        raise UserError(f"Nothing was moved: {error}") from None
    print(f"Done. Start the sidecar with the same data folder and database_url; {path / DATABASE_FILE} can then go.")


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="Write the copy to this file.")],
    config: Config = None,
    data_dir: DataDir = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a consistent copy of the data, which only you can read. The sidecar may be running.

    The file appears only when it is whole.
    A PostgreSQL database is copied into the same kind of file.
    Traces that still wait in the spool are not in the copy.
    """
    from contextlib import closing

    from sidecar.store.database import StoreUnavailableError
    from sidecar.store.folder import DATABASE_FILE, open_postgres
    from sidecar.store.move import back_up
    from sidecar.store.sqlite import check_format

    settings = settings_from(config)
    source = (data_dir or settings.data_dir) / DATABASE_FILE
    if file.resolve() == source.resolve() or file.is_dir():
        raise UserError(f"{file} is the store itself, or a folder. Name a new file for the copy.")
    if file.exists() and not force:
        raise UserError(f"{file} exists. Name another file, or pass --force to replace it.")
    try:
        if settings.database_url:
            with closing(open_postgres(settings.database_url.get_secret_value(), "backup")) as database:
                back_up(database, file)
        elif check_format(source):
            back_up(source, file)
        else:
            raise UserError(f"{source.parent} holds no data. Name the data folder with --data-dir.")
    except (StoreUnavailableError, OSError) as error:
        raise UserError(f"Cannot back up to {file}: {getattr(error, 'strerror', None) or error}.") from None
    print(f"Wrote {file} ({file.stat().st_size / 2**20:,.1f} MiB).")
    print(f"To restore it, stop the sidecar, delete its {DATABASE_FILE}* files, and copy this file to {DATABASE_FILE}.")
