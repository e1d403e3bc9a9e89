"""Comparisons of two slices, on a real store."""

import random

import pytest

from sidecar.explore.decision import decide
from sidecar.model.slices import FLAGGED, SliceFigure
from sidecar.model.times import DAY, HOUR
from sidecar.stats.differences import difference
from sidecar.stats.intervals import Moments
from tests.support.slices import MIDNIGHT, Counted, answer

GOOD, POOR = [5, 4] * 20, [3, 2] * 20
ACCURACY = SliceFigure("score", "accuracy")


def run(counted, version, times, scores=(), size=40, **fields):
    for at in times:
        counted.add([answer(prompt_version=version, **fields)] * size, MIDNIGHT + at, scores)


def figure(found, name):
    return next(one for one in found.figures if one.name == name)


def many(values, times):
    return Moments().plus(Moments.of(values, [1] * len(values)), times)


def test_only_the_time_in_which_both_ran_counts(db):
    counted = Counted(db)
    run(counted, "v1", [0, 500, 999], [1] * 40)
    run(counted, "v1", [1000, 2 * HOUR], GOOD)
    run(counted, "v2", [1000, 2 * HOUR], POOR)
    run(counted, "v2", [3 * HOUR], [5] * 40)
    for _ in range(2):
        found = counted.compare()
        assert (found.verdict, found.together, found.a.answers, found.b.verdicts) == ("worse", True, 80, 80)
        assert (found.since, figure(found, "accuracy").difference) == (MIDNIGHT + 1000, pytest.approx(-2))
        counted.fold()
    assert counted.compare(together=0).a.answers == 200


@pytest.mark.parametrize("handover", [False, True])
def test_one_release_after_another_is_compared_with_a_note(sqlite, handover):
    counted = Counted(sqlite)
    run(counted, "v1", [0, HOUR], GOOD)
    run(counted, "v2", [DAY, DAY + HOUR], POOR)
    if handover:
        run(counted, "v2", [2 * HOUR], size=1)
        run(counted, "v1", [2 * HOUR + 5], size=1)
    found = counted.compare()
    assert (found.verdict, found.together) == ("worse", False)
    assert ("hardly" if handover else "never") in found.notes[0]


def test_no_data_never_passes(sqlite):
    judged, unjudged = Counted(sqlite), Counted(sqlite, judged=False)
    assert (judged.compare().verdict, unjudged.compare().verdict) == ("undecided", "undecided")
    run(judged, "v1", [0], GOOD, size=4000)
    assert "No answers with prompt_version v2" in judged.compare().summary
    assert judged.compare().notes == ["The commonest values of prompt_version in this period are: v1."]
    run(judged, "v2", [0], size=4000)
    run(judged, "v3", [0], size=4000, output=None)
    unjudged.now = judged.now
    assert unjudged.compare().verdict == "same"
    for found, why in ((judged.compare(), "scored no answer"), (unjudged.compare(b="v3"), "without their text")):
        assert found.verdict == "undecided" and why in found.summary


def test_without_a_judge_the_checks_and_signals_decide(sqlite):
    counted = Counted(sqlite, judged=False)
    run(counted, "v1", [0], size=200, latency_seconds=1.0, passed=("refusal",))
    run(counted, "v2", [0], size=200, latency_seconds=2.0)
    run(counted, "v3", [0], size=200, latency_seconds=1.0, flagged=True)
    run(counted, "v4", [0], size=200, latency_seconds=0.5)
    assert counted.compare().summary == "B is worse than A in latency."
    assert counted.compare(b="v3").summary == "B is worse than A in flagged, check.refusal."
    assert counted.compare(b="v4").verdict == "undecided"  # quicker, but not yet known to be as good


