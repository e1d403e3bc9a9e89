"""Finds secrets and personal data in a text, for the checks and for masking."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from operator import itemgetter
from typing import NamedTuple

from sidecar.masking import forms, records
from sidecar.masking.cues import LEADS, LONG_NUMBER, NUMBER_LEAD, ROUGH_CUES, Lead
from sidecar.masking.labelled import Reader, compiled
from sidecar.masking.labels import NUMBERS, PERSONAL
from sidecar.masking.outlines import keyed_values
from sidecar.masking.passages import Passage
from sidecar.masking.patterns import Pattern, PatternSet, Stretch, compile_pattern, in_characters, user_pattern, utf8
from sidecar.masking.rules import REFERENCE, RULES, UNIT, Found, Rule, compact
from sidecar.masking.view import ACCENT, PLACEHOLDER, WIDE, View, narrowed, readable, unescaped, with_accents_joined
from sidecar.model.errors import UserError
from sidecar.model.memo import Memo
from sidecar.model.text import composed, letters

JSON_STRING = re.compile(r'"((?:[^"\\]++|\\.)*+)"')
PHONE_DIGITS = 9  # the last so many are the same with or without the country code

_WINDOW = 2048  # bytes
_SHORT = 200  # characters; shorter texts are first looked at together
_LEADING_GROUPS = re.compile(r".*\w(?=\W)", re.ASCII)
_JOINED_BEFORE = re.compile(r"(?:\d\.|[A-Z\d]-|[$€£¥])$")
_IN_FOURS = re.compile(r"(?:\d{4} ){4}")  # a tracking number, say
_JOINED_AFTER = re.compile(rb"[.-]\d")
_OF_A_MACHINE = re.compile(
    r"(?i)(?:version|\bv|build|release|firmware|section|server|dns|host|gateway|resolves to)"
    r"\W*(?:is |at |ip\W+)?\Z|\w/\Z"
)
_KEY_BEFORE = re.compile(r"""["']\s*:\s*\Z|=\s*\Z""")
_ID_BEFORE = re.compile(r'(?<!card)(?:["_]id|Id)":\s*\Z')  # one in ten passes the Luhn check
_TOLL_FREE = re.compile(r"(?:\+?1[ .(-]{1,2}|\()?8(?:00|33|44|55|66|77|88)[ .)-]{1,2}\d{3}\b|080[08] ")
_CHINESE = re.compile(f"[{forms.UNSPACED}]")
_HAS_A_LONG_NUMBER, _IS_WIDE, _HAS_AN_ACCENT = range(len(RULES), len(RULES) + 3)


def identity(kind: str, value: str) -> str:
    """Equal for two spellings of one value."""
    value = readable(value)
    if kind == "secret" or kind.startswith("masked_"):
        return value
    if not value.isascii():
        value = narrowed(value)
    if kind in NUMBERS:
        plain = compact(value.partition("x")[0] if kind == "phone" else value)
        return (plain[-PHONE_DIGITS:] if kind == "phone" else plain) or value
    if kind in ("email", "ip"):
        return value.lower().replace("%40", "@")
    return (kind == "birth_date" and forms.day_of(value)) or letters(value)


@cache
def _sets() -> tuple[PatternSet, PatternSet]:
    """Two, since the states of one would be the product of theirs."""
    of_rules = PatternSet([*(rule.pattern for rule in RULES), LONG_NUMBER, WIDE, ACCENT])
    return of_rules, PatternSet(lead.pattern for lead in LEADS)


def _sourced(text: str, source: str) -> str:
    """The name of the tool that a text went to or came from may show whose record it is."""
    return f"{source}:\0{text}"


class _Scan(NamedTuple):
    """What may apply to a text, whatever the settings."""

    by_rule: tuple[Found, ...] = ()  # in its view
    leads: tuple[Lead, ...] = ()  # one for each cue
    wide: bool = False  # it has wide letters


_PLAIN = _Scan()


