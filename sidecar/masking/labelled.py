"""Finds the values that a key or a label gives away, in JSON, XML, settings, commands, tables and sentences."""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache

from sidecar.masking import checksums, cues, forms
from sidecar.masking.labels import PERSONAL, ValueLabel, label_of
from sidecar.masking.patterns import Pattern, compile_pattern, utf8
from sidecar.masking.records import Records
from sidecar.masking.rules import REFERENCE, UNIT, Found, compact
from sidecar.masking.values import KINDS, OPENS, Style, ValueReader, found_under
from sidecar.model.memo import Memo

_MAX_LABEL = 60
_MAX_COLUMNS = 200
_MAX_HEADER = 4000

_HEAD = re.compile(r"(?:[\w'’.-]| (?=[^\W\d]))*")
_MINE, _YOURS, _IS, _NEAR = map(re.compile, (cues.MINE, cues.YOURS, cues.IS, cues.FILLER))
_MINE_BEFORE = re.compile(cues.MINE + r"(?:\w+ )?\Z")
_SET_BEFORE = re.compile(r"(?i)(?:set|change|update)d? (?:\w+ ){1,2}\Z")
_KEY_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
_ENDS_IN_A_WORD = re.compile(r"(?:[A-Za-z][ _-]?|[\u3040-\u9fff])\Z")
_AFTER_A_FIELD = re.compile(r"[:=：] *\S[^\n]* \Z")
_IN_A_TAG = re.compile(r"<(?:\w+:)?\Z")
_FIRST_OF_TWO_CELLS = re.compile(r"(?:^|\n)\|[ *\w]*\Z"), re.compile(r"[^|\n]{1,300}\|[ \t]*(?:$|\n(?!\|[ :]*--))")
_HEADING = re.compile(r"""[\s"*]*+[\w.'#/()-]*+(?: [\w.'#/()-]++){0,3}[\s"*]*""")
_TO_A_PERSON = re.compile(
    r"(?i)\byour (?!question|request|query)|customer|passenger|patient|recipient|reservation|booking|shipping|billing"
    r"|[您你]的|收[货件]|お客様|お届け|ご[住注予登]"
)
_GAP = re.compile(r"(?s).*?(?=(?:\b[A-Z]{1,6}|\b[A-Z]{1,2} |\+ ?|\()?\d)", re.A)
_LEADS_TO_A_NUMBER = re.compile(r"(?i)^\s*\Z|\b(?:is|to|at|on|from|number|registered)\W*\Z|:\s*\Z")
_CALL_ME = ("me", "me at", "me on", "us at", "us on", "at", "on", "al", "le", "no", "unter", ":")
_NAMES_ANOTHER_NUMBER = re.compile(r"(?i)\b(?:id|code|total|price|amount|balance|population)\b")


@cache
def compiled(pattern: str) -> Pattern:
    return compile_pattern(pattern, longest=True)


