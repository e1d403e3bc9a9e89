"""What the judge is shown of an interaction, and how that is cut to size.

You need this only if you put your own server or proxy in the judge's place. Every system message starts with
`[llm-quality-sidecar]`, which is how the sidecar recognises its own calls in traces. The user message is one JSON
object of masked text.

Call | Fields of the user message | Reply
- A verdict | `question`, `answer`, `contexts`, `history`, `system_prompt`, `prompt`, `tools`, `tool_calls`,
  `reference_answer` and `examples`, where there are any. `record_incomplete` is true if the trace lacked some of it. |
  `{"accuracy": {"reason": "...", "quote": "...", "score": 4}}`, with a key for each criterion
- `gate compare --pairwise` | `first` and `second` | `{"reason": "...", "better": "first"}`, or `second` or `tie`
- The simulated user | `scenario`, `persona`, `goal` and `conversation` | `{"reason": "...", "state": "continue",
  "message": "..."}`. The states `goal_met` and `gave_up` end the conversation.

A reply may have a Markdown fence or a reasoning block around its JSON.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from sidecar.model.interaction import Interaction, Record

_BACKGROUND = ("system_prompt", "history", "tools", "prompt")
_OVERHEAD = 16  # the key and punctuation around one text
_SHORTEST = 120  # a text cut shorter says nothing, so whole items go instead


class Material(Record, frozen=True):
    fields: dict[str, Any]
    cut: tuple[str, ...] = ()

    @property
    def evidence_cut(self) -> bool:
        return "contexts" in self.cut or "tool_calls" in self.cut


def gather(interaction: Interaction, reference: str | None, limit: int) -> Material:
    """Background gives way first, down to a quarter of `limit`. Within each group, the longest texts are cut first."""
    i = interaction
    # A template mostly repeats the question and the contexts; with no retrieval seen, it may be the only evidence.
    shows_prompt = i.input and not i.contexts
    fields: dict[str, Any] = {
        "system_prompt": i.system_prompt,
        "tools": [_present(name=t.name, description=t.description, parameters=t.parameters) for t in i.tools or ()]
        or None,
        "history": [_present(role=m.role, tool=m.tool, arguments=m.arguments, content=m.content) for m in i.history],
        "question": i.input or i.prompt,
        "prompt": i.prompt if shows_prompt else None,
        "contexts": None if i.contexts is None else list(i.contexts),
        "tool_calls": [
            _present(name=call.name, arguments=call.arguments, result=call.result, error=call.error)
            for call in i.tool_calls
        ],
        "record_incomplete": i.partial or None,
        "reference_answer": reference,
        "answer": i.output,
    }
    fields = _present(**fields)
    background = {name: value for name, value in fields.items() if name in _BACKGROUND}
    rest = {name: value for name, value in fields.items() if name not in _BACKGROUND}
    background = _fit(background, max(limit // 4, limit - _size(rest)))
    fitted = background | _fit(rest, limit - _size(background))
    cut = tuple(name for name in fields if fitted[name] != fields[name])
    return Material({name: fitted[name] for name in fields}, cut)


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _lengths(fields: dict[str, Any]) -> Iterator[int]:
    for value in fields.values():
        for item in value if isinstance(value, list) else [value]:
            for part in item.values() if isinstance(item, dict) else [item]:
                yield len(_as_text(part))


def _size(fields: dict[str, Any]) -> int:
    return sum(length + _OVERHEAD for length in _lengths(fields))


def _common_length(fields: dict[str, Any], room: int) -> int | None:
    """The greatest length that the texts may keep, or None if they fit whole."""
    lengths = sorted(_lengths(fields))
    room -= _OVERHEAD * len(lengths)
    for done, length in enumerate(lengths):
        if length * (len(lengths) - done) > room:
            return room // (len(lengths) - done)
        room -= length
    return None


def _fit(fields: dict[str, Any], room: int) -> dict[str, Any]:
    most = max((len(value) for value in fields.values() if isinstance(value, list)), default=0)
    fewer = fields
    while (length := _common_length(fewer, room)) is not None and length < _SHORTEST and most > 2:
        most = max(2, most // 2)
        fewer = {name: _ends(value, most) if isinstance(value, list) else value for name, value in fields.items()}
    if length is None:
        return fewer
    length = max(length, _SHORTEST // 2)
    return {
        name: [_shorten_item(item, length) for item in value] if isinstance(value, list) else shorten(value, length)
        for name, value in fewer.items()
    }


def _ends(items: list[Any], most: int) -> list[Any]:
    half = most // 2
    return (
        items if len(items) <= most else [*items[:half], f"[... {len(items) - 2 * half} items cut ...]", *items[-half:]]
    )


def _shorten_item(item: Any, length: int) -> Any:
    if isinstance(item, dict):
        return {key: shorten(value, length) for key, value in item.items()}
    return shorten(item, length)


def shorten(value: Any, length: int) -> Any:
    text = _as_text(value)
    if len(text) <= length:
        return value
    half = (length - 36) // 2  # the mark takes the rest
    return f"{text[:half]}[... {len(text) - 2 * half} characters cut ...]{text[-half:]}"
