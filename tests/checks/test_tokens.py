import random
import sys
from itertools import pairwise

import numpy as np
import pytest

from sidecar.checks.tokens import WordList, Words
from sidecar.checks.words import words

PIECES = ["a", "s", "day", "internation", "é", "привет", "你好", "7", " ", " ", " ", ", ", "\n", "’", "—", "\0"]


def texts(rng, count):
    return ["".join(rng.choices(PIECES, k=rng.choice([0, 1, 5, 40]))) for _ in range(count)]


def by_sets(said, known):
    first = [token not in own[:at] for own in said for at, token in enumerate(own)]
    return first, [token not in theirs for own, theirs in zip(said, known, strict=True) for token in own]


@pytest.mark.parametrize("seed", range(40))
def test_words_stems_and_pairs_are_looked_up_as_in_a_set_of_their_own_text(seed):
    rng = random.Random(seed)
    count = rng.choice([1, 2, 30])
    said, known, sizes = texts(rng, count), texts(rng, count), rng.choices([5, 12], k=count)
    forms = [
        (lambda split: split.tokens(), lambda found, _: found),
        (lambda split: split.cut(np.array(sizes)).tokens(), lambda found, size: [word[:size] for word in found]),
        (lambda split: split.tokens().pairs(), lambda found, _: list(pairwise(found))),
    ]
    for as_tokens, as_list in forms:
        first, new = as_tokens(Words.split(said)).look_up(as_tokens(Words.split(known)))
        expected = by_sets(*(list(map(as_list, map(words, each), sizes)) for each in (said, known)))
        assert (first.tolist(), new.tolist()) == expected


def test_a_word_list_finds_whole_words_only():
    listed, places = WordList([b"the", b"furthermore"]).find(Words.split(["furthermore them the further"]).tokens())
    assert (listed.tolist(), places[listed].tolist()) == ([True, False, True, False], [1, 0])


def test_the_texts_are_freed_without_a_collection_of_cycles():
    words = Words.split(["a wonderfully long word"])
    holders = sys.getrefcount(words.raw)
    words.tokens()
    still = sys.getrefcount(words.raw)
    assert still == holders
