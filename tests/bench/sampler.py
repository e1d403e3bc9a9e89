"""Bias, coverage and yield of the sampler and the estimator, on a simulated clock.

    python -m tests.bench.sampler [FOLDER_WITH_faith_ragtruth.jsonl.gz] [--runs 500]

The sampler, the budget, the job queue with its shedding and the estimator are the product's own. The traffic and
the judge are simulated, and the truth is the mean score of every interaction, drawn or not.
"""

import argparse
import gzip
import json
import sqlite3
from dataclasses import dataclass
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
from sidecar.store.database import Tx, migrations
from tests.support.records import traits_with

STEP = 60
JUDGED_PER_STEP = 60
SCHEMA = migrations(id="INTEGER PRIMARY KEY AUTOINCREMENT", blob="BLOB")["0002_judge"]


@dataclass
class Traffic:
    """Interactions in order, each with an index into `kinds`. `ends` holds the number that came by each step."""

    kinds: list
    kind: np.ndarray
    bad: np.ndarray
    scores: np.ndarray
    ends: np.ndarray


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


def simulate(rng, settings, traffic, outage=()):
    """After each step, yields the verdicts so far as (interaction, weight), the queue's counts and the ledger."""
    connection = sqlite3.connect(":memory:")
    for statement in SCHEMA:
        connection.execute(statement)
    tx, sampler, verdicts, start = Tx(connection), Sampler(settings), [], 0
    for step, end in enumerate(traffic.ends):
        now = float(step * STEP)
        kind = traffic.kind[start:end]
        counts = {traits: int(n) for traits, n in zip(traffic.kinds, np.bincount(kind), strict=False) if n}
        supplies = take_stock(tx, settings, sampler.ledger, now)
        if counts:
            plan = sampler.plan("shop", counts, now, supplies)
            p = np.array([plan.probabilities.get(traits, 0) for traits in traffic.kinds])[kind]
            drawn = np.flatnonzero(rng.random(len(p)) < p).tolist()
            judge_jobs.add(
                tx, [judge_jobs.NewJob(start + i, "sample", "", "shop", p[i], rng.random(), None, now) for i in drawn]
            )
        for job in judge_jobs.claim(tx, "bench", 0 if step in outage else JUDGED_PER_STEP, now):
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--runs", type=int, default=500)
    arguments = parser.parse_args()
    accuracy(arguments.runs)
    steering(arguments.runs, arguments.folder)
