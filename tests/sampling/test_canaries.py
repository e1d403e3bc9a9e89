import random
from collections import Counter

import msgspec
import pytest

from sidecar.config.judge import JudgeSettings
from sidecar.sampling.risk import Traits
from sidecar.sampling.sampler import Sampler
from sidecar.store import judge_jobs
from tests.support.records import checked

RICH = JudgeSettings(sample_rate=0.01, max_calls_per_hour=10**6, max_tokens_per_day=10**10)
SIZE = 1000


def chances(sampler, minute, **values):
    """The probability of each canary and, under None, of the rest. No interaction is in two canaries."""
    canaries = sampler.note_values("shop", values, SIZE, 60 * minute)
    counts = {Traits(canaries=(one,)): values[one[0]].get(one[1], 0) for one in canaries}
    counts = {traits: count for traits, count in counts.items() if count}
    counts[Traits()] = SIZE - sum(counts.values())
    plan = sampler.plan("shop", counts, 60 * minute)
    return {traits.canaries[0][1] if traits.canaries else None: p for traits, p in plan.probabilities.items()}


def tenants(rng):
    return Counter(map(str, rng.choices(range(1000), [1 / rank for rank in range(1, 1001)], k=SIZE)))


def test_a_canary_gets_half_of_the_draws_until_it_has_had_its_due():
    sampler = Sampler(RICH)
    found = [chances(sampler, minute, release={"old": 990, "new": 10}) for minute in range(250)]
    assert 10 * found[20]["new"] == pytest.approx(990 * found[20][None], rel=0.02)
    assert 10 * found[20]["new"] + 990 * found[20][None] == pytest.approx(10, rel=0.02)
    assert 980 < sum(10 * one.get("new", 0) for one in found) < 1020
    assert found[-1] == {None: pytest.approx(0.01, rel=0.02)}


def test_a_crowd_of_tenants_and_ids_takes_nothing_from_a_canary_and_a_new_large_tenant_is_one():
    sampler, rng = Sampler(RICH), random.Random(1)

    def step(minute, **more):
        ids = dict.fromkeys(map(str, range(minute * SIZE, (minute + 1) * SIZE)), 1)
        return chances(sampler, minute, **{"tenant": tenants(rng), "prompt_version": ids, "model": {"a": SIZE}} | more)

    assert {value for minute in range(40) for value in step(minute)} == {None}
    assert [step(minute, model={"a": 990, "b": 10}) for minute in range(40, 60)][-1]["b"] > 0.45
    joined = [step(minute, tenant=tenants(rng) + Counter(large=10, tiny=1)) for minute in range(60, 70)][-1]
    assert joined.keys() == {None, "large"} and joined["large"] > 0.2
    assert len(msgspec.msgpack.encode(sampler.shares["shop"])) < 15_000


def test_tenants_of_equal_size_are_no_canaries():
    assert chances(Sampler(RICH), 0, tenant=dict.fromkeys("abcde", 200)).keys() == {None}


def test_many_canaries_leave_half_of_the_draws_to_the_rest():
    sampler, values = Sampler(RICH), {name: {"old": 940, **{f"{name}{n}": 10 for n in range(6)}} for name in "xyz"}
    found = [chances(sampler, minute, **values) for minute in range(20)][-1]
    assert len(found) == 19 and found[None] == pytest.approx(0.005, rel=0.02)


def test_a_live_canary_of_an_attribute_is_drawn_with_its_probability(sqlite, rig):
    live = rig(sqlite, sample_rate=0.05, min_per_day=20, slice_by=["arm"])
    live.stop()
    for _ in range(3):
        stored = live.feed(*(checked(attributes={"arm": "b" if n < 4 else "a"}) for n in range(400)))
    with sqlite.write() as tx:
        jobs = judge_jobs.claim(tx, "test", 1000, stored[0].received_at)
        weights = {job.interaction_id: judge_jobs.end(tx, job.id).weight for job in jobs}
    assert [weights.get(one.id) for one in stored[:4]] == [1] * 4
    assert all(20 < weights.get(one.id, 21) < 35 for one in stored[4:])
