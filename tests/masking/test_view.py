"""However a text is spelt, the same values are masked, and the rest stays as it was written."""

import json
import random
from unicodedata import normalize

import pytest

from sidecar.config.checks import MaskingSettings
from sidecar.masking.masker import Masker
from sidecar.model.interaction import ToolCall
from tests.support.records import checked

masker = Masker(MaskingSettings())
PARTS = [
    "Mi contraseña es Gato1234$ñ",
    "je m'appelle Hélène Noé",
    "비밀번호는 Hana2024!x 입니다",
    "パスワードはSakura#2024です",
    "écrivez à zoë@example.com",
    "電話は０９０-１２３４-５６７８でございます",
    "Việc hoàn tiền mất năm ngày",
    'Er sagt "Grüße"',
]


@pytest.mark.parametrize("escaped", [False, True])
def test_accents_that_stand_apart_change_nothing(escaped):
    rng = random.Random(7)
    for _ in range(100):
        text = ".\n".join(rng.sample(PARTS, 4))
        mixed = "".join(normalize(rng.choice(["NFC", "NFD"]), character) for character in text)
        found = json.loads(masker.text(json.dumps([mixed])))[0] if escaped else masker.text(mixed)
        assert normalize("NFC", found) == masker.text(text) != text


@pytest.mark.parametrize(("in_record", "in_answer"), [("NFD", "NFC"), ("NFC", "NFD"), ("NFD", "NFD")])
def test_a_name_is_known_again_in_its_other_spelling(in_record, in_answer):
    call = ToolCall("find", None, normalize(in_record, '{"first_name": "Zoë"}'))
    seen = masker.mask(checked(output=normalize(in_answer, "Voilà, Zoë."), tool_calls=(call,))).interaction
    assert seen.output == normalize(in_answer, "Voilà, [NAME_1].")
    assert seen.tool_calls[0].result == '{"first_name": "[NAME_1]"}'


@pytest.mark.parametrize("in_pattern", ["NFC", "NFD"])
@pytest.mark.parametrize("in_text", ["NFC", "NFD"])
def test_a_users_pattern_matches_both_spellings(in_pattern, in_text):
    own = Masker(MaskingSettings(patterns={"policy": normalize(in_pattern, r"PÓL-\d+")}))
    assert own.text(normalize(in_text, "Es PÓL-4471.")) == "Es [MASKED_POLICY_1]."
