"""The commands, from their help."""

import re
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import typer

from docs.generate.markdown import Tables, codes, default_of, meaning_of, table, table_once
from sidecar.cli.main import app


def _leaves(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, each in getattr(command, "commands", {}).items():
        yield from _leaves(each, f"{name} {word}")


def _is_argument(option: Any) -> bool:
    return bool(option.param_type_name == "argument")


def _option_row(option: Any, command: str) -> tuple[str, ...]:
    hint = option.type_descriptor.annotation
    choices = list(hint) if isinstance(hint, type) and issubclass(hint, Enum) else []
    choices += get_args(hint) if get_origin(hint) is Literal else ()
    if _is_argument(option):
        names, default = [(option.metavar or option.name).strip("[]").upper()], option.default
    else:
        names, default = option.opts + option.secondary_opts, option.default
        if option.is_flag:
            default = option.opts[0] if default else None
    kind = get_args(hint)[0] if get_origin(hint) is list else hint
    takes = codes(choices) or {str: "text", int: "whole number", float: "number", Path: "path"}.get(kind, "")
    if option.metavar and not _is_argument(option):
        takes = f"`{option.metavar}`"
    variable = f" The environment can give it as `{option.envvar}`." if option.envvar else ""
    # Help is plain text, in which Markdown would take `$` and `*` for marks.
    meaning = re.sub(r"([$*])", r"\\\1", meaning_of(option.help, f"{names[0]} of {command}"))
    return codes(names), takes, "required" if option.required else default_of(default), meaning + variable


def commands() -> Iterator[str]:
    yield """## Commands

    `--help` after any command prints the same text. Every command exits with 0 when it has worked. It exits with 2 for
    a bad option, setting or file, or when no sidecar answers. Other exit codes are listed with their command."""
    commands = dict(sorted(_leaves(typer.main.get_command(app), "sidecar")))
    texts = {name: meaning_of(command.help, name) for name, command in commands.items()}
    links = {name: f"[`{name}`](#{name.replace(' ', '-')})" for name in commands}
    yield table("Command|What it does", ((links[name], text.split("\n")[0]) for name, text in texts.items()))
    head, shared = "Option|Takes|Default|Meaning", ("--config", "--url", "--token")
    rows = {name: [_option_row(option, name) for option in command.params] for name, command in commands.items()}
    yield "Several commands take these options."
    yield table(head, dict.fromkeys(row for each in rows.values() for row in each if row[0].strip("`") in shared))
    earlier: Tables = {}
    for name, command in commands.items():
        words = []
        for option, row in zip(command.params, rows[name], strict=True):
            word = row[0].strip("`") + "..." * (option.nargs < 0)
            usage = word if _is_argument(option) else f"{word} {option.name.upper()}"
            if _is_argument(option) or option.required or word in shared:
                words.append(usage if option.required else f"[{usage}]")
        own = [row for row in rows[name] if row[0].strip("`") not in shared]
        more = ["[OPTIONS]"] * any(row[0].startswith("`-") for row in own)
        yield f"### {name}"
        yield f"```sh\n{' '.join([name, *words, *more])}\n```"
        yield texts[name]
        yield from table_once(head, own, f"`{name}`", earlier)
