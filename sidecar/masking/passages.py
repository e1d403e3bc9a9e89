"""The texts of an interaction that masking reads, and how a changed one is put back."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeVar

import msgspec
from msgspec.structs import replace

from sidecar.model.golden import GoldenCase
from sidecar.model.interaction import Interaction, ToolCall, ToolSpec
from sidecar.model.memo import Memo
from sidecar.model.text import clean

T = TypeVar("T")

# data: a text that may be JSON. value: a JSON value as its text, so that a key is seen with its value and neighbours.
# id: it is hashed whole if it holds a value.
TextForm = Literal["prose", "data", "value", "id"]
# The fields and positions that lead to a text.
Path = Sequence[str | int]
# A text, the tool that it went to or came from, whether the model wrote it, its form and its path.
Passage = tuple[str, str, bool, TextForm, Path]

_PROSE = ("input", "prompt", "system_prompt", "output", "error", "route", "response_id", "prompt_version")
IDS = ("conversation_id", "user_id")
_FIELDS: list[tuple[str, bool, TextForm, Path]] = [
    (name, name == "output", "id" if name in IDS else "prose", (name,)) for name in _PROSE + IDS
]
_encode = msgspec.json.Encoder().encode


def as_json(value: object) -> str:
    try:
        return _encode(value).decode()
    except UnicodeError:
        return clean(json.dumps(msgspec.to_builtins(value), ensure_ascii=False))


def prose(text: str, *path: str | int) -> Passage:
    return text, "", False, "prose", path


def of_interaction(seen: Interaction) -> list[Passage]:
    """In the order in which their values are numbered."""
    found: list[Passage] = []
    for name, by_model, form, path in _FIELDS:
        if text := getattr(seen, name):
            found.append((text, "", by_model, form, path))
    for at, turn in enumerate(seen.history):
        form = "data" if turn.role == "tool" else "prose"
        found.append((turn.content, turn.tool or "", turn.role == "assistant", form, ("history", at, "content")))
        if turn.tool:
            found.append(_data(turn.tool, "", ("history", at, "tool")))
        if turn.arguments is not None:
            found.append(_data(turn.arguments, turn.tool or "", ("history", at, "arguments")))
    if seen.how_read:
        for at, step in enumerate(seen.how_read.steps):
            found.append((step.name, "", False, "prose", ("how_read", "steps", at, "name")))
        for at, one in enumerate(seen.how_read.candidates):
            found += (prose(getattr(one, name), "how_read", "candidates", at, name) for name in ("pattern", "opening"))
    for at, text in enumerate(seen.contexts or ()):
        found.append((text, "", False, "data", ("contexts", at)))
    found += _of_calls(seen.tool_calls, "tool_calls")
    if seen.tools:
        found.append(_declarations.of("", _Same(seen.tools))[0])
    if seen.attributes:
        found.append(_data(seen.attributes, "", ("attributes",)))
    if seen.output_schema:
        found.append(_data(seen.output_schema, "", ("output_schema",)))
    return found


def of_case(case: GoldenCase) -> list[Passage]:
    found: list[Passage] = [
        (text, source, by_model, form, ("interaction", *path))
        for text, source, by_model, form, path in of_interaction(case.interaction)
        if form != "id"
    ]
    found += (_data(text, "", (name,)) for name in ("category", "notes") if (text := getattr(case, name)))
    if case.reference_answer:
        found.append((case.reference_answer, "", True, "prose", ("reference_answer",)))
    return found + _of_calls(case.expected_tools or (), "expected_tools")


def _of_calls(calls: Iterable[ToolCall], field: str) -> list[Passage]:
    found: list[Passage] = []
    for at, call in enumerate(calls):
        found.append((call.name, "", False, "data", (field, at, "name")))
        if call.arguments is not None:
            found.append(_data(call.arguments, call.name, (field, at, "arguments")))
        if call.result:
            found.append((call.result, call.name, False, "data", (field, at, "result")))
    return found


def _data(value: object, source: str, path: Path) -> Passage:
    if isinstance(value, str):
        return value, source, False, "data", path
    return f"[\n{as_json(value)}]", source, False, "value", path


class _Same:
    """Stands for one list of tools. The reader gives the same object again for a list that comes again."""

    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        self.tools = tools

    def __hash__(self) -> int:
        return id(self.tools)


def _declared(_: str, same: _Same) -> tuple[Passage, _Same]:
    """The list is kept too, so that no other gets its address."""
    return _data([(tool.description, tool.parameters) for tool in same.tools], "", ("tools",)), same


_declarations = Memo(_declared, lambda declared: 500 + 6 * len(declared[0][0]), megabytes=4)


def is_json(passage: Passage) -> bool:
    text, _, _, form, _ = passage
    return form != "prose" and text.startswith(('{"', '["', "[{", "{\n", "[\n")) and not text.startswith("[{'")


def rewritten(record: T, changed: Iterable[tuple[Passage, str]]) -> T:
    """With the new text of each passage. The parts that hold none of them are not built again."""
    changes = [(path, json.loads(text)[0] if form == "value" else text) for (*_, form, path), text in changed]
    return _with(record, changes, 0) if changes else record


def _with(part: Any, changes: list[tuple[Path, Any]], depth: int) -> Any:
    path, value = changes[0]
    if len(path) == depth:
        if path[-1] == "tools":
            return tuple(ToolSpec(tool.name, *declared) for tool, declared in zip(part, value, strict=True))
        return value
    by_step: dict[Any, list[tuple[Path, Any]]] = defaultdict(list)
    for change in changes:
        by_step[change[0][depth]].append(change)
    if isinstance(path[depth], str):
        return replace(part, **{name: _with(getattr(part, name), own, depth + 1) for name, own in by_step.items()})
    items = list(part)
    for at, own in by_step.items():
        items[at] = _with(items[at], own, depth + 1)
    return tuple(items)
