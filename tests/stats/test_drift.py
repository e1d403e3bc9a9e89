import random
from dataclasses import replace

import numpy as np
import pytest

from sidecar.model.times import DAY
from sidecar.stats.drift import Watch
from sidecar.stats.drift_judge import shift
from sidecar.stats.drift_samples import Observations, RepeatedQuestions, Scale
from sidecar.stats.drift_step import take_step
from sidecar.store.codec import pack, unpack
from tests.bench.drift_world import REFERENCE, RULES, START, drawer, dropped

EASY, HARD, AWFUL = (0, 0, 0.02, 0.18, 0.8), (0.1, 0.1, 0.3, 0.3, 0.2), (0.5, 0.4, 0.1, 0, 0)


class Stream:
    """One series under the shipped settings, with 200 samples a day."""

    def __init__(self, signal="score", name="accuracy", seed=0, seconds=432):
        self.rng, self.watch, self.now = random.Random(seed), Watch(), START
        self.rules, self.name, self.seconds = RULES[signal], name, seconds

    def send(self, count, sample, asker=lambda: 0, weight=1.0):
        """`sample` gives a value and its slices. Returns the samples until a change was found, if one was."""
        before, sent = list(self.watch.changes), 0
        while sent < count:
            values, slices = zip(*(sample() for _ in range(min(max(count // 40, 5), count - sent))), strict=True)
            sent, self.now = sent + len(values), self.now + self.seconds * len(values)
            columns = [[value] for value in values], [tuple(each.items()) for each in slices]
            askers = [asker() for _ in values]
            take_step(self.watch, self.rules, Observations(self.now, [self.name], *columns, (), askers, weight=weight))
            if any(change not in before for change in self.watch.changes):
                return sent
        return None

    def scores(self, shares=REFERENCE, **slices):
        draw = drawer(shares, self.rng)
        return lambda: (draw(), slices)

    def mix(self, *samples, weights=None):
        return lambda: self.rng.choices(samples, weights)[0]()

    def around(self, level, spread=0.4, **slices):
        return lambda: (level * self.rng.lognormvariate(0, spread), slices)

    @property
    def found(self):
        return [dict(change.within) for change in self.watch.changes]


def test_false_alarms_stay_within_the_budget():
    alarmed = 0
    for seed in range(20):
        stream = Stream(seed=seed, seconds=30 * DAY / 1200)
        stream.rules = replace(stream.rules, budget=0.2)
        tenants = [stream.scores(dropped(REFERENCE, 0.1 * (n % 5)), tenant=f"t{n}") for n in range(20)]
        alarmed += bool(stream.send(1200, stream.mix(*tenants)))
    assert alarmed <= 4


@pytest.mark.parametrize("seed", range(3))
def test_a_change_has_its_size_its_time_and_its_release(seed):
    stream = Stream(seed=seed)
    assert not stream.send(1000, stream.scores(model="m", prompt_version="a", release="1"))
    began, worse = stream.now, stream.scores(dropped(REFERENCE, 1.0), model="m", prompt_version="b", release="2")
    assert stream.send(80, worse) and not stream.send(300, worse)
    [change] = stream.watch.changes
    assert change.within == (("release", "2"),)
    assert change.began_at == pytest.approx(began, abs=25 * 432)
    assert change.baseline - change.level == pytest.approx(1.0, abs=0.25)


def test_a_release_that_began_well_is_not_blamed():
    stream = Stream()
    stream.send(1000, stream.scores(release="1"))
    stream.send(400, stream.scores(release="2"))
    assert stream.send(100, stream.scores(dropped(REFERENCE, 1.0), release="2")) and stream.found == [{}]


def test_a_new_prompt_is_not_blamed_for_what_the_old_one_shares():
    stream = Stream()
    stream.send(1000, stream.scores(prompt_version="v1"))
    assert stream.send(100, stream.mix(*(stream.scores(AWFUL, prompt_version=name) for name in ("v1", "v2"))))
    assert stream.found == [{}]


def test_a_canary_on_one_percent_alarms_and_ends_when_it_is_gone():
    stream = Stream("signal", "tokens", seconds=1)
    stream.send(2000, old := stream.around(1000, release="1"))
    assert stream.send(2000, stream.mix(old, stream.around(6000, release="2"), weights=(99, 1)))
    assert stream.found == [{"release": "2"}] and not stream.send(
        2000, stream.mix(old, stream.around(6000, release="2"), weights=(99, 1))
    )
    stream.send(20_000, old)
    assert not stream.found


def test_one_tenant_of_200_is_named_and_one_that_was_always_worse_is_not():
    stream = Stream(seconds=30)
    tenants = [stream.scores(AWFUL if n == 0 else REFERENCE, tenant=f"t{n}") for n in range(200)]
    assert not stream.send(4000, stream.mix(*tenants))
    assert stream.send(
        25 * 20, stream.mix(stream.mix(*tenants[8:]), stream.scores(AWFUL, tenant="t7"), weights=(19, 1))
    )
    assert stream.found == [{"tenant": "t7"}]


def test_one_prompt_for_one_tenant_is_named_and_can_be_accepted():
    stream = Stream()
    pairs = [{"prompt_version": prompt, "tenant": tenant} for prompt in ("v1", "v2") for tenant in "abc"]
    stream.send(1200, stream.mix(*(stream.scores(**pair) for pair in pairs)))
    worse = stream.mix(*(stream.scores(AWFUL if pair is pairs[4] else REFERENCE, **pair) for pair in pairs))
    assert stream.send(150, worse) and not stream.send(600, worse) and stream.found == [pairs[4]]
    stream.watch.accept(stream.rules, stream.watch.changes[0], stream.now)
    assert not stream.send(1500, worse) and not stream.found


def test_an_accepted_release_hands_its_level_on():
    stream = Stream("signal", "tokens")
    stream.send(1000, old := stream.around(1000, release="1"))
    assert stream.send(200, both := stream.mix(old, stream.around(8000, release="2"), weights=(4, 1)))
    stream.watch.accept(stream.rules, stream.watch.changes[0], stream.now)
    assert not stream.send(400, both) and not stream.send(400, stream.around(8000, release="3"))


def test_a_gross_drop_is_caught_while_the_baseline_forms():
    stream = Stream()
    stream.send(80, stream.scores())
    assert stream.send(30, stream.scores(AWFUL))


def test_a_change_holds_until_recovery_and_never_reaches_the_baseline():
    stream = Stream()
    stream.send(1000, stream.scores())
    stream.send(200, worse := stream.scores(dropped(REFERENCE, 0.6)))
    [change] = stream.watch.changes
    stream.send(2000, worse)
    assert stream.watch.changes == [change]
    stream.send(400, stream.scores())
    assert not stream.found and stream.watch.baseline(stream.rules, "accuracy")[1] == pytest.approx(4.28, abs=0.08)


@pytest.mark.parametrize(("count", "days", "frozen"), [(4000, 6, False), (2000, 30, False), (4000, 8, True)])
def test_the_baseline_freezes_once_it_has_both_the_samples_and_a_week(count, days, frozen):
    stream = Stream(seconds=days * DAY / count)
    stream.send(count, stream.scores())
    size, _ = stream.watch.baseline(stream.rules, "accuracy")
    stream.seconds = 1
    stream.send(200, stream.scores(EASY))
    assert (stream.watch.baseline(stream.rules, "accuracy")[0] == size) == frozen


@pytest.mark.parametrize("dimension", ["route", "tenant"])
def test_a_swing_in_the_mix_is_no_change(dimension):
    stream = Stream()
    for _ in range(4):
        assert not stream.send(100, stream.scores(EASY, **{dimension: "faq"}))
        assert not stream.send(100, stream.scores(HARD, **{dimension: "agent"}))
    assert stream.send(100, stream.scores(HARD, **{dimension: "faq"}))


def test_a_surge_of_a_new_heavy_tenant_is_no_change():
    stream = Stream("signal", "tokens", seconds=0.03)
    light = stream.mix(*(stream.around(1000, tenant=f"t{n}", region=f"r{n % 2}") for n in range(10)))
    stream.send(4000, light)
    assert not stream.send(8000, stream.mix(light, stream.around(40_000, tenant="big", region="own")))
    assert not stream.send(2000, light)


def test_heavy_tails_and_nonsense_decide_nothing_but_slowness_that_lasts_does():
    stream = Stream("signal", "latency", seconds=0.1)
    odd = stream.mix(*(lambda value=value: (value, {}) for value in (600, 1e30, -1, None)))
    assert not stream.send(8000, stream.mix(stream.around(2, 1.2), odd, weights=(99, 1)))
    assert not stream.send(100, stream.around(30, 1.2)) and not stream.send(1000, stream.around(2, 1.2))
    assert 300 < stream.send(2000, stream.around(12, 1.2)) < 1500


@pytest.mark.parametrize(
    ("signal", "name", "levels"),
    [
        ("check", "json", (0.01, 0.0125, 0.03)),
        ("signal", "tokens", (1000, 1400, 2000)),
        ("signal", "unsupported", (0.44, 0.465, 0.53)),
        ("signal", "retrieval_match", (0.8, 0.75, 0.5)),
    ],
)
def test_at_high_volume_only_a_change_that_matters_alarms(signal, name, levels):
    watch, rng, found, now = Watch(), np.random.default_rng(0), [], START
    for level in levels:
        for _ in range(20):
            values = rng.random(1000) < level if signal == "check" else level * rng.uniform(0.75, 1.25, 1000)
            take_step(watch, RULES[signal], Observations(now := now + 30, [name], values[:, None], [()] * 1000))
        found.append(len(watch.changes))
    assert found == [0, 0, 1]


def test_oversampled_bad_answers_count_by_their_weight():
    stream = Stream()
    stream.send(1500, stream.scores())
    for _ in range(400):  # the sampler now takes ten times as many of the worst 5%
        if stream.rng.random() < 0.5 / 1.45:
            assert not stream.send(1, stream.scores((0.4, 0.6, 0, 0, 0)), weight=0.1)
        else:
            assert not stream.send(1, stream.scores((0, 0, 0.10 / 0.95, 0.35 / 0.95, 0.5 / 0.95)))


def test_weights_follow_the_sampling_rate():
    scale = Scale()
    assert [scale.apply(1.0) for _ in range(100)][-1] == pytest.approx(1)
    assert [scale.apply(500.0) for _ in range(3)] == pytest.approx([2, 1, 1], abs=0.06)


def test_one_repeated_prompt_is_no_alarm():
    stream = Stream()
    stream.send(1000, stream.scores(), asker=lambda: stream.rng.getrandbits(31))
    assert not stream.send(300, stream.scores(AWFUL), asker=lambda: 7)


@pytest.mark.parametrize("questions", [1, 3, 12])
def test_an_outage_across_stock_questions_is_an_alarm(questions):
    stream = Stream()
    stream.send(500, stream.scores(), asker=lambda: stream.rng.randint(1, questions))
    assert stream.send(30, stream.scores(AWFUL), asker=lambda: stream.rng.randint(1, questions))


def test_an_asker_who_gets_good_answers_again_counts_again():
    repeats = RepeatedQuestions()
    assert [repeats.admits(7, bad) for bad in (True, True, True, False, False, False)] == [1, 1, 0, 0, 0, 1]


def test_the_state_is_bounded_and_survives_storing():
    stream = Stream()

    def ids(shares):
        return lambda: stream.scores(shares, route=f"/orders/{stream.rng.random()}", user=str(stream.rng.random()))()

    stream.send(3000, ids(REFERENCE))
    assert len(stream.watch.rows.slices) < 1300
    with stream.watch.packed_for_storing():
        stream.watch = unpack(pack(stream.watch), Watch)
    stream.watch.prune(stream.rules, 0, 0, stream.now)
    assert len(stream.watch.rows.slices) == 2
    assert stream.send(40, ids(AWFUL)) and stream.found == [{}]


def test_a_wavering_judge_has_not_moved_but_a_lenient_one_has():
    rng = random.Random(0)

    def look(lift):
        truths = [2] * 20 + [4] * 20
        readings = [[true + rng.choice((-1, 0, 0, 1)) for _ in range(4)] for true in truths]
        found = shift(
            (r[:2], [s + lift * (true == 2) for s in r[2:]]) for true, r in zip(truths, readings, strict=True)
        )
        return found.moved(0.25, 1e-4, alarmed=False, drop=None)

    assert not any(look(0) for _ in range(200))
    assert all(look(2) for _ in range(20))
    assert shift([([5, 5], [1, 1])] * 7) is None
