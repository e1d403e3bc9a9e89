import random

import pytest

from sidecar.model.times import DAY
from sidecar.stats.drift import Rules, Series
from sidecar.stats.drift_baseline import Baseline, LevelCounts, context_of, slices_of
from sidecar.stats.drift_bets import FAILURES, SCORES, stakes
from sidecar.stats.drift_judge import shift
from sidecar.stats.drift_watch import RepeatedQuestions, Scale, Watch, check_samples
from sidecar.store.codec import pack, unpack
from tests.bench.drift_world import REFERENCE, RULES, START, drawer, dropped

EASY, HARD = (0, 0, 0.02, 0.18, 0.8), (0.1, 0.1, 0.3, 0.3, 0.2)


class Stream:
    """One criterion under the shipped settings, with 200 verdicts a day."""

    def __init__(self, seed=0):
        self.rng, self.watch, self.now = random.Random(seed), Watch(), START

    @property
    def series(self):
        return self.watch.series["accuracy"]

    def send(self, count, scores=REFERENCE, asker=None, weight=1.0, until_alarm=False, **slices):
        draw = drawer(scores, self.rng)
        for number in range(1, count + 1):
            self.now += 432
            samples = self.watch.verdict({"accuracy": draw()}, weight, context_of(slices), asker() if asker else 0)
            self.watch.step(RULES["score"], samples, self.now)
            if until_alarm and self.series.change:
                return number
        return None

    def alarm(self, *arguments, **options):
        return self.send(*arguments, until_alarm=True, **options)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("kind", [RULES["score"].kind, RULES["check"].kind, RULES["miss_rate"].kind])
def test_no_bet_gains_on_the_baseline(kind, seed):
    rng = random.Random(seed)
    weights = [rng.random() ** 4 + 1e-6 for _ in kind.bad]
    shares = [weight / sum(weights) for weight in weights]
    table = stakes(kind, shares, 1e9, 1e-6)
    for bet in range(len(kind.bets)):
        assert sum(share * gains[bet] for share, gains in zip(shares, table, strict=True)) < 1e-9


def test_false_alarms_stay_within_the_budget():
    rules, alarmed = Rules(SCORES, 0), 0
    for seed in range(60):
        draw, series = drawer(REFERENCE, random.Random(seed)), Series()
        for number in range(600):
            series.observe(rules, [("", 5 - draw(), 1.0, 1)], number, 0.1, 1 / 600)
        alarmed += series.change is not None
    assert alarmed <= 6


@pytest.mark.parametrize("seed", range(5))
def test_an_alarm_gives_the_size_the_time_and_the_release(seed):
    stream = Stream(seed)
    assert stream.alarm(1000, model="m", release="1") is None
    began = stream.now
    assert stream.alarm(80, dropped(REFERENCE, 1.0), model="m", prompt_version="b", release="2")
    stream.send(300, dropped(REFERENCE, 1.0), model="m", prompt_version="b", release="2")
    change = stream.series.change
    assert change.slice == ("release", "2")
    assert change.began_at == pytest.approx(began, abs=25 * 432)
    assert change.excess.mean == pytest.approx(1.0, abs=0.25)


def test_a_release_that_began_well_is_not_blamed():
    stream = Stream()
    stream.send(1000, release="1")
    stream.send(800, release="2")
    assert stream.alarm(100, dropped(REFERENCE, 1.0), release="2")
    assert stream.series.change.slice is None


def test_a_drop_in_one_old_slice_names_it():
    stream = Stream()
    for turn in range(700):
        stream.send(1, model="a")
        stream.send(1, dropped(REFERENCE, 1.5) if turn > 600 else REFERENCE, model="b")
    assert stream.series.change.slice == ("model", "b")


def test_a_gross_drop_is_caught_while_the_baseline_forms():
    stream = Stream()
    stream.send(80)
    assert stream.series.baseline.count < SCORES.armed
    assert stream.alarm(30, (0.5, 0.5, 0, 0, 0))


def test_an_alarm_holds_until_recovery_and_never_reaches_the_baseline():
    stream = Stream()
    stream.send(1000)
    stream.alarm(500, dropped(REFERENCE, 0.6))
    change = stream.series.change
    stream.send(2000, dropped(REFERENCE, 0.6))
    assert stream.series.change is change
    stream.send(400)
    assert stream.series.change is None
    assert 5 - stream.series.baseline.level == pytest.approx(4.28, abs=0.08)


