"""The error rates of comparisons and of slice tables, in simulation: `python -m tests.bench.compare [SEED] [RUNS]`."""

import argparse
import random
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

import numpy as np

from sidecar.config.judge import JudgeSettings
from sidecar.explore.decision import decide
from sidecar.model.slices import COMPLAINED, FLAGGED, MIN_CHANGE, SliceFigure
from sidecar.sampling.sampler import Sampler
from sidecar.stats.intervals import Moments
from sidecar.store.sqlite import Sqlite
from tests.bench.drift_world import CHECK_RATES, CRITERIA, REFERENCE, dropped, mean_of
from tests.bench.rig import row
from tests.support.records import traits_with
from tests.support.slices import MIDNIGHT, Counted, answer

# How likely the checks are to find an answer of each score risky.
RISKY = np.array([0.7, 0.6, 0.2, 0.05, 0.03])
TRAITS = (traits_with(0.04), traits_with(0.6, ("refusal",)))
ANSWERS_A_VERDICT = 20
# At a chance of 1.5% or less, an interval reaches this many plain standard errors. So no other look can decide.
NEAREST = 3.3


def steered_rates():
    """What the sampler gives a calm and a risky answer, once it has learnt which fail."""
    sampler = Sampler(JudgeSettings(model="judge", min_per_day=0))
    rng = random.Random(0)
    for second in range(300):
        plan = sampler.plan("shop", dict(zip(TRAITS, (92, 8), strict=True)), MIDNIGHT + 60 * second)
        for traits, failing in zip(TRAITS, (0.02, 0.4), strict=True):
            sampler.judged("shop", traits, rng.random() < failing, MIDNIGHT + 60 * second)
    return np.array([plan.probabilities[traits] for traits in TRAITS])


def running(values, weights):
    terms = (np.ones(len(values)), weights, weights * values, weights**2, weights**2 * values, (weights * values) ** 2)
    return np.cumsum(np.c_[np.zeros(6), np.array(terms)], axis=1)


def arm(rng, looks, rates, judged, drop=0.0, falling=1):
    """Each figure's moments after 0, 1, 2... verdicts, or with no judge answers. Criteria fall from the first on."""
    found, step = {}, ANSWERS_A_VERDICT if judged else 1
    if judged:
        # The first criterion is the one that the sample is steered by.
        drawn = np.array(dropped(REFERENCE, drop))[:, None] * np.c_[1 - RISKY, RISKY] * rates
        score, risky = np.divmod(rng.choice(10, looks, p=(drawn / drawn.sum()).ravel()), 2)
        for place, name in enumerate(CRITERIA):
            own = rng.choice(5, looks, p=dropped(REFERENCE, drop * (place < falling))) if place else score
            found[SliceFigure("score", name)] = running(own + 1.0, 1 / rates[risky])
    else:
        signals = {
            "unsupported": rng.beta(2, 5, looks),
            "retrieval_match": rng.beta(5, 2, looks),
            "latency": rng.lognormal(0, 1.2, looks),
            "tokens": rng.lognormal(6, 1, looks),
            "tool_calls": rng.poisson(0.3, looks) + 20.0 * (rng.random(looks) < 0.005),
            "cost": rng.lognormal(-6, 1.5, looks),
        }
        found |= {SliceFigure("signal", name): running(values, np.ones(looks)) for name, values in signals.items()}
    shares = {FLAGGED: 0.04, COMPLAINED: 0.01} | {SliceFigure("check", name): p for name, p in CHECK_RATES.items()}
    for figure, share in shares.items():
        n, events = np.arange(looks + 1.0) * step, np.r_[0.0, rng.binomial(step, share, looks).cumsum()]
        found[figure] = np.array([n, n, events, n, events, events])
    return found


def first_call(rng, looks, rates, judged=True, share=0.5, min_change=MIN_CHANGE, **change):
    """Looks after every verdict of either arm. Gives the first `better` or `worse`, and B's verdicts by then."""
    to_b = np.cumsum(rng.random(round(looks / max(share, 1 - share))) < share)
    places = np.arange(1, len(to_b) + 1) - to_b, to_b
    a, b = arm(rng, places[0][-1], rates, judged), arm(rng, places[1][-1], rates, judged, **change)
    samples = {figure: (a[figure][:, places[0]], b[figure][:, places[1]]) for figure in a}
    worth = np.zeros(len(to_b), bool)
    with np.errstate(all="ignore"):
        for figure, pair in samples.items():
            x, y = (Moments(*terms) for terms in pair)
            error = np.sqrt(x.spread / x.effective + y.spread / y.effective)
            worth |= abs(y.mean - x.mean) > np.maximum(NEAREST * error, figure.tolerance(0, min_change))
    for look in np.flatnonzero(worth).tolist():
        now = {figure: tuple(Moments(*terms[:, look].tolist()) for terms in pair) for figure, pair in samples.items()}
        if (verdict := decide(now, judged, min_change)[0]) in ("better", "worse"):
            return verdict, int(to_b[look])
    return None, looks