def _quick_look(text: str) -> tuple[list[Rule], tuple[Lead, ...], bool] | None:
    """The rules and leads that match, and whether it has wide letters.

    If it gives None for texts that are joined by NUL, nothing is found in any one of them.
    """
    of_rules, of_labels = _sets()
    hits = of_rules.hits(raw := utf8(text := unescaped(text)))
    if _HAS_AN_ACCENT in hits:
        hits = of_rules.hits(raw := utf8(text := with_accents_joined(text)))
    if wide := _IS_WIDE in hits:
        hits = of_rules.hits(raw := utf8(narrowed(text)))
    if not (labels := of_labels.hits(raw)) and not hits and not wide:
        return None
    rules, leads = [], {}
    for hit in sorted(hits):
        if hit < len(RULES):
            rules.append(RULES[hit])
        elif hit == _HAS_A_LONG_NUMBER:
            leads["number"] = NUMBER_LEAD
    for hit in sorted(labels):
        lead = LEADS[hit]
        if lead.cue not in leads and (not lead.needs_a_person or compiled(records.ANY_SIGN).search(raw)):
            leads[lead.cue] = lead
    for cue in leads:
        # A cue may match only once the placeholders have been blanked.
        if rules or compiled(ROUGH_CUES[cue]).search(raw) or PLACEHOLDER.search(text):
            return rules, tuple(leads.values()), wide
    return (rules, (), wide) if rules or wide else None


def _scan(text: str, source: str) -> _Scan:
    if (look := _quick_look(_sourced(text, source) if source else text)) is None:
        return _PLAIN
    rules, leads, wide = look
    raw, found = utf8(View(text, wide=wide).text) if rules else b"", []
    for rule in rules:
        found += [Found(*span, rule.kind, rule.labelled) for span in in_characters(_by_rule(rule, raw), raw)]
    return _Scan(tuple(found), leads, wide) if found or leads else _PLAIN


# The checks and masking both look at an answer.
_scans = Memo(_scan, lambda scan: 0 if scan is _PLAIN else 250 + 150 * len(scan.by_rule))


class Finder:
    def __init__(self, keep: Collection[str] = (), patterns: Mapping[str, str] | None = None) -> None:
        self._keep = keep
        self._personal = not set(PERSONAL) <= set(keep)
        self._own: dict[str, Pattern] = {}
        for name, source in (patterns or {}).items():
            self._own[f"masked_{name}"] = pattern = user_pattern(composed(source), f"masking.patterns.{name}")
            if pattern.search(b""):
                raise UserError(f"Bad setting masking.patterns.{name}: it matches an empty text.")
        self._found = Memo(self._find, lambda found: 40 + 150 * len(found))
        _sets()  # now, so that the first trace does not wait for it

    def find(self, text: str, *, source: str = "", by_model: bool = False) -> Sequence[Found]:
        """In order, and without overlaps. `source` names the tool that the text went to or came from."""
        scan = _scans.of(text, source)
        return () if scan is _PLAIN and not self._own else self._found.of(text, source, by_model, scan)

    def find_all(self, passages: list[Passage]) -> list[tuple[Passage, Sequence[Found]]]:
        """Those in which `find` finds something, each with what it finds."""
        short = [_sourced(text, source) if source else text for text, source, _, _, _ in passages if len(text) < _SHORT]
        least, holding = 1 if self._own or _quick_look("\0".join(short)) else _SHORT, []
        for each in passages:
            text, source, by_model, _, _ = each
            if len(text) < least or ((scan := _scans.of(text, source)) is _PLAIN and not self._own):
                continue
            if found := self._found.of(text, source, by_model, scan):
                holding.append((each, found))
        return holding

    def _find(self, text: str, source: str, by_model: bool, scan: _Scan) -> Sequence[Found]:
        view = View(text, wide=scan.wide)
        found = [each for each in scan.by_rule if each.kind not in self._keep]
        # In postgres://app:password@db.example, what follows the colon is no email address.
        if passwords := {each.end for each in found if each.kind == "secret"}:
            found = [each for each in found if each.kind != "email" or view.text.find("@", *each[:2]) not in passwords]
        found = merged(found)
        if cues := [lead.cue for lead in scan.leads if self._personal or not lead.personal]:
            reader = Reader(view.text, source, by_model=by_model)
            for cue in cues:
                known = keyed_values(reader) if cue == "keyed" else None
                found += [
                    each for each in (reader.find(cue) if known is None else known) if each.kind not in self._keep
                ]
        if by_model:  # a helpline that it knows by heart is nobody's, and the judge should see it
            found = [each for each in found if each.kind != "phone" or not _TOLL_FREE.match(view.text, each.start)]
        found = view.placed(merged(found))
        return tuple(merged(found + self._by_user_patterns(text)) if self._own else found)

    def _by_user_patterns(self, text: str) -> list[Found]:
        """Also on each string of JSON by itself, so that a pattern may use ^ and $."""
        strings = [match.span(1) for match in JSON_STRING.finditer(text)] if text.startswith(("{", "[")) else []
        found = []
        for at, end in [(0, len(text)), *strings]:
            view = View(text[at:end])
            raw = utf8(view.text)
            own = [Found(*span, kind) for kind, each in self._own.items() for span in _by_user_pattern(each, raw)]
            own = merged(own)
            spans = in_characters([each[:2] for each in own], raw)
            placed = view.placed([Found(*span, each.kind) for span, each in zip(spans, own, strict=True)])
            found += [Found(at + each.start, at + each.end, each.kind) for each in placed]
        return found


