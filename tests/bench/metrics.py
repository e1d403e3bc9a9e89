"""The size of /metrics with 1,000 tenants, and what slice metrics, canaries and prices add to a trace.

python -m tests.bench.metrics
"""

import random
import tempfile
import time
from itertools import accumulate
from pathlib import Path

from msgspec.structs import replace

from exporters.prometheus import render
from sidecar.config import Settings
from sidecar.model.interaction import Failure, Stored
from sidecar.model.lockstep import alone
from sidecar.model.verdict import Judged, Score, Verdict
from sidecar.read.dialects.cost import cost_of
from sidecar.read.steps import Call
from sidecar.read.tree import build
from sidecar.service.wiring import Sidecar
from sidecar.store.folder import DataFolder
from tests.bench.rig import row
from tests.support import captures
from tests.support.records import checked
from tests.support.traces import App

ZIPF = list(accumulate(1 / rank for rank in range(1, 1001)))
SLICE_BY = ("tenant", "plan", "region", "feature")


def answers(rng, count, services, slice_by):
    found = []
    for tenant in rng.choices(range(1000), cum_weights=ZIPF, k=count):
        values = (f"tenant-{tenant:04}-3f2a9c1e", f"plan{tenant % 4}", f"region{tenant % 12}", f"f{rng.randrange(30)}")
        one = checked(
            *[Failure("refusal", "It declined.")] * (rng.random() < 0.03),
            service=f"service-{rng.randrange(services)}",
            model=f"model-{rng.randrange(3)}",
            route=f"/route/{rng.randrange(10)}",
            prompt_version=f"v{rng.randrange(2)}",
            service_version="2.0" if rng.random() < 0.01 else "1.9",
            attributes=dict(zip(slice_by, values, strict=False)) or None,
            latency_seconds=rng.lognormvariate(0.5, 0.8),
            input_tokens=900,
            output_tokens=200,
            cost=0.001,
        )
        found.append(one)
    return found


def sidecar(folder, slice_by):
    """Nothing is started, so the judge is never called."""
    judge = {"model": "judge", "base_url": "http://127.0.0.1:9/v1"}
    return Sidecar(Settings(mapping={"slice_by": slice_by}, judge=judge), DataFolder(Path(folder)))


def size(services):
    rng = random.Random(1)
    with tempfile.TemporaryDirectory() as folder:
        app, most, now = sidecar(folder, SLICE_BY), 0, time.time()
        verdict = Verdict({name: Score(4.0) for name in app.judging.judge.turn_criteria}, False, "v")
        for minute in range(3):
            with app.db.write() as tx:
                app.stages.take_answers(tx, batch := answers(rng, 2000 * services, services, SLICE_BY), {}, now)
                for one in batch[::3]:
                    app.traffic.add_verdict(tx, Judged(Stored(0, now, one), verdict, 1 / rng.uniform(0.01, 0.1)), now)
            text = render(*app.health.scrape(), app.pipeline.checker.names)
            most, start = max(most, len(text)), time.process_time()
            app.traffic.choose_names(now := now + 60 + minute)
        spent = time.process_time() - start
        named = text.count(b"\nllm_quality_slice_responses_total")
        row(f"/metrics, {services} services", f"{most / 1000:.0f} kB, {named} slices; names in {spent * 1000:.0f} ms")


def counting(slice_by, batch_size):
    batch = [Stored(n, 0, one) for n, one in enumerate(answers(random.Random(1), 40 * batch_size, 1, slice_by))]
    with tempfile.TemporaryDirectory() as folder:
        app, spent = sidecar(folder, slice_by), {}
        stages = {"none": lambda *_: None, "metrics": app.traffic.add_answers, "drawing": app.judging.draw}
        for name, stage in stages.items():
            for _ in range(2):  # the first round gives out the names
                start, rows = time.process_time(), 0
                for at in range(0, len(batch), batch_size):
                    some = [replace(one, id=random.getrandbits(40)) for one in batch[at : at + batch_size]]
                    with app.db.write() as tx:
                        tx.count("traces_total")
                        stage(tx, some, time.time())
                        rows += len(tx.counts) - 1
                spent[name] = (time.process_time() - start) / len(batch) * 1e6, rows / 40
    metrics, drawing = (spent[name][0] - spent["none"][0] for name in ("metrics", "drawing"))
    figures = f"metrics {metrics:.1f} µs, {spent['metrics'][1]:.0f} rows; drawing {drawing:.1f} µs"
    row(f"{4 + len(slice_by)} dimensions, batches of {batch_size}", figures)


def pricing():
    app = App()
    app.chat(attributes={"gen_ai.provider.name": "openai"})
    [spans] = captures.traces([(app.body(), "traces", False)]).values()
    steps = alone(build(spans))
    calls = [(steps[-1], Call(model="gpt-4o", input_tokens=900, output_tokens=200))]
    assert cost_of(calls, steps)
    start = time.process_time()
    for _ in range(50_000):
        cost_of(calls, steps)
    row("Pricing a call from the list", f"{(time.process_time() - start) * 20:.1f} µs")


if __name__ == "__main__":
    for count in (1, 5, 10):
        size(count)
    for names in ((), SLICE_BY):
        for count in (25, 512):
            counting(names, count)
    pricing()
