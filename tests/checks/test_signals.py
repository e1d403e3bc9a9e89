import random
import subprocess
import sys
from unicodedata import normalize

import pytest

from sidecar.checks.checker import Checker
from sidecar.config.checks import ChecksSettings
from sidecar.model.interaction import SIGNALS, ToolCall
from tests.support.records import interaction

ENGLISH = ("How long does a refund take?", "A refund takes five days, and never longer.", "Our shops open at nine.")
CHINESE = ("退款需要多长时间？", "退款需要五天时间，不会更长。", "我们的门店早上九点开门。")


def signals(**fields):
    return dict(zip(SIGNALS, Checker(ChecksSettings()).run(interaction(**fields)).signals, strict=True))


@pytest.mark.parametrize(("question", "fitting", "other"), [ENGLISH, CHINESE])
def test_an_unrelated_document_matches_less_and_supports_less(question, fitting, other):
    good, bad = (signals(input=question, output=fitting, contexts=(text,)) for text in (fitting, other))
    assert good["retrieval_match"] > 0.5 > bad["retrieval_match"] == 0
    assert good["unsupported"] == 0 < bad["unsupported"] < 1
    assert [signals(input=asked, contexts=())["retrieval_match"] for asked in (question, "Is it?", None)] == [0] * 3


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Quel délai après réception ?", "Le délai après réception est de cinq journées ouvrées."),
        ("Hoàn tiền mất bao lâu?", "Việc hoàn tiền mất năm ngày làm việc."),
        ("환불은 얼마나 걸리나요?", "환불은 영업일 기준으로 닷새 걸립니다."),
        ("ポイントはどこで使えますか？", "ポイントはどの店でも使えます。"),
    ],
)
def test_accents_that_stand_apart_from_their_letters_change_no_signal(question, answer):
    expected = signals(input=question, output=answer, contexts=(answer,))
    assert expected["retrieval_match"] > 0 == expected["unsupported"]
    assert signals(input=question, output=answer, contexts=(normalize("NFD", answer),)) == expected
    assert signals(input=normalize("NFD", question), output=answer, contexts=(answer,)) == expected


def test_what_was_not_seen_is_no_signal():
    assert signals() == dict.fromkeys(SIGNALS) | {"tool_calls": 0}
    found = signals(latency_seconds=1.5, input_tokens=7, output_tokens=3, tool_calls=(ToolCall("find"),))
    assert (found["latency"], found["tokens"], found["tool_calls"]) == (1.5, 10, 1)


def test_an_answer_gets_the_same_results_alone_and_in_any_batch():
    rng, checker = random.Random(1), Checker(ChecksSettings())
    texts = [*ENGLISH, *CHINESE, " ".join(ENGLISH * 5), "", "Wie lange dauert es, bis ich das Geld habe?"]
    batch = [
        interaction(
            input=rng.choice([*texts, None]),
            output=rng.choice([*texts, None]),
            contexts=rng.choice([None, (), tuple(rng.sample(texts, 2))]),
        )
        for _ in range(200)
    ]
    for place in (50, 150):  # these make the batch be compared in parts
        batch[place] = interaction(output=ENGLISH[1], contexts=(" ".join(ENGLISH * 5000),))
    alone = list(map(checker.run, batch))
    checker.prepare(batch)
    assert list(map(checker.run, batch)) == alone
    assert len({each.unsupported for each in alone}) > 10


def test_numpy_takes_no_memory_until_the_first_answer():
    program = """if True:
        import sys
        import sidecar.service.wiring
        from sidecar.checks.checker import Checker
        from sidecar.config.checks import ChecksSettings
        Checker(ChecksSettings()).prepare([])
        print("numpy" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
