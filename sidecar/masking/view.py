"""A text has many spellings. Masking reads one of them, and puts its placeholders into the text as it was written."""

import re
import string
from bisect import bisect_left
from collections.abc import Callable

from sidecar.masking.rules import Found
from sidecar.model.text import composed

PLACEHOLDER = re.compile(
    r"\[(?:SECRET|CARD|BANK|NATIONAL_ID|EMAIL|PHONE|NAME|ADDRESS|BIRTH_DATE|IP|MASKED_[A-Z0-9_]{1,40})_\d{1,9}\]"
)
# Chinese and Japanese keyboards type these wide. The rules read a copy with one plain character for each.
WIDE = "[０-９][０-９]|＠|[Ａ-ｚ][Ａ-ｚ]"
_NARROW = {ord(mark) + 0xFEE0: mark for mark in string.ascii_letters + string.digits + "@.-+()_"} | {0x3000: " "}
# What decomposed text sets apart from its letter: accents, the voicing marks of kana and the parts of Korean syllables.
ACCENT = "[\u0300-\u036f\u3099\u309a\u1161-\u11c2]"
_ACCENT, _ACCENTED = re.compile(ACCENT), re.compile(rf"\w{ACCENT}+")
# JSON can stand anywhere, also cut short or inside other JSON, so the rules read a copy without its escapes.
_ESCAPE = re.compile(r"\\(?<!\\\\)\\*+(?:u([0-9a-fA-F]{4})|([nrt/]))")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "/": "/", "0022": '\\"'}


def _character(escape: re.Match[str]) -> str:
    return _ESCAPED.get(escape[1] or escape[2]) or chr(int(escape[1], 16))


def _letter(parts: re.Match[str]) -> str:
    return composed(parts[0])


def unescaped(text: str) -> str:
    return _ESCAPE.sub(_character, text) if "\\" in text else text


def with_accents_joined(text: str) -> str:
    """Composes one letter at a time, so that `View.placed` can find the way back."""
    return text if text.isascii() or not _ACCENT.search(text) else _ACCENTED.sub(_letter, text)


def readable(text: str) -> str:
    return with_accents_joined(unescaped(text))


def narrowed(text: str) -> str:
    return text.translate(_NARROW)


class View:
    """A text as the rules read it: with no escapes, loose accents, wide letters or placeholders."""

    def __init__(self, text: str, *, wide: bool = False) -> None:
        self._written = text
        self._unescaped = unescaped(text)
        self._joined = text = with_accents_joined(self._unescaped)
        if "[" in text:
            text = PLACEHOLDER.sub(lambda match: "\0" * len(match[0]), text)
        self.text = narrowed(text) if wide else text

    def placed(self, found: list[Found]) -> list[Found]:
        """Where these are in the text as it was written."""
        if found and self._joined != self._unescaped:
            found = _before_replacing(_ACCENTED, _letter, self._unescaped, found)
        if found and self._unescaped != self._written:
            found = _before_replacing(_ESCAPE, _character, self._written, found)
        return found


def _before_replacing(
    pattern: re.Pattern[str], replacement: Callable[[re.Match[str]], str], text: str, found: list[Found]
) -> list[Found]:
    """Where the values that were found in `pattern.sub(replacement, text)` stand in `text`."""
    places, shifts = [], [0]
    for match in pattern.finditer(text):
        places.append(match.start() - shifts[-1])
        shifts.append(shifts[-1] + len(match[0]) - len(replacement(match)))
    return [
        Found(start + shifts[bisect_left(places, start)], end + shifts[bisect_left(places, end)], kind, labelled)
        for start, end, kind, labelled in found
    ]
