from random import Random

import pytest
from msgspec.structs import replace

from sidecar.explore import search as searching
from sidecar.explore.search import index_earlier_answers, search
from sidecar.model.errors import UserError
from sidecar.model.interaction import Failure
from sidecar.model.review import Feedback
from sidecar.model.verdict import Judged, NoVerdict, Score, Verdict
from sidecar.store import answer_index, erasure, feedback, interactions, verdicts
from tests.support.answers import MASKER, NOW, find, outputs, read
from tests.support.records import checked
from tests.support.reviewing import Office, failing


def store(db, *batch, at=NOW):
    with db.write() as tx:
        return interactions.add(tx, batch, at)


def verdict(**scores):
    return Verdict({name: Score(value) for name, value in scores.items()}, min(scores.values()) < 3, "v1")


def traffic(db, random):
    """Stores varied answers, and gives the plain facts of each."""
    facts, pick = [], random.choice
    with db.write() as tx:
        for number in range(150):
            fact = {
                "service": pick(["shop", "bank"]),
                "tenant": pick(["acme", "50%_off", "租户", None]),
                "release": pick(["1.0", "1.1", None]),
                "user": pick(["ana", "ben", None]),
                "conversation": f"c{number // 20}",
                "check": pick([None, None, "refusal", "length"]),
                "latency": pick([None, 0.0, 0.5, 2.0, 30.0]),
                "scores": pick([None, None, {"accuracy": 5}, {"accuracy": 2.5, "safety": 4}, {"safety": 1}]),
                "liked": pick([None, None, True, False]),
                "output": pick(["Your REFUND is due.", "退款已经到账", "It ships today."]),
                "age": pick([0, 3600, 7200]),  # a replica's clock may run behind
            }
            answer = checked(
                *[Failure(fact["check"], "", fact["check"] == "refusal")] * bool(fact["check"]),
                service=fact["service"],
                attributes=fact["tenant"] and {"tenant": fact["tenant"]},
                service_version=fact["release"],
                user_id=fact["user"],
                conversation_id=fact["conversation"],
                latency_seconds=fact["latency"],
                output=fact["output"],
            )
            [stored] = interactions.add(tx, [answer], NOW - fact["age"])
            if fact["scores"] or number % 7 == 0:
                result = verdict(**fact["scores"]) if fact["scores"] else NoVerdict("timeout")
                verdicts.add(tx, Judged(stored, result, 1.0), "sample", "v1", NOW)
            if fact["liked"] is not None:
                for liked in (not fact["liked"], fact["liked"]):  # the latest word stands
                    feedback.put(tx, Feedback(answer.interaction.trace_id, liked, None, NOW, fact["service"]))
            facts.append(fact | {"id": stored.id, "lowest": fact["scores"] and min(fact["scores"].values())})
    return facts[::-1]


MEANINGS = {
    "service=bank": lambda f: f["service"] == "bank",
    "slice.tenant=50%25_off": lambda f: f["tenant"] == "50%_off",
    "slice.tenant=租户": lambda f: f["tenant"] == "租户",
    "slice.tenant=(none)": lambda f: f["tenant"] is None,
    "slice.release=1.1": lambda f: f["release"] == "1.1",
    "slice.release=(none)": lambda f: f["release"] is None,
    "user=ana": lambda f: f["user"] == "ana",
    "conversation=c2": lambda f: f["conversation"] == "c2",
    "check=length": lambda f: f["check"] == "length",
    "flagged=1": lambda f: f["check"] == "refusal",
    "flagged=0": lambda f: f["check"] != "refusal",
    "signal=latency": lambda f: f["latency"] is not None,
    "signal=latency&max_signal=0.5": lambda f: f["latency"] in (0.0, 0.5),
    "signal=latency&min_signal=2": lambda f: f["latency"] in (2.0, 30.0),
    "verdict=pass": lambda f: f["lowest"] == 5,
    "verdict=fail": lambda f: f["lowest"] in (1, 2.5),
    "verdict=none": lambda f: not f["scores"],
    "criterion=safety": lambda f: "safety" in (f["scores"] or ()),
    "criterion=safety&min_score=3.5": lambda f: f["lowest"] == 2.5,
    "max_score=2": lambda f: f["lowest"] == 1,
    "min_score=2.5&max_score=2.5": lambda f: f["lowest"] == 2.5,
    "feedback=positive": lambda f: f["liked"] is True,
    "feedback=negative": lambda f: f["liked"] is False,
    "q=refund": lambda f: "REFUND" in f["output"],
    "q=到账": lambda f: "到账" in f["output"],
    "from=1h": lambda f: f["age"] <= 3600,
    "to=1h": lambda f: f["age"] > 3600,
}


