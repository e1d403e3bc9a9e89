"""Which short texts are alike, and which words a group of them shares. It loads NumPy, so import it late."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from math import log, log1p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecar.checks.language import FUNCTION_WORDS
from sidecar.checks.words import UNSPACED, main_script, vocabulary, words
from sidecar.masking.view import PLACEHOLDER

TEXT_CHARS = 300
_COMMON = {
    word.decode()
    for word in vocabulary(
        "am get got please need want know tell just any some don didn doesn isn t s m ve ll d re hi hello"
    ).union(*(FUNCTION_WORDS[name] for name in ("English", "Spanish", "French", "German", "Portuguese")))
}
_RUNS = re.compile(r"[\0-\u02ff]+|[^\W\0-\u02ff]+")
_MOST_TERMS = 6
_LEAST_TEXTS = 3  # so that a term is never one person's words
_MOST_REPEATS = 3  # of one text, which may be one person trying again
_LONGEST_PHRASE = 8


def terms_in(text: str) -> set[str]:
    """Words, and pairs of characters where the script has no spaces."""
    found = set()
    for raw in words(PLACEHOLDER.sub(" ", text[:TEXT_CHARS]).lower()):
        word = raw.decode(errors="replace")
        if word.isascii():
            found.add(word)
            continue
        runs = _RUNS.findall(word)
        unspaced = [main_script(run) in UNSPACED for run in runs]
        for run, paired in zip(runs, unspaced, strict=True) if any(unspaced) else [(word, False)]:
            found.update([run[at : at + 2] for at in range(len(run) - 1)] if paired else [run])
    return found - _COMMON


def _stems(text: str) -> list[str]:
    """Without numbers: a new order number makes no new question."""
    return sorted({term[:5] if term.isascii() else term for term in terms_in(text) if not term.isdigit()})


class TextIndex:
    """Likeness is the cosine of two texts' terms, of which the rare ones count most."""

    def __init__(self, texts: Sequence[str], rarity_in: "TextIndex | None" = None) -> None:
        self._size, self._rarity_in = len(texts), rarity_in
        rows = defaultdict(list)
        self._stems: Callable[[str], list[str]] = rarity_in._stems if rarity_in else cache(_stems)
        for row, text in enumerate(texts):
            for stem in self._stems(text):
                rows[stem].append(row)
        self._rows = {stem: np.array(found) for stem, found in rows.items()}
        weights = {stem: self._weight(stem) for stem in rows}
        self._norms = np.sqrt([1e-9 + sum(map(weights.__getitem__, self._stems(text))) for text in texts])

    def _weight(self, stem: str) -> float:
        index = self._rarity_in or self
        return log1p(index._size / (1 + len(index._rows.get(stem, ())))) ** 2

    def likeness(self, text: str) -> NDArray[Any]:
        """To each text of the index, from 0 to 1."""
        found, square = np.zeros(self._size), 1e-9
        for stem in self._stems(text):
            square += (weight := self._weight(stem))
            if stem in self._rows:
                found[self._rows[stem]] += weight
        found /= self._norms * square**0.5
        return found.round(6)


def excess(events: int, count: int, usual: float) -> float:
    """Chance gives so many events, at the `usual` rate, with a probability of exp(-this) or less."""
    if not count or (share := events / count) <= usual:
        return 0.0
    return events * log(share / usual) + ((count - events) * log((1 - share) / (1 - usual)) if share < 1 else 0.0)


def shared_terms(texts: Sequence[str], others: Sequence[str]) -> list[str]:
    """The terms that far more of `texts` have than of `others`, the most telling first."""
    repeats = Counter(text[:TEXT_CHARS].lower() for text in texts)
    texts = [text for text, count in repeats.items() for _ in range(min(count, _MOST_REPEATS))]
    own, distinct, usual = (
        Counter(term for text in group for term in terms_in(text)) for group in (texts, repeats, others)
    )
    rates = {term: (usual[term] + 1) / (len(others) + 2) for term in own if distinct[term] >= _LEAST_TEXTS}
    ranked = sorted(
        (-excess(own[term], len(texts), rate), term)
        for term, rate in rates.items()
        if own[term] / len(texts) >= max(0.1, 2 * rate)
    )
    found: list[str] = []
    for surprise, term in ranked:
        if -surprise < log(len(own)) + 2 or len(found) == _MOST_TERMS:
            break
        if main_script(term) not in UNSPACED:
            found.append(term)
        elif not any(terms_in(_phrase(term, list(repeats))) & terms_in(known) for known in found):
            found.append(_phrase(term, list(repeats)))
    return found


def _phrase(pair: str, texts: Sequence[str]) -> str:
    """Grows a pair of characters for as long as most texts that have it agree on the next one."""
    having = [text for text in texts if pair in text]
    while len(pair) < _LONGEST_PHRASE:
        longer = Counter(
            grown
            for text in having
            if (at := text.find(pair)) >= 0
            for grown in (text[max(at - 1, 0) : at + len(pair)], text[at : at + len(pair) + 1])
            if grown != pair and grown.isalpha()
        )
        grown, count = longer.most_common(1)[0] if longer else ("", 0)
        if count < max(_LEAST_TEXTS, 0.75 * len(having)):
            break
        pair = grown
    return pair


def commonest(texts: Sequence[str], most: int) -> list[tuple[int, int]]:
    """The places of the texts that most others are like, each with the size of its group."""
    index = TextIndex(texts)
    alike = np.array([index.likeness(text) >= 0.4 for text in texts]) | np.eye(len(texts), dtype=bool)
    left, found = np.ones(len(texts), bool), list[tuple[int, int]]()
    while left.any() and len(found) < most:
        sizes = (alike & left).sum(axis=1) * left
        found.append((place := int(sizes.argmax()), int(sizes[place])))
        left &= ~alike[place]
    return found
