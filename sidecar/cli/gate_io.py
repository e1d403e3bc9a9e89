"""What `gate` and `simulate` read, show and write."""

import io
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import typer
from rich.console import Console

from sidecar.cli.files import read_file, write_file
from sidecar.cli.options import column_mapping, pairs
from sidecar.gate import formats
from sidecar.gate.apps import App, ChatApp, HttpApp, import_app
from sidecar.gate.fixtures import read_fixtures
from sidecar.gate.options import Options
from sidecar.gate.records import Run
from sidecar.gate.replay import select
from sidecar.gate.report import Report
from sidecar.golden.files import read_cases
from sidecar.model.errors import UserError
from sidecar.model.golden import GoldenCase

_EXIT_CODES = {"passed": 0, "failure": 1, "error": 3}


def opened(path: Path) -> tuple[io.BytesIO, str]:
    content, name = read_file(path)
    return io.BytesIO(content), name


def golden_cases(
    path: Path, services: Sequence[str] | None, ids: Sequence[str] | None, slice_by: Sequence[str]
) -> list[GoldenCase]:
    return select(read_cases(*opened(path), slice_by), services or (), ids or ())


def _path(flags: Mapping[str, Any], name: str) -> Path | None:
    return Path(flags[name]) if flags[name] else None


def run_options(flags: Mapping[str, Any]) -> Options:
    """From a command's flags, which have the names of the fields."""
    given = {
        field.name: flags[field.name] for field in fields(Options) if field.name in flags and field.name != "tools"
    }
    given |= {"criteria": tuple(flags["criteria"] or ()), "columns": column_mapping(flags["columns"])}
    given["fixtures"] = read_fixtures(_path(flags, "fixtures"))
    return Options(**given)


def make_app(
    target: str | None,
    model: str | None,
    key: str | None,
    headers: Sequence[str] | None,
    body: str | None,
    system_prompt: Path | None,
    recorded_prompt: bool = False,
) -> App:
    if target is None:
        raise UserError("Name the app with --app: module:function, file.py:function, or a URL.")
    if model is None and (system_prompt or recorded_prompt):
        raise UserError("--system-prompt and --recorded-prompt need --app-model.")
    if not target.startswith(("http://", "https://")):
        if model or headers or body:
            raise UserError("--app-model, --header and --body need a URL as --app.")
        with redirect_stdout(sys.stderr):
            return import_app(target)
    sent = ({"Authorization": f"Bearer {key.strip()}"} if key else {}) | pairs("--header", headers, ":", "NAME:VALUE")
    if model is None:
        return HttpApp(target, sent, body)
    try:
        system = read_file(system_prompt)[0].decode("utf-8-sig").replace("\r\n", "\n") if system_prompt else None
    except UnicodeDecodeError:
        raise UserError(f"Save {system_prompt} as UTF-8.") from None
    return ChatApp(target, model, sent, system, recorded_prompt, body)


class Outputs:
    """Checks the paths at once, so that no run is paid for and then lost."""

    def __init__(
        self, as_json: bool, json: Path | None, junit: Path | None, markdown: Path | None, *inputs: Path | None
    ) -> None:
        self._as_json = as_json
        # The app under test may change the working folder.
        self._json, self._junit, self._markdown = paths = [p and p.absolute() for p in (json, junit, markdown)]
        self._shown = json
        taken = {path.resolve() for path in inputs if path}
        for path in filter(None, paths):
            if path.resolve() in taken:
                raise UserError(f"{path} is named twice, and a report would overwrite it.")
            taken.add(path.resolve())
            nearest = next(place for place in (path, *path.parents) if place.exists())
            if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
                raise UserError(f"Cannot write {path}.")

    def finish(self, result: object, report: Report) -> NoReturn:
        encoded = msgspec.json.format(msgspec.json.encode(result), indent=1) + b"\n"
        for path, content in (
            (self._json, encoded),
            (self._junit, formats.junit(report)),
            (self._markdown, formats.markdown(report).encode()),
        ):
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                write_file(path, content)
        if self._as_json:
            sys.stdout.buffer.write(encoded)
        else:
            if isinstance(sys.stdout, io.TextIOWrapper):
                sys.stdout.reconfigure(errors="replace")  # a crash would exit with the code of a failed gate
            console = Console(highlight=False, width=None if sys.stdout.isatty() else 120)
            saved = [("saved as", str(self._shown))] if self._shown else []
            formats.show(report._replace(facts=report.facts + saved), console)
        code = _EXIT_CODES[report.result]
        if isinstance(result, Run) and result.timed_out:
            # A call that hangs may be waiting on a thread of the app's, for which Python would wait too.
            sys.stdout.flush()
            os._exit(code)
        raise typer.Exit(code)


def run_outputs(flags: Mapping[str, Any], cases: Path | None) -> Outputs:
    saved, junit, markdown, fixtures = (_path(flags, name) for name in ("output", "junit", "markdown", "fixtures"))
    saved = saved or Path("gate-runs", f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.getpid()}.json")
    return Outputs(flags["as_json"], saved, junit, markdown, cases, fixtures)
