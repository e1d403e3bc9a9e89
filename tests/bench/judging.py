"""CPU time of the judge's part of the sidecar: python -m tests.bench.judging"""

import random
import tempfile
import time
from pathlib import Path

from sidecar.model.verdict import Judged, Score, Verdict
from sidecar.store import interactions, verdicts
from sidecar.store.sqlite import Sqlite
from tests.support.judging import LiveJudge
from tests.support.llm import ScriptedLLM
from tests.support.programs import until
from tests.support.records import checked

RICH = {"max_calls_per_hour": 10**6, "max_tokens_per_day": 10**10}


def live_judge(folder, **settings):
    return LiveJudge(Sqlite(Path(tempfile.mkdtemp(dir=folder)) / "bench.db", "bench"), model="judge", **settings)


def part(folder):
    live = live_judge(folder)
    return live.db, live.judging


def feed(db, judging, batch, now):
    with db.write() as tx:
        stored = interactions.add(tx, batch, now)
        began = time.thread_time()
        judging.draw(tx, stored, now)
        return time.thread_time() - began


def drawing(folder):
    rng = random.Random(0)
    for size, batches in ((1, 2000), (10, 500), (50, 200), (500, 40)):
        db, judging = part(folder)
        spent = 0
        for step in range(batches):
            batch = [checked(risk=rng.random() ** 4, route=f"route{rng.randrange(5)}") for _ in range(size)]
            spent += feed(db, judging, batch, step * size / 1000)
        print(f"drawing, batches of {size}: {1e6 * spent / size / batches:.1f} µs an interaction")


def scraping(folder, services=10, count=100_000):
    db, judging = part(folder)
    now, version = time.time(), judging.judge.version
    verdict = Verdict({name: Score(4) for name in judging.judge.rubrics}, False, version)
    feed(db, judging, [checked(service=f"s{n}") for n in range(services)], now)

    def judge(number):
        with db.write() as tx:
            for stored in interactions.add(tx, [checked(service=f"s{n % services}") for n in range(number)], now):
                verdicts.add(tx, Judged(stored, verdict, 20), "sample", version, now)

    for name, number in ((f"all {services} services changed", count), ("one changed", 1), ("none changed", 0)):
        judge(number)
        with db.read() as tx:
            began = time.thread_time()
            list(judging.figures(tx, now))
            print(f"figures with {count:,} verdicts, {name}: {1e3 * (time.thread_time() - began):.1f} ms")


def calling(folder, count=500):
    with ScriptedLLM() as llm:
        live = live_judge(folder, base_url=llm.url, sample_rate=1, **RICH)
        db, judging, done = live.db, live.judging, live.judged
        judging.assess(checked().interaction)  # loads openai
        live.start()
        began = time.process_time()
        feed(db, judging, [checked() for _ in range(count)], time.time())
        until(lambda: len(done) == count)
        print(f"a job, with the scripted server's share: {1e3 * (time.process_time() - began) / count:.1f} ms")
        live.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        drawing(scratch)
        scraping(scratch)
        calling(scratch)
