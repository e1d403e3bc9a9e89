"""What several commands share: their options, and their progress bar."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sidecar.model.errors import UserError

if TYPE_CHECKING:
    from sidecar.config import Settings

DEFAULT_URL = "http://127.0.0.1:4318"

Config = Annotated[
    Path | None, typer.Option("--config", help="Read the settings from this file. The default is ./sidecar.toml.")
]
DataDir = Annotated[
    Path | None, typer.Option("--data-dir", help="Use this data folder, in place of the setting data_dir.")
]
Url = Annotated[str, typer.Option("--url", envvar="SIDECAR_URL", help="Reach the running sidecar at this address.")]
Token = Annotated[
    str | None,
    typer.Option("--token", envvar="SIDECAR_TOKEN", help="Send this reviewer token, if the sidecar needs one."),
]

_LOG_SECONDS = 10


def settings_from(config: Path | None) -> "Settings":
    from sidecar.config import ConfigError, load_settings

    try:
        return load_settings(config)
    except ConfigError as error:
        raise UserError(str(error)) from None


def pairs(option: str, given: Sequence[str] | None, separator: str, example: str) -> dict[str, str]:
    split = [text.partition(separator) for text in given or ()]
    if not all(name.strip() and value.strip() for name, _, value in split):
        raise UserError(f"{option} takes {example}.")
    return {name.strip(): value.strip() for name, _, value in split}


def column_mapping(given: Sequence[str] | None) -> dict[str, str]:
    return pairs("--map", given, "=", "FIELD=COLUMN, such as output=bot_reply")


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """On standard error, with whatever an app under test prints. A log gets no bar, but a line in a long run."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task(title, total=None)
    said_at = time.monotonic()

    def update(done: int, total: int) -> None:
        nonlocal said_at
        bar.update(task, completed=done, total=total)
        if bar.disable and time.monotonic() - said_at > _LOG_SECONDS:
            said_at = time.monotonic()
            print(f"{title}: {done:,} of {total:,}", file=sys.stderr)

    with redirect_stdout(sys.stderr), bar:
        yield update
