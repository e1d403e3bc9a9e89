"""A value that a label gave away in one place is the same value wherever else it stands, as a whole word."""

import html
import re
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import accumulate, groupby

from sidecar.masking import forms
from sidecar.masking.finder import PHONE_DIGITS, identity
from sidecar.masking.labels import NUMBERS, listed
from sidecar.masking.patterns import utf8
from sidecar.masking.rules import Found, compact
from sidecar.masking.view import View, readable
from sidecar.model.interaction import Message
from sidecar.model.text import letters, lowered

_WORD = re.compile(rf"[{forms.UNSPACED}]|[^\W_{forms.UNSPACED}]+")
_INSIDE_A_WORD = re.compile(rf"(?<=[^\W_{forms.UNSPACED}])[^\W_{forms.UNSPACED}]")
_NUMBER = re.compile(r"[\d+(](?:(?<=\+)\d|(?<=\()\d(?=\d*+\))|(?<=\d)(?<!\w\d))(?:[ ().-]{0,2}\d){5,24}(?!\d)", re.A)
_YEAR = re.compile(r"(?:19|20)\d\d")
_NOT_DIGITS = bytes(byte for byte in range(256) if byte not in b"0123456789")
# Passwords that are also the names of programs and accounts.
_STOCK = listed("postgres postgresql secret password default example changeme mariadb mongodb rabbitmq oracle")
_APART = "\0\0"  # names with one character between them count as neighbours
_FEW = 50  # values; with more, a search for each costs more than a look at each word
_MAX_CHARS = 300
_MAX_MESSAGES = 50_000
_MAX_PLACES = 200  # in one message


def spellings(kind: str, value: str) -> list[str]:
    """What gives the value away: all of it, each word of a name, and the street of an address."""
    if kind == "name":
        return [value, *forms.words_of_a_name(value)]
    if kind == "address":
        street = re.split(r"[,\n]", value)[0]
        return [value, *[street] * (len(street) > 7)] if len(value) > (3 if value.isascii() else 1) else []
    if kind == "secret":
        named = value.rstrip("=").partition("=")[2]  # a cookie's value
        whole = len(value) >= (4 if value.isdigit() else 6) and value.lower() not in _STOCK
        return [value, html.unescape(value)] * whole + [named] * (len(named) >= 12)
    return [value] * (len(value) >= 6)


def runs_of_words(text: str, lengths: Collection[int]) -> Iterator[tuple[int, int, str]]:
    """Each run of whole words that has one of these numbers of letters, with its `letters`."""
    words = list(_WORD.finditer(text))
    plain = [letters(word[0]) for word in words]
    joined, edges = "".join(plain), list(accumulate(map(len, plain), initial=0))
    ends = {edge: word.end() for edge, word in zip(edges[1:], words, strict=True)}
    for word, edge in zip(words, edges, strict=False):
        for length in lengths:
            if end := ends.get(edge + length):
                yield word.start(), end, joined[edge : edge + length]


def without_plain_words(text: str, found: list[Found], as_given: Callable[[str], bool]) -> list[Found]:
    """Mr Price is masked, and the price is not. In small letters a name counts beside another, as in `mia_li_3668`."""
    names = [each for each in found if each.kind == "name"]
    starts, ends = {each.start for each in names}, {each.end for each in names}

    def counts(start: int, end: int, kind: str, _: bool) -> bool:
        word = text[start:end]
        if kind not in ("name", "address") or " " in word or (len(word) > 1 and (not word.islower() or as_given(word))):
            return True
        return kind == "name" and not (starts.isdisjoint((end, end + 1)) and ends.isdisjoint((start, start - 1)))

    return [each for each in found if counts(*each)]


def _digits(text: str) -> bytes:
    return utf8(text).translate(None, _NOT_DIGITS)


