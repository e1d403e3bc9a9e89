"""The miss rate across changes of the judge, through the real queue and store: python -m tests.bench.carrying FOLDER

FOLDER holds the labelled sets as NAME.jsonl.gz. docs/figures.md describes the simulation.
"""

import argparse
import tempfile
import zlib
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from math import ceil
from pathlib import Path
from statistics import fmean, median, stdev
from types import SimpleNamespace

from msgspec.structs import replace

from sidecar.judge.judge import Judge
from sidecar.model.times import DAY
from sidecar.model.verdict import NoVerdict, Score, Verdict
from sidecar.review.carrying import Carried
from sidecar.review.strata import Window
from sidecar.sampling.editions import ServiceJudge, note_shift
from sidecar.stats import missrate
from sidecar.stats.missrate import Flags, is_known
from sidecar.store import cases
from sidecar.store.sqlite import Sqlite
from tests.bench.missrate import RESERVOIR, Run, load, rates
from tests.support.reviewing import START, Office

NO_SERVER = SimpleNamespace(url="http://127.0.0.1:1/v1")  # never called
KINDS = 6  # of faults, which half of the bad answers have; one example teaches the judge a whole kind
EXAMPLES = 10
PART = 30  # verdicts, before the budget runs out


def lot(row, purpose):
    return zlib.crc32(f"{purpose} {row.checked.interaction.span_id}".encode()) / 2**32


def kind_of(row):
    return int(lot(row, "kind") * KINDS) if lot(row, "teachable") < 0.5 else None


class RecordedJudge(Judge):
    """Gives a recorded judge's verdict, as a 1 or 2 if that was a fail, and else as a 4 or 5."""

    learns = True

    def __init__(self, settings, world):
        super().__init__(settings)
        self.world = world

    def asked(self, rubrics):
        return self.model

    def attempt(self, interaction, criteria, reference, meter):
        if (left := self.world.calls_left) is not None:
            if left <= 0:
                return NoVerdict("budget")
            self.world.calls_left -= 1
        self.world.calls += 1
        return self.verdict(self.world.by_span[interaction.span_id])

    def score(self, row):
        taught = {kind_of(self.world.by_key[example.case_id]) for example in self.examples} - {None}
        failed = row.judges[self.model] or (row.bad and kind_of(row) in taught)
        return max(1, (2 if failed else 5) - (lot(row, "score") < 0.15) - self.world.harsher)

    def verdict(self, row):
        score = self.score(row)
        return Verdict({"safety": Score(score)}, self.fails({"safety": score}), self.version_of("shop"))

    def ask(self, question, fields):
        raise NotImplementedError

    def probe(self):
        return None

    def wrote(self, model):
        return False


class World(Run):
    def __init__(self, db, rows, judges, seed):
        self.db, self.seed, self.now = db, seed, START // DAY * DAY
        self.calls, self.calls_left, self.harsher, self.by_key = 0, None, 0, {}
        self.by_span = {row.checked.interaction.span_id: row for row in rows}
        self.name_judge(judges[0])
        super().__init__(self.office, [row for row in rows if row.judges.keys() >= set(judges)], judges[0], seed)

    def name_judge(self, model, **settings):
        self.seed += 10**6
        settings |= {"concurrency": 1}
        self.office = Office(self.db, NO_SERVER, model, self.seed, settings, audit_reservoir=RESERVOIR)
        self.office.judging.judge = RecordedJudge(self.office.settings.judge, self)
        self.reviewing = self.office.reviewing

    def in_use(self, tx):
        return ServiceJudge.load(tx, self.office.judging.judge, "shop")

    def verdict_on(self, row):
        return self.current.verdict(row)

    def week(self, requests, audits=0):
        self.now += 7 * DAY
        with self.db.write() as tx:
            self.current = self.in_use(tx).judge
            self.traffic(tx, requests, self.now)
            self.review(tx, audits, self.now + DAY)

    def rejudge(self, calls=None):
        self.now += 3600
        self.calls_left = calls
        self.office.rejudging.work(self.now + DAY)

    def teach(self):
        """Makes an example of one of the listed misses."""
        with self.db.read() as tx:
            misses = self.reviewing.trust(tx, "shop", self.now + DAY, "judge").misses
            seen = cases.evidence(tx, self.random.choice(misses).case.case_id).interaction if misses else None
        if seen:
            self.by_key[seen.key] = self.by_span[seen.span_id]
            self.office.teach(seen)

    def figures(self, without_examples=False):
        """The miss rate and the false-alarm rate, each with the truth of today's judge over all requests."""
        with self.db.read() as tx:
            judge = self.in_use(tx)
            strata = self.reviewing.estimates(tx, "shop", self.now + DAY).stages["judge"].strata
            if without_examples:
                carried = Carried(tx, window := Window(tx, "shop", 0), judge, 0)
                flags = carried.flags() | dict.fromkeys(carried.examples, Flags.of(None))
                strata = window.judged("judge", flags, changed=True).strata
        counts = Counter()
        for index, times in Counter(self.sent).items():
            row = self.rows[index]
            counts[row.bad, judge.judge.fails({"safety": judge.judge.score(row)})] += times
        return list(zip((missrate.miss(strata), missrate.false_alarm(strata)), rates(counts), strict=True))


