"""How quick tables and comparisons are, on a real sidecar that is taking traffic.

    python -m tests.bench.slices [sqlite|postgres] [DAYS] [ANSWERS]

The answers of DAYS days are put into the tallies beforehand, by the code that counts and folds live ones.
"""

import random
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from statistics import median

import httpx2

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
from tests.bench.rig import cpu_seconds, paced, row
from tests.support.postgres import PostgresServer
from tests.support.records import interaction
from tests.support.server import Server
from tests.support.slices import REFUSED
from tests.support.traces import App

BATCH, RATE = 250, 200
PATHS = (
    "/api/slices?by=release",
    "/api/slices?by=tenant&from=30d",
    "/api/slices?by=tenant,route&from=30d",
    "/api/slices?by=tenant&from=6h&slice.route=/r1",
    "/slices?by=tenant&from=30d",
    "/slices?by=tenant,route&from=30d",
    "/api/compare?by=prompt_version&a=v1&b=v2",
    "/api/compare?by=prompt_version&a=v1&b=v2&slice.tenant=t7",
    "/api/compare?by=tenant&a=t1&b=t2",
    "/compare?by=prompt_version&a=v1&b=v2",
    "/",
)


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


def send(url, bodies, stop):
    with httpx2.Client(base_url=url, headers={"Content-Type": "application/x-protobuf"}) as http:
        for number in paced(4, len(bodies) / 4):
            if stop.is_set():
                return
            http.post("/v1/traces", content=bodies[number]).raise_for_status()
    print("The traffic ran out early.")


def main(kind="sqlite", days="7", count="1000000"):
    postgres = PostgresServer() if kind == "postgres" else None
    settings = {"database_url": postgres.new_database()} if postgres else {}
    app, bodies, stop = App(), [], threading.Event()
    for _ in range(4 * 60):
        for _ in range(RATE // 4):
            app.chat(
                attributes={
                    "tenant": f"t{random.randrange(1000)}",
                    "gen_ai.prompt.version": random.choice(("v1", "v2")),
                }
            )
        bodies.append(app.body())
    print(f"{int(count):,} answers of 1,000 tenants over {days} days on {kind}, and {RATE} more a second")
    with tempfile.TemporaryDirectory() as path:
        server = Server(Path(path), mapping__slice_by=["tenant"], **settings)
        folder = DataFolder(Path(path) / "filled")
        db = folder.open(settings.get("database_url"))
        fill(db, float(days), int(count))
        db.close()
        server.data.mkdir()
        if not postgres:
            (folder.path / "sidecar.db").rename(server.data / "sidecar.db")
        try:
            sender = threading.Thread(target=send, args=(server.start().url, bodies, stop))
            sender.start()
            server.wait_for("responses_total", RATE)
            for path in PATHS:
                server.http.get(path).raise_for_status()
                before = cpu_seconds(server.process.pid)
                times = [server.http.get(path).raise_for_status().elapsed.total_seconds() * 1000 for _ in range(5)]
                cpu = (cpu_seconds(server.process.pid) - before) / 5 * 1000
                row(path, f"median {median(times):.0f} ms, slowest {max(times):.0f}; CPU with the traffic {cpu:.0f}")
            stop.set()
            sender.join()
        finally:
            server.kill()
            if postgres:
                postgres.remove()


if __name__ == "__main__":
    main(*sys.argv[1:])
