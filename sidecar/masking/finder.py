"""Finds secrets and personal data in a text, for the checks and for masking."""

import re
import string
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from sidecar.masking.patterns import Pattern, PatternSet, compile_pattern, user_pattern, utf8
from sidecar.masking.rules import RULES, Rule, compact
from sidecar.model.errors import UserError

PLACEHOLDER = re.compile(r"\[(?:SECRET|CARD|BANK|NATIONAL_ID|EMAIL|PHONE|MASKED_[A-Z0-9_]{1,40})_\d{1,9}\]")

_WINDOW = 2048  # bytes
_LEADING_GROUPS = re.compile(r".*\w(?=\W)", re.ASCII)
_REFERENCE = re.compile(
    r"(?i)(?:\b(?:(?<!to )order|invoice|tracking|serial|sku|isbn|imei|ean|pedido|commande)"
    r"|\b(?:ticket|booking|reference|ref|case|transaction)[ _]?(?:number|no|id|#)"
    r"|bestell|订单|訂單|单号|注文)(?:[ _:#=\"'.：]|number|nummer|n[uú]m[eé]ro|n[or°º]|id|is|号|番号|是|为|は){0,8}$"
)
_JOINED_BEFORE = re.compile(r"(?:\d\.|[A-Z\d]-|[$€£¥])$")
# Chinese and Japanese keyboards type these wide. The rules read a copy with one plain character for each.
_WIDE = "[０-９][０-９]|＠"
_NARROW = {ord(mark) + 0xFEE0: mark for mark in string.ascii_letters + string.digits + "@.-+()_"} | {0x3000: " "}
_IN_FOURS = re.compile(r"(?:\d{4} ){4}")  # a tracking number, say
_JOINED_AFTER = re.compile(rb"[.-]\d")


class Found(NamedTuple):
    start: int  # in characters
    end: int
    kind: str
    labelled: bool = False


def identity(kind: str, value: str) -> str:
    """Equal for two spellings of one value."""
    if kind == "email":
        return value.translate(_NARROW).lower().replace("%40", "@")
    if kind not in ("phone", "card", "bank", "national_id"):
        return value
    plain = compact(value.translate(_NARROW))
    return plain[-9:] if kind == "phone" else plain  # with or without its country code


@cache
def _any_rule() -> PatternSet:
    return PatternSet([*(rule.pattern for rule in RULES), _WIDE])


_compiled = cache(compile_pattern)


class Finder:
    def __init__(self, keep: Collection[str] = (), patterns: Mapping[str, str] | None = None) -> None:
        self._keep = keep
        self._any_rule = _any_rule()
        self._own: dict[str, Pattern] = {}
        for name, source in (patterns or {}).items():
            self._own[f"masked_{name}"] = pattern = user_pattern(source, f"masking.patterns.{name}")
            if pattern.search(b""):
                raise UserError(f"Bad setting masking.patterns.{name}: it matches an empty text.")

    def may_hold(self, raw: bytes) -> bool:
        """False only if `find` would find nothing in the text, or in any string of this JSON."""
        return bool(self._own or self._any_rule.hits(raw))

    def find(self, text: str) -> list[Found]:
        """In order, and without overlaps."""
        found = self._by_rules(text)
        return merged(found + self._by_user_patterns(text)) if self._own else found

    def _by_rules(self, text: str) -> list[Found]:
        if not (hits := self._any_rule.hits(utf8(text))):
            return []
        if len(RULES) in hits:
            text = text.translate(_NARROW)
            hits = self._any_rule.hits(utf8(text))
        raw = _without_placeholders(text)
        found = [
            each for hit in sorted(hits) if RULES[hit].kind not in self._keep for each in _by_rule(RULES[hit], raw)
        ]
        # In postgres://app:password@db.example, what follows the colon is no email address.
        passwords = {each.end for each in found if each.kind == "secret"}
        found = [each for each in found if each.kind != "email" or raw.find(b"@", *each[:2]) not in passwords]
        return _in_characters(merged(found), raw)

    def _by_user_patterns(self, text: str) -> list[Found]:
        raw = _without_placeholders(text)
        found = [Found(*span, kind) for kind, pattern in self._own.items() for span in _by_user_pattern(pattern, raw)]
        return _in_characters(merged(found), raw)


def _without_placeholders(text: str) -> bytes:
    return utf8(PLACEHOLDER.sub(lambda match: "\0" * len(match[0]), text) if "[" in text else text)


def merged(found: list[Found]) -> list[Found]:
    """Overlapping values become one, so that no part of either stays."""
    result: list[Found] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if not result or each.start >= result[-1].end:
            result.append(each)
        elif each.end > result[-1].end:
            result[-1] = result[-1]._replace(end=each.end)
    return result


def _by_rule(rule: Rule, raw: bytes) -> Iterator[Found]:
    pattern, at = _compiled(rule.pattern), 0
    while match := pattern.search(raw, at):
        start, at = match.span(1)
        value = raw[start:at].decode()
        if rule.numeric:
            value = _number_in(value, rule, raw, start)
            # A rejected run of groups may still hold a value that starts at its next group.
            at = start + (len(value.encode()) or 1)
        if value and (rule.numeric or rule.valid(value)):
            yield Found(start, at, rule.kind, rule.labelled)


def _number_in(value: str, rule: Rule, raw: bytes, start: int) -> str:
    """The longest valid run of leading groups, as a card before its expiry date; "" for part of something else."""
    while not rule.valid(value):
        if not (leading := _LEADING_GROUPS.match(value)) or len(value := leading[0]) < rule.shortest:
            return ""
    if rule.labelled:
        return value
    before = raw[max(0, start - 40) : start].decode(errors="ignore")
    if value[0] in "+(":
        return "" if value[0] == "+" and before[-1:].isdigit() and before[-6:-4] != "\\u" else value
    if not value.isdigit() and rule.kind in ("card", "bank"):
        return value  # grouped, with the right check digits: no order number looks so by chance
    if _IN_FOURS.match(before[-10:] + value):
        return ""
    joined = _JOINED_BEFORE.search(before[-2:]) or _JOINED_AFTER.match(raw, start + len(value.encode()))
    return "" if joined or _REFERENCE.search(before) else value


def _by_user_pattern(pattern: Pattern, raw: bytes) -> Iterator[tuple[int, int]]:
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


def _in_characters(found: list[Found], raw: bytes) -> list[Found]:
    if raw.isascii():
        return found
    moved = []
    at = characters = 0
    for each in found:
        start = characters + len(raw[at : each.start].decode(errors="ignore"))
        at, characters = each.end, start + len(raw[each.start : each.end].decode(errors="ignore"))
        moved.append(Found(start, characters, each.kind, each.labelled))
    return moved
