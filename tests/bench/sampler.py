"""Bias, coverage and yield of the sampler and the estimator, on a simulated clock.

    python -m tests.bench.sampler [FOLDER_WITH_faith_ragtruth.jsonl.gz] [--runs 500] [--canaries]

The sampler, the budget, the job queue with its shedding and the estimator are the product's own. The traffic and
the judge are simulated, and the truth is the mean score of every interaction, drawn or not.
"""

import argparse
import gzip
import json
import sqlite3
import tempfile
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from sidecar.checks.checker import Checker
from sidecar.config.checks import ChecksSettings
from sidecar.config.judge import JudgeSettings
from sidecar.model.interaction import Interaction
from sidecar.sampling.drawing import take_stock
from sidecar.sampling.sampler import Sampler
from sidecar.stats.intervals import weighted_mean
from sidecar.store import judge_jobs
from sidecar.store.database import Tx
from sidecar.store.sqlite import Sqlite
from tests.support.records import traits_with

STEP = 60


@dataclass
class Traffic:
    """Interactions in order, each with an index into `kinds`. `ends` holds the number that came by each step."""

    kinds: list
    kind: np.ndarray
    bad: np.ndarray
    scores: np.ndarray
    ends: np.ndarray
    # For some dimensions, each interaction's value as a number. A step lasts `seconds`.
    values: dict = field(default_factory=dict)
    seconds: int = 60


def scored(rng, kinds, kind, bad, sizes):
    chance = rng.random(len(bad))
    scores = np.where(bad, 1 + (chance > 0.4), 3 + (chance > 0.1) + (chance > 0.47))
    return Traffic(kinds, kind, bad, scores, np.cumsum(sizes))


def shop(rng, sizes, trouble):
    """One route in five fails 15% of the time and the rest 3%, plus `trouble` in each step that no trait gives away.

    A check flags 40% of the bad answers and 2% of the good ones.
    """
    kinds = [traits_with(0.5 * flag, ("check",) * flag, route=f"route{route}") for route in range(5) for flag in (0, 1)]
    route = rng.integers(5, size=sum(sizes))
    bad = rng.random(len(route)) < np.where(route == 0, 0.15, 0.03) + np.repeat(trouble, sizes)
    flagged = rng.random(len(route)) < np.where(bad, 0.4, 0.02)
    return scored(rng, kinds, 2 * route + flagged, bad, sizes)


@cache
def empty_store():
    """A copy in memory, since each run needs a fresh one."""
    copy = sqlite3.connect(":memory:")
    with tempfile.TemporaryDirectory() as folder:
        Sqlite(Path(folder, "sidecar.db"), "bench").close()
        with closing(sqlite3.connect(Path(folder, "sidecar.db"))) as made:
            made.backup(copy)
    return copy


