"""What the tallies count, whichever of the journal, the entries, the hours and the days holds it."""

import random
from collections import Counter

import pytest

from sidecar.explore import tallies as folding
from sidecar.model.errors import UserError
from sidecar.model.times import DAY, HOUR
from sidecar.stats.intervals import weighted_mean
from sidecar.store import tallies
from tests.support.slices import MIDNIGHT, Counted, answer


def counts(counted, by, **query):
    return {name: row.answers for name, row in counted.rows(by, **query).items()}


def test_any_period_and_any_slices_give_what_a_count_by_hand_gives(db, monkeypatch):
    monkeypatch.setattr(tallies, "FULL_PART", 10)
    rng, counted, sent = random.Random(1), Counted(db), []
    times = [round(rng.uniform(0, span)) for span in (3 * DAY, HOUR) for _ in range(12)]
    for number, at in enumerate(sorted(MIDNIGHT + time for time in times)):
        batch = [
            answer(
                rng.random() < 0.3,
                rng.choice(["a", "b", "租户", None]),
                route=rng.choice(["/x", "/y"]),
                model=rng.choice("mn"),
                latency_seconds=rng.choice([None, rng.random()]),
            )
            for _ in range(6)
        ]
        scores, weight = [rng.randint(1, 5) for _ in range(3)], rng.uniform(1, 20)
        counted.add(batch, at, scores, weight)
        sent += [(at, one, score, weight) for one, score in zip(batch, [*scores, None, None, None], strict=True)]
        if number in (1, 2, 3, 5, 7, 8, 10, 19):
            counted.fold()
    for _ in range(60):
        since, until = sorted(rng.sample([at + shift for at, *_ in sent[::6] for shift in (0, 1, -DAY)], 2))
        by, where = rng.sample(["tenant", "route"], rng.randint(1, 2)), rng.choice([{}, {"slice.model": "m"}])
        groups = {}
        for at, one, score, weight in sent:
            if since <= at < until and (not where or one.interaction.model == "m"):
                key = ",".join(one.interaction.slices.get(name, "") for name in by)
                groups.setdefault(key, []).append((one, score, weight))
        rows = counted.rows(",".join(by), from_=since, to=until, trend=1, **where)
        assert rows.keys() == groups.keys()
        for key, own in groups.items():
            row = rows[key]
            assert row.answers == len(own) == sum(step.answers for step in row.trend)
            assert row.flagged_ratio == pytest.approx(sum(one.flagged for one, *_ in own) / len(own))
            waits = [one.interaction.latency_seconds for one, *_ in own if one.interaction.latency_seconds]
            assert row.signals.get("latency", 0) == pytest.approx(sum(waits) / max(len(waits), 1))
            scored = [(score, weight) for _, score, weight in own if score]
            assert bool(row.scores) == bool(scored)
            if scored:
                got, expected = row.scores["accuracy"], weighted_mean(*zip(*scored, strict=True))
                assert (got.value, got.lower) == pytest.approx((expected.value, expected.lower))


def test_old_figures_get_coarser_and_say_so(db):
    counted = Counted(db, retention={"days": 1})
    for minutes in (10, 40, 130):
        counted.add([answer(tenant="a")], MIDNIGHT + 60 * minutes, [4])
    counted.fold()
    asked = {"from_": MIDNIGHT + 1800, "to": MIDNIGHT + 5000}
    for age, answers, covered in ((0.5, 1, (1800, 5000)), (2, 2, (0, 2 * HOUR)), (20, 3, (0, DAY)), (100, 0, None)):
        counted.now = MIDNIGHT + age * DAY
        counted.tallies.prune(counted.now)
        table = counted.table("tenant", **asked)
        assert sum(row.answers for row in table.rows) == answers
        assert bool(table.notes) == (age > 1)
        if covered:
            assert (table.since - MIDNIGHT, table.until - MIDNIGHT) == covered
            assert sum(step.answers for step in counted.table("tenant", trend=1, **asked).rows[0].trend) == answers
        if age == 2:
            with pytest.raises(UserError, match="Three slices at once"):
                counted.table("tenant,route", slice__model="m", **asked)
    with db.read() as tx:
        assert tx.value("SELECT COUNT(*) FROM tallies") == 0


