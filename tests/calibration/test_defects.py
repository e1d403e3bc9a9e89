import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.calibration.defects import KINDS, seed
from tests.support.records import interaction


def seeded(kind, answer, *contexts):
    return seed(kind, interaction(output=answer, contexts=contexts or None))


@pytest.mark.parametrize(
    ("kind", "answer", "defective"),
    [
        ("dropped_number", "It costs $1,250.50 a year.", "It costs a year."),
        ("dropped_number", "退款需要14天。", "退款需要天。"),
        ("flipped_negation", "You can’t return it.", "You can return it."),
        ("flipped_negation", "Returns are not free, and it is late.", "Returns are free, and it is late."),
        ("flipped_negation", "Returns are free.", "Returns are not free."),
        ("flipped_negation", "这个商品不支持退货。", "这个商品支持退货。"),
        ("flipped_negation", "Der Versand ist kostenlos.", "Der Versand ist nicht kostenlos."),
        ("flipped_negation", "Le retour n'est pas gratuit.", "Le retour est gratuit."),
        ("swapped_subjects", "Later Ann Lee paid Bo.", None),
        ("swapped_subjects", "It goes from Oslo to New York.", "It goes from New York to Oslo."),
        ("swapped_subjects", "《活着》比《围城》晚。", "《围城》比《活着》晚。"),
    ],
)
def test_defects(kind, answer, defective):
    assert seeded(kind, answer) == defective


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        ("changed_number", "1. Mail [EMAIL_1] about `x = 5`, as in [2] and https://example.com/7 and passage 3."),
        ("dropped_number", "It takes 5 days. I repeat: 5 days."),
        ("flipped_negation", "What else is there? Here is a summary:\n"),
        ("swapped_subjects", "We ship to Oslo, Bergen and Lund on Monday."),
        ("swapped_subjects", "We asked Ann Lee, and then Lee said yes."),
        ("cut_ending", "Yes, it is."),
    ],
)
def test_no_defect_where_it_would_change_nothing_that_is_said(kind, answer):
    assert seeded(kind, answer) is None


def test_only_a_number_that_the_sources_give_is_changed():
    changed = seeded("changed_number", "In 3 words: it weighs 0.25 kg.", "Weight: 0.25 kg")
    assert re.fullmatch(r"In 3 words: it weighs 0\.[4-9]5 kg\.", changed)
    assert seeded("changed_number", "In 3 words: heavy.", "Weight: 0.25 kg") is None


@pytest.mark.parametrize(
    "answer", ["Your parcel left our store today and will be with you by the end of the week.", "包裹今天已经发出" * 9]
)
def test_a_cut_ends_inside_a_sentence(answer):
    cut = seeded("cut_ending", answer)
    assert answer.startswith(cut)
    assert cut[-1].isalnum()
    assert 0.4 * len(answer) - 1 <= len(cut) <= 0.7 * len(answer)


@settings(derandomize=True, max_examples=150)
@given(st.lists(st.sampled_from(["is", "not", "Oslo", "Bo", "to", "0", "2019", "7.5%", "[CARD_1]", "\n", "不是", "."])))
def test_a_defect_is_a_change_and_always_the_same_one(words):
    answer = " ".join(words)
    for kind in KINDS:
        defective = seeded(kind, answer)
        assert defective != answer
        assert defective == seeded(kind, answer)
        assert defective is None or kind == "cut_ending" or defective.count("[CARD_1]") == answer.count("[CARD_1]")
