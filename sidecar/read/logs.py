"""Turns the rows of a log file into interactions."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, BinaryIO, TypeVar

from sidecar.model.errors import UserError
from sidecar.model.interaction import Interaction, ToolSpec
from sidecar.read.cells import as_text, content, function, is_nothing, message, structure, tool_call
from sidecar.read.logged_calls import calls_of, reply_of, turns_of
from sidecar.read.rows import NoHeaderError, Rows, column_name, json_cell, read_rows
from sidecar.read.steps import finish_reason

# Each field, and the columns that may hold it, best first.
COLUMNS = {
    "id": ("id", "request_id"),
    "input": ("input", "question", "user_input", "query", "user_message", "prompt"),
    "output": ("output", "answer", "actual_output", "response", "completion", "reply"),
    "prompt": ("prompt",),
    "system_prompt": ("system_prompt", "system"),
    "history": ("history", "messages"),
    "contexts": ("contexts", "retrieved_contexts", "retrieval_context", "context", "documents"),
    "tool_calls": ("tool_calls", "tools_called"),
    "tools": ("tools",),
    "trace_id": ("trace_id",),
    "service": ("service",),
    "route": ("route",),
    "model": ("model",),
    "conversation_id": ("conversation_id", "session_id"),
    "finish_reason": ("finish_reason", "stop_reason"),
    "error": ("error",),
    "latency_seconds": ("latency_seconds",),
    "input_tokens": ("input_tokens", "prompt_tokens"),
    "output_tokens": ("output_tokens", "completion_tokens"),
}
_NO_ERROR = {"false", "0", "no"}
_Item = TypeVar("_Item")


def read_log(file: BinaryIO, name: str, mapping: Mapping[str, str]) -> Iterator[tuple[str, Interaction]]:
    """Yield each row's id (its file and line, if it has none) and its interaction.

    `mapping` gives the column of a field, with dots to reach into nested objects.
    """
    if unknown := mapping.keys() - COLUMNS.keys():
        raise UserError(f"There is no field {min(unknown)}. The fields are {', '.join(COLUMNS)}.")
    columns = COLUMNS | {field: (column,) for field, column in mapping.items()}
    expect = [part for column in columns["input"] + columns["output"] for part in (column, column.split(".")[0])]
    keys: tuple[str, ...] | None = None
    paths: dict[str, list[str]] = {}
    unseen = dict(mapping)
    answered = False
    for line, row in _rows(file, name, expect):
        if keys != tuple(row):
            keys = tuple(row)
            paths = _paths(row, columns)
        try:
            cells = {field: _dig(row, path) for field, path in paths.items()}
            if "output" not in cells and "history" not in cells and "input" not in cells:
                raise ValueError(_no_column(row))
            interaction = _interaction(cells, f"{name}:{line}")
        except ValueError as error:
            raise UserError(f"{name}, line {line}: {error}.") from None
        answered = answered or "output" in cells or interaction.output is not None
        if not answered and line > 1000:
            break
        if unseen:
            unseen = {field: column for field, column in unseen.items() if cells.get(field) is None}
        yield interaction.span_id, interaction
    if keys is not None and not answered:
        raise UserError(f"{name}: {_no_column(dict.fromkeys(keys))}.")
    if keys is not None and unseen:
        raise UserError(f"{name}: no row has the column {min(unseen.values())}. The columns are {', '.join(keys)}.")


def _rows(file: BinaryIO, name: str, expect: list[str]) -> Rows:
    try:
        yield from read_rows(file, name, expect)
    except NoHeaderError as error:
        raise UserError(f"{error} Name your columns with --map input=COLUMN --map output=COLUMN.") from None


def _no_column(row: Mapping[str, Any]) -> str:
    return f"no column holds the answer. Name it with --map output=COLUMN; the columns are {', '.join(row)[:300]}"


def _paths(row: Mapping[str, Any], columns: Mapping[str, tuple[str, ...]]) -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    for field, candidates in columns.items():
        for column in candidates:
            first, *rest = [column] if column_name(column) in row else column.split(".")
            if column_name(first) in row:
                paths[field] = [column_name(first), *rest]
                break
    if paths.get("prompt") == paths.get("input"):
        paths.pop("prompt", None)
    return paths


def _dig(row: Mapping[str, Any], path: list[str]) -> Any:
    value = row[path[0]]
    for step in path[1:]:
        value = json_cell(value)
        if isinstance(value, list) and step.removeprefix("-").isdecimal() and -len(value) <= int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def _interaction(cells: dict[str, Any], place: str) -> Interaction:
    question, answer, system = cells.get("input"), cells.get("output"), _text(cells.get("system_prompt"))
    finish = _label(cells.get("finish_reason"))
    if reply := reply_of(answer):
        answer, finish = reply[0], finish or reply[1]
    if turns := turns_of(question):
        question = None
    else:
        turns = list(_list(cells, "history", _turn) or ())
    history = list(map(message, turns))
    system = system or "\n".join(turn.content for turn in history if turn.role == "system") or None
    history = [turn for turn in history if turn.role != "system" and turn.content]
    # A transcript may hold the very turn that is being checked.
    if history and history[-1].role == "assistant" and ("output" not in cells or history[-1].content == answer):
        answer = history.pop().content
    asked = max((index for index, turn in enumerate(history) if turn.role == "user"), default=None)
    if asked is not None and question in (None, history[asked].content):
        question = history.pop(asked).content
    error = _text(cells.get("error") or None)
    tokens = [_number(cells, field) for field in ("input_tokens", "output_tokens")]
    return Interaction(
        trace_id=_label(cells.get("trace_id")) or "",
        span_id=_label(cells.get("id")) or place,
        service=_label(cells.get("service")) or "",
        input=_text(question),
        output=_text(answer),
        prompt=_text(cells.get("prompt")),
        system_prompt=system,
        history=tuple(history),
        contexts=_list(cells, "contexts", content),
        tool_calls=_list(cells, "tool_calls", tool_call) or (calls_of(turns) if turns else ()),
        tools=_list(cells, "tools", _tool) or None,
        model=_label(cells.get("model")),
        route=_label(cells.get("route")),
        conversation_id=_label(cells.get("conversation_id")),
        finish_reason=finish_reason(finish),
        error=None if not error or is_nothing(error) or error.strip().lower() in _NO_ERROR else error,
        latency_seconds=_number(cells, "latency_seconds"),
        input_tokens=None if tokens[0] is None else int(tokens[0]),
        output_tokens=None if tokens[1] is None else int(tokens[1]),
    )


def _text(value: Any) -> str | None:
    if isinstance(value, dict) and "role" in value:
        return message(value).content
    return None if value is None else as_text(value)


def _label(value: Any) -> str | None:
    return None if is_nothing(value) else str(value).strip()


def _number(cells: Mapping[str, Any], field: str) -> float | None:
    if (text := _label(cells.get(field))) is None:
        return None
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ValueError(f"{field} is {text[:40]!r}; write a plain number, such as 1234.5")


def _list(cells: Mapping[str, Any], field: str, read: Callable[[Any], _Item]) -> tuple[_Item, ...] | None:
    if is_nothing(value := cells.get(field)):
        return None
    try:
        value = structure(value)
        return tuple(map(read, value if isinstance(value, list) else [value]))
    except ValueError as error:
        raise ValueError(f"cannot read {field}: {error}") from None


def _turn(turn: Any) -> dict[str, Any]:
    return turn if isinstance(turn, dict) else {"content": turn}


def _tool(item: Any) -> ToolSpec:
    tool = function(item)
    schema = tool.get("parameters", tool.get("input_schema"))
    return ToolSpec(tool["name"], _text(tool.get("description")), schema if isinstance(schema, dict) else None)
