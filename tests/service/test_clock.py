import random
import time

import pytest

from sidecar.config.judge import JudgeSettings
from sidecar.model.times import DAY, HOUR
from sidecar.sampling.risk import Traits
from sidecar.sampling.sampler import Sampler
from sidecar.service import clock as clock_module
from sidecar.service.clock import Clock
from sidecar.store import audit, counters, interactions, judge_jobs
from sidecar.store.leases import Lease
from tests.support.records import checked

START = 1_800_000_000.0


class World:
    """Stands in for the `time` module."""

    def __init__(self, db):
        self.db, self.steady, self.error = db, 0.0, 0.0

    def time(self):
        return START + self.steady + self.error

    def monotonic(self):
        return self.steady

    def start(self):
        self.clock = Clock(self.db, lambda: None, [])
        return self.run(0)

    def run(self, seconds):
        """Returns how far the time that deleting goes by is from the true one."""
        for step in [0] + [seconds / 8] * 8:
            self.steady += step
            self.clock.step(self.time())
        return self.clock.doubting(lambda now: now)(self.time()) - START - self.steady


@pytest.fixture
def world(db, monkeypatch):
    monkeypatch.setattr(clock_module, "time", world := World(db))
    world.start()
    return world


def test_deleting_follows_a_jump_only_once_it_has_lasted_also_over_restarts(world):
    world.error = 30 * DAY
    assert world.run(HOUR) == 0
    assert world.start() == 0
    assert world.run(4 * HOUR) == 0
    assert world.run(2 * HOUR) == 30 * DAY


def test_a_clock_that_is_wrongly_set_back_changes_no_date(world):
    with world.db.write() as tx:
        interactions.add(tx, [checked()], START)
    world.error = -START
    world.run(HOUR)
    world.error = 0
    assert world.run(60) == 0
    with world.db.read() as tx:
        assert interactions.get(tx, [1])[0].received_at == START


@pytest.mark.parametrize("lasting", [60, 7 * HOUR])
def test_what_a_wrong_clock_dated_is_repaired(world, lasting, monkeypatch):
    world.error = 30 * DAY
    world.run(lasting)
    wrong = world.time()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", world.time)
        with world.db.write() as tx:
            interactions.add(tx, [checked()], wrong)
            judge_jobs.add(tx, [judge_jobs.NewJob(n, "sample", "t", "shop", 1, 0.5, None, wrong) for n in (1, 2)])
            judge_jobs.claim(tx, "a replica that died", 1, wrong)
            audit.count(tx, audit.Place("shop", int(wrong // DAY), "quiet"), 5.0, 5.0)
            tx.count("flagged_total", "shop")
    world.error = 0
    world.start()
    world.run(60)
    with world.db.write() as tx:
        assert Lease("judge a replica that died", 30).take(tx, world.time())
        assert len(judge_jobs.claim(tx, "one", 9, world.time())) == 2
    assert world.run(7 * HOUR if lasting > HOUR else 0) == 0
    with world.db.read() as tx:
        assert interactions.get(tx, [1])[0].received_at <= world.time()
        assert [(cell.day, cell.mass) for cell in audit.cells(tx, "shop", 0)] == [(world.time() // DAY, 5)]
        assert [hour <= world.time() for hour, _ in counters.by_hour(tx, "flagged_total", 0)] == [True]


@pytest.mark.parametrize("error", [30 * DAY, 3 * HOUR, -30 * DAY])
def test_the_sample_and_its_budget_go_on_as_before(error):
    def draws_in_the_last_hours(error):
        sampler, rng, drawn = Sampler(JudgeSettings(model="judge", base_url="http://127.0.0.1:9")), random.Random(1), []
        for minute in range(300):
            now = START + 60 * minute + error * (minute == 90)
            chance = sampler.plan("shop", {Traits(): 200}, now).probabilities[Traits()]
            drawn.append(int(200 * chance + rng.random()))
            for _ in range(drawn[-1]):
                sampler.judged("shop", Traits(), False, now)
        return sum(drawn[120:])

    assert draws_in_the_last_hours(error) == pytest.approx(draws_in_the_last_hours(0), rel=0.15)