class Echoes:
    def __init__(self) -> None:
        self.whole: dict[str, tuple[str, str]] = {}  # from the letters of a spelling to its value's kind and identity
        self.spellings: dict[tuple[str, str], list[str]] = {}  # and back
        self._spelt: set[str] = set()
        # From a spelling, in small letters unless it is a secret, to its kind and its digits.
        self._sought: dict[str, tuple[str, bytes]] = {}
        self._identified: dict[tuple[str, str], tuple[tuple[str, str], str]] = {}
        self._seen: set[str] = set()
        self._lengths: set[int] = set()
        self._years: set[str] = set()
        self._numbers: set[bytes] = set()
        self._by_form: dict[str, str] = {}  # from the identity of a number or a date to its kind

    def __bool__(self) -> bool:
        return bool(self._spelt)

    def identify(self, kind: str, value: str) -> tuple[tuple[str, str], str]:
        """Its kind and identity, and its letters."""
        if not (known := self._identified.get((kind, value))):
            known = self._identified[kind, value] = (kind, identity(kind, value)), letters(readable(value))
        return known

    def add(self, kind: str, value: str) -> None:
        if value in self._seen:
            return
        self._seen.add(value)
        key, whole = self.identify(kind, value := readable(value))
        for spelling in dict.fromkeys(spellings(kind, value)):
            self._spelt.add(spelling)
            self._sought.setdefault(spelling if kind == "secret" else lowered(spelling), (kind, _digits(spelling)))
            plain = whole if spelling is value else letters(spelling)
            if plain and (spelling is value or plain not in self.whole):
                self.whole[plain] = key
                self.spellings.setdefault(key, []).append(plain)
                self._lengths.add(min(len(plain), _MAX_CHARS))
        if kind in NUMBERS or kind == "birth_date":
            self._by_form[key[1]] = kind
            if kind in NUMBERS:
                self._numbers.add(utf8(key[1]))
            else:
                self._years.update(_YEAR.findall(key[1]))

    def find(self, written: str) -> list[Found]:
        view = View(written)
        # However a value is grouped, its digits stand together among those of the text, which are few to search.
        text, digits = view.text, _digits(view.text)
        found = self._by_search(text, digits) if len(self._spelt) <= _FEW else list(self._by_word(text))
        if found:
            found = without_plain_words(text, found, self._spelt.__contains__)
        if len(self._numbers) > _FEW or any(map(digits.__contains__, self._numbers)):
            found += self._numbers_in(text)
        if any(map(text.__contains__, self._years)):
            found += self._dates_in(text)
        return view.placed(found)

    def find_all(self, texts: Collection[str]) -> dict[str, list[Found]]:
        """For texts that seldom hold a value, and so are searched as one."""
        found: dict[str, list[Found]] = {text: [] for text in texts}
        for _, alike in groupby(sorted(found, key=str.isascii), str.isascii):  # one wide character slows a whole text
            if echoes := self.find(_APART.join(group := list(alike))):
                starts = list(accumulate([len(text) + len(_APART) for text in group], initial=0))
                for start, end, kind, _ in echoes:
                    shift, text = starts[at := bisect_right(starts, start) - 1], group[at]
                    if end - shift <= len(text):
                        found[text].append(Found(start - shift, end - shift, kind))
        return found

    def _by_search(self, text: str, digits: bytes) -> list[Found]:
        lower, found = lowered(text), []
        for sought, (kind, its_digits) in self._sought.items():
            within, end, may_be_there = text if kind == "secret" else lower, 0, its_digits in digits
            while may_be_there and (start := within.find(sought, end)) >= 0:
                end = start + len(sought)
                if not (_INSIDE_A_WORD.match(text, start) or _INSIDE_A_WORD.match(text, end)):
                    found.append(Found(start, end, kind))
        return found

    def _by_word(self, text: str) -> Iterator[Found]:
        for start, end, run in runs_of_words(text, self._lengths):
            if (key := self.whole.get(run)) and not re.search(r'["\0]', text[start:end]):
                yield Found(start, end, key[0])

    def _numbers_in(self, text: str) -> Iterator[Found]:
        for match in _NUMBER.finditer(text):
            for digits in (plain := compact(match[0]))[-PHONE_DIGITS:], plain:
                if (kind := self._by_form.get(digits)) in NUMBERS:
                    yield Found(*match.span(), kind)

    def _dates_in(self, text: str) -> Iterator[Found]:
        for year in (year for year in _YEAR.finditer(text) if year[0] in self._years):
            for date in forms.DATE.finditer(text, max(0, year.start() - 25), year.end() + 10):
                if self._by_form.get(self.identify("birth_date", date[0])[0][1]) == "birth_date":
                    yield Found(*date.span(), "birth_date")


class EarlierTurns:
    """A later turn sends a message again, but seldom the record that labelled its values.

    Only a hash of the message and the places in it are kept, so this holds nothing to erase.
    """

    def __init__(self) -> None:
        self._places: OrderedDict[int, tuple[tuple[int, int, str], ...]] = OrderedDict()

    def remember(self, text: str, found: list[Found]) -> None:
        indent = len(text) - len(text.lstrip())  # an app may trim a message before it sends it again
        places = {text[start:end]: (start - indent, end - indent, kind) for start, end, kind, _ in found}
        self._places.pop(key := hash(text.strip()), None)
        self._places[key] = tuple(places.values())[:_MAX_PLACES]
        if len(self._places) > _MAX_MESSAGES:
            self._places.popitem(last=False)

    def values(self, history: Iterable[Message]) -> Iterator[tuple[str, str]]:
        for turn in history if self._places else ():
            for start, end, kind in self._places.get(hash(text := turn.content.strip()), ()):
                yield kind, text[start:end]
