"""Values of unknown type: JSON inside attributes, flattened lists, and making them safe to store."""

import json
import math
import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from sidecar.model.interaction import Interaction
from sidecar.model.memo import Memo
from sidecar.model.spans import Attributes
from sidecar.model.text import clean, without_lone_surrogates
from sidecar.read.dialects.words import MARKS, is_hidden

T = TypeVar("T")

MAX_TEXT = 2_000_000
MAX_LABEL = 200
MAX_JSON_DEPTH = 32
MAX_JSON_VALUES = 1_000_000

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_PYTHON_STRING = re.compile(r"""('[^'\\]*+(?:\\.[^'\\]*+)*+(?:'|\\?\Z)|"[^"\\]*+(?:\\.[^"\\]*+)*+(?:"|\\?\Z))""", re.S)
_PYTHON_START = re.compile(r"[\[{]+'")
_JSON_START = re.compile(r"""\s*(\[\s*)*(\{\s*(["']|$)|\[\s*("|$))""")
# Up to the next string that has an escape, and that string.
_ESCAPED_STRING = re.compile(r'((?:[^"]++|"[^"\\]*+")*+)("(?:[^"\\]++|\\.)*+"?|\Z)', re.S)
_OPENS_JSON = re.compile(r'[\s\[]*(?:\{\s*)?"')
_NEEDS_DECODING = re.compile(r'\\[u/"]')
_MAX_NESTING = 8


def parsed(value: Any) -> Any:
    """What a string holds as JSON or as a Python literal. Anything else comes back as it is."""
    if type(value) is not str:
        return value
    if len(value) > MAX_JSON_VALUES and sum(map(value.count, ",[{'")) > MAX_JSON_VALUES:
        return value
    try:
        try:
            return _decode(value)
        except (ValueError, msgspec.DecodeError):
            if not value.startswith(("[", "{", '"')):
                return value
            if _PYTHON_START.match(value):
                return _python_literal(value)
            try:
                # Bare NaN, raw control characters and numbers of any size.
                return json.loads(without_lone_surrogates(value), strict=False)
            except json.JSONDecodeError as error:
                # Python writes a text that holds an apostrophe in double quotes, so its first may look like JSON.
                return _python_literal(value) if value.startswith(("'", "None", "True", "False"), error.pos) else value
    except (ValueError, RecursionError, msgspec.DecodeError):
        return value


def _python_literal(text: str) -> Any:
    """By way of JSON, since `ast.literal_eval` is several times slower and can exhaust memory."""
    pieces = _PYTHON_STRING.split(text)
    between = "\0".join(pieces[::2]).replace("None", "null").replace("True", "true").replace("False", "false")
    pieces[::2] = between.split("\0")
    pieces[1::2] = map(json_string, pieces[1::2])
    return _decode("".join(pieces))


