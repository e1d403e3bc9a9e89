"""The `sidecar` command. Command modules import what they need inside the function, so `--help` stays quick."""

import gc
import io
import sys
from typing import Any

import typer

from sidecar.cli import answers, calibrate, check, compare, gate, golden, judge, reviews, serve, shipped, status
from sidecar.model.errors import UserError

app = typer.Typer(
    help="Live quality figures for LLM apps, from their OpenTelemetry traces.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (serve, check, status, answers, compare, golden, reviews, judge, calibrate, gate, shipped):
    app.add_typer(commands.app)


class _Output(io.FileIO):
    """A reader such as `head` may leave early. That must not change the exit code, on which scripts decide."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def main() -> None:
    if isinstance(old := sys.stdout, io.TextIOWrapper) and not old.isatty():
        raw = io.BufferedWriter(_Output(old.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(raw, old.encoding, old.errors, line_buffering=old.write_through)
    gc.set_threshold(20_000)  # traces make many objects and hardly a cycle
    try:
        app()
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
