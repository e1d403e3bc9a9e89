"""What the tallies cost for each answer, in CPU and on disk. `interfaces` times the tables and comparisons.

    python -m tests.bench.slices [sqlite|postgres] [DAYS] [ANSWERS]

The answers of DAYS days are put into the tallies by the code that counts and folds live ones.
"""

import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from sidecar.checks.checker import BUILT_IN
from sidecar.config import Settings
from sidecar.explore.tallies import SliceTallies
from sidecar.model.interaction import Checked, Stored
from sidecar.model.times import DAY, HOUR
from sidecar.model.verdict import Score, Verdict
from sidecar.sampling import records
from sidecar.store import tallies
from sidecar.store.folder import DataFolder
from sidecar.store.labels import Labels
from tests.bench.drift_world import CRITERIA
from tests.bench.rig import row
from tests.support.postgres import PostgresServer
from tests.support.records import interaction
from tests.support.slices import REFUSED

BATCH = 250


def answers(rng, count, versions):
    for _ in range(count):
        turn = interaction(
            route=f"/r{rng.randrange(5)}",
            model=rng.choice(("small", "large")),
            prompt_version=rng.choice(versions),
            service_version="1.0.0",
            attributes={"tenant": f"t{rng.randrange(1000)}"},
            latency_seconds=rng.lognormvariate(0, 1),
            input_tokens=rng.randrange(2000),
            cost=rng.random() / 100,
        )
        passed = tuple(name for name in BUILT_IN[:14] if name != "refusal")
        failed = rng.random() < 0.03
        yield Checked(
            turn, passed + ("refusal",) * (not failed), (REFUSED,) * failed, (), 0, rng.random(), rng.random()
        )


def fill(db, days, count):
    """The second prompt version begins halfway. One answer in 50 has a verdict."""
    rng, spent, end = random.Random(1), Counter(), time.time()
    folding = SliceTallies(db, Settings(mapping={"slice_by": ["tenant"]}))
    pools = [list(answers(rng, 40_000, versions)) for versions in (["v1"], ["v1"] * 9 + ["v2"])]
    verdicts = [Verdict({name: Score(rng.choice((3, 4, 5, 5))) for name in CRITERIA}, False, "j") for _ in range(99)]
    with db.write() as tx:
        Labels().cap(tx, "service", "shop")
        records.save(tx, records.JudgeState("j"))
    for done in range(0, count, BATCH):
        at = end - days * DAY * (1 - done / count)
        batch = [Stored(0, at, one) for one in rng.sample(pools[done > count * 0.51], BATCH)]
        with db.write() as tx:
            start = time.thread_time()
            tallies.add_answers(tx, batch, end)
            spent["noting an answer, in a batch of 250"] += time.thread_time() - start
            for stored in batch[: BATCH // 50]:
                tallies.add_verdict(tx, stored, rng.choice(verdicts), 50, end)
        start = time.thread_time()
        folding.fold(end)
        spent["folding it in"] += time.thread_time() - start
    folding.prune(end)
    for name, seconds in spent.items():
        row(f"CPU for {name}", f"{seconds / count * 1e6:.1f} µs")
    with db.read() as tx:
        for name, span in (("entries", tallies.ENTRIES), ("hours", HOUR), ("days", DAY)):
            row(f"bytes an answer in the {name}", f"{sum(size for _, size in tallies.sizes(tx, span)) / count:.0f}")


def main(kind="sqlite", days="7", count="1000000"):
    print(f"{int(count):,} answers of 1,000 tenants over {days} days on {kind}")
    with ExitStack() as stack:
        url = None
        if kind == "postgres":
            stack.callback((postgres := PostgresServer()).remove)
            url = postgres.new_database()
        folder = DataFolder(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        fill(stack.enter_context(closing(folder.open(url))), float(days), int(count))


if __name__ == "__main__":
    main(*sys.argv[1:])