def json_string(literal: str) -> str:
    """Of a string as Python writes it."""
    if "\\" not in literal and '"' not in literal:
        return f'"{literal[1:-1]}"'
    text = literal[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape")
    try:
        return _encode(text.replace("\0", "\ufffd")).decode()
    except UnicodeEncodeError:
        return _encode(clean(text)).decode()


def structure(value: Any) -> Any:
    """As `parsed`, for a value that may be plain text: `42` and `"Hi"` stay as they were written."""
    return parsed(value) if type(value) is str and value.lstrip()[:1] in "[{" else value


def is_cut(value: Any) -> bool:
    """Whether a value that `parsed` left as text began as JSON."""
    return type(value) is str and _JSON_START.match(value[:200]) is not None


def decoded(seen: Interaction) -> Interaction:
    """With real characters in the JSON that its tools and its retrieval gave, and that its tools were given."""
    changes: dict[str, Any] = {}
    if seen.contexts and "\\" in "".join(seen.contexts):
        changes["contexts"] = tuple(map(_readable, seen.contexts))
    for call in seen.tool_calls:
        if (call.result and "\\" in call.result) or b"\\\\" in _encode(call.arguments):
            changes["tool_calls"] = tuple(
                replace(one, arguments=_readable_arguments(one.arguments), result=one.result and _readable(one.result))
                for one in seen.tool_calls
            )
            break
    if seen.history and any(turn.role == "tool" and "\\" in turn.content for turn in seen.history):
        changes["history"] = tuple(
            replace(turn, content=_readable(turn.content)) if turn.role == "tool" else turn for turn in seen.history
        )
    return replace(seen, **changes) if changes else seen


def _readable(text: str, depth: int = 0) -> str:
    """JSON with no needless escapes, and JSON inside its strings set free. It may be cut short.

    String by string, so that its layout and its numbers stay as they were written.
    """
    if not _NEEDS_DECODING.search(text) or not (_OPENS_JSON.match(text) or type(parsed(text)) is list):
        return text

    def rewritten(match: re.Match[str]) -> str:
        before, string = match.groups()
        if not string or (value := parsed(string)) is string:
            return match[0]
        if depth < _MAX_NESTING and _is_json(value) and not text.startswith(":", match.end()):
            return before + _readable(value.strip(), depth + 1)
        return before + _encode(clean(value) if "\0" in value else value).decode()

    return text if _PYTHON_START.match(text) else _ESCAPED_STRING.sub(rewritten, text)


def _is_json(text: str) -> bool:
    """Whether a string holds an object or a list, or a string that does."""
    if not text.lstrip().startswith(("{", "[", '"{', '"[')):
        return False
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return False
    return True


def _readable_arguments(value: Any) -> Any:
    """A string stays one, since the tool's schema asks for that."""
    if type(value) is dict:
        return {key: _readable_arguments(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(_readable_arguments, value))
    return _readable(value, _MAX_NESTING) if type(value) is str else value


def occurs(part: str, text: str) -> bool:
    """Whether a text holds a passage. One of a few letters is there by chance, unless it ends a line or is quoted."""
    if len(part) < 8 and part.isascii():
        text = f"\n{text}\n"
        return any(around[0] + part + around[1] in text for around in (" \n", "\n\n", '""', "''", "><"))
    at = text.find(part)
    return at >= 0 and not (part[-1].isdigit() and text[at + len(part) : at + len(part) + 1].isdigit())


def first(mapping: Attributes, *keys: str) -> Any:
    for key in keys:
        if key in mapping and (value := mapping[key]) is not None:
            return value
    return None


def as_dict(value: Any) -> Attributes:
    if type(value) is str:
        value = parsed(value)
    return value if type(value) is dict else {}


def as_list(value: Any) -> list[Any]:
    value = structure(value)
    return value if type(value) is list else [] if value is None else [value]


def as_text(value: Any) -> str | None:
    if value is None or type(value) is str:
        return value
    return _encode(storable(value)).decode()


def as_label(value: Any) -> str | None:
    """A name or an id."""
    if type(value) is str:
        if len(value) > MAX_LABEL or "\0" in value:
            return clean(value[:MAX_LABEL])
        return None if not value or (value[0] in MARKS and is_hidden(value)) else value
    return str(value)[:MAX_LABEL] if value is not None and isinstance(value, int | float) else None


def as_count(value: Any) -> int | None:
    if type(value) is int:
        return value if 0 <= value < 2**40 else None
    if type(value) is float:
        return int(value) if 0 <= value < 2**40 else None
    return int(value) if type(value) is str and len(value) < 12 and value.isdecimal() else None


def storable(value: Any, depth: int = 0) -> Any:
    """A copy that JSON, msgpack and PostgreSQL can all hold."""
    kind = type(value)
    if kind is str:
        return clean(value[:MAX_TEXT]) if len(value) > MAX_TEXT or "\0" in value else value
    if depth >= MAX_JSON_DEPTH:
        return None
    if kind is dict:
        return {storable(key): storable(item, depth + 1) for key, item in value.items()}
    if kind is list:
        return [storable(item, depth + 1) for item in value]
    if kind is float:
        return value if math.isfinite(value) else None
    return str(value) if kind is int and not -(2**63) <= value < 2**63 else value


def remembered(work: Callable[..., T]) -> Memo[T]:
    """For what follows from the names of a span's attributes, since an app sends the same few sets again and again."""
    return Memo(work, lambda result: 4 * len(repr(result)), megabytes=4)


def indexed(attributes: Attributes, prefix: str) -> list[Attributes]:
    """The items of a flattened list, `PREFIX<index>.<key>`, in order. Indexes may have gaps and be huge."""
    return [{rest: attributes[key] for rest, key in item} for item in _layouts.of(prefix, tuple(attributes))]


@remembered
def _layouts(prefix: str, keys: tuple[str, ...]) -> list[list[tuple[str, str]]]:
    items: dict[str, list[tuple[str, str]]] = {}
    for key in keys:
        if key.startswith(prefix):
            index, _, rest = key[len(prefix) :].partition(".")
            if index.isdecimal():
                items.setdefault(index, []).append((rest, key))
    # Shorter first, then by digit, is the order of numbers without parsing them.
    return [items[index] for index in sorted(sorted(items), key=len)]
