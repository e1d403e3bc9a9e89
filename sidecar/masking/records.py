"""Whose record a key stands in. `name` is masked in a customer's record, and stays in a product's."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import takewhile

from sidecar.masking import labels
from sidecar.masking.patterns import PatternSet, utf8

# A home is as often a team's, and a tenant a firm.
_PEOPLE = labels.listed(labels.PEOPLE) - {"home", "tenant"}
_IS_A_KEY = r"""\w*(?:\\*["'])?\**[ \t]*[:=：>(|]"""
_OF_A_PERSON = (
    rf"(?:{labels.either([*sorted(_PEOPLE), 'age', 'gender', '性别', '年龄'])}"
    rf"|{labels.pattern(('email', 'phone', 'birth_date', 'national_id', 'card', 'bank'))}|(?i:password)"
    rf"|{labels.pattern(('name', 'address'), ('sure',))}){_IS_A_KEY}"
)
_OF_A_STREET = r"(?:^|\W)" + labels.pattern(("address",), ("sure", "weak")) + _IS_A_KEY
# Without this in a text, no record in it is a person's.
ANY_SIGN = f"{_OF_A_PERSON}|{_OF_A_STREET}"
_GOODS = "product, item, sku, price, quantity, brand, model, category, 价格, 商品"
# These have a phone and an address of their own, or are no record at all.
_BUSINESSES = """rating, stars, review count, hours, opening hours, categories, cuisine, amenities, business, venue,
    store, shop, restaurant, hotel, branch, airport, station, warehouse, place, server, host, port, hostname, interface,
    team, club, version, repo, repository, file, parameters, arguments, 门店, 营业时间, 店舗, 営業時間"""
_FIRMS = "inc|ltd|llc|gmbh|corp|hotel|restaurant|cafe|café|museum|store|bank|university|hospital|clinic|airport|tower"
# Without this in a text, no record in it has a firm's name. A record goes on after the records inside it.
ANY_FIRM = rf"(?is:name(?:\W+[\w' ]*|\W*\{{.*)\b(?:{_FIRMS})\b)"
_IS_THE_KEY = r"""(?:\\*["'])?\**[ \t]*[:=：>]"""
SIGNS = (
    _OF_A_PERSON,
    _OF_A_STREET,
    labels.either(_GOODS) + _IS_THE_KEY,
    rf"{labels.either(_BUSINESSES)}{_IS_THE_KEY}|(?i:name\W+[\w' ]*\b(?:{_FIRMS})\b)",
    labels.pattern(("email", "phone")) + _IS_THE_KEY,
    labels.pattern(("birth_date", "national_id", "name"), ("sure",)) + _IS_THE_KEY,
    labels.either("died, death date, date of death, known for, biography, wikipedia, wikidata") + _IS_THE_KEY,
)
_PERSON, _STREET, _GOOD, _BUSINESS, _CONTACT, _SURELY_A_PERSON, _FAMOUS = range(len(SIGNS))
_EDGE = re.compile(r"[{}]|<(/?)([A-Za-z_][\w:.-]{0,60})(?: [^<>]{0,200})?(?<!/)>")
_KEY_BEFORE = re.compile(r"""(?s).*(?<!\w)(\w+)\\*["']?\s*[:=]\s*\[?\s*\Z""")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\x00-\x7f]+")
# Words of a key or a tool's name that say nothing of what it holds.
_WRAPPERS = labels.listed(
    "data result record detail info information list row response body value by id email phone name address"
)
_PLACES = labels.listed(f"{_GOODS} {_BUSINESSES} company office")
_NEAR = 250  # characters; how far a record reaches that has no brackets


@lru_cache(maxsize=1)
def _signs() -> PatternSet:
    return PatternSet(SIGNS)


def subject_of(key: str) -> str | None:
    """What a key such as `passengers`, or a tool such as `get_user_details`, holds. None if it does not say."""
    for word in reversed(_WORD.findall(key)):
        if (word := word.lower().removesuffix("s") if word.lower() != "address" else "address") not in _WRAPPERS:
            return "person" if word in _PEOPLE else "thing" if word in _PLACES else "other"
    return None


@dataclass
class _Enclosure:
    subject: str | None
    tag: str | None = None
    pieces: list[str] = field(default_factory=list)  # its text, without that of the records inside it
    outer: "_Enclosure | None" = None  # where this is only its address, say

    @cached_property
    def signs(self) -> list[int]:
        return _signs().hits(utf8("".join(self.pieces))) + (self.outer.signs if self.outer else [])


class Records:
    def __init__(self, text: str, source: str) -> None:
        self._text, self._source = text, source

    def is_personal(self, kind: str, at: int, *, structured: bool) -> bool:
        """Whether the value of a weak label is a person's. In JSON or XML an address is, unless something says not."""
        starts, records = self._layout
        record = records[bisect_right(starts, at) - 1]
        if record is records[0]:
            record = self._lines_around(at, record.subject)
        signs = record.signs
        is_a_thing = _BUSINESS in signs or (kind == "name" and _GOOD in signs and _CONTACT not in signs)
        if record.subject == "thing" or (is_a_thing and record.subject != "person" and _SURELY_A_PERSON not in signs):
            return False
        if _FAMOUS in signs:
            return False
        personal = record.subject == "person" or _PERSON in signs
        if kind == "locality":
            return _STREET in signs and (personal or structured)
        return personal or (structured and (kind in ("address", "ip") or _STREET in signs))

    def _lines_around(self, at: int, subject: str | None) -> _Enclosure:
        """With no brackets, a record is the lines nearby, as far as they are indented alike."""
        *above, start = self._text[max(0, at - _NEAR) : at].split("\n")
        rest, *below = self._text[at : at + _NEAR].split("\n")
        indent = len(start) - len(start.lstrip(" -*"))

        def is_inside(line: str) -> bool:
            return len(line) - len(line.lstrip(" -*")) >= indent

        inside = list(takewhile(is_inside, reversed(above)))
        if len(inside) < len(above):
            subject = subject_of(above[-len(inside) - 1]) or subject
        # A label is no sign of itself.
        lines = [*inside, start, re.sub(r"^[^:=：]*", "", rest), *takewhile(is_inside, below)]
        return _Enclosure(subject, pieces=["\n".join(lines)])

    @cached_property
    def _layout(self) -> tuple[list[int], list[_Enclosure]]:
        """Each place where the innermost record changes, and that record."""
        text, stack = self._text, [_Enclosure(subject_of(self._source))]
        starts, records, key = [0], stack[:], ""
        keys = [""]
        for edge in _EDGE.finditer(text):
            piece = text[starts[-1] : edge.end()]
            stack[-1].pieces.append(piece)
            if edge[0] == "}" or edge[1]:
                if len(stack) > 1 and stack[-1].tag == edge[2]:
                    stack.pop()
                    key = keys.pop()
            else:
                if edge[2] or piece.strip(", \n\t") != "{":  # or else it is the next of a list
                    key = edge[2] or (named[1] if (named := _KEY_BEFORE.match(piece[-60:-1])) else "")
                subject = subject_of(key)
                outer = (
                    stack[-1] if key and subject is None and 1 < len(stack) < 50 and "address" in key.lower() else None
                )
                stack.append(_Enclosure(subject or stack[-1].subject, edge[2], outer=outer))
                keys.append(key)
            starts.append(edge.end())
            records.append(stack[-1])
        stack[-1].pieces.append(text[starts[-1] :])
        return starts, records