def test_endless_values_are_bounded_and_cost_other_dimensions_nothing(sqlite, monkeypatch):
    monkeypatch.setattr(folding, "_MOST_VALUES", 5)
    counted = Counted(sqlite)
    for turn in range(3):
        batch = [answer(tenant=f"{turn}-{n}", service_version=f"r{n % 2}") for n in range(40)]
        counted.add(batch + [answer(tenant="big", service_version="r0")] * 9 * (turn > 0), MIDNIGHT + turn, [5] * 40)
        counted.fold()
    table = counted.table("tenant")
    assert table.all.answers == 138 and table.total_rows <= 10 and "(other)" in table.notes[0]
    assert counts(counted, "tenant")["big"] == 18
    assert counts(counted, "release") == {"r0": 78, "r1": 60} and not counted.table("release").notes


def test_the_oldest_hours_go_when_the_room_is_full(sqlite, monkeypatch):
    monkeypatch.setattr(folding, "_MEBIBYTES", folding._MEBIBYTES | {HOUR: 0})
    counted = Counted(sqlite)
    counted.add([answer(tenant="a")], MIDNIGHT + HOUR)
    counted.fold()
    counted.tallies.prune(counted.now)
    with sqlite.read() as tx:
        assert tallies.sizes(tx, HOUR) == []
    assert counts(counted, "tenant", from_=MIDNIGHT + 60) == {"a": 1}


def test_judges_are_never_mixed_and_a_verdict_that_was_not_drawn_does_not_count(sqlite):
    counted = Counted(sqlite)
    counted.add([answer()] * 2, MIDNIGHT, [1, 1])
    counted.fold()
    counted.use_judge("j2")
    assert counted.table("model").all.scores == {}
    counted.add([answer()], MIDNIGHT, [5], weight=3)
    counted.add([answer()], MIDNIGHT, [2], weight=1)
    counted.add([answer()], MIDNIGHT, [1], weight=None)
    score = counted.table("model").all.scores["accuracy"]
    assert (score.value, score.verdicts) == (4.25, 2)


def test_two_replicas_that_fold_at_once_count_once(db, monkeypatch):
    counted, other = Counted(db), Counted(db)
    counted.add([answer(tenant="a")] * 3, MIDNIGHT)
    added = counted.tallies._added

    def overtaken(*arguments):
        rows = list(added(*arguments))
        other.add([answer(tenant="a")], MIDNIGHT)
        other.fold()
        return rows

    monkeypatch.setattr(counted.tallies, "_added", overtaken)
    counted.fold()
    assert counts(counted, "tenant") == {"a": 4}


def test_nonsense_from_a_sender_spoils_no_sum(sqlite):
    counted = Counted(sqlite)
    counted.add([answer(latency_seconds=wait) for wait in (2.0, float("nan"), float("inf"), -5.0, 1e300)], MIDNIGHT)
    counted.fold()
    assert counted.table("model").all.signals["latency"] == 2


def test_a_new_dimension_and_an_upgrade_say_from_when_they_count(sqlite):
    with sqlite.write() as tx:
        tallies.set_horizon(tx, tallies.UPGRADE, MIDNIGHT - 1)
    before = Counted(sqlite, slice_by=())
    before.add([answer()], MIDNIGHT)
    before.fold()
    counted = Counted(sqlite)
    counted.add([answer(tenant="a")], MIDNIGHT + HOUR)
    counted.fold()
    upgrade, dimension = counted.table("tenant").notes
    assert "before the upgrade" in upgrade and "tenant has been a slice only since" in dimension
    assert counted.table("model", from_=MIDNIGHT).notes == []


def test_a_thin_slice_is_not_worst_by_chance_and_a_bad_one_stands_out(sqlite):
    rng, counted = random.Random(2), Counted(sqlite)
    tenants = [f"t{n}" for n in range(300) for _ in range(2)]
    counted.add([answer(tenant=name) for name in tenants], MIDNIGHT, rng.choices([5, 4, 3, 1], [50, 35, 12, 3], k=600))
    counted.add([answer(True, "unlucky")] * 1, MIDNIGHT, [1])
    assert not any(row.stands_out for row in counted.table("tenant").rows)
    counted.add([answer(tenant="bad")] * 80, MIDNIGHT, [4, 3, 2, 4] * 20)
    rows = counted.rows("tenant")
    assert next(iter(rows)) == "bad"
    assert Counter(name for name, row in rows.items() if row.stands_out) == {"bad": 1}
    assert rows["unlucky"].scores["accuracy"].upper > 4
    with sqlite.read() as tx:
        [found] = counted.questions.standing_out(tx, "shop", MIDNIGHT, counted.now)
    assert (found.slice, found.name, found.value) == ({"tenant": "bad"}, "accuracy", 3.25)
