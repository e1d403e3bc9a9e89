"""Python objects that a library recorded by printing them, such as `Response(text='Hello', model='m')`."""

import re
from typing import Any

import msgspec

from sidecar.read.values import MAX_TEXT, json_string

_OBJECT = re.compile(r"[A-Z][\w.]{0,80}\(\s*\w{1,80}=")
_HANDLE = re.compile(r"<[\w. <>']{1,200}?( at 0x[0-9a-fA-F]+| \[\d{3}\b).{0,500}>$")
# A value or a bracket, with the name before it and the comma after it.
_TOKEN = re.compile(
    r"""\s*+(?:(?P<key>\w++)=\s*+)?+(?:(?P<text>'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")"""
    r"""|(?P<object>[\w.]++\((?=\s*+\w++=)|\{)|(?P<list>[\w.]*+[(\[])|(?P<end>[)\]}])|<[\w.]++: (?P<member>'\w*+')>"""
    r"""|(?P<plain>(?:True|False|-?(?:0|[1-9]\d{0,17})(?:\.\d+)?)(?![\w.+-]))|<[^<>]*+>|[\w.+-]++|(?P<mark>.))(,?)""",
    re.DOTALL,
)


def is_handle(text: str) -> bool:
    """Whether it is what Python prints for an object that shows nothing of its content, such as a stream."""
    return _HANDLE.match(text) is not None


def is_object(value: Any) -> bool:
    return type(value) is str and _OBJECT.match(value) is not None


def fields(text: str) -> dict[str, Any] | None:
    """The object as a dict, by way of JSON. None if it was cut short."""
    try:
        found = msgspec.json.decode("".join(_as_json(text[:MAX_TEXT].rstrip())))
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
    return found if type(found) is dict else None


def _as_json(text: str) -> list[str]:
    pieces: list[str] = []
    ends: list[str] = []
    for token in _TOKEN.finditer(text):
        key, string, opens_object, opens_list, end, member, plain, mark, comma = token.groups()
        if string or member:
            piece = json_string(string or member)
        elif opens_object or opens_list:
            piece = "[" if opens_list else "{"
            ends.append("]" if opens_list else "}")
        elif end and ends:
            pieces[-1], piece = pieces[-1].removesuffix(","), ends.pop()
        elif end or mark in ("'", '"'):
            return []
        else:
            piece = plain.lower() if plain else mark or "null"
        pieces.append(f'"{key}":{piece}{comma}' if key else piece + comma)
    return pieces
