"""False alarms on healthy traffic: `python -m tests.bench.incidents_healthy FOLDER`.

It is the traffic of the benchmark of incidents, with 200 tenants, and a harmless release or prompt every third day. A
month would take too long through the store, so the samples go straight to the drift tests, some hours at a time. Any
change counts, also one that a judge would have cleared.
"""

import argparse
import random
from functools import cache, partial

from sidecar.config.quality import DriftSettings
from sidecar.drift.rules import rules_for
from sidecar.model.alarm import COMPLAINTS
from sidecar.model.interaction import SIGNALS
from sidecar.model.times import DAY, HOUR
from sidecar.stats.drift import Watch
from sidecar.stats.drift_samples import Observations
from sidecar.stats.drift_step import take_step
from tests.bench.drift_world import CRITERIA
from tests.bench.incidents_text import Texts
from tests.bench.incidents_world import START, Traffic

RULES = rules_for(DriftSettings())


@cache
def _usage(number):
    rng = random.Random(number)
    return rng.uniform(0.9, 1.2), rng.uniform(0.9, 1.15)


def _ship(days, request, rng):
    """Each spends its first day on a tenth of the traffic."""
    number = int(days / 3) - (days >= 3 and days % 3 < 1 and rng.random() > 0.1)
    slower, longer = _usage(number)
    request.release, request.longer, request.slower = f"1.{number}", longer, slower
    if request.prompt_version == "v2":
        request.prompt_version = f"v{2 + number // 3}"


def changes(traffic, days, answers, verdicts, step):
    watches, found, now = {signal: Watch() for signal in RULES}, set(), START
    while now < START + days * DAY:
        now += step
        count = int(answers * traffic.load(now) * step / DAY + traffic.rng.random())
        batch = [traffic.answer(now, partial(_ship, (now - START) / DAY)) for _ in range(count)]
        names = ("model", "route", "prompt_version", "release", "tenant")
        slices = [tuple((name, getattr(request, name)) for name in names) for request, *_ in batch]
        checks = sorted({name for _, text, *_ in batch for name in text.checked.passed})
        results = [
            [0 if name in text.checked.passed else 1 if name in failed else None for name in checks]
            for _, text, *_ in batch
            for failed in [[failure.check for failure in text.checked.failures]]
        ]
        signals = [(*text.checked.signals[:2], *usage, text.checked.signals[4]) for _, text, *usage in batch]
        judged = batch[: round(count * verdicts / answers)]
        for signal, series, values in (
            ("check", checks, results),
            ("signal", list(SIGNALS), signals),
            ("feedback", [COMPLAINTS], [[traffic.rng.random() < 0.01] for _ in batch]),
            ("score", CRITERIA, [list(traffic.scores(*one[:2], CRITERIA).values()) for one in judged]),
        ):
            watch, start = watches[signal], 0
            samples = Observations(now, series, values, slices[: len(values)])
            while start < len(values):
                size = int(min(max(watch.seen() / 10, 20), 500))
                take_step(watch, RULES[signal], samples.part(slice(start, start + size)))
                found |= {(each.name, each.within, round((each.raised_at - START) / DAY, 1)) for each in watch.changes}
                start += size
    return found


ROWS = {
    "small": ("a month at 300 a day", 1, (30, 300, 200, 3 * HOUR)),
    "large": ("a month with 2,500 verdicts a day, and its answers thinned to 3,000", 5, (30, 3000, 2500, 3 * HOUR)),
    "dense": ("the first four days, at 50,000 answers a day", 10, (4, 50_000, 2500, 900)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--half", choices=("tuning", "held-out"), default="held-out")
    parser.add_argument("--runs", type=int, default=60)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    arguments = parser.parse_args()
    texts, first = Texts(arguments.folder, arguments.half), 10**6 * (arguments.half == "held-out")
    for name, cost, sizes in map(ROWS.get, arguments.rows):
        apps = ("writer", "help", "writer", "agent", "help", "chinese")
        runs = [
            changes(Traffic(texts, apps[seed % len(apps)], 200, first + seed), *sizes)
            for seed in range(max(arguments.runs // cost, 1))
        ]
        print(f"{name}: {sum(map(bool, runs))} of {len(runs)} had an alarm", *filter(None, runs), flush=True)


if __name__ == "__main__":
    main()