def names(address):
    return {part.partition("=")[0].rpartition("_")[2].replace("criterion", "score") for part in address.split("&")}


def test_every_filter_and_mix_of_them_finds_just_its_answers_however_much_is_indexed(db, monkeypatch):
    monkeypatch.setattr(searching, "_STEP", 16)
    monkeypatch.setattr(answer_index, "_WINDOWS", (5, 10, 40))
    random = Random(1)
    facts = traffic(db, random)
    pairs = [random.sample(sorted(MEANINGS), 2) for _ in range(25)]
    mixes = [[one] for one in MEANINGS]
    mixes += [[a, b] for a, b in pairs if not names(a) & names(b) and {a, b} != {"from=1h", "to=1h"}]

    def compare(some):
        for mix in some:
            found = find(db, "&".join(mix), limit=random.choice([7, 50]), seconds=random.choice([0, 60]))
            meant = [fact["id"] for fact in facts if all(MEANINGS[part](fact) for part in mix)]
            assert [one.evidence.stored.id for one in found] == meant, mix
            assert meant or len(mix) > 1

    compare(mixes)
    with db.write() as tx:  # as after an upgrade
        answer_index.delete(tx, range(1, 101))
    compare(mixes[::3])
    while index_earlier_answers(db, NOW) < 1:
        pass
    with db.read() as tx:
        assert answer_index.missing(tx, 1) == []
    compare(mixes[: len(MEANINGS)])


def test_the_index_spares_a_filter_the_answers_that_it_does_not_want(db):
    facts = traffic(db, Random(2))
    for address in ("user=ana", "slice.tenant=(none)", "check=length", "verdict=none", "max_score=1.5", "to=1h"):
        with db.read() as tx:
            candidates, _ = answer_index.candidates(tx, read(db, address), 1000, 1000)
        assert len(list(candidates)) == len(find(db, address)) < len(facts)


def test_words_are_found_in_any_case_and_script_and_phrases_stay_together(sqlite):
    texts = ["I can’t refund 100% of it.", "Die STRASSE ist gesperrt.", "您的订单已经发货。", "refund it, I can"]
    *_, last = store(sqlite, *(checked(output=text, contexts=("hidden",)) for text in texts))
    store(sqlite, checked(input=None, output=None, error="Rate limit reached"))
    for words, places in {
        "REFUND can": [3, 0],
        "can't": [0],
        '"refund it"': [3],
        "“refund 100%25”": [0],
        "straße": [1],
        "订单 发货": [2],
        "货": [2],
        "arrive refund": [3, 0],
        last.checked.interaction.trace_id.upper(): [3],
        "hidden": [],
        "r_fund": [],
        "f" * 32: [],
    }.items():
        assert outputs(sqlite, f"q={words}") == [texts[place] for place in places], words
    assert outputs(sqlite, "q=rate limit") == [None]


def test_a_search_that_runs_out_of_time_says_how_far_it_got_and_new_answers_do_not_shift_it(sqlite):
    store(sqlite, checked(output="a quetzal"), *(checked() for _ in range(999)))
    wanted = read(sqlite, "q=quetzal")
    first = search(sqlite, wanted, None, 50, 0)
    assert (first.answers, first.searched) == ((), 0.256)
    store(sqlite, checked(output="another quetzal"))
    rest = search(sqlite, wanted, first.next, 1, 60)
    assert ([one.evidence.stored.id for one in rest.answers], rest.next, rest.searched) == ([1], None, 1)
    assert search(sqlite, wanted, first.start, 1, 60).answers == rest.answers


