"""The one reader from a row to the fields of an Interaction: for logs, golden files and the replies of apps.

`sidecar check` needs only the answer. Imports, calibration and the gate read the same columns. Letter case and spaces
do not matter, so `Tool Calls` and `toolCalls` both mean `tool_calls`. The keys under `metadata`, `additional_metadata`
and `vars` count as columns too. Other columns are ignored.

Field | Content
- `input` | The question, as text, as a list of chat messages, or as a provider's whole request.
- `output` | The answer, as text or as a whole reply of OpenAI, Anthropic, Gemini or Bedrock. An empty cell is an empty
  answer. JSON `null`, or `NULL` in a CSV cell, is an answer that was not recorded.
- `id` | The default is the file and the line.
- `contexts` | The sources: a text, a list of texts, or a list of objects with `text`, `content` or `page_content`. `[]`
  is a retrieval that found nothing. In a file with DeepEval's columns, a bar separates two texts.
- `history` | The earlier turns, as a list of `{role, content}`. It may end with the question, its tool calls and its
  answer, which then need no columns of their own.
- `system_prompt` | The system prompt.
- `prompt` | The filled template, if another column has the question.
- `tool_calls` | A list of `{name, arguments, result, error}`, or of calls in OpenAI's form.
- `tools` | The declared tools, as a list of `{name, parameters}`.
- `finish_reason` | `length` or `max_tokens` means that the answer was cut off.
- `error` | Any text means that the request failed, except `none`, `null` and words for no, such as `false` or `0`.
- `service`, `route`, `model`, `prompt_version`, `service_version` | These choose the overrides in your settings.
- `attributes` | An object such as `{"tenant": "acme"}`. Each name in `mapping.slice_by` can also be a column of its
  own, with `_` in place of `.`.
- `trace_id`, `conversation_id`, `user_id` | Ids, as text.
- `expects_json`, `output_schema` | Whether the request asked for JSON (yes or no), and its JSON Schema.
- `latency_seconds`, `input_tokens`, `output_tokens` | Numbers, with a decimal point or comma. A latency such as `1,250`
  could mean two things, so it is accepted only in a CSV file with semicolons.
"""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from functools import lru_cache, partial
from typing import Any, NamedTuple

import msgspec

from sidecar.model.errors import UserError
from sidecar.model.interaction import DIMENSIONS, Interaction, Message, ToolCall, ToolSpec
from sidecar.read import cells
from sidecar.read.dialects import deepeval
from sidecar.read.dialects.functions import document
from sidecar.read.dialects.logged import failure, whole_reply, whole_request
from sidecar.read.dialects.messages import message, requests
from sidecar.read.dialects.payloads import output_schema, tool_specs
from sidecar.read.dialects.words import finish_reason
from sidecar.read.rows import TableRow, column_name
from sidecar.read.transcripts import calls_of, split_transcript
from sidecar.read.values import decoded, storable, structure

Columns = Mapping[str, tuple[str, ...]]

# Each field, and the columns that may hold it, best first.
COLUMNS: Columns = {
    "id": ("id", "request_id"),
    "input": ("input", "question", "user_input", "query", "user_message", "prompt", "request", "contents"),
    "output": ("output", "answer", "actual_output", "response", "completion", "reply"),
    "prompt": ("prompt",),
    "system_prompt": ("system_prompt", "system"),
    "history": ("history", "messages"),
    "contexts": ("contexts", "retrieved_contexts", "retrieval_context", "context", "documents"),
    "tool_calls": ("tool_calls", "tools_called"),
    "conversation_id": ("conversation_id", "session_id"),
    "finish_reason": ("finish_reason", "stop_reason"),
    "input_tokens": ("input_tokens", "prompt_tokens"),
    "output_tokens": ("output_tokens", "completion_tokens"),
    **{name: (name,) for name in ("tools", "trace_id", "service", "route", "model", "error", "latency_seconds")},
    "service_version": ("service_version", "release"),
    **{name: (name,) for name in ("prompt_version", "user_id", "attributes")},
    **{name: (name,) for name in ("expects_json", "output_schema")},
}
NESTS = ("vars", "additional_metadata", "metadata")  # as promptfoo and DeepEval have them
_SLICE = "slice."  # and the name of an attribute, as a field
_OUR_EXPORT = frozenset(("id", "difficulty", "source"))
# Here "n/a" may be the very text.
_FREE_TEXT = frozenset(("id", "input", "output", "category", "reference_answer", "notes"))


