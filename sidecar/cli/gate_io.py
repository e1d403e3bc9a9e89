"""What `gate` and `simulate` read, show and write."""

import io
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

import msgspec
import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from sidecar.cli.files import read_file, write_file
from sidecar.cli.gate_options import RunFlags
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


def _pairs(option: str, given: Sequence[str] | None, separator: str) -> dict[str, str]:
    split = [text.partition(separator) for text in given or ()]
    if not all(name.strip() and value.strip() for name, _, value in split):
        raise UserError(f"{option} takes a name and a value with {separator!r} between them.")
    return {name.strip(): value.strip() for name, _, value in split}


def golden_cases(path: Path, flags: RunFlags) -> list[GoldenCase]:
    return select(read_cases(*opened(path)), flags.services or (), flags.ids or ())


def run_options(flags: RunFlags, repeats: int) -> Options:
    return Options(
        pass_rate=flags.pass_rate,
        repeats=repeats,
        repeat_pass_rate=flags.repeat_pass_rate,
        concurrency=flags.concurrency,
        timeout=flags.timeout,
        criteria=tuple(flags.criteria or ()),
        fixtures=read_fixtures(flags.fixtures),
        columns=_pairs("--map", flags.columns, "="),
        capture=flags.capture,
        capture_wait=flags.capture_wait,
        app_version=flags.app_version,
        prompt_version=flags.prompt_version,
    )


def make_app(flags: RunFlags, recorded_prompt: bool = False) -> App:
    target, model, key, headers = flags.target, flags.app_model, flags.app_key, flags.headers
    body, system_prompt = flags.body, flags.system_prompt
    if target is None:
        raise UserError("Name the app with --app: module:function, file.py:function, or a URL.")
    if model is None and (system_prompt or recorded_prompt):
        raise UserError("--system-prompt and --recorded-prompt need --app-model.")
    if not target.startswith(("http://", "https://")):
        if model or headers or body:
            raise UserError("--app-model, --header and --body need a URL as --app.")
        with redirect_stdout(sys.stderr):
            return import_app(target)
    sent = ({"Authorization": f"Bearer {key.strip()}"} if key else {}) | _pairs("--header", headers, ":")
    if model is None:
        return HttpApp(target, sent, body)
    if body:
        raise UserError("--body is for a plain HTTP app, so it cannot go with --app-model.")
    try:
        system = read_file(system_prompt)[0].decode("utf-8-sig").replace("\r\n", "\n") if system_prompt else None
    except UnicodeDecodeError:
        raise UserError(f"Save {system_prompt} as UTF-8.") from None
    return ChatApp(target, model, sent, system, recorded_prompt)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """On standard error, with whatever the app prints. A log gets a line at every tenth."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task(title, total=None)

    def update(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        if bar.disable and total >= 50 and done % (total // 10) == 0:
            print(f"{title}: {done:,} of {total:,}", file=sys.stderr)

    with redirect_stdout(sys.stderr), bar:
        yield update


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


def run_outputs(flags: RunFlags, cases: Path | None) -> Outputs:
    saved = flags.output or Path("gate-runs", f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.getpid()}.json")
    return Outputs(flags.as_json, saved, flags.junit, flags.markdown, cases, flags.fixtures)
