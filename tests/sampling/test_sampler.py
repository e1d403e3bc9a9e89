import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.config.judge import JudgeSettings
from sidecar.sampling import budget
from sidecar.sampling.budget import Ledger, amounts
from sidecar.sampling.risk import RiskModel
from sidecar.sampling.sampler import Sampler
from sidecar.stats.intervals import weighted_mean
from tests.support.records import traits_with

PLAIN = traits_with()
RICH = {"max_calls_per_hour": 10**6, "max_tokens_per_day": 10**10}


def run(sampler, steps, traffic, seconds=60, tokens=1000):
    """Expected draws of each service in each step. Each is spent at once."""
    draws, due = [], 0.0
    for step in range(steps):
        now = step * seconds
        draws.append({})
        for service, count in traffic(step).items():
            draws[-1][service] = count * sampler.plan(service, {PLAIN: count}, now).probabilities[PLAIN]
        due += sum(draws[-1].values())
        while due >= 1:
            sampler.judged("any", PLAIN, False, now, tokens)
            due -= 1
    return draws


def total(draws, service="shop"):
    return sum(step.get(service, 0) for step in draws)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.dictionaries(st.floats(0, 1), st.integers(1, 10_000), min_size=1), st.floats(0.001, 1))
def test_probabilities_follow_risk_above_a_floor_and_add_up_to_the_rate(counts, rate):
    sampler = Sampler(JudgeSettings(sample_rate=rate, min_per_day=0, **RICH))
    plan = sampler.plan("shop", {traits_with(risk): count for risk, count in counts.items()}, 0)
    ordered = [p for _, p in sorted(plan.probabilities.items())]
    assert ordered == pytest.approx(sorted(ordered))
    assert 0.3 * rate <= ordered[0] <= ordered[-1] + 1e-9 <= 1 + 1e-9
    assert sum(p * counts[t.risk] for t, p in plan.probabilities.items()) == pytest.approx(rate * sum(counts.values()))


@pytest.mark.parametrize(
    ("options", "p"),
    [
        ({"sample_rate": 1}, 1),
        ({"sample_rate": 0, "min_per_day": 0}, 0),
        ({"max_calls_per_hour": 0}, 0),
        ({"max_tokens_per_day": 0}, 0),
    ],
)
def test_all_and_nothing(options, p):
    plan = Sampler(JudgeSettings(**options)).plan("shop", {PLAIN: 200, traits_with(0.9): 50}, 0)
    assert set(plan.probabilities.values()) == {p}


def test_steady_traffic_within_the_budget_is_all_judged():
    draws = run(Sampler(JudgeSettings(sample_rate=1, max_tokens_per_day=10**9)), 240, lambda _: {"shop": 7})
    assert total(draws) == 240 * 7


def test_a_quiet_service_gets_its_minimum_from_the_first_day_beside_a_busy_one():
    draws = run(Sampler(JudgeSettings()), 900, lambda _: {"busy": 10_000, "shop": 1}, seconds=288, tokens=2000)
    assert [195 <= total(draws[day : day + 300]) <= 300 for day in (0, 300, 600)] == [True] * 3
    assert 0.7 * 2500 < total(draws[600:], "busy") + total(draws[600:]) < 0.9 * 2500


def test_a_burst_that_the_budget_covers_is_all_judged():
    draws = run(Sampler(JudgeSettings(sample_rate=1)), 36, lambda _: {"shop": 10}, seconds=1)
    assert total(draws) == 360


def test_the_end_of_a_short_spike_is_still_sampled():
    draws = run(Sampler(JudgeSettings(sample_rate=1)), 30, lambda _: {"shop": 100}, seconds=1)
    assert total(draws[15:]) > 8


def test_a_raised_limit_counts_at_once():
    sampler = Sampler(JudgeSettings(sample_rate=1, max_calls_per_hour=10))
    run(sampler, 1, lambda _: {"shop": 100})
    sampler.settings = JudgeSettings(sample_rate=1)
    assert sampler.plan("shop", {PLAIN: 100}, 1).probabilities[PLAIN] == 1


def test_a_token_limit_goes_further_once_calls_prove_cheap():
    sampler = Sampler(JudgeSettings(sample_rate=1, max_tokens_per_day=20_000))
    assert 100 < total(run(sampler, 20, lambda _: {"shop": 10}, seconds=1, tokens=120)) <= 150


