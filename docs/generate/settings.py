"""The settings, from the docstring under each field."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from typing import get_args

from pydantic import BaseModel

from docs.generate.markdown import codes, default_of, meaning_of, table, takes_of
from sidecar.config import Settings
from sidecar.config.checks import CheckOptions

_MOST_NEEDED = (
    *("judge.model", "judge.base_url", "judge.api_key", "judge.sample_rate", "judge.max_tokens_per_day"),
    *("judge.criteria", "mapping.slice_by", "webhook.url", "data_dir", "retention.days", "server.host"),
    "server.public_url",
)


def _docstrings(model: type[BaseModel]) -> dict[str, str]:
    """The text under each field. pydantic could read it too, but would then parse the source at every start."""
    found = {}
    for base in reversed(model.__mro__):
        if base.__module__.startswith("sidecar."):
            (body,) = (node.body for node in ast.parse(inspect.getsource(base)).body if isinstance(node, ast.ClassDef))
            for field, after in pairwise(body):
                if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                    found[ast.unparse(field.target)] = ast.literal_eval(after.value)
    return found


def _section(annotation: object) -> type[BaseModel] | None:
    return annotation if isinstance(annotation, type) and issubclass(annotation, BaseModel) else None


def _setting_rows(model: type[BaseModel], prefix: str = "") -> dict[str, list[str]]:
    texts, schema, rows = _docstrings(model), model.model_json_schema(), {}
    for key, field in model.model_fields.items():
        if not _section(field.annotation):
            name, default = prefix + key, default_of(field.get_default(call_default_factory=True))
            variable = f"SIDECAR_{name.upper().replace('.', '__')}"
            takes = takes_of(schema["properties"][key], schema.get("$defs", {}))
            rows[name] = [f"`{name}`<br>`{variable}`", default or "none", takes, meaning_of(texts.get(key), name)]
    return rows


def settings() -> Iterator[str]:
    yield """## Settings

    Settings come from `sidecar.toml` in the working folder, or from the file that `--config` names. A variable in the
    environment wins over the file, and a command's option wins over both. In the environment, write lists and tables as
    JSON. Paths are relative to the working folder. An unknown setting or a bad value stops the start, and the message
    names it."""
    head = "Setting and variable|Default|Takes|Meaning"
    sections = {name: model for name, field in Settings.model_fields.items() if (model := _section(field.annotation))}
    groups = {"": _setting_rows(Settings)} | {name: _setting_rows(one, f"{name}.") for name, one in sections.items()}
    yield "### The settings that most people need"
    yield "Every setting has a default, so you can start with none. These twelve are not repeated below."
    yield table(head, [groups[name.rpartition(".")[0]].pop(name) for name in _MOST_NEEDED])
    yield "### The database"
    yield table(head, groups[""].values())
    for name, model in sections.items():
        yield f"### `[{name}]`"
        yield meaning_of(model.__doc__, name)
        if above := [each for each in _MOST_NEEDED if each.startswith(f"{name}.")]:
            yield f"See also [above](#the-settings-that-most-people-need): {codes(above)}."
        yield table(head, groups[name].values())
        if "overrides" in model.model_fields:
            override = get_args(model.model_fields["overrides"].annotation)[0]
            same = CheckOptions.model_fields if issubclass(override, CheckOptions) else {}
            also = ", and every setting above except `custom`" if same else ""
            yield f"Each `[[{name}.overrides]]` takes these keys{also}."
            rows = [(f"`{key}`", *row[2:]) for key, row in _setting_rows(override).items() if key not in same]
            yield table("Key|Takes|Meaning", rows)