class Cell(NamedTuple):
    column: str
    value: Any


def slice_columns(slice_by: Iterable[str]) -> Columns:
    return {_SLICE + name: (name, name.replace(".", "_")) for name in slice_by}


def by_field(mapping: Mapping[str, str], slice_by: Iterable[str]) -> dict[str, str]:
    """`--map` may also name a field as the slice that it is."""
    fields = {name: _SLICE + name for name in slice_by if name not in COLUMNS} | DIMENSIONS
    return {fields.get(name, name): column for name, column in mapping.items()}


def with_mapping(mapping: Mapping[str, str], slice_by: Iterable[str] = ()) -> Columns:
    """`mapping` gives the column of a field, with dots to reach into nested objects."""
    known, mapping = {**COLUMNS, **slice_columns(slice_by)}, by_field(mapping, slice_by)
    if unknown := mapping.keys() - known.keys():
        fields = ", ".join(COLUMNS)
        raise UserError(f"--map has no field {min(unknown)}. The fields are {fields}, and those in mapping.slice_by.")
    return {**known, **{field: (column,) for field, column in mapping.items()}}


def unnested(row: dict[str, Any]) -> dict[str, Any]:
    """With the keys of an object such as `metadata` as further columns."""
    for nest in NESTS:
        if nest in row and isinstance(inner := structure(row[nest]), dict):
            row = copy(row)
            row.update({name: value for key, value in inner.items() if (name := column_name(key)) not in row})
    return row


def cells_of(row: Mapping[str, Any], columns: Columns) -> dict[str, Cell]:
    """For each field that the row has a column for, the first that is filled in. An empty answer is one."""
    found: dict[str, Cell] = {}
    for field, candidates in columns.items():
        for column in candidates:
            if (path := _path(column, dotted=False))[0] in row or (path := _path(column, dotted=True))[0] in row:
                value = _dig(row, path)
                filled = value is not None and (value != "" or field == "output")
                if filled or field not in found:
                    found[field] = Cell(".".join(path), value)
                if filled:
                    break
    if "prompt" in found and found["prompt"] == found.get("input"):  # it is the question where nothing else is
        del found["prompt"]
    return found


@lru_cache(maxsize=1024)
def _path(column: str, *, dotted: bool) -> tuple[str, ...]:
    first, *rest = column.split(".") if dotted else [column]
    return column_name(first), *rest


def _dig(row: Mapping[str, Any], path: tuple[str, ...]) -> Any:
    value = row[path[0]]
    for step in path[1:]:
        value = cells.nested(value)
        if isinstance(value, list) and step.removeprefix("-").isdecimal() and -len(value) <= int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def read_cells(found: Mapping[str, Cell], readers: Mapping[str, Callable[[Any], Any]]) -> dict[str, Any]:
    """A cell that is there but blank gives None. Raises ValueError."""
    fields = {}
    for field, (column, value) in found.items():
        read: Callable[[Any], Any] = readers.get(field) or cells.name
        try:
            is_blank = value is None or (field not in _FREE_TEXT and cells.is_nothing(value))
            fields[field] = None if is_blank else read(value)
        except ValueError as error:
            raise ValueError(f"cannot read {column}: {error}") from None
    return fields