class Reader(ValueReader):
    """One text. Each method that is named in `cues.CUES` takes a match and its place, and gives the values there."""

    def __init__(self, text: str, source: str, *, by_model: bool) -> None:
        super().__init__(text)
        self.raw, self.source, self.by_model = utf8(text), source, by_model
        self._records = Records(text, source)

    def find(self, cue: str) -> Iterator[Found]:
        raw, is_ascii, finditer = self.raw, len(self.raw) == len(self.text), compiled(cues.CUES[cue]).finditer
        read: Callable[[str, int, int], Iterator[Found]] = getattr(self, cue)
        byte = start = self._read_to = 0
        matches = finditer(raw)
        if cue == "number":
            matches = (
                finditer(raw, rough.start()) if (rough := compiled(cues.ROUGH_CUES[cue]).search(raw)) else iter(())
            )
        while match := next(matches, None):
            first, at = match.span()
            start += first - byte if is_ascii else len(raw[byte:first].decode())
            byte, written = first, raw[first:at].decode()
            if start >= self._read_to:
                yield from read(written, start, start + len(written))
            if cue == "number":  # a nearer label may stand between this one and the number
                matches = finditer(raw, first + max(1, len(written[: _label_in(written)[1]].encode())))

    def keyed(self, written: str, start: int, end: int) -> Iterator[Found]:
        label, size = _label_of_a_key(written[:_MAX_LABEL])
        before = self.text[max(0, start - 60) : start + (written[0] == "_")]
        if label is None or not label.kind or _is_inside_a_word(label, before, written):
            return
        ahead = before.rstrip(_KEY_CHARACTERS)
        prefix = before[len(ahead) :].lstrip("-")
        if (style := self._style(written[size:], ahead, end)) is None:
            return
        if label.kind == "secret" and label.strength == "loose":
            label = self._as_a_key(label, prefix + written[:size], style, before, end)
        elif label.strength == "weak":
            is_whole = not _ENDS_IN_A_WORD.search(before[-2:]) or (
                not prefix and (style == "setting" or _AFTER_A_FIELD.search(before))
            )
            if not is_whole or not self._records.is_personal(label.kind, start, structured=style in ("json", "cell")):
                return
        if not self._is_anybodys(label, start):
            yield from self._values(label, end, style)

    def flag(self, written: str, start: int, end: int) -> Iterator[Found]:
        if (key := compiled(cues.ANY_LABEL + " $").search(written.encode())) and self.text[end : end + 1] != "-":
            yield from self.keyed(key[0].decode(), end - len(key[0].decode()), end)

    def password(self, written: str, start: int, end: int) -> Iterator[Found]:
        label, size = _label_in(written)
        if label and label.kind and not _is_inside_a_word(label, self.text[start - 1 : start], written):
            if not written.endswith((" ", ":", "\n")) and written[-1].isascii():
                # With no verb, the match has taken the start of the value. A label that runs on is a variable's name.
                if not written[size:].startswith(" ") and written[size - 1].isascii():
                    return
                quoted = written[-1] in "\"'" and forms.token(self.text, end)
                if not quoted or forms.is_password(quoted, self.text, end, announced=False):
                    yield from self._values(label, start + size, "prose")
            else:
                announces = _SET_BEFORE if written.endswith((" to ", " as ")) else _MINE_BEFORE
                mine = announces.search(self.text[max(0, start - 40) : start]) or not written[0].isascii()
                yield from self._values(label, end, "announced" if mine else "prose")

    def said(self, written: str, start: int, end: int) -> Iterator[Found]:
        """As in "my name is", "change the shipping address to" and "DOB 4/5/1990"."""
        label, owner, joint, ends_in_a_letter = _sayings.of(written)
        first = self.text[end : end + 1]
        if not label or (not joint and (ends_in_a_letter or first in ":：=")):
            return  # the label is the start of a longer word, or a key
        # A model's "my name is" and a prompt's "your name is" are about the model.
        if owner == ("my" if self.by_model else "your") or (not owner and self._is_anybodys(label, start)):
            return
        if not owner and label.strength == "weak" and self.text[start - 1 : start] in ("的", "の"):
            return  # of a place
        if (
            label.kind == "name"
            and joint not in ("is", ":")
            and (first.islower() or (not joint and first not in forms.SURNAMES))
        ):
            return  # "change my name to reflect that"
        yield from self._values(label._replace(strength="sure"), end, "prose")

    def introduced(self, written: str, start: int, end: int) -> Iterator[Found]:
        for kind, phrases in cues.INTRODUCES.items():
            if not self.by_model and re.match(phrases, written, re.I):
                yield from self._values(ValueLabel(kind, "sure", ""), end, "prose")

    def number(self, written: str, start: int, end: int) -> Iterator[Found]:
        """A number straight after its label, or a few words later if it has the form of its kind."""
        text = self.text
        label, size = _label_in(written)
        # The match may start with a longer label of another kind, as `account key` is.
        if not label or label.kind not in forms.READERS or _is_inside_a_word(label, text[start - 1 : start], written):
            return
        if not (match := _GAP.match(written, size)):
            return
        gap, at = match[0], start + match.end()
        if not (value := forms.READERS[label.kind](text, at)) or UNIT.match(text, at + len(value)):
            return
        if label.strength != "hint" and _NEAR.fullmatch(gap):
            counts = True
        elif label.kind == "card":
            names_another = REFERENCE.search(gap) and re.search(r"(?i)(?:number|no|id|#)\W*(?:is )?\Z", gap)
            counts = compact(value).isdigit() and checksums.luhn(compact(value)) and not names_another
        else:
            dialled = not value.isdigit() or value[0] == "0" or len(value) in (10, 11) or gap.strip() in _CALL_ME
            counts = (label.strength == "sure" or (label.kind == "phone" and dialled)) and bool(
                (_LEADS_TO_A_NUMBER.search(gap) or _NEAR.fullmatch(gap))
                and len(gap.split()) <= 6
                and not (REFERENCE.search(gap) or _NAMES_ANOTHER_NUMBER.search(gap))
            )
        if counts:
            yield found_under(label, at, at + len(value))

    code = number

    def signed(self, written: str, start: int, end: int) -> Iterator[Found]:
        """A signature puts the label after the number."""
        if value := forms.READERS["phone"](self.text, start):
            yield Found(start, start + len(value), "phone", True)

    def table(self, written: str, start: int, end: int) -> Iterator[Found]:
        """The heading of a column is the label of its cells, in CSV and in Markdown."""
        text = self.text
        at = text.find("\n", start + 1, start + _MAX_HEADER)
        self._read_to = at if at >= 0 else start + _MAX_HEADER
        header = text[max(0, start - _MAX_HEADER) : at].rpartition("\n")[2] if at >= 0 else ""
        mark = max(",;\t|", key=header.count)
        headings = header.split(mark)
        if not 2 <= len(headings) <= _MAX_COLUMNS or not all(map(_HEADING.fullmatch, headings)):
            return
        above = text[max(0, start - _MAX_HEADER) : at].rpartition("\n")[0].rpartition("\n")[2]
        if above.count(mark) == header.count(mark):
            return  # a row
        columns = [label if label and not self._is_anybodys(label, start) else None for label in _columns(header, mark)]
        cell = re.compile(rf' *(?:"((?:[^"\n]|"")*+)"|([^{mark}\r\n]*+)) *(?:([{mark}])|(?=\r?\n|\Z))')
        while any(columns) and at < len(text):
            cells: list[re.Match[str]] = []
            while (not cells or cells[-1][3]) and (match := cell.match(text, cells[-1].end() if cells else at + 1)):
                cells.append(match)
            if len(cells) != len(columns) or cells[-1][3]:
                return
            self._read_to = at = cells[-1].end() + text.startswith("\r", cells[-1].end())
            for label, match in zip(columns, cells, strict=True):
                if label:
                    yield from self.whole(label, *match.span(2 if match[1] is None else 1))

    def _style(self, joint: str, ahead: str, end: int) -> Style | None:
        if joint.endswith(">") and not joint.endswith("=>"):
            return "cell" if _IN_A_TAG.search(ahead) else None
        if joint.endswith("|"):  # only in a table of two columns does the label stand beside its value
            before, after = _FIRST_OF_TWO_CELLS
            return "line" if before.search(ahead) and after.match(self.text, end) else None
        if '"' in joint or "'" in joint:
            return "json"
        if joint == " " or (re.fullmatch(r"[\w\]-]*=", joint) and self.text[end : end + 1] not in " ="):
            return "setting"
        return "code" if "=" in joint else "line"

    def _as_a_key(self, label: ValueLabel, key: str, style: Style, before: str, end: int) -> ValueLabel:
        """A word such as `token` or `key` says more in a setting than in a sentence."""
        is_alone = len(key) <= len(label.word) + 1
        if label.word not in ("key", "signature"):
            value = forms.token(self.text, opens.end()) if (opens := OPENS.match(self.text, end, end + 200)) else ""
            long_enough = label.word == "secret" or (
                len(value) >= (8 if label.word == "token" else 6) and not value.istitle()
            )
            if key.isupper() and key.isascii() and style != "code" and (style != "line" or not is_alone):
                return label._replace(strength="sure")
            return label._replace(strength="sure") if long_enough and style in ("json", "cell", "setting") else label
        if key.isupper() and not is_alone and style != "code":
            return label._replace(strength="sure")
        in_a_query = style == "setting" and before.endswith(("?", "&", "--"))
        return label._replace(word="token") if in_a_query or not is_alone else label

    def _is_anybodys(self, label: ValueLabel, at: int) -> bool:
        """A model also lists the facts of a public figure, and fills in a sample form."""
        return (
            self.by_model
            and KINDS.get(label.kind, label.kind) in PERSONAL
            and not _TO_A_PERSON.search(self.text, max(0, at - 600), at + 30)
        )


