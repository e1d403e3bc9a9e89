"""How soon incidents are found: `python -m tests.bench.incidents FOLDER [SCENARIO...]`.

FOLDER holds the labelled files that docs/figures.md names. Tune on `--half tuning`, and report the default.
"""

import argparse
import logging
import shutil
import tempfile
import time
from collections import Counter, namedtuple
from itertools import product
from math import inf
from pathlib import Path
from statistics import median

from sidecar.drift import watches
from sidecar.model.times import DAY
from tests.bench.incidents_scenarios import SCENARIOS
from tests.bench.incidents_text import Texts
from tests.bench.incidents_world import LARGE, SMALL, Traffic, World

Run = namedtuple("Run", "delay seconds confirmed alarms")
_RUNS_A_BASELINE = 8


class Bench:
    def __init__(self, texts, scratch, first_seed):
        self.texts, self.scratch, self.first_seed, self._warm = texts, Path(scratch), first_seed, {}

    def world(self, scenario, volume, judge, seed):
        key = scenario.app, scenario.tenants, volume, judge, seed // _RUNS_A_BASELINE
        if key not in self._warm:
            traffic = Traffic(self.texts, scenario.app, scenario.tenants, self.first_seed + key[-1])
            self._warm[key] = World.warmed(self.scratch / str(len(self._warm)), traffic, volume, judge)
        shutil.rmtree(self.scratch / "run", ignore_errors=True)
        return self._warm[key].copy(self.scratch / "run", self.first_seed + 1000 + seed)

    def run(self, scenario, volume, judge, seed):
        world = self.world(scenario, volume, judge, seed)
        known, began, before = len(world.alarms()), world.now, world.counts.copy()
        change, rare = scenario.change(seed), scenario.unit != "answers"
        # Where a change touches few answers, or none, longer steps save time.
        if volume == SMALL:
            limit, step = (40 * DAY, DAY / 8) if rare and scenario.tenants > 10 else (4 * DAY, None)
        else:
            limit, step = (DAY, 120) if scenario.needs_judge else (600, None)
            world.volume = LARGE // 50 if scenario.needs_judge else LARGE  # enough to spend the whole budget
        if scenario.kind is None:
            limit, step = (4 * DAY, 3600) if volume == SMALL else (240, None)
        found = world.run(limit, step, change, lambda world: len(world.alarms()) > known)
        confirmed = None
        if found and judge and scenario.name.startswith("worse_model"):

            def is_confirmed(world):
                return any(alarm.signal == "score" for alarm in world.alarms()[known:])

            confirmed = (
                world.now - began if is_confirmed(world) or world.run(limit, step, change, is_confirmed) else inf
            )
        raised = world.alarms()[known:]
        world.db.close()
        if not found:
            return Run(inf, inf, inf, raised)
        return Run((found.counts - before)[scenario.unit], found.at - began, confirmed, raised)


def _duration(seconds):
    return (
        f"{seconds:.0f} s"
        if seconds < 600
        else f"{seconds / 60:.0f} min"
        if seconds < 7200
        else f"{seconds / 3600:.1f} h"
    )


def report(scenario, volume, judge, runs):
    line = f"{scenario.name:<22} {volume:>9,} a day, {'judge' if judge else 'no judge':<8}"
    line += f" alarmed {sum(run.delay < inf for run in runs)}/{len(runs)}"
    if scenario.kind:
        line += f", median {median(run.delay for run in runs):.0f} {scenario.unit.replace('_', ' ')}"
        line += f", {_duration(median(run.seconds for run in runs))}"
    if judge and scenario.name.startswith("worse_model"):
        line += f", confirmed by the judge in {_duration(median(run.confirmed for run in runs))}"
    first = Counter(
        " ".join([alarm.name, *(name for name, _ in alarm.within)]) for run in runs for alarm in run.alarms[:1]
    )
    print(line, dict(first.most_common(3)) or "", flush=True)


def arguments_for(description, scenarios, runs):
    """With the volumes and the judges to try."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder")
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(each.name for each in scenarios))
    parser.add_argument("--half", choices=("tuning", "held-out"), default="held-out")
    parser.add_argument("--runs", type=int, default=runs)
    parser.add_argument("--volume", type=int, choices=(SMALL, LARGE))
    parser.add_argument("--judge", action=argparse.BooleanOptionalAction)
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.scenarios) - {each.name for each in scenarios}:
        parser.error(f"there is no scenario {', '.join(unknown)}")
    volumes = [arguments.volume] if arguments.volume else [SMALL, LARGE]
    return arguments, volumes, [False, True] if arguments.judge is None else [arguments.judge]


def main():
    arguments, volumes, judges = arguments_for(__doc__, SCENARIOS, runs=8)
    named = {each.name: each for each in SCENARIOS}
    logging.disable(logging.WARNING)
    # Neither of these moves an alarm, and at 300 a day they would be most of the work.
    World.jobs, watches._SAVE_SECONDS = ("drift_checks",), 7 * DAY
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Texts(arguments.folder, arguments.half), scratch, 10**6 * (arguments.half == "held-out"))
        for scenario, volume, judge in product(map(named.get, arguments.scenarios or named), volumes, judges):
            if judge or not scenario.needs_judge:
                runs = [bench.run(scenario, volume, judge, seed) for seed in range(arguments.runs)]
                report(scenario, volume, judge, runs)
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