@pytest.mark.parametrize("rate", [0.05, 1])
def test_a_spike_lowers_the_rate_and_never_cuts_off_an_hour(rate):
    sampler = Sampler(JudgeSettings(sample_rate=rate, min_per_day=0, max_tokens_per_day=10**9))
    draws = run(sampler, 260, lambda minute: {"shop": (500 if 30 <= minute < 240 else 5) / rate})
    assert max(total(draws[start : start + 60]) for start in range(200)) < 540
    assert min(total(draws[start : start + 5]) for start in range(235)) > 5
    assert total(draws[180:240]) > 420
    assert draws[-10]["shop"] == pytest.approx(5)


def test_the_risk_model_is_bounded():
    model = RiskModel()
    for number in range(300):
        model.learn(traits_with(prompt_version=str(number)), False)
    assert len(model.weights) == 200


def test_the_risk_model_finds_a_failing_route_and_notices_when_it_is_mended():
    rng, model = random.Random(1), RiskModel()
    broken, sound = traits_with(route="returns", model="m"), traits_with(route="faq", model="m")
    for rate, low, high in ((0.5, 0.35, 0.65), (0.02, 0, 0.1)):
        for _ in range(300):
            model.learn(broken, rng.random() < rate)
            model.learn(sound, rng.random() < 0.02)
        assert low < model.predict(broken) < high
        assert model.predict(sound) < 0.06


def spend(ledger, options, purpose, now=0):
    calls, call = 0, amounts(options, 1, 900, 100)
    while ledger.reply_cap(options, purpose, 500, now):
        ledger.add(purpose, call, now)
        calls += 1
    return calls


def test_no_purpose_starves_another():
    options = JudgeSettings(max_calls_per_hour=100)
    for order, calls in (
        (("sample", "calibration", "drift"), [90, 3, 7]),
        (("sample", "drift", "calibration"), [90, 7, 3]),
        (("calibration", "sample", "drift"), [50, 43, 7]),
        (("calibration", "drift", "sample"), [50, 30, 20]),
        (("complaint", "sample", "calibration"), [20, 70, 3]),
    ):
        ledger = Ledger()
        assert [spend(ledger, options, purpose) for purpose in order] == calls


@pytest.mark.parametrize(
    ("options", "window"),
    [
        ({"max_calls_per_hour": 100}, 3600),
        ({"max_tokens_per_day": 100_000}, 86_400),
        ({"max_cost_per_day": 100, "input_price": 1000, "output_price": 1000}, 86_400),
    ],
)
def test_a_limit_holds_over_any_window_and_not_by_the_clock(options, window):
    ledger, options = Ledger(), JudgeSettings(**options)
    assert [spend(ledger, options, "sample", at * window) for at in (0.99, 1.01, 1.98, 2.02)] == [90, 0, 0, 90]


def test_the_monthly_ceiling():
    assert budget.ceiling(JudgeSettings()).startswith("432,000 calls and 150,000,000 tokens")
    assert budget.ceiling(JudgeSettings(input_price=1, output_price=2)).endswith("300.00")
    assert budget.ceiling(JudgeSettings(input_price=1, output_price=2, max_cost_per_day=1)).endswith(" 30.00")


def test_weights_undo_the_steering_and_the_interval_covers():
    rng, errors, covered = random.Random(2), [], 0
    population = [(1, 0.5)] * 50 + [(1, 0.05)] * 50 + [(4, 0.05)] * 900 + [(5, 0.05)] * 1000
    truth = sum(score for score, _ in population) / len(population)
    for _ in range(300):
        found = weighted_mean(*zip(*[(score, 1 / p) for score, p in population if rng.random() < p], strict=True))
        errors.append(found.value - truth)
        covered += found.lower <= truth <= found.upper
    assert abs(sum(errors) / 300) < 0.02
    assert covered >= 0.93 * 300


def test_a_sample_with_no_spread_still_has_an_interval():
    assert weighted_mean([], []) is None
    one, many = weighted_mean([5], [20]), weighted_mean([5] * 100, [20] * 100)
    assert (one.lower, one.value, one.upper) == (1, 5, 5)
    assert many.lower == pytest.approx(5 - 4 * 3 / 100, abs=0.01)  # the rule of three