def with_canaries(sampler, traffic, start, end, now):
    """The kinds of a batch, each split by the canaries that it belongs to, and each interaction's index in them."""
    columns = {name: column[start:end] for name, column in traffic.values.items()}
    values = {
        name: {str(value): count for value, count in Counter(column.tolist()).items()}
        for name, column in columns.items()
    }
    kinds, kind = traffic.kinds, traffic.kind[start:end]
    for name, value in sampler.note_values("shop", values, int(end - start), now):
        codes, kind = np.unique(2 * kind + (columns[name] == int(value)), return_inverse=True)
        kinds = [kinds[c // 2]._replace(canaries=kinds[c // 2].canaries + ((name, value),) * (c % 2)) for c in codes]
    return kinds, kind


def simulate(rng, settings, traffic, outage=()):
    """After each step, yields the verdicts so far as (interaction, weight), the queue's counts and the ledger."""
    connection = sqlite3.connect(":memory:")
    empty_store().backup(connection)
    tx, sampler, verdicts, start = Tx(connection), Sampler(settings), [], 0
    for step, end in enumerate(traffic.ends):
        now = float(step * traffic.seconds)
        supplies = take_stock(tx, settings, sampler.ledger, now)
        if end > start:
            kinds, kind = with_canaries(sampler, traffic, start, end, now)
            counts = {traits: int(n) for traits, n in zip(kinds, np.bincount(kind), strict=False) if n}
            plan = sampler.plan("shop", counts, now, supplies)
            p = np.array([plan.probabilities.get(traits, 0) for traits in kinds])[kind]
            drawn = np.flatnonzero(rng.random(len(p)) < p).tolist()
            judge_jobs.add(
                tx, [judge_jobs.NewJob(start + i, "sample", "", "shop", p[i], rng.random(), None, now) for i in drawn]
            )
        for job in judge_jobs.claim(tx, "bench", 0 if step in outage else traffic.seconds, now):
            if not sampler.ledger.reply_cap(settings, "sample", 1500, now):
                judge_jobs.release(tx, "bench")
                break
            i = job.interaction_id
            verdicts.append((i, judge_jobs.end(tx, job.id).weight))
            sampler.judged("shop", traffic.kinds[traffic.kind[i]], bool(traffic.bad[i]), now)
        start = int(end)
        yield verdicts, tx.counts, sampler.ledger


def estimate(traffic, verdicts):
    return weighted_mean(traffic.scores[[i for i, _ in verdicts]].tolist(), [weight for _, weight in verdicts])


def against_truth(traffic, verdicts, start, end):
    truth, found = traffic.scores[start:end].mean(), estimate(traffic, verdicts)
    plain = traffic.scores[[i for i, _ in verdicts]].mean()
    return found.value - truth, found.lower <= truth <= found.upper, found.upper - found.lower, plain - truth


def accuracy(runs):
    """Three hours under the default settings. From minute 60 on, something happens while the answers get worse."""
    settings = JudgeSettings()
    minute = np.arange(180)
    event = (minute >= 60) & (minute < 120)
    scenarios = {
        "steady, 4,000 an hour": (np.full(180, 67), 0, ()),
        "100-fold spike for an hour": (np.where(event, 6700, 67), 0.1, ()),
        "judge down for an hour": (np.full(180, 150), 0.1, range(60, 120)),
    }
    print(f"{'':28}{'figure':22}{'bias':>16}{'covered':>9}{'width':>7}{'plain mean':>12}")
    for seed, (name, (sizes, trouble, outage)) in enumerate(scenarios.items()):
        rows = {"gauge at minute 90": [], "gauge at minute 135": [], "all three hours": []}
        peak = shed = 0
        for run in range(runs):
            rng = np.random.default_rng([seed, run])
            traffic = shop(rng, rng.poisson(sizes), event * trouble)
            for step, (verdicts, counts, ledger) in enumerate(simulate(rng, settings, traffic, outage)):  # noqa: B007
                peak = max(peak, ledger.used("calls", step * STEP))
                if (figure := f"gauge at minute {step}") in rows:
                    window = sorted(verdicts)[-settings.score_window :]
                    # The gauge speaks of the traffic up to the first job that still waits.
                    start = window[0][0] if len(verdicts) > len(window) else 0
                    rows[figure].append(against_truth(traffic, window, start, window[-1][0] + 1))
            rows["all three hours"].append(against_truth(traffic, verdicts, 0, None))
            shed += sum(counts.values())
        for figure, results in rows.items():
            bias, covered, width, plain = np.mean(results, axis=0)
            noise = np.std(results, axis=0)[0] / runs**0.5
            print(f"{name:28}{figure:22}{bias:+8.4f} ±{noise:.4f}{covered:9.1%}{width:7.2f}{plain:+12.3f}")
        print(f"{'':28}most calls in an hour {peak:.0f}; jobs shed in a run {shed / runs:.0f}")


def clustered(field, share, rate):
    """`share` of the traffic fails at `rate` and the rest at 2%. No check notices."""

    def make(rng):
        groups = round(1 / share)
        kinds = [traits_with(**{field: f"{field}{group}"}) for group in range(groups)]
        kind = rng.integers(groups, size=20_000) if field == "route" else (rng.random(20_000) > share).astype(int)
        return scored(rng, kinds, kind, rng.random(len(kind)) < np.where(kind == 0, rate, 0.02), [200] * 100)

    return make


def ragtruth(folder):
    """Rows drawn with replacement and checked by the real checks. People's labels stand in for the judge."""
    with gzip.open(folder / "faith_ragtruth.jsonl.gz", "rt", encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    checker = Checker(ChecksSettings())
    interactions = [
        Interaction(
            "",
            "",
            "",
            r["input"],
            r["output"],
            contexts=tuple(r["contexts"]),
            model=r["model"],
            route=r["meta"]["subset"],
        )
        for r in rows
    ]
    traits = [traits_with(checker.run(interaction)) for interaction in interactions]
    kinds = list(dict.fromkeys(traits))
    kind, bad = np.array([kinds.index(each) for each in traits]), np.array([row["human"]["bad"] for row in rows])

    def make(rng):
        picked = rng.integers(len(rows), size=20_000)
        return scored(rng, kinds, kind[picked], bad[picked], [200] * 100)

    return make


def steering(runs, folder):
    """20,000 interactions sampled at 5%, from a risk model that knows nothing, against as many drawn uniformly."""
    settings = JudgeSettings(min_per_day=0, max_calls_per_hour=10_000, max_tokens_per_day=10**9)
    scenarios = {
        "1 route of 10 fails 40%": clustered("route", 0.1, 0.4),
        "1 route of 5 fails 25%": clustered("route", 0.2, 0.25),
        "release with 5% fails 50%": clustered("release", 0.05, 0.5),
        "no cluster": clustered("route", 0.1, 0.02),
    } | ({"faith_ragtruth": ragtruth(folder)} if folder else {})
    print(f"\n{'':28}{'bad per call':>13}{'uniform':>9}{'ratio':>7}{'width ratio':>13}{'bias':>9}{'covered':>9}")
    for seed, (name, make) in enumerate(scenarios.items()):
        results = []
        for run in range(runs):
            rng = np.random.default_rng([100 + seed, run])
            traffic = make(rng)
            *_, (verdicts, _, _) = simulate(rng, settings, traffic)
            uniform = [(i, 1.0) for i in rng.choice(len(traffic.bad), len(verdicts), replace=False)]
            found = [traffic.bad[[i for i, _ in sample]].mean() for sample in (verdicts, uniform)]
            results.append(
                (*found, against_truth(traffic, uniform, 0, None)[2], *against_truth(traffic, verdicts, 0, None))
            )
        ours, theirs, their_width, bias, covered, width, _ = np.mean(results, axis=0)
        print(
            f"{name:28}{ours:13.3f}{theirs:9.3f}{ours / theirs:7.2f}"
            f"{width / their_width:13.2f}{bias:+9.4f}{covered:9.1%}"
        )


def rollout(rng, daily, dimension, others, steps, warm):
    """After `warm` steps, 1% of the traffic gets the value -1 of `dimension`, and a further 15% of that goes bad."""
    seconds = 300 if daily > 10**5 else 3600
    sizes = rng.poisson(daily * seconds / 86_400, steps)
    traffic, size = shop(rng, sizes, np.zeros(steps)), sizes.sum()
    canary = (rng.random(size) < 0.01) & (np.arange(size) >= traffic.ends[warm - 1])
    traffic = scored(rng, traffic.kinds, traffic.kind, traffic.bad | (canary & (rng.random(size) < 0.15)), sizes)
    zipf = 1 / np.arange(1, 1001)
    makers = {"tenant": lambda: rng.choice(1000, size, p=zipf / zipf.sum()), "request": lambda: np.arange(size)}
    traffic.values = {dimension: np.zeros(size, int)} | {name: makers[name]() for name in others}
    traffic.values[dimension][canary] = -1
    traffic.seconds = seconds
    return traffic, canary


def canaries(runs):
    """Under the default settings. The scores are those from the rollout to the canary's 250th verdict."""
    print(f"\n{'':52}{'hours':>7}{'other arm':>10}{'bias':>17}{'covered':>9}{'of canary':>17}{'covered':>9}")
    scenarios = {
        "3,000 a day, release": (3000, "release", (), 400, 48),
        "3 million a day, release": (3 * 10**6, "release", (), 400, 288),
        "3 million a day, release, 1,000 tenants, request ids": (3 * 10**6, "release", ("tenant", "request"), 120, 36),
        "3 million a day, a new tenant among 1,000": (3 * 10**6, "tenant", ("tenant",), 120, 36),
    }
    for seed, (name, (daily, *shape, warm)) in enumerate(scenarios.items()):
        results = []
        for run in range(runs):
            rng = np.random.default_rng([200 + seed, run])
            traffic, canary = rollout(rng, daily, *shape, warm)
            start = traffic.ends[warm - 1]
            for step, (verdicts, _, _) in enumerate(simulate(rng, JudgeSettings(), traffic)):  # noqa: B007
                if len(own := [one for one in verdicts if canary[one[0]]]) >= 250:
                    break
            since, end = [one for one in verdicts if one[0] >= start], traffic.ends[step]
            found, truth = estimate(traffic, own), traffic.scores[:end][canary[:end]].mean()
            hours = (step + 1 - warm) * traffic.seconds / 3600 if len(own) >= 250 else np.inf
            whole = against_truth(traffic, since, start, end)[:2]
            of_canary = found.value - truth, found.lower <= truth <= found.upper
            results.append((hours, len(since) - len(own), *whole, *of_canary))
        (hours, other), means = np.median(results, axis=0)[:2], np.mean(np.array(results)[:, 2:], axis=0)
        noise = np.std(np.array(results)[:, 2:], axis=0) / runs**0.5
        scores = "".join(f"{means[at]:+9.4f} ±{noise[at]:.4f}{means[at + 1]:9.1%}" for at in (0, 2))
        print(f"{name:52}{hours:7.1f}{other:10.0f}{scores}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--canaries", action="store_true", help="Only the canaries. They get 60 runs for every 500.")
    arguments = parser.parse_args()
    if not arguments.canaries:
        accuracy(arguments.runs)
        steering(arguments.runs, arguments.folder)
    canaries(max(1, arguments.runs * 60 // 500))
