"""Python objects that a library recorded by printing them, such as `Response(text='Hello', model='m')`."""

import re
from typing import Any

from sidecar.read.values import MAX_TEXT, parsed

_OBJECT = re.compile(r"[A-Z][\w.]{0,80}\(\s*\w{1,80}=")
_HANDLE = re.compile(r"<[\w. <>']{1,200}?( at 0x[0-9a-fA-F]+| \[\d{3}\b).{0,500}>$")
_TOKEN = re.compile(
    r"""\s*+(?:(?P<text>'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")|(?P<key>\w++)=|(?P<object>[\w.]++\((?=\s*+\w++=))"""
    r"""|(?P<list>[\w.]*+[(\[])|(?P<end>[)\]}])|<[\w.]++: (?P<member>'\w*+')>"""
    r"""|(?P<word><[^<>]*+>|[\w.+-]++)|(?P<mark>.))""",
    re.DOTALL,
)
_PLAIN = re.compile(r"True|False|-?(0|[1-9]\d{0,17})(\.\d+)?")


def is_handle(text: str) -> bool:
    """Whether it is what Python prints for an object that shows nothing of its content, such as a stream."""
    return _HANDLE.match(text) is not None


def is_object(value: Any) -> bool:
    return type(value) is str and _OBJECT.match(value) is not None


def fields(text: str) -> dict[str, Any] | None:
    """The object as a dict, by way of a Python literal. None if it was cut short."""
    pieces: list[str] = []
    ends: list[str] = []
    for token in _TOKEN.finditer(text[:MAX_TEXT].rstrip()):
        kind = token.lastgroup or ""
        piece = token[kind]
        if piece in ("'", '"'):
            return None
        if kind == "key":
            piece = f"'{piece}':"
        elif kind in ("object", "list") or piece == "{":
            piece = "[" if kind == "list" else "{"
            ends.append("]" if kind == "list" else "}")
        elif kind == "end":
            if not ends:
                return None
            if pieces[-1] == ",":
                pieces.pop()
            piece = ends.pop()
        elif kind == "word" and not _PLAIN.fullmatch(piece):
            piece = "None"
        pieces.append(piece)
    found = parsed("".join(pieces))
    return found if type(found) is dict else None
