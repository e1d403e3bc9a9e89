"""Reads the value that follows a label: a quoted string, a cell, a setting, a list or a bare word."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from sidecar.masking import forms
from sidecar.masking.labels import NUMBERS, ValueLabel
from sidecar.masking.rules import UNIT, Found

# How a value is set off. json: "key": …; cell: <key>…; setting: KEY=… or --key …; code: key = …;
# line: Key: … or | Key | … |; announced: my password is …; prose: any other sentence.
Style = Literal["json", "cell", "setting", "code", "line", "announced", "prose"]

KINDS = {"pin": "secret", "cvv": "card", "locality": "address"}
_MAX_QUOTED = 20_000

OPENS = re.compile(r"""[\s*`]*(?:- )?(?:<!\[CDATA\[)?(\\{0,15}["']|[“「])?""")
_CLOSES = {"“": "”", "「": "」"}
_SCALAR = re.compile(r"""(\\{0,15}["'])|[\[\]{}]|[+-]?\d[\d.]*""")
_OPENS_A_CONTAINER = re.compile(r"""[\[{][\[{\s]{0,200}(?:\\*["']|\d)""")
# Under a label, these keys hold the value or a part of it: `"name": {"first": …}`.
_PART = re.compile(
    r"value|text|number|full|formatted|first|last|middle|given|family|home|work|mobile|primary|current|old|new"
    r"|(?:address_?)?lines?_?\d?|address_?\d?|street\w*|house\w*|city|town|district|zip\w*|post\w*|unit|apartment"
    r"|day|month|year|string|item",
    re.I,
)
_COLON = re.compile(r"\s*:")
_SETTING = re.compile(r"""(?:[^\s"'`&;,<\\]|[&;,'](?![\w.\[\]-]{1,40}=)(?=[^\s&)]))++""")
_CELL = re.compile(r"[^<|\]]{1,300}")
_CHILD = re.compile(r"\s*<(\w+)>([^<]*)</\1>")
_NEXT_ITEM = re.compile(r" ?[,;、/] ?| (?:or|and) |\r?\n *- ")
_ENDS_A_FIELD = re.compile(r"\**[ \t]*(?:[,;(|\n\r]|\.?$|\.\s|- |[^\x00-\x7f])")


class ValueReader:
    def __init__(self, text: str) -> None:
        self.text = text
        # What has been read is not read again for a label inside it, which keeps the work linear.
        self._read_to = 0
        self._scanned_to: dict[str, int] = {}

    def _values(self, label: ValueLabel, at: int, style: Style) -> Iterator[Found]:
        text = self.text
        opens = OPENS.match(text, at, at + 200)
        start, quote = (opens.end(), opens[1]) if opens else (at, None)
        if quote:
            string = _string(quote).match(text, start)
            if string and (style in ("json", "setting") or "\n" not in string[1]):
                for found in self.whole(label, *string.span(1)):
                    self._read_to = string.end()
                    yield found
        elif style == "cell":
            while child := _CHILD.match(text, start):
                start = child.end()
                if _PART.fullmatch(child[1]):
                    yield from self.whole(label, *child.span(2))
            if cell := _CELL.match(text, start):
                yield from self.whole(label, *cell.span())
        elif _OPENS_A_CONTAINER.match(text, start):
            yield from self._inside(label, start)
        elif style == "json":
            if (number := _SCALAR.match(text, start)) and label.kind != "name":
                yield from self.whole(label, *number.span())
        else:
            if style == "setting":
                yield from self._setting(label, at)
            while (style != "setting" or label.kind in NUMBERS) and (value := self._bare(label, start, style)):
                self._read_to = max(self._read_to, start + len(value))
                yield found_under(label, start, start + len(value))
                if label.kind not in NUMBERS or not (more := _NEXT_ITEM.match(text, start + len(value))):
                    break
                start = more.end()

    def _setting(self, label: ValueLabel, at: int) -> Iterator[Found]:
        """Up to a space, or to the next parameter of a query or a connection string."""
        if not (setting := _SETTING.match(self.text, at)):
            return
        value = setting[0].rstrip("." if "(" in setting[0] else ".)")
        end = at + len(value)
        if len(value) > 200:
            self._read_to = end
        # As in connect(password=pw).
        is_an_argument = self.text[end : end + 1] in (",", ")") and re.fullmatch("[a-z_]+", value)
        if not is_an_argument and not forms.is_code(value):
            yield from self.whole(label, at, end)

    def _bare(self, label: ValueLabel, at: int, style: Style) -> str:
        text = self.text
        if label.kind == "secret":
            return self._bare_secret(label, at, style)
        if style == "code" and label.kind in ("name", "locality"):
            return ""
        value = forms.READERS[label.kind](text, at)
        if label.kind == "name" and label.strength != "sure":
            is_a_field = not value.islower() and _ENDS_A_FIELD.match(text, at + len(value))
            return value if is_a_field and forms.fits(label, value) else ""
        return "" if forms.is_nothing(value) or UNIT.match(text, at + len(value)) else value

    def _bare_secret(self, label: ValueLabel, at: int, style: Style) -> str:
        text, sure = self.text, label.strength == "sure"
        before, value = text[max(0, at - 10) : at], forms.token(text, at)
        if len(value) > 200:
            self._read_to = at + len(value)
        # YAML has its keys in small letters, and needs no quotes around spaces.
        if sure and style == "line" and before.islower() and (words := forms.passphrase(text, at)):
            return words
        announced = sure and style in ("line", "announced")
        if announced and not before[-3:].isascii() and len(value) >= 6 and not forms.is_nothing(value):
            return value  # in Chinese or Japanese, a word in Latin letters is no part of the sentence
        return value if forms.is_password(value, text, at, announced=announced) and forms.fits(label, value) else ""

    def whole(self, label: ValueLabel, start: int, end: int) -> tuple[Found, ...]:
        """A value whose ends are marked, if it is what its label says."""
        written = self.text[start:end]
        value = written.strip()
        if forms.is_nothing(value) or not forms.fits(label, value):
            return ()
        start += len(written) - len(written.lstrip())
        return (found_under(label, start, start + len(value)),)

    def _inside(self, label: ValueLabel, at: int) -> Iterator[Found]:
        """The items of a list, and the parts of an object."""
        text = self.text
        counts: list[bool] = []  # at each depth, whether what comes next is a value
        if at < self._scanned_to.get(label.kind, 0):
            return
        while token := _SCALAR.search(text, at):
            span, at = token.span(), token.end()
            if token[0] in "[{":
                counts.append(token[0] == "[" and all(counts[-1:]))
            elif token[0] in "]}":
                if len(counts) == 1:
                    break
                counts.pop()
            else:
                if token[1]:
                    if not (string := _string(token[1]).match(text, at)):
                        break
                    span, at = string.span(1), string.end()
                if _COLON.match(text, at):
                    counts[-1] = bool(_PART.fullmatch(text, *span))
                elif counts[-1]:
                    yield from self.whole(label, *span)
        self._scanned_to[label.kind] = at


def found_under(label: ValueLabel, start: int, end: int) -> Found:
    return Found(start, end, KINDS.get(label.kind, label.kind), True)


@lru_cache(maxsize=16)
def _string(quote: str) -> re.Pattern[str]:
    """The rest of a string. In JSON inside JSON its quotes have backslashes, and a quote inside it has more."""
    close = re.escape(_CLOSES.get(quote, quote))
    escape = re.escape("\\" * (2 * len(quote) - 1))
    most = 300 if quote in _CLOSES else _MAX_QUOTED  # one that is never closed is not ended by the next
    return re.compile(rf"""((?:{escape}[\\"']|(?!{close}).){{0,{most}}}+)(?:{close}|\Z)""", re.S)
