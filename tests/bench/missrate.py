"""Bias, coverage and width of the miss rate, through the real queue: python -m tests.bench.missrate FOLDER

FOLDER holds the labelled sets as NAME.jsonl.gz. docs/figures.md describes the simulation.
"""

import argparse
import gzip
import json
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from random import Random
from statistics import fmean, median
from typing import NamedTuple

from msgspec.structs import replace

from sidecar.checks.checker import Checker
from sidecar.config import Settings
from sidecar.config.judge import JudgeSettings
from sidecar.model.golden import Label
from sidecar.model.interaction import Checked, Stored
from sidecar.model.times import DAY
from sidecar.model.verdict import Judged
from sidecar.sampling.risk import Traits, traits_of
from sidecar.sampling.sampler import Sampler
from sidecar.stats import missrate
from sidecar.stats.missrate import is_known
from sidecar.store import audit
from sidecar.store.sqlite import Sqlite
from tests.support.llm import ScriptedLLM
from tests.support.records import interaction
from tests.support.reviewing import START, Office

SETS = ("refusal_xstest", "faith_d2t", "faith_faithbench")
BAD_SHARE = 0.1
JUDGING = JudgeSettings(sample_rate=0.05, min_per_day=0)  # or the daily minimum would judge far more than 5%
HOURLY = 250  # requests
# Each week's requests, and the audits done by its end: a slow month, then a burst, a pause, and a steady pace.
WEEKS = ((1500, 15), (3000, 30), (1000, 45), (2500, 60), (1000, 200), (4000, 200), (5000, 300), (2000, 400))
RESERVOIR = 60  # far below the default, so that reservoirs run dry in this short history
READ_AFTER = {3: 60, 7: 400}


class Row(NamedTuple):
    checked: Checked
    traits: Traits
    bad: bool
    judges: dict


def load(path):
    """The real checks see each answer in full. The queue then needs only its start."""
    checker = Checker(Settings().checks)
    rows = []
    with gzip.open(path) as file:
        for row in map(json.loads, file):
            whole = interaction(input=row["input"], output=row["output"], contexts=tuple(row["contexts"]) or None)
            short = replace(whole, input=row["input"][:200], output=row["output"][:300], contexts=None)
            judges = {name: said["bad"] for name, said in row["judges"].items()}
            checked = replace(checker.run(whole), interaction=short)
            rows.append(Row(checked, traits_of(checked), row["human"]["bad"], judges))
    return rows


def flagged(row, judge):
    by_checks, by_judge = row.checked.flagged, row.judges[judge]
    return {"checks": by_checks, "judge": by_judge, "pipeline": by_checks or by_judge}


def rates(counts):
    """The miss rate and the false-alarm rate of counts by (bad, flagged)."""
    return (
        counts[True, False] / (counts[True, False] + counts[True, True] or 1),
        counts[False, True] / (counts[False, True] + counts[False, False] or 1),
    )


