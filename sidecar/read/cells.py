"""Reads the lists, messages and tool calls in the cells of users' logs and golden sets. Raises ValueError."""

import ast
import json
from contextlib import suppress
from typing import Any

from sidecar.model.interaction import Message, ToolCall
from sidecar.read.rows import json_cell

_NOTHING = {"", "null", "none", "nan", "n/a", "na", "#n/a", "-", "\\n"}
_ROLES = {"human": "user", "ai": "assistant", "developer": "system"}
_TEXT_KEYS = ("text", "content", "page_content")
_PYTHON_LITERAL_CHARS = 1_000_000


def is_nothing(value: Any) -> bool:
    """How databases, pandas and spreadsheets write a missing value."""
    return value is None or (isinstance(value, str) and value.strip().lower() in _NOTHING)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def structure(value: Any) -> Any:
    """The list or object in a cell, as JSON or as pandas saves it; any other value as it is."""
    try:
        return json_cell(value)
    except ValueError as error:
        try:
            return json_cell(json.dumps(ast.literal_eval(value.strip()[:_PYTHON_LITERAL_CHARS]), default=str))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise error from None


def content(value: Any) -> str:
    """The text of a document or of a message's parts."""
    if isinstance(value, list):
        return "\n".join(map(content, value))
    if isinstance(value, dict):
        value = next((value[key] for key in _TEXT_KEYS if isinstance(value.get(key), str | list)), value)
        return content(value) if isinstance(value, list) else as_text(value)
    return "" if value is None else as_text(value)


def message(turn: dict[str, Any]) -> Message:
    role = as_text(turn.get("role") or turn.get("type") or "user").lower()
    return Message(_ROLES.get(role, role), content(turn.get("content")))


def function(item: Any) -> dict[str, Any]:
    """A tool or a call of one: its name alone, an object with a name, or OpenAI's form."""
    if isinstance(item, str):
        return {"name": item}
    if isinstance(item, dict) and isinstance(item.get("function"), dict):
        item = item | item["function"]
    if not isinstance(item, dict) or not isinstance(item.get("name"), str):
        raise ValueError('each tool needs a name, as in [{"name": "search"}]')
    return item


def tool_call(item: Any) -> ToolCall:
    call = function(item)
    arguments = next((call[key] for key in ("arguments", "args", "input", "input_parameters") if key in call), None)
    with suppress(ValueError):  # the model's mistake, not the file's
        arguments = json_cell(arguments)
    error = call.get("error")
    result = call.get("result", call.get("output", error if isinstance(error, str) else None))
    return ToolCall(call["name"], arguments, None if result is None else as_text(result), bool(error))