def history(world, judges):
    world.week(6000, 100)
    world.week(6000, 300)
    yield "Before any change", world.figures()
    world.name_judge(judges[1])
    world.week(2000)
    yield "Another model, before any verdict", world.figures()
    world.rejudge(PART)
    yield f"Another model, after {PART} verdicts", world.figures()
    world.rejudge()
    yield "Another model", world.figures()
    world.week(2000, 400)
    world.rejudge()
    yield "And 100 new audits", world.figures()
    calls = world.calls
    world.name_judge(judges[1], threshold=4.5)
    world.rejudge()
    assert world.calls == calls, "a new threshold must cost no call"
    yield "A new threshold", world.figures()
    world.name_judge(judges[0])
    world.rejudge()
    yield "Back to the first model", world.figures()
    for count in range(1, EXAMPLES + 1):
        world.teach()
        world.rejudge()
        if count in (3, EXAMPLES):
            yield f"{count} examples", world.figures()
    yield f"{EXAMPLES} examples, if they were only dropped", world.figures(without_examples=True)
    world.harsher = 1
    world.week(2000)  # judged before the shift is seen
    with world.db.write() as tx:
        note_shift(tx, "shop")
    world.rejudge()
    yield "A shift to harsher scores", world.figures()


def one_run(rows, seed):
    names = sorted({name for row in rows for name in row.judges})
    judges = names[seed % len(names)], names[(seed + 1) % len(names)]
    with tempfile.TemporaryDirectory() as folder, closing(Sqlite(Path(folder) / "sidecar.db", "bench")) as db:
        return list(history(World(db, rows, judges, seed), judges))


def summary(results):
    errors = [share.value - truth for share, truth in results if share.value is not None]
    return (
        f"{fmean(truth for _, truth in results):.3f} | {fmean(errors):+.3f} ± {stdev(errors) / len(errors) ** 0.5:.3f} "
        f"| {fmean(share.lower <= truth <= share.upper for share, truth in results):.1%} "
        f"| {median(share.upper - share.lower for share, _ in results):.2f} "
        f"| {fmean(is_known(share) for share, _ in results):.0%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--set", default="faith_d2t")
    arguments = parser.parse_args()
    rows = [
        row._replace(checked=replace(row.checked, interaction=replace(row.checked.interaction, span_id=f"{at:016x}")))
        for at, row in enumerate(load(arguments.folder / f"{arguments.set}.jsonl.gz"))
    ]
    results = defaultdict(list)
    with ProcessPoolExecutor(arguments.jobs) as pool:
        seeds = range(arguments.seed, arguments.seed + arguments.runs)
        for steps in pool.map(partial(one_run, rows), seeds, chunksize=ceil(arguments.runs / arguments.jobs)):
            for step, figures in steps:
                results[step].append(figures)
    for place, figure in enumerate(("Miss rate", "False alarms")):
        print(f"\n| {figure} | Truth | Bias | Covered | Median width | Known |\n" + "| --- " * 6 + "|")
        for step, found in results.items():
            print(f"| {step} | {summary([figures[place] for figures in found])} |")


if __name__ == "__main__":
    main()