def fields_of(row: Mapping[str, Any], found: Mapping[str, Cell], *, exact: bool = False) -> dict[str, Any]:
    """The fields that the row's cells give, with those that a transcript or a provider's reply adds.

    Our own exports, and any `exact` row, are taken word for word: an answer there may only look like such a reply.
    """
    readers: dict[str, Callable[[Any], Any]] = _READERS | {
        "contexts": lambda cell: cells.each(_context)(deepeval.contexts(cell, row)),
        "latency_seconds": partial(cells.number, decimal_comma=getattr(row, "decimal_comma", False)),
    }
    if exact or row.keys() >= _OUR_EXPORT:
        return _with_slices(read_cells(found, readers | _EXACT_READERS))
    fields = _with_slices(read_cells(found, readers))
    added: dict[str, Any] = {}
    if reply := whole_reply(fields.get("output")):
        fields["output"] = reply.answer
        added = {"finish_reason": reply.finish, "model": reply.model, "tool_calls": calls_of(reply.outputs)}
        added |= {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
    elif error := failure(fields.get("output")):
        fields["output"], added = None, {"error": error}
    elif isinstance(row, TableRow) and fields.get("output") in ("NULL", "\\N"):
        fields["output"] = None  # as databases export it
    if request := whole_request(fields.get("input")):
        fields["input"], (fields["history"], asked) = None, request
        added["expects_json"], added["output_schema"] = output_schema(asked.response_format)
        added |= {"system_prompt": asked.system, "tools": tool_specs(asked.tools)}
    for field in ("input", "output"):
        if fields.get(field) is not None:
            fields[field] = _said(fields[field])
    if fields.get("history"):
        told = split_transcript(fields["history"], fields.get("input"), fields.get("output"))
        fields["history"] = told.pop("history")
        told["tool_calls"] += added.get("tool_calls", ())
        added |= {field: value for field, value in told.items() if value}
    return fields | {field: value for field, value in added.items() if value and not fields.get(field)}


def _with_slices(fields: dict[str, Any]) -> dict[str, Any]:
    """A slice's own column wins over the column `attributes`."""
    for field in [field for field in fields if field.startswith(_SLICE)]:
        if value := fields.pop(field):
            fields["attributes"] = (fields.get("attributes") or {}) | {field.removeprefix(_SLICE): value}
    return fields


def interaction_of(fields: Mapping[str, Any]) -> Interaction:
    given = {field: value for field, value in fields.items() if value is not None and field != "id"}
    unnamed: dict[str, Any] = {"trace_id": "", "span_id": fields.get("id") or "", "service": ""}
    return decoded(Interaction(**unnamed | given))


def _said(value: Any) -> str:
    return message(value, "user").text or "" if isinstance(value, dict) and "role" in value else cells.text(value)


def _context(item: Any) -> str:
    if isinstance(item, list):
        return "\n".join(map(_context, item))
    return "" if item is None else item if isinstance(item, str) else document(item) or cells.text(item)


def tool_call(item: Any) -> ToolCall:
    """Its name alone, an object with a name, or a provider's form."""
    item = {"name": item} if isinstance(item, str) else item
    if not (asked := requests([item])):
        raise ValueError('each tool needs a name, as in [{"name": "search"}]')
    error = item.get("error")
    result = item.get("result", item.get("output", error if isinstance(error, str) else None))
    arguments = storable(structure(asked[0].arguments))  # what is not JSON is the model's mistake, not the file's
    return ToolCall(asked[0].name, arguments, None if result is None else cells.text(result), bool(error))


def _tools(value: Any) -> tuple[ToolSpec, ...] | None:
    declared = cells.each(lambda item: {"name": item} if isinstance(item, str) else item, ",")(value)
    if declared and not all(tool_specs([item]) for item in declared):
        raise ValueError('each tool needs a name, as in [{"name": "search"}]')
    return tool_specs(list(declared))


def _error(value: Any) -> str | None:
    return None if not value or cells.FLAGS.get(cells.text(value).strip().lower()) == "no" else cells.text(value)


def _attributes(value: Any) -> dict[str, str] | None:
    """A column of this name that holds no object is somebody else's."""
    found = structure(value)
    if not isinstance(found, dict):
        return None
    return {key: cells.text(item) for key, item in found.items() if item is not None} or None


def _exact_turn(turn: Any) -> Message:
    try:
        return msgspec.convert(turn, Message)
    except msgspec.ValidationError:
        raise ValueError('write the turns as [{"role": "user", "content": "..."}]') from None


_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("input", "output"), lambda value: value),
    **dict.fromkeys(("prompt", "system_prompt"), lambda value: _said(value) or None),
    **dict.fromkeys(("input_tokens", "output_tokens"), cells.count),
    "history": cells.each(lambda turn: turn),
    "tool_calls": cells.each(tool_call, ","),
    "tools": _tools,
    "finish_reason": lambda value: finish_reason(cells.name(value)),
    "error": _error,
    "attributes": _attributes,
    "expects_json": cells.flag,
    "output_schema": cells.nested,
}
_EXACT_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("input", "output", "finish_reason"), cells.text),
    "history": cells.each(_exact_turn),
}
