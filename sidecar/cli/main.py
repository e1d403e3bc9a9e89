"""The `sidecar` command. Command modules import what they need inside the function, so `--help` stays quick."""

import gc
import sys
from typing import Annotated

import typer

from sidecar.cli import answers, calibrate, check, compare, gate, golden, judge, reviews, serve, shipped, status
from sidecar.cli.output import survive_a_closed_pipe
from sidecar.model.errors import UserError

app = typer.Typer(
    help="Live quality figures for LLM apps, from their OpenTelemetry traces.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (serve, check, status, answers, compare, golden, reviews, judge, calibrate, gate, shipped):
    app.add_typer(commands.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("llm-quality-sidecar"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass


def main() -> None:
    survive_a_closed_pipe()
    gc.set_threshold(20_000)  # traces make many objects and hardly a cycle
    try:
        app()
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
