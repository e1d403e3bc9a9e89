"""Searches a full store through a real sidecar, while traffic comes in."""

import argparse
import statistics
import threading
import time
from contextlib import ExitStack
from random import Random

from msgspec.structs import replace

from sidecar.model.interaction import Checked, Failure, Interaction
from sidecar.model.review import Feedback
from sidecar.model.times import DAY
from sidecar.model.verdict import Judged, Score, Verdict
from sidecar.store import answer_index, feedback, interactions, verdicts
from sidecar.store.postgres import Postgres
from sidecar.store.sqlite import Sqlite
from tests.bench.bodies import agent_trace, batch, stamp
from tests.bench.corpus import Corpus
from tests.bench.rig import paced, post, row, sidecar
from tests.support.postgres import PostgresServer

BATCH = 4000
TRACES_A_REQUEST = 128
RARE = "quetzalcoatl"  # in the oldest answer alone
PAGES = {
    "no filter": "",
    "a tenant": "service=shop&slice.tenant=t7",
    "a tenant, a prompt version and a day": "slice.tenant=t7&slice.prompt_version=v2&from=5d&to=4d",
    "a tenant's failed verdicts": "service=shop&slice.tenant=t7&verdict=fail",
    "a low score on one criterion": "criterion=accuracy&max_score=2",
    "a failed check": "check=refusal",
    "the slowest requests": "signal=latency&min_signal=40",
    "complaints": "feedback=negative",
    "a user": "user=u7",
    "a conversation": "conversation=c7",
    "a filter that nothing matches": "service=shop&slice.tenant=nobody",
    "a common word": "q=order",
    "a common Chinese word": "q=订单",
    "a rare word, for one tenant": f"q={RARE}&slice.tenant=t0",
}


def fill(db, size, now):
    """Six days of answers from 1,000 tenants. One in 50 has a verdict, and one in 500 a complaint."""
    corpus, random = Corpus(1), Random(1)
    texts = [corpus.sample(500) for _ in range(2000)]
    refusal = (Failure("refusal", "declines"),)

    def answer(number):
        question, documents, output = texts[number % len(texts)]
        seen = Interaction(
            f"{number + 1:032x}",  # in order, which fills the store sooner and changes nothing for a search
            "ab" * 8,
            "shop",
            question if number else f"{question} {RARE}",
            output,
            contexts=tuple(documents),
            model="small-model",
            route="/chat",
            prompt_version=f"v{random.randrange(1, 3)}",
            service_version="1.0.0",
            conversation_id=f"c{number // 5}",
            user_id=f"u{random.randrange(50_000)}",
            attributes={"tenant": f"t{random.randrange(1000) if number else 0}"},
            latency_seconds=random.lognormvariate(0, 1),
            input_tokens=520,
            output_tokens=210,
        )
        return Checked(seen, failures=refusal * (random.random() < 0.01), unsupported=0.3, retrieval_match=0.6)

    passed = Verdict({"accuracy": Score(5), "relevance": Score(4)}, False, "bench")
    failed = replace(passed, scores={"accuracy": Score(1, failed=True), "relevance": Score(4)}, failed=True)
    for start in range(0, size, BATCH):
        at = now - 6 * DAY * (1 - start / size)
        with db.write() as tx:
            stored = interactions.add(tx, [answer(number) for number in range(start, min(start + BATCH, size))], at)
            for one in stored[::50]:
                verdicts.add(tx, Judged(one, failed if random.random() < 0.1 else passed, 50.0), "sample", "bench", at)
            for one in stored[::500]:
                feedback.put(tx, Feedback(one.checked.interaction.trace_id, False, None, at, "shop"))


def cost_of_indexing(db, size):
    """The sidecar's CPU seconds for one answer's row, by writing the last rows again."""
    spent, ids = 0, range(size - BATCH + 1, size + 1)
    with db.write() as tx:
        stored = interactions.get(tx, ids)
        answer_index.delete(tx, ids)
        for first in range(0, BATCH, TRACES_A_REQUEST):
            start = time.process_time()
            answer_index.add(tx, stored[first : first + TRACES_A_REQUEST])
            spent += time.process_time() - start
    return spent / BATCH


def whole_page(server, query):
    """Follows the cursor until there are 50 answers or no more. Gives their number, and the time of each request."""
    found, waits, cursor = 0, [], ""
    while cursor is not None and found < 50:
        start = time.perf_counter()
        reply = server.http.get(f"/api/answers?{query}&cursor={cursor}").raise_for_status().json()
        waits.append(time.perf_counter() - start)
        found, cursor = found + len(reply["answers"]), reply["next"]
    return found, waits


def measure(server, rate):
    def ingest():
        for number in paced(rate / TRACES_A_REQUEST, 600):
            if finished.is_set():
                return
            start = time.perf_counter()
            post(server.http, *stamp([bodies[number % len(bodies)]]))
            acknowledged.append(time.perf_counter() - start)

    def milliseconds(waits):
        return f"{statistics.median(waits) * 1000:.0f} ms (slowest {max(waits) * 1000:.0f})"

    corpus, finished, acknowledged = Corpus(2), threading.Event(), []
    bodies = batch(agent_trace(corpus) for _ in range(8 * TRACES_A_REQUEST))
    (sender := threading.Thread(target=ingest)).start()
    try:
        server.http.get("/answers")
        time.sleep(2)
        for name, query in (PAGES | {"a rare word": f"q={RARE}"}).items():
            runs = [whole_page(server, query) for _ in range(1 if name == "a rare word" else 7)]
            pages = [server.http.get(f"/answers?{query}").raise_for_status().elapsed.total_seconds() for _ in range(5)]
            api = f"API {milliseconds([sum(waits) for _, waits in runs])} in {len(runs[0][1])} requests"
            row(name, f"{runs[0][0]} found; {api}; page {milliseconds(pages)}")
    finally:
        finished.set()
        sender.join()
    row("acknowledging traffic meanwhile", milliseconds(acknowledged))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", nargs="*", default=["sqlite", "postgres"])
    parser.add_argument("--answers", type=int, default=1_000_000)
    parser.add_argument("--rate", type=int, default=500, help="traces a second that come in meanwhile")
    options = parser.parse_args()
    for store in options.stores:
        print(store, flush=True)
        with ExitStack() as stack:
            settings = {"retention__max_mb": 16_384, "mapping__slice_by": ["tenant"]}
            if store == "postgres":
                stack.callback((postgres := PostgresServer()).remove)
                settings["database_url"] = postgres.new_database()
            server = stack.enter_context(sidecar(**settings))
            server.stop()
            url = settings.get("database_url")
            db = Postgres(url, "bench") if url else Sqlite(server.data / "sidecar.db", "bench")
            start = time.perf_counter()
            fill(db, options.answers, time.time())
            row(f"storing {options.answers:,} answers", f"{time.perf_counter() - start:.0f} s")
            row("CPU to index an answer", f"{cost_of_indexing(db, options.answers) * 1e6:.1f} µs")
            db.close()
            measure(server.start(), options.rate)


if __name__ == "__main__":
    main()
