"""Reads an app's reply, which is text or an object with the columns of a log file."""

import dataclasses
import io
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from sidecar.gate.apps import AppError
from sidecar.model.errors import UserError
from sidecar.model.interaction import Interaction
from sidecar.read.logs import COLUMNS, read_log
from sidecar.read.rows import column_name
from sidecar.read.values import MAX_TEXT, as_label

WHOLE = "."  # as the column of the answer: the reply is itself the answer, in JSON
_OTHER_ANSWERS = ("content", "text", "message", "result")


class Reply(NamedTuple):
    said: Interaction
    lists_tools: bool = False  # so an empty list means that it called none


def check_columns(columns: Mapping[str, str]) -> None:
    if unknown := columns.keys() - COLUMNS.keys():
        raise UserError(f"--map has no field {min(unknown)}. The fields are {', '.join(COLUMNS)}.")


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.model_dump() if hasattr(value, "model_dump") else str(value)


def _of_completion(row: dict[str, Any]) -> dict[str, Any]:
    choice, usage = row["choices"][0], row.get("usage") or {}
    message = choice["message"]
    calls = {"tool_calls": message["tool_calls"]} if message.get("tool_calls") else {}
    answer = message.get("content") or message.get("refusal") or (None if calls else "")
    if isinstance(answer, list):
        answer = "".join(part.get("text") or "" for part in answer)
    return usage | calls | {"output": answer, "finish_reason": choice.get("finish_reason"), "model": row.get("model")}


def read_reply(reply: object, columns: Mapping[str, str]) -> Reply:
    """Raises AppError."""
    value = json.loads(json.dumps(reply, default=_plain))
    if isinstance(reply, str) or columns.get("output") == WHOLE:
        value, columns = {"output": value}, {}
    if not isinstance(value, dict):
        raise AppError(f"it returned {type(reply).__name__}, not text or an object")
    row = {column_name(key): cell for key, cell in value.items()}
    if "output" not in columns and row.keys().isdisjoint(COLUMNS["output"]):
        try:
            row = _of_completion(row) if "choices" in row else row
        except (LookupError, TypeError, AttributeError):
            raise AppError("its reply is not a chat completion") from None
        if answers := [name for name in _OTHER_ANSWERS if isinstance(row.get(name), str)]:
            row["output"] = row[answers[0]]
        elif row.get("error"):
            raise AppError(str(row["error"]))
    # An optional column may be absent from one reply.
    present = {field: path for field, path in columns.items() if field == "output" or _has(row, path)}
    try:
        [(_, said)] = read_log(io.BytesIO(json.dumps(row).encode()), "reply.jsonl", present)
    except UserError as error:
        raise AppError(f"cannot read its reply: {str(error).partition(': ')[2]}") from None
    if said.error or (said.output is None and not said.tool_calls):
        raise AppError(said.error or "its reply holds no answer")
    if len(said.output or "") > MAX_TEXT:
        raise AppError(f"its answer is over {MAX_TEXT:,} characters")
    versions = {name: as_label(row.get(name)) for name in ("service_version", "prompt_version")}
    return Reply(replace(said, **versions), "tool_calls" in columns or not row.keys().isdisjoint(COLUMNS["tool_calls"]))


def _has(row: Any, path: str) -> bool:
    for step in path.split("."):
        if not isinstance(row, dict):
            return row is not None
        row = row.get(step, row.get(column_name(step)))
    return row is not None