def _asked_for(question: str, reply: str) -> str:
    """After "What is your date of birth?", the words that would label a bare reply. "" after any other question."""
    if not (asked := compiled(cues.ASKS).search(utf8(question[-200:]))):
        return ""
    written = asked[0].decode()
    label, _ = _label_in(written[owner.end() :]) if (owner := _YOURS.match(written)) else (None, 0)
    if label is None or (label.kind == "name" and reply[0].islower()):
        return ""
    value = forms.READERS.get(label.kind, forms.token)(reply, 0)
    return f"my {label.word} is " if len(value) >= len(reply.rstrip(".!。 ")) else ""


asked_for = Memo(_asked_for, len).of  # each later turn sends them again


def _is_inside_a_word(label: ValueLabel, before: str, written: str) -> bool:
    """HOTEL ends in TEL. PGPASSWORD is too long for chance."""
    return len(label.word) < 6 and before[-1:].isupper() and written[:2].isupper()


def _columns(header: str, mark: str) -> Iterator[ValueLabel | None]:
    headings = [heading.strip(' *"\r') for heading in header.split(mark)]
    as_a_record = Records("{" + "".join(f'"{heading}": 0, ' for heading in headings) + "}", "")
    for label in map(label_of, headings):
        if label and label.strength == "weak" and not as_a_record.is_personal(label.kind, 1, structured=True):
            label = None
        yield label if label and label.kind and label.strength != "hint" else None


def _saying(written: str) -> tuple[ValueLabel | None, str, str, bool]:
    """Its label, whose value it is, what joins the two, and whether it ends in a plain letter."""
    mine = _MINE.match(written)
    if owner := mine or _YOURS.match(written):
        written = written[owner.end() :]
    label, size = _label_in(written)
    whose = "my" if mine else "your" if owner else ""
    return label, whose, written[size:].strip(), written[-1:].isalnum() and written.isascii()


_sayings = Memo(_saying, lambda _: 150)


def _label_in(written: str) -> tuple[ValueLabel | None, int]:
    """The label that a match starts with, and its length."""
    return _labels_at_start.of(_HEAD.match(written, 0, _MAX_LABEL)[0])  # type: ignore[index]


_label_of_a_key = lru_cache(maxsize=1024)(_label_in)


def _label_at_start(head: str) -> tuple[ValueLabel | None, int]:
    key = match[0].decode() if (match := compiled(f"^{cues.EVERY_LABEL}").search(head.encode())) else ""
    return label_of(key), len(key)


_labels_at_start = Memo(_label_at_start, lambda _: 60)  # a head may hold the start of a value
