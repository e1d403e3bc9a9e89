"""Gives each value of an interaction its placeholder, and knows the value again later without keeping it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from hashlib import blake2b

from sidecar.masking.echoes import Echoes, runs_of_words, without_plain_words
from sidecar.masking.finder import Finder, identity, merged
from sidecar.masking.forms import DATE
from sidecar.masking.labels import NUMBERS
from sidecar.masking.passages import Passage, is_json
from sidecar.masking.patterns import utf8
from sidecar.masking.rules import Found
from sidecar.masking.view import PLACEHOLDER, View
from sidecar.model.text import letters

# From the fingerprint of a value to its placeholder. A fingerprint has 24 bits of a keyed hash: enough to tell the
# values of one case apart, and too few to single out a card or a phone number.
Fingerprints = dict[int, str]
_BITS = 24
_CLEAR_BEFORE = re.compile(r'^\Z|\D[ "\n]\Z')
_CLEAR_AFTER = re.compile(r'[.,!?]?(?:\Z|[ \n](?:[A-Za-z]|\Z))|"[,}\]]')
_OUTSIDE_A_STRING = re.compile(r"[\d.eE+-]*")
_A_SCALAR = r"(?:-?\d++(?:\.\d++)?(?:[eE][+-]?\d++)?|true|false|null|NaN|-?Infinity)(?=\s*+(?:[,\]}]|\Z))"
_WHILE_JSON = re.compile(rf'(?:"[^"]*+"?|[\s\[\]{{}},:]++|{_A_SCALAR})*+')

_Key = tuple[str, str, bool]  # the start of a Passage


def kind_of(placeholder: str) -> str:
    return placeholder[1:].rpartition("_")[0].lower()


class Placeholders:
    """Every text is learnt before any is hidden."""

    def __init__(self, finder: Finder, key: Callable[[], bytes], trace_id: str, known: Mapping[int, str]) -> None:
        self.any = False
        self.fingerprints: Fingerprints = dict(known)
        self.echoed: dict[str, list[Found]] = {}  # by text, the values in it that were given away anywhere
        self._finder, self._key, self._salt = finder, key, utf8(trace_id)
        self._known = known
        self._texts: dict[_Key, Sequence[Found]] = {}
        self._places: dict[_Key, list[tuple[int, int, str]]] = {}
        self._echoes = Echoes()
        self._taken = set(known.values())
        self._given: dict[tuple[str, str], str] = {}
        self._by_spelling: dict[tuple[str, str], str] = {}
        self._counts: dict[str, int] = {}

    def reserve(self, text: str) -> None:
        """Its placeholders stand for other values."""
        if "[" in text:
            self._taken.update(PLACEHOLDER.findall(text))

    def learn(self, text: str, source: str = "", by_model: bool = False, asked: str = "") -> None:
        """`asked` is a label from the question that this text answers."""
        if (text, source, by_model) in self._texts:
            return
        self.reserve(text)
        found = self._finder.find(text, source=source, by_model=by_model)
        if asked and not found:
            shift = len(asked)
            found = [
                f._replace(start=f.start - shift, end=f.end - shift)
                for f in self._finder.find(asked + text)
                if f.start >= shift
            ]
        self._take((text, source, by_model), found)

    def learn_all(self, passages: list[Passage], found: list[tuple[Passage, Sequence[Found]]]) -> None:
        """`found` is what the finder gave for them."""
        self.reserve("\0".join([text for text, _, _, form, _ in passages if form != "id"]))
        for passage, values in found:
            if passage[3] != "id" and passage[:3] not in self._texts:
                self._take(passage[:3], values)

    def _take(self, key: _Key, found: Sequence[Found]) -> None:
        for start, end, kind, labelled in found:
            if labelled or kind in NUMBERS or kind == "secret":
                self._echoes.add(kind, key[0][start:end])
        self._texts[key] = found
        self.any = self.any or bool(found)

    def expect(self, kind: str, value: str) -> None:
        """A value that is known from outside these texts."""
        self._echoes.add(kind, value)
        self.any = True

    def recall(self, text: str, source: str = "", by_model: bool = False) -> None:
        """Learn a text that is added later, in which the values of the case may stand with no label."""
        self.learn(text, source, by_model)
        view = View(text)
        runs = runs_of_words(view.text, {fingerprint >> _BITS for fingerprint in self._known} - {0})
        found = [
            Found(start, end, kind_of(placeholder))
            for start, end, run in runs
            if (placeholder := self._known.get(self._fingerprint(run, len(run)))) and "\0" not in view.text[start:end]
        ]
        for date in DATE.finditer(view.text):
            if self._fingerprint(identity("birth_date", date[0])) in self._known:
                found.append(Found(*date.span(), "birth_date"))
        if found := view.placed(without_plain_words(view.text, found, lambda _: False)):
            self._texts[text, source, by_model] = merged([*self._texts[text, source, by_model], *found])
            self.any = True

    def hide(self, text: str, source: str = "", by_model: bool = False) -> str:
        return _replaced(text, self._placed((text, source, by_model)))

    def hidden(self, passages: list[Passage]) -> list[tuple[Passage, str]]:
        """Those that change, each with its new text."""
        passages = [each for each in passages if each[3] != "id"]
        holding = {text for text, _, _ in self._texts}
        if self._echoes:
            self.echoed = self._echoes.find_all({each[0] for each in passages} - holding)
            holding.update(filter(self.echoed.get, self.echoed))
        changed = []
        for each in passages:
            if (text := each[0]) in holding and (places := self._placed(each[:3])):
                changed.append((each, _replaced(text, _inside_json(text, places) if is_json(each) else places)))
        return changed

    def lays_bare_more(self) -> bool:
        """After hiding. A value that was written hard against another may have kept that one from being seen."""
        for (text, source, by_model), places in self._places.items():
            crowded = any(_is_crowded(text, start, end) for start, end, _ in places)
            if crowded and self._finder.find(_replaced(text, places), source=source, by_model=by_model):
                return True
        return False

    def move(self, answer: str, start: int, end: int) -> tuple[int, int]:
        """Where a span of the answer is after hiding. It grows to hold each placeholder that it touches."""
        new_start, new_end, shift = start, end, 0
        for first, last, placeholder in self._placed((answer, "", True)):
            growth = len(placeholder) - (last - first)
            if first <= start:
                new_start = first + shift if start < last else start + shift + growth
            shift += growth
            if first < end:
                new_end = max(end, last) + shift
        return new_start, max(new_start, new_end)

    def renumbered(self, text: str, own: Mapping[int, str]) -> str:
        """A text that was masked by itself, with the placeholders of this case in the place of its own."""
        new: dict[str, str] = {}
        for fingerprint, old in own.items():
            if old not in new:
                new[old] = self.fingerprints.get(fingerprint) or self._next(kind_of(old))
            self.fingerprints.setdefault(fingerprint, new[old])
        return PLACEHOLDER.sub(lambda match: new.get(match[0], match[0]), text)

    def _placed(self, key: _Key) -> list[tuple[int, int, str]]:
        if key not in self._places:
            text, found = key[0], self._texts.get(key, [])
            if self._echoes and text not in self.echoed:
                self.echoed[text] = self._echoes.find(text)
            if echoes := self.echoed.get(text):
                found = merged([*found, *echoes])
            self._places[key] = [
                (start, end, self._placeholder(kind, text[start:end])) for start, end, kind, _ in found
            ]
        return self._places[key]

    def _placeholder(self, kind: str, value: str) -> str:
        if (kind, value) not in self._by_spelling:
            self._by_spelling[kind, value] = self._for_a_new_spelling(kind, value)
        return self._by_spelling[kind, value]

    def _for_a_new_spelling(self, kind: str, value: str) -> str:
        key, plain = self._echoes.identify(kind, value)
        if kind == "name" and len(words := value.split()) > 1:
            # Where a record gives the first and the last name apart, the judge must see the same two in the whole.
            parts = [self._echoes.whole.get(letters(word)) for word in words]
            if all(part and part[1] == letters(word) for part, word in zip(parts, words, strict=True)):
                return " ".join(self._placeholder(kind, word) for word in words)
        if kind in ("name", "address"):
            key = self._echoes.whole.get(plain, key)  # a part has the placeholder of the whole
        if key not in self._given:
            fingerprint = self._fingerprint(key[1])
            known = self._known and (
                self._known.get(fingerprint) or self._known.get(self._fingerprint(plain, len(plain)))
            )
            self._given[key] = placeholder = known or self._next(key[0])
            self.fingerprints.setdefault(fingerprint, placeholder)
            for spelling in self._echoes.spellings.get(key, ()):
                digest = fingerprint if spelling == key[1] else self._fingerprint(spelling)
                self.fingerprints.setdefault(len(spelling) << _BITS | digest, placeholder)
        return self._given[key]

    def _next(self, kind: str) -> str:
        while True:
            self._counts[kind] = number = self._counts.get(kind, 0) + 1
            if (placeholder := f"[{kind.upper()}_{number}]") not in self._taken:
                return placeholder

    def _fingerprint(self, value: str, length: int = 0) -> int:
        """One that has the length of its value is also sought where the value has no label."""
        digest = blake2b(self._salt + b"\0" + utf8(value), key=self._key(), digest_size=_BITS // 8).digest()
        return length << _BITS | int.from_bytes(digest)


def _replaced(text: str, places: Iterable[tuple[int, int, str]]) -> str:
    parts: list[str] = []
    at = 0
    for start, end, placeholder in places:
        parts += text[at:start], placeholder
        at = end
    return "".join(parts) + text[at:]


def _is_crowded(text: str, start: int, end: int) -> bool:
    return not (_CLEAR_BEFORE.search(text[max(0, start - 2) : start]) and _CLEAR_AFTER.match(text, end))


def _inside_json(text: str, places: list[tuple[int, int, str]]) -> Iterator[tuple[int, int, str]]:
    """JSON stays JSON: a masked number becomes a string, and no placeholder takes a quote or half an escape."""
    plain = text.replace("\\\\", "\0\1").replace('\\"', "\0\1")
    at = quotes = json_ends = 0
    for start, end, placeholder in places:
        start, end = max(at, start - (plain[start] == "\1")), end + (plain[end - 1] == "\0")
        quotes += plain.count('"', at, start)
        at = start
        for piece in plain[start:end].split('"'):
            if piece and not quotes % 2:  # a text may only begin as JSON
                json_ends = json_ends or _WHILE_JSON.match(plain).end()  # type: ignore[union-attr]
            if piece and (quotes % 2 or at + len(piece) > json_ends):
                yield at, at + len(piece), placeholder
            elif number := re.search(r"\d", piece):
                first = at + number.start()
                while first and plain[first - 1] in "0123456789.-":
                    first -= 1
                last = _OUTSIDE_A_STRING.match(plain, first).end()  # type: ignore[union-attr]
                yield first, last, f'"{placeholder}"'
                end = max(end, last)
            at, quotes = at + len(piece) + 1, quotes + 1
        at, quotes = end, quotes - 1
