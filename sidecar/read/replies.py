"""An app's reply to the gate: text, a provider's whole reply, or an object with the columns of a log file."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from sidecar.model.interaction import Interaction
from sidecar.read.columns import COLUMNS, cells_of, fields_of, interaction_of, with_mapping
from sidecar.read.dialects.logged import whole_reply
from sidecar.read.rows import column_name
from sidecar.read.values import MAX_TEXT, parsed

WHOLE = "."  # as the column of the answer: the reply is itself the answer, in JSON
_ANSWERS = (*COLUMNS["output"], "content", "text", "message", "result")


class ReplyError(ValueError):
    """The reply holds no answer. The message may hold the app's words, which are not masked yet."""


class Reply(NamedTuple):
    said: Interaction
    lists_tools: bool = False  # so an empty list means that it called none


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.model_dump() if hasattr(value, "model_dump") else str(value)


def read_reply(reply: object, mapping: Mapping[str, str]) -> Reply:
    """Raises ReplyError."""
    value = parsed(json.dumps(reply, default=_plain))
    if isinstance(reply, str) or mapping.get("output") == WHOLE:
        value, mapping = {"output": value}, {}
    if not isinstance(value, dict):
        raise ReplyError(f"it returned {type(reply).__name__}, not text or an object")
    row = {column_name(key): cell for key, cell in value.items()}
    columns = dict(with_mapping(mapping))
    if "output" not in mapping:
        if whole_reply(value):
            row |= {"output": value, "prompt": None}  # a provider's `prompt` names a template
        columns["output"] = tuple(name for name in _ANSWERS if name in COLUMNS["output"] or type(row.get(name)) is str)
    try:
        found = cells_of(row, columns)
        said = interaction_of(fields_of(row, found))
    except ValueError as error:
        raise ReplyError(f"cannot read its reply: {error}") from None
    if said.error:
        raise ReplyError(said.error)
    if said.output is None and not said.tool_calls:
        fix = f". Name it with --map output=COLUMN; the columns are {', '.join(row)[:300]}"
        raise ReplyError("its reply holds no answer" + fix * ("output" not in found or "output" in mapping))
    if len(said.output or "") > MAX_TEXT:
        raise ReplyError(f"its answer is over {MAX_TEXT:,} characters")
    return Reply(said, bool(said.tool_calls) or "tool_calls" in mapping or "tool_calls" in found)
