"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sidecar.model.errors import UserError

if TYPE_CHECKING:
    from sidecar.config import Settings

DEFAULT_URL = "http://127.0.0.1:4318"

Config = Annotated[Path | None, typer.Option("--config", help="The settings file. Default: ./sidecar.toml, if any.")]
DataDir = Annotated[Path | None, typer.Option("--data-dir", help="The data folder. Default: ./sidecar-data.")]
Url = Annotated[str, typer.Option("--url", envvar="SIDECAR_URL", help="The running sidecar.")]
Token = Annotated[
    str | None, typer.Option("--token", envvar="SIDECAR_TOKEN", help="The reviewer token, if the sidecar needs one.")
]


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
