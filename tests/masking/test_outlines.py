"""Reading a JSON text by its outline gives what reading it key by key gives."""

import json
import random

import pytest

from sidecar.masking import labels
from sidecar.masking.finder import Finder
from sidecar.masking.labelled import Reader
from sidecar.masking.outlines import keyed_values

KEYS = labels.listed(
    """name address city zip street email phone dob first_name last_name customer user items price id value data type
    first last number product hotel bank rating died order token ip line1 contact age password 姓名 商品名 地址"""
)
VALUES = (
    *("Ana Ruiz", "O'Brien", "12 Elm St", "Dayton", "1990-04-05", "(415) 555-0134", "10.0.4.7", "Xk82mPq7z", "张伟"),
    *("", "-", " Bo ", "\0\0", "2026-01-02T10:30:00Z", "https://shop.example/a?b=1", 7, -4155550134, 1e-07, None, True),
    # Each of these could change how a key is read.
    *("Grand Hotel", "my name", "password", "value", "value: x", "user: 7", "price: 3", "phone (home)", "dob=1/2/90"),
    *("12{34", "12 <34", "a}b", "<user>", 'say "hi"', "name |"),
)


def record(rng, keys, depth):
    if depth == 0:
        return rng.choice(VALUES if rng.random() < 0.3 else VALUES[:20])
    parts = {key: record(rng, keys, rng.randrange(depth)) for key in rng.sample(keys, rng.randint(0, 4))}
    return parts if rng.random() < 0.8 else list(parts.values())


def compare(seed, count):
    rng, outlined = random.Random(seed), 0
    writers = (repr, *(json.JSONEncoder(ensure_ascii=False, indent=indent).encode for indent in (None, 1)))
    for _ in range(count):
        keys = sorted(KEYS) + [label.replace(" ", "_") for label in rng.sample(sorted(labels.LABELS), 10)]
        text, source = rng.choice(writers)(record(rng, keys, 3)), rng.choice(("", "get_user", "get_product"))
        if (found := keyed_values(Reader(text, source, by_model=False))) is not None:
            by_key = Reader(text, source, by_model=False).find("keyed")
            assert list(dict.fromkeys(found)) == list(dict.fromkeys(by_key)), (text, source)
            outlined += bool(found)
    return outlined


def test_the_outline_changes_no_result():
    assert compare(1, 3000) > 300


@pytest.mark.parametrize(
    ("first", "second", "value"),
    [
        ('{"name": "Ana", "note": "none"}', '{"name": "Ana", "note": "age: 31"}', "Ana"),
        ('{"name": "Grand Hotel", "age": 1}', '{"name": "Ana Ruiz", "age": 1}', "Ana Ruiz"),
        ('{"name": "color", "value": "swordfish"}', '{"name": "password", "value": "swordfish"}', "swordfish"),
        ('{"token": "USDC"}', '{"token": "abcdefgh"}', "abcdefgh"),
        ('{"phone": "Pixel 8"}', '{"phone": "555 0134"}', "555 0134"),
    ],
)
def test_a_text_is_not_read_as_an_earlier_one_with_the_same_keys(first, second, value):
    finder = Finder()
    assert not finder.find(first)
    assert [second[each.start : each.end] for each in finder.find(second)] == [value]