class Run:
    def __init__(self, office, rows, judge, seed):
        self.random = Random(f"traffic {seed}")
        self.reviewing = office.reviewing
        self.verdicts = {True: office.verdict(2), False: office.verdict(5)}
        self.judge = judge
        self.rows = [row for row in rows if judge in row.judges]
        bad = sum(row.bad for row in self.rows)
        self.odds = [BAD_SHARE / bad if row.bad else (1 - BAD_SHARE) / (len(self.rows) - bad) for row in self.rows]
        self.sampler = Sampler(JUDGING)
        self.judged = 0
        self.sent = []  # the row of each interaction
        self.reviewed = []

    def traffic(self, tx, requests, now):
        first = len(self.sent)
        self.sent += self.random.choices(range(len(self.rows)), self.odds, k=requests)
        batch = []
        for id_ in range(first, len(self.sent)):
            checked = self.rows[self.sent[id_]].checked
            own = replace(checked.interaction, trace_id=f"{id_:032x}")
            batch.append(Stored(id_, now, replace(checked, interaction=own)))
        self.reviewing.add_answers(tx, batch, now)
        for start in range(0, requests, HOURLY):
            self.sample(tx, batch[start : start + HOURLY], now + 3600 * start / HOURLY)

    def sample(self, tx, batch, now):
        rows = [self.rows[self.sent[stored.id]] for stored in batch]
        chances = self.sampler.plan("shop", Counter(row.traits for row in rows), now).probabilities
        for stored, row in zip(batch, rows, strict=True):
            if self.random.random() < (chance := chances[row.traits]):
                self.judged += 1
                verdict = self.verdict_on(row)
                self.sampler.judged("shop", row.traits, verdict.failed, now)
                self.reviewing.add_verdict(tx, Judged(stored, verdict, 1 / chance), now)

    def verdict_on(self, row):
        return self.verdicts[row.judges[self.judge]]

    def review(self, tx, audits, now):
        while (left := audits - len({draw.case_id for draw in audit.draws(tx, "shop", 0)})) > 0:
            batch = self.reviewing.queue.assign(tx, "ana", None, min(left, 60), now, sheet=True)
            assert batch, "the queue ran dry"
            for case in batch:
                self.reviewed.append(index := self.sent[case.interaction_id])
                self.reviewing.queue.answer(tx, case, "ana", Label(self.rows[index].bad), now)

    def counts(self, indexes, stage):
        found = Counter()
        for index, times in Counter(indexes).items():
            row = self.rows[index]
            found[row.bad, flagged(row, self.judge)[stage]] += times
        return found

    def read(self, tx, now):
        """For each figure: the estimate, the truth over all requests so far, and the plain count over the reviews."""
        for stage, view in self.reviewing.estimates(tx, "shop", now).stages.items():
            truth, plain = (rates(self.counts(indexes, stage)) for indexes in (self.sent, self.reviewed))
            yield f"miss, {stage}", missrate.miss(view.strata), truth[0], plain[0]
            if stage == "judge":
                yield "false alarm, judge", missrate.false_alarm(view.strata), truth[1], plain[1]
            if stage == "checks":
                shares = (fmean(self.rows[index].bad for index in some) for some in (self.sent, self.reviewed))
                yield "bad answers", missrate.bad(view.strata), *shares

    def go(self, tx):
        for week, (requests, audits) in enumerate(WEEKS):
            monday = (START // DAY + week * 7) * DAY
            self.traffic(tx, requests, monday)
            self.review(tx, audits, monday + 4 * DAY)
            if week in READ_AFTER:
                for name, *result in self.read(tx, monday + 4 * DAY):
                    yield (READ_AFTER[week], name), result
        assert 0.04 < self.judged / len(self.sent) < 0.06, "the sampler did not keep to its rate"


class Discard(Exception):
    """Rolls a run back, so that nothing waits for the disk and the next run starts empty."""


def measure(office, rows, runs, seed):
    judges = sorted({name for row in rows for name in row.judges})
    results = defaultdict(list)
    for number in range(runs):
        try:
            with office.db.write() as tx:
                for key, result in Run(office, rows, judges[number % len(judges)], seed + number).go(tx):
                    results[key].append(result)
                raise Discard
        except Discard:
            pass
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sets", nargs="+", default=SETS)
    arguments = parser.parse_args()
    print("| Set | Audits | Figure | Truth | Bias | Covered | Median width | Known | Plain count |")
    print("| --- " * 9 + "|")
    with tempfile.TemporaryDirectory() as folder, ScriptedLLM() as llm:
        db = Sqlite(Path(folder) / "sidecar.db", "bench")
        for name in arguments.sets:
            office = Office(db, llm, seed=arguments.seed, audit_reservoir=RESERVOIR)
            rows = load(arguments.folder / f"{name}.jsonl.gz")
            for (audits, figure), results in sorted(measure(office, rows, arguments.runs, arguments.seed).items()):
                shares, truths, plains = zip(*results, strict=True)
                pairs = list(zip(shares, truths, strict=True))
                bias = fmean(share.value - truth for share, truth in pairs if share.value is not None)
                covered = fmean(share.lower <= truth <= share.upper for share, truth in pairs)
                width = median(share.upper - share.lower for share in shares)
                print(
                    f"| {name} | {audits} | {figure} | {fmean(truths):.3f} | {bias:+.3f} | {covered:.1%} | {width:.2f} "
                    f"| {fmean(is_known(share) for share in shares):.0%} | {fmean(plains):.3f} |",
                    flush=True,
                )
        db.close()
    print(f"\n{arguments.runs} runs a set, {time.process_time():.0f} s of CPU.")


if __name__ == "__main__":
    main()