def merged(found: list[Found]) -> list[Found]:
    """Overlapping values become one, so that no part of either stays."""
    if len(found) < 2:
        return found
    last, *rest = sorted(found, key=itemgetter(0))
    result = [last]
    for each in rest:
        if each.start >= last.end:
            result.append(last := each)
        elif each.end > last.end:  # it has the kind of the longest of those that start first
            result[-1] = last = each if each.start == last.start else last._replace(end=each.end)
    return result


@cache
def _compiled(source: str) -> tuple[Pattern, int]:
    """With the group that holds the value."""
    return (pattern := compile_pattern(source)), pattern.groups


def _by_rule(rule: Rule, raw: bytes) -> Iterator[Stretch]:
    (pattern, group), at = _compiled(rule.pattern), 0
    while match := pattern.search(raw, at):
        start, at = match.span(group)
        value = raw[start:at].decode()
        if rule.numeric:
            value = _number_in(value, rule, raw, start)
            # A rejected run of groups may still hold a value that starts at its next group.
            at = start + (len(value.encode()) or 1)
        if value and (rule.numeric or rule.valid(value)):
            yield start, at - (rule.kind == "email" and value.endswith("("))


def _number_in(value: str, rule: Rule, raw: bytes, start: int) -> str:
    """The longest valid run of leading groups, as a card before its expiry date; "" for part of something else."""
    while not rule.valid(value):
        if not (leading := _LEADING_GROUPS.match(value)) or len(value := leading[0]) < rule.shortest:
            return ""
    before = raw[max(0, start - 40) : start].decode(errors="ignore")
    if value[0] in "+(":
        return "" if value[0] == "+" and before[-1:].isdigit() else value
    if not value.isdigit() and rule.kind in ("card", "bank"):
        return value  # grouped, with the right check digits: no order number looks so by chance
    if _IN_FOURS.match(before[-10:] + value):
        return ""
    end = start + len(value.encode())
    after = raw[end : end + 30].decode(errors="ignore")
    if rule.kind == "ip":
        return "" if _OF_A_MACHINE.search(before) or before[-1:] == "." or re.match(r"[./]\d", after) else value
    if rule.kind == "phone" and value.isdigit() and value[0] != "0":
        # One in fourteen numbers of 11 digits has the form of a Chinese mobile. It must stand alone, or in Chinese.
        alone = before[-1:] in "\"'" and after[:1] in "\"'\\"
        if _KEY_BEFORE.search(before) or not (alone or _CHINESE.search(before + after)):
            return ""
    if _ID_BEFORE.search(before):
        return ""
    joined = _JOINED_BEFORE.search(before[-2:]) or _JOINED_AFTER.match(raw, end)
    return "" if joined or REFERENCE.search(before) or UNIT.match(after) else value


def _by_user_pattern(pattern: Pattern, raw: bytes) -> Iterator[Stretch]:
    """One search is linear, but a search for each of many matches need not be, so each sees only a window."""
    at = 0
    while at < len(raw):
        size = 2 * _WINDOW
        while (match := pattern.search(raw, at, at + size)) and match.end() > at + size - 4 and at + size < len(raw):
            size *= 2  # the match may go on
        if not match or match.start() >= at + size - _WINDOW:
            at += size - _WINDOW
            continue
        start, end = match.span(1 if pattern.groups == 1 and match.start(1) >= 0 else 0)
        if start < end and b"\0" not in raw[start:end]:
            yield start, end
        at = max(match.end(), at + 1)