def comparisons(seed, runs):
    rng, steered, even = np.random.default_rng(seed), steered_rates(), np.array([0.05, 0.05])
    print(f"Equal arms, up to 5,000 verdicts an arm; a risky answer is drawn {steered[1] / steered[0]:.0f}x as often")
    for name, rates, options in (
        ("an even sample", even, {}),
        ("a steered sample", steered, {}),
        ("steered, and B has 10% of the verdicts", steered, {"share": 0.1}),
        ("steered, with --min-change 0.01", steered, {"min_change": 0.01}),
        ("no judge, long tails, after every answer", even, {"judged": False}),
        ("no judge, and B has 10% of the answers", even, {"judged": False, "share": 0.1}),
    ):
        wrong = sum(first_call(rng, 5000, rates, **options)[0] is not None for _ in range(runs))
        row(name, f"better or worse in {wrong} of {runs} runs ({wrong / runs:.1%})")
    print("B is worse")
    for name, rates, change in (
        ("by 0.5 in one criterion of six, an even sample", even, {"drop": 0.5}),
        ("by 0.5 in one criterion of six, steered", steered, {"drop": 0.5}),
        ("by 0.5 in all six, steered", steered, {"drop": 0.5, "falling": 6}),
        ("by 1 in one criterion, steered", steered, {"drop": 1.0}),
    ):
        calls = [first_call(rng, 1500, rates, **change) for _ in range(runs)]
        counts = sorted(count if verdict == "worse" else 10**9 for verdict, count in calls)
        row(name, f"median {median(counts):.0f} verdicts an arm, 9 in 10 by {counts[runs * 9 // 10]}")


def tenants_table(rng, folder, sizes, drops):
    """Traffic goes through the real sampler and store. Gives the table by tenant."""
    db = Sqlite(Path(tempfile.mkdtemp(dir=folder)) / "sidecar.db", "bench")
    counted, sampler = Counted(db), Sampler(JudgeSettings(model="judge"))
    names = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    bounds = np.cumsum([dropped(REFERENCE, drop) for drop in drops], axis=1)[names, :4]
    scores = (rng.random(len(names))[:, None] > bounds).sum(axis=1)
    risky = (rng.random(len(names)) < RISKY[scores]).astype(int)
    answers = [answer(tenant=str(name)) for name in range(len(sizes))]
    for number, batch in enumerate(np.array_split(np.arange(len(names)), 50)):
        at = MIDNIGHT + 3000 * number
        plan = sampler.plan("shop", Counter(TRAITS[kind] for kind in risky[batch]), at)
        for kind, chance in ((TRAITS.index(traits), chance) for traits, chance in plan.probabilities.items()):
            drawn = batch[(risky[batch] == kind) & (rng.random(len(batch)) < chance)]
            counted.add([answers[name] for name in names[drawn]], at, (scores[drawn] + 1).tolist(), 1 / chance)
            for score in scores[drawn][:20]:
                sampler.judged("shop", TRAITS[kind], score < 2, at)
    rows = counted.table("tenant").rows
    db.close()
    return rows


def tables(seed, runs):
    rng, held, false, first = np.random.default_rng(seed), defaultdict(list), 0, 0
    sizes = (20_000 / np.arange(1, 1001) ** 0.9).astype(int)
    with tempfile.TemporaryDirectory() as folder:
        for run in range(runs):
            drops = np.zeros(len(sizes))
            drops[4] = 0.5 * (run % 2)
            rows = tenants_table(rng, folder, sizes, drops)
            false += any(one.stands_out and not drops[int(one.slice["tenant"])] for one in rows)
            first += run % 2 and rows[0].slice["tenant"] == "4"
            for one in rows:
                score, truth = one.scores["accuracy"], mean_of(REFERENCE) - drops[int(one.slice["tenant"])]
                least = max(size for size in (1, 3, 10, 30, 100) if size <= score.verdicts)
                held[least].append(score.lower <= truth <= score.upper)
    print(f"Tables of 1,000 tenants under steered sampling, {runs} runs")
    for least, covered in sorted(held.items()):
        row(f"intervals that cover, from {least} verdicts", f"{np.mean(covered):.1%} of {len(covered):,}")
    row("runs in which a healthy tenant stands out", f"{false} of {runs}")
    row("a tenant 0.5 lower, with 2% of the traffic, comes first", f"{first} of {runs // 2}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", nargs="?", type=int, default=1)
    parser.add_argument("runs", nargs="?", type=int, default=400)
    given = parser.parse_args()
    comparisons(given.seed, given.runs)
    tables(given.seed, given.runs // 20)
