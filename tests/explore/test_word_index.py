from random import Random

import pytest

from sidecar.explore.search import index_words, search
from sidecar.model.search import AnswerFilter, search_terms
from sidecar.store import answer_index, erasure, interactions, word_index
from tests.support.answers import NOW
from tests.support.records import checked

LETTERS = "abcdeABC ’'ßẞKİﬁé订单🙂1-"


def store(db, texts):
    with db.write() as tx:
        return interactions.add(tx, [checked(input=None, output=text) for text in texts], NOW)


def index(db):
    while index_words(db, NOW + 60) < 1:
        pass


def found(db, words, limit=1000, seconds=60):
    ids, cursor = [], 2**62
    while cursor is not None:
        page = search(db, AnswerFilter(terms=search_terms(words)), cursor, limit, seconds)
        ids, cursor = ids + [one.evidence.stored.id for one in page.answers], page.next
    return ids


def blocks(db):
    with db.read() as tx:
        return dict(tx.all("SELECT block, bits FROM word_index"))


def test_any_part_of_any_text_is_found_however_much_is_indexed(db, monkeypatch):
    monkeypatch.setattr(word_index, "_READ_BLOCKS", 3)
    monkeypatch.setattr(word_index, "_PIECE", 7)
    random = Random(1)
    held = store(db, ["".join(random.choices(LETTERS, k=random.randrange(14))) for _ in range(700)])

    def compare():
        for one in random.sample(held, 25):
            text, start = one.checked.interaction.output, random.randrange(4)
            words = random.choice(("{}", '"{}"')).format(text[start : start + random.randrange(3, 12)].swapcase())
            wanted = AnswerFilter(terms=search_terms(words))
            meant = [each.id for each in reversed(held) if wanted.admits_answer(each)]
            assert found(db, words, random.choice((50, 1000)), random.choice((0, 60))) == meant, words

    index_words(db, NOW)
    assert len(blocks(db)) == 8
    compare()
    index(db)
    with db.write() as tx:
        erasure.erase_traces(tx, [held.pop(at).checked.interaction.trace_id for at in (600, 300, 100)])
    compare()
    index(db)
    assert sorted(number for number, bits in blocks(db).items() if bits) == list(range(10))
    compare()


def test_a_rare_word_unpacks_only_its_block_and_the_newest(sqlite):
    store(sqlite, [f"Order {number} ships {'by quetzal' if number == 200 else 'today'}." for number in range(1, 650)])
    index(sqlite)
    with sqlite.read() as tx:
        assert word_index.narrow(tx, ("quetzal",), 1, 650) == ([range(640, 650), range(192, 256)], 1)
        candidates, reached = answer_index.candidates(tx, AnswerFilter(terms=("quetzal",)), 650, 100)
        assert ([one.id for one in candidates], reached) == ([200], 1)


@pytest.mark.parametrize("meanwhile", [False, True])
def test_erased_text_leaves_no_bit_behind(db, meanwhile):
    secret, *_ = store(db, ["My name is Quetzalcoatl.", *["It ships today."] * 70])
    with db.read() as tx:
        worked_out = word_index.work_out(tx, 1)
    steps = [
        lambda tx: word_index.put(tx, worked_out),
        lambda tx: erasure.erase_traces(tx, [secret.checked.interaction.trace_id]),
    ]
    for step in reversed(steps) if meanwhile else steps:
        with db.write() as tx:
            step(tx)
    assert blocks(db) == {0: b""}
    index(db)
    with db.read() as tx:
        assert [word_index.narrow(tx, (word,), 1, 64)[0] for word in ("quetzal", "ships")] == [[], [range(1, 64)]]


def test_the_index_counts_towards_the_size_and_goes_with_the_answers(db):
    store(db, [None, "", *(f"Parcel {number * 7919} ships." for number in range(200))])
    with db.read() as tx:
        before = interactions.retained_bytes(tx)
    index(db)
    with db.write() as tx:
        assert interactions.retained_bytes(tx) - before == sum(map(len, blocks(db).values())) > 0
        interactions.prune_contents(tx, NOW + 1, 1e9, 500)
        assert interactions.retained_bytes(tx) == 0
    index(db)
    assert blocks(db) == {}


def test_it_hurries_only_while_no_answers_arrive(sqlite):
    store(sqlite, [None] * 64 * 17)
    assert index_words(sqlite, NOW + 1) > index_words(sqlite, NOW + 60) == 0.005
