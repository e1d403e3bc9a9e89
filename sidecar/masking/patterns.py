"""RE2, which matches in linear time. Its Python wrapper is slow on `str`, so everything here takes UTF-8."""

from collections.abc import Iterable
from typing import Any

import re2

from sidecar.model.errors import UserError

Pattern = Any  # re2 exports no name for a compiled pattern
Stretch = tuple[int, int]

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_LONGEST = re2.Options()
_LONGEST.longest_match = True


def compile_pattern(pattern: str, *, longest: bool = False) -> Pattern:
    return re2.compile(pattern.encode(), _LONGEST if longest else _OPTIONS)


def user_pattern(pattern: str, setting: str) -> Pattern:
    try:
        return compile_pattern(pattern)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise UserError(
            f"Bad setting {setting}: {reason}. Patterns are in RE2 syntax, which has no lookaround or backreferences."
        ) from None


class PatternSet:
    """Tells in one pass which of many patterns occur."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._set = re2.Set.SearchSet(_OPTIONS)
        for pattern in patterns:
            self._set.Add(pattern)
        self._set.Compile()

    def hits(self, raw: bytes) -> list[int]:
        return self._set.Match(raw) or []


def utf8(text: str) -> bytes:
    """A lone surrogate becomes one "?", so characters still count the same."""
    return text.encode("utf-8", "replace")


def char_span(raw: bytes, start: int, end: int) -> Stretch:
    return in_characters([(start, end)], raw)[0]


def in_characters(spans: Iterable[Stretch], raw: bytes) -> list[Stretch]:
    """For spans of bytes, in the order of their starts."""
    if raw.isascii():
        return list(spans)
    moved = []
    at = characters = 0
    for start, end in spans:
        at, characters = start, characters + len(raw[at:start].decode(errors="ignore"))
        moved.append((characters, characters + len(raw[start:end].decode(errors="ignore"))))
    return moved
