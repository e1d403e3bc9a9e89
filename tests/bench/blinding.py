"""The miss rate when people open the answers that look bad, through the real queue: python -m tests.bench.blinding

docs/figures.md describes the simulation.
"""

import argparse
import tempfile
from contextlib import suppress
from pathlib import Path
from random import Random
from statistics import fmean, stdev
from typing import NamedTuple

from msgspec.structs import replace

from sidecar.model.golden import Label
from sidecar.model.interaction import Stored
from sidecar.stats import missrate
from sidecar.store import reviews
from sidecar.store.sqlite import Sqlite
from tests.bench.missrate import Discard
from tests.support.records import checked
from tests.support.reviewing import START, Office, failing

ANSWERS, AUDITS, BAD_SHARE = 3000, 200, 0.15
FLAGGED = {True: 0.7, False: 0.05}  # of the bad and of the good
OPENED = {True: 0.6, False: 0.05}


class Habit(NamedTuple):
    opens: bool = True
    leaves_out: bool = False  # skips an audit that they have opened
    swayed: float = 0.0  # the chance of repeating the checks' verdict on a case that they have opened
    colleague: bool = False


HABITS = {
    "Opens nothing": Habit(opens=False),
    "Opens, and answers those audits": Habit(),
    "Opens, and skips those audits": Habit(leaves_out=True),
    "Opens, and is swayed one time in five": Habit(swayed=0.2),
    "The same, with a colleague": Habit(swayed=0.2, colleague=True),
}


def run(tx, reviewing, habit, seed):
    """The estimate of the checks' miss rate, and the truth."""
    random = Random(f"traffic {seed}")
    bad = [random.random() < BAD_SHARE for _ in range(ANSWERS)]
    flagged = [random.random() < FLAGGED[one] for one in bad]
    opened = [random.random() < OPENED[one] and habit.opens for one in bad]
    kinds = {True: failing(), False: checked()}
    batch = [
        Stored(at, START, replace(kinds[flag], interaction=replace(kinds[flag].interaction, trace_id=f"{at:032x}")))
        for at, flag in enumerate(flagged)
    ]
    reviewing.add_answers(tx, batch, START)
    reviews.note_opened(tx, "ana", [one.checked.interaction for one in batch if opened[one.id]], START)
    queue, now = reviewing.queue, START
    for case in queue.assign(tx, "ana", None, AUDITS, now, sheet=False):
        at = case.interaction_id
        verdict = flagged[at] if opened[at] and random.random() < habit.swayed else bad[at]
        queue.answer(tx, case, "ana", None if opened[at] and habit.leaves_out else Label(verdict), now := now + 1)
    for case in queue.assign(tx, "ben", None, AUDITS, now, sheet=False) if habit.colleague else ():
        queue.answer(tx, case, "ben", Label(bad[case.interaction_id]), now := now + 1)
    truth = fmean(not flag for flag, is_bad in zip(flagged, bad, strict=True) if is_bad)
    return missrate.miss(reviewing.estimates(tx, "shop", now).stages["checks"].strata), truth


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    runs = parser.parse_args().runs
    print("| The reviewer | Truth | Bias | Its standard error | Interval covers the truth |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        db = Sqlite(Path(folder) / "sidecar.db", "bench")
        for name, habit in HABITS.items():
            results = []
            for seed in range(runs):
                reviewing = Office(db, seed=seed, audit_share=1, audit_reservoir=2 * AUDITS).reviewing
                with suppress(Discard), db.write() as tx:
                    results.append(run(tx, reviewing, habit, seed))
                    raise Discard
            errors = [share.value - truth for share, truth in results]
            covered = fmean(share.lower <= truth <= share.upper for share, truth in results)
            figures = f"{fmean(errors):+.3f} | {stdev(errors) / runs**0.5:.3f} | {covered:.1%}"
            print(f"| {name} | {fmean(truth for _, truth in results):.3f} | {figures} |", flush=True)
        db.close()


if __name__ == "__main__":
    main()