def test_the_traffic_that_it_asks_for_brings_a_verdict(sqlite):
    counted = Counted(sqlite)

    def hours(times):
        run(counted, "v1", times, [5, 4] * 5)
        run(counted, "v2", times, [4, 3] * 5)

    hours([0, HOUR])
    needs = counted.compare().needs
    assert 0 < needs.answers_b < 400 and needs.seconds > 0
    hours([2 * HOUR] * (needs.answers_b // 40 + 1))
    assert counted.compare().verdict == "worse"


def test_a_mix_of_routes_that_explains_the_result_is_named_and_one_that_does_not_is_not(sqlite):
    counted = Counted(sqlite)
    for version, easy, hard, drop in (("v1", 90, 10, 0), ("v2", 10, 90, 0), ("v3", 70, 30, 2)):
        run(counted, version, [0], [5 - drop] * easy, easy, route="/easy")
        run(counted, version, [0], [3 - drop] * hard, hard, route="/hard")
    counted.fold()
    [warning] = counted.compare().mix
    assert (warning.dimension, warning.like_for_like) == ("route", pytest.approx(0))
    assert "/hard is 10% of A and 90% of B" in warning.text
    assert (counted.compare(b="v3").verdict, counted.compare(b="v3").mix) == ("worse", [])
    assert figure(counted.compare(slice__route="/hard"), "accuracy").difference == 0


@pytest.mark.parametrize(("b", "expected"), [([4.4], "same"), ([4.6], "same"), ([4.2], "worse"), ([4.8], "better")])
def test_a_difference_too_small_to_matter_is_same_at_any_volume(b, expected):
    for volume in (1e4, 1e6, 1e9):
        samples = {ACCURACY: (many([4, 5], volume), many(b, volume)), FLAGGED: (many([0], volume),) * 2}
        assert decide(samples, True, 0.2)[0] == expected


def test_a_gain_does_not_hide_a_loss_or_a_criterion_that_b_lacks():
    gain, safety = (many([3], 500), many([5], 500)), SliceFigure("score", "safety")
    assert decide({ACCURACY: gain, safety: gain[::-1]}, True, 0.2)[0] == "worse"
    assert decide({ACCURACY: gain, safety: (gain[1], Moments())}, True, 0.2)[0] == "undecided"
    assert decide({ACCURACY: gain, safety: (many([5], 3), many([5], 2))}, True, 0.2)[0] == "better"


def test_the_interval_holds_at_every_look_under_unequal_weights():
    rng, missed = random.Random(3), 0
    for _ in range(40):
        arms, held = [Moments(), Moments()], True
        for _ in range(300):
            side, is_risky = rng.random() < 0.2, rng.random() < 0.4
            score = rng.choice((1, 2, 5)) if is_risky else rng.choices((5, 4, 1), (60, 37, 3))[0]
            arms[side] = arms[side].plus(Moments.of([score], [1 if is_risky else 12]))
            found = difference(*arms, 0.05, (1, 5))
            held &= found is None or found.lower <= 0 <= found.upper
        missed += not held
    assert missed <= 2


def test_a_canary_that_grew_while_everything_got_worse_is_told_so(sqlite):
    counted = Counted(sqlite)
    for at, old, new, score in ((0, 90, 10, 5), (HOUR, 10, 90, 3)):
        run(counted, "v1", [at], [score] * old, old, service_version="1")
        run(counted, "v2", [at], [score] * new, new, service_version="2")
    found = counted.compare()
    assert [(one.dimension, one.like_for_like) for one in found.mix] == [("time", pytest.approx(0))]
    assert found.notes == ["They differ in release too, so this is the effect of both changes together."]


def test_a_side_that_ran_only_in_a_pause_of_the_other_never_ran_with_it(sqlite):
    counted = Counted(sqlite)
    run(counted, "v1", [0, 2 * HOUR], GOOD)
    run(counted, "v2", [HOUR], POOR)
    found = counted.compare()
    assert (found.verdict, found.together, found.a.answers) == ("worse", False, 80)


def test_an_even_split_of_many_tenants_is_no_different_mix(sqlite):
    rng, counted = random.Random(5), Counted(sqlite)
    for version, scores in (("v1", GOOD), ("v2", POOR)):
        batch = [answer(tenant=f"t{rng.randrange(1000)}", prompt_version=version) for _ in range(200)]
        counted.add(batch, MIDNIGHT, scores)
    assert (counted.compare().verdict, counted.compare().mix) == ("worse", [])