def test_an_id_is_taken_as_it_was_sent_or_as_it_is_stored(sqlite):
    masked = MASKER.mask(checked(user_id="ana@shop.example", conversation_id="ana@shop.example/1"))
    store(sqlite, masked, checked(user_id="ben", conversation_id="2"))
    seen = masked.interaction
    assert "@" not in seen.user_id + seen.conversation_id
    for address in (
        "user=ana@shop.example",
        f"user={seen.user_id}",
        "conversation=ana@shop.example/1",
        f"conversation={seen.conversation_id}",
    ):
        assert [one.evidence.checked for one in find(sqlite, address)] == [masked]
    assert find(sqlite, "conversation=3") == []


def test_a_conversations_verdict_counts_with_that_of_its_last_turn(sqlite):
    [stored] = store(sqlite, checked())
    with sqlite.write() as tx:
        verdicts.add(tx, Judged(stored, verdict(accuracy=5), 1.0), "sample", "v1", NOW)
        verdicts.add(tx, Judged(stored, verdict(safety=1), 1.0), "conversation", "v1", NOW)
    found = [len(find(sqlite, address)) for address in ("verdict=fail", "verdict=pass", "max_score=1", "min_score=5")]
    assert found == [1, 0, 1, 0]


def test_the_index_goes_with_erasing_and_retention_and_counts_towards_the_size(db):
    stored = store(db, *(checked(user_id="ana", input_tokens=2**63 - 1, output_tokens=2**62) for _ in range(3)))
    with db.write() as tx:
        assert interactions.retained_bytes(tx) > answer_index.size(tx) == 3 * answer_index.ROW_BYTES
        erasure.erase_traces(tx, [stored[1].checked.interaction.trace_id])
        assert answer_index.size(tx) == 2 * answer_index.ROW_BYTES
        assert tx.all("SELECT id FROM answer_index ORDER BY id") == [(1,), (3,)]
    assert [one.evidence.stored.id for one in find(db, "user=ana")] == [3, 1]
    with db.write() as tx:
        interactions.prune_contents(tx, NOW + 1, 1e9, 10)
        assert (tx.all("SELECT id FROM answer_index"), interactions.retained_bytes(tx)) == ([], 0)
    assert find(db) == []


def test_cases_take_the_same_filters_in_the_order_of_the_queue_and_outlive_retention(db):
    office = Office(db)
    mild = failing(risk=0.1, output="Mild. " * 1000 + "退款", attributes={"tenant": "acme"})
    office.send(mild, failing("empty", risk=0.9, output=""), checked())
    with db.write() as tx:
        interactions.prune_contents(tx, 2 * NOW, 0, 10)
    assert find(db) == []
    assert [one.case.kind for one in find(db, "cases=1", limit=1)] == ["empty", "refusal"]
    assert [search(db, read(db, address), None, 1, 0).total for address in ("cases=1", "cases=1&user=a")] == [2, None]
    for address in ("cases=1&slice.tenant=acme", "cases=1&q=退款 declines", "kind=refusal", "label=none&check=refusal"):
        assert outputs(db, address) == [mild.interaction.output], address


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("verdikt=fail", "no filter 'verdikt'. Did you mean `verdict`"),
        ("tenant=acme", "slice.NAME"),
        ("slice.plan=pro", "no slice 'plan'"),
        ("verdict=bad", "Choose from pass, fail, none"),
        ("check=refusals", "Choose from .*refusal"),
        ("criterion=tone", "Choose from accuracy, safety"),
        ("check=empty&check=json", "given twice"),
        ("flagged=maybe", "`flagged` is 'maybe'"),
        ("min_score=6", "from 1 to 5"),
        ("max_score=nan", "not a plain number"),
        ("min_score=4&max_score=2", "must not be above"),
        ("min_signal=2", "need a `signal`"),
        ("signal=id", "Choose from unsupported"),
        ("signal=latency&max_signal=-1", "0 or more"),
        ("from=yesterday", "`from`"),
        ("q=" + "a" * 201, "at most 200 characters"),
    ],
)
def test_a_bad_filter_says_what_is_wrong(sqlite, address, message):
    with pytest.raises(UserError, match=message):
        read(sqlite, address)


def test_a_check_that_has_left_the_settings_still_finds_its_answers(sqlite):
    store(sqlite, replace(checked(), failures=(Failure("old_rule", ""),)))
    with sqlite.write() as tx:
        tx.count("check_failures_total", "shop", "old_rule")
    assert len(find(sqlite, "check=old_rule")) == 1