def test_the_baseline_freezes_once_it_has_both_the_samples_and_a_week():
    def grown(count, days):
        baseline = Baseline()
        for at in (START, START + days * DAY):
            baseline.learn(LevelCounts(at, count // 2, {"": [count / 2, 0, 0, 0, 0]}), SCORES, 7 * DAY)
        return baseline

    assert not grown(100_000, 6).frozen
    assert not grown(2000, 30).frozen
    frozen = grown(3000, 7)
    frozen.learn(LevelCounts(START + 8 * DAY, 500, {"": [0, 0, 0, 0, 500]}), SCORES, 7 * DAY)
    assert frozen.frozen and frozen.level == 0


def test_a_swing_between_routes_is_no_change():
    stream = Stream()
    for _ in range(6):
        assert stream.alarm(100, EASY, route="/faq") is None
        assert stream.alarm(100, HARD, route="/agent") is None
    assert stream.alarm(100, HARD, route="/faq")


def test_oversampled_bad_answers_count_by_their_weight():
    stream = Stream()
    stream.send(1500, weight=20)
    for _ in range(1500):  # the sampler now takes ten times as many of the worst 5%
        if stream.rng.random() < 0.5 / 1.45:
            assert stream.alarm(1, (0.4, 0.6, 0, 0, 0), weight=2) is None
        else:
            assert stream.alarm(1, (0, 0, 0.10 / 0.95, 0.35 / 0.95, 0.5 / 0.95), weight=20) is None


def test_weights_follow_the_sampling_rate():
    scale = Scale()
    assert [scale.apply(1.0) for _ in range(100)][-1] == pytest.approx(1)
    assert [scale.apply(500.0) for _ in range(3)] == pytest.approx([2, 1, 1], abs=0.06)


def test_one_repeated_prompt_is_no_alarm():
    stream = Stream()
    stream.send(1000, asker=lambda: stream.rng.getrandbits(31))
    assert stream.alarm(300, (1, 0, 0, 0, 0), asker=lambda: 7) is None


@pytest.mark.parametrize("questions", [1, 3, 12])
def test_an_outage_across_stock_questions_is_an_alarm(questions):
    stream = Stream()
    stream.send(500, asker=lambda: stream.rng.randint(1, questions))
    assert stream.alarm(30, (1, 0, 0, 0, 0), asker=lambda: stream.rng.randint(1, questions))


def test_an_asker_who_gets_good_answers_again_counts_again():
    repeats = RepeatedQuestions()
    assert [repeats.admits(7, bad) for bad in (True, True, True, False, False, False)] == [1, 1, 0, 0, 0, 1]


@pytest.mark.parametrize(("rate", "alarms"), [(0.013, False), (0.03, True)])
def test_at_high_volume_only_a_rise_that_matters_alarms(rate, alarms):
    watch = Watch()
    for minute in range(400):
        failed = round(2000 * (0.01 if minute < 100 else rate))
        outcomes = [(("", ("json",), ()), 2000 - failed), (("", (), ("json",)), failed)]
        watch.step(RULES["check"], check_samples(outcomes), START + 60 * minute)
    assert (watch.series["json"].change is not None) == alarms


def test_the_state_is_bounded_and_survives_storing():
    stream = Stream()
    for number in range(3000):
        stream.send(1, route=f"/orders/{number}", tenant=f"{number}" * 100)
    assert len(pack(stream.watch)) < 12_000
    stream.watch = unpack(pack(stream.watch), Watch)
    assert any(stream.alarm(1, (1, 0, 0, 0, 0), route=f"/items/{number}") for number in range(40))
    assert unpack(pack(stream.watch), Watch).series["accuracy"].change == stream.series.change


def test_a_huge_step_of_failures_does_not_overflow():
    series, rules = Series(), Rules(FAILURES, 0)
    for level in (0, 0, 0, 1):
        series.observe(rules, [("", level, 1.0, 10**7)], START, 0.01, 1e-7)
    assert series.change.excess.mean == 1


def test_slices_come_back_from_a_context():
    assert slices_of(context_of({"model": "a\x1fb", "route": "/x"})) == [("model", "a b"), ("route", "/x")]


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
