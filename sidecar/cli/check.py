"""`sidecar check`: the checks on files, with no service running."""

from pathlib import Path
from typing import Annotated

import typer

from sidecar.cli.options import Config, column_mapping, settings_from

app = typer.Typer()


@app.command()
def check(
    files: Annotated[list[Path], typer.Argument(help="JSONL, JSON or CSV logs, or OTLP bodies.", show_default=False)],
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line per interaction, not masked.")] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="List the steps of each trace, and how it was read.")
    ] = False,
    columns: Annotated[
        list[str] | None, typer.Option("--map", metavar="FIELD=COLUMN", help="Such as output=bot_reply. Repeatable.")
    ] = None,
    config: Config = None,
) -> None:
    """Check the answers in log files, and show what failed."""
    from sidecar.cli.check_files import check_files

    check_files(files, column_mapping(columns), settings_from(config), as_json, explain)
