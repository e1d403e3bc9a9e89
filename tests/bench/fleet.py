"""Real replicas on one PostgreSQL, behind a proxy that delays each round trip, with traces and a scripted judge.

Round trips are counted on the wire, from BEGIN to COMMIT. The lock's times run from the server's grant to its answer to
the COMMIT, so they grow when the replicas, the database and this program are short of CPUs.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
import zlib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import psycopg

from tests.bench.bodies import agent_trace, batch, stamp
from tests.bench.corpus import SLICES, Corpus
from tests.bench.rig import counted, mebibytes, paced, post, row, settle
from tests.support.llm import ScriptedLLM
from tests.support.postgres import PostgresServer
from tests.support.programs import until
from tests.support.proxy import PostgresProxy
from tests.support.server import Server

RESENT = 20  # one request in this many also goes to another replica
FLOOD_PER_REQUEST = 128


def judge(request):
    """It fails one answer in twenty."""
    time.sleep(0.05)
    return request.verdict(5, relevance=2 if zlib.crc32(request.user.encode()) % 20 == 0 else 5)


class Fleet:
    def __init__(self, replicas, proxy):
        self.replicas, self.proxy = replicas, proxy
        self.acknowledged = self.resent = 0

    def send(self, bodies, per_request, numbers):
        def one(number):
            [body] = stamp([bodies[number % len(bodies)]])
            copies = 1 + (number % RESENT == 0)
            for place in range(number, number + copies):
                post(self.replicas[place % len(self.replicas)].http, body)
            return copies

        with ThreadPoolExecutor(len(self.replicas)) as pool:
            copies = list(pool.map(one, numbers))
        self.acknowledged += len(copies) * per_request
        self.resent += (sum(copies) - len(copies)) * per_request

    def settle(self):
        for replica in self.replicas:
            settle(replica, 0)

    def total(self, name, **labels):
        return sum(replica.metric(name, **labels) or 0 for replica in self.replicas)

    @contextmanager
    def measured(self, title):
        print(title, flush=True)
        self.proxy.transactions.clear()
        psutil.cpu_percent()
        before, start = self.acknowledged, time.monotonic()
        yield
        seconds, busy, by_kind = time.monotonic() - start, psutil.cpu_percent(), defaultdict(list)
        for transaction in list(self.proxy.transactions):
            by_kind[transaction.kind].append(transaction)
        reads, held = by_kind.pop("read", []), 0
        traces, verdicts = (self.acknowledged - before) / seconds, len(by_kind.get("verdict", ())) / seconds
        row("reached", f"{traces:,.0f} traces and {verdicts:.1f} verdicts a second; the CPUs were {busy:.0f}% busy")
        for kind, some in sorted(by_kind.items()):
            trips, times = [len(one.trips) for one in some], sorted(one.ended_at - one.locked_at for one in some)
            held += sum(times)
            row(
                f"{kind}, {len(some) / seconds:.1f} a second",
                f"{statistics.median(trips):g} round trips (mean {statistics.mean(trips):.1f}); the lock for "
                f"{statistics.median(times) * 1000:.1f} ms (fastest tenth {times[len(times) // 10] * 1000:.1f}), "
                f"{sum(times) / seconds:.1%} of the time",
            )
        row("the lock was held", f"{held / seconds:.1%} of the time")
        trips = sum(len(one.trips) for one in reads) / seconds / len(self.replicas)
        row("reads, which take no lock", f"{trips:.0f} round trips a second for each replica")


def run(fleet, llm, url, options):
    corpus, count = Corpus(options.seed), len(fleet.replicas)
    traces = [agent_trace(corpus) for _ in range(10 * FLOOD_PER_REQUEST)]
    size = min(max(round(options.rate / count / 5), 1), FLOOD_PER_REQUEST)  # each replica has work for every batch
    small = batch(traces[: len(traces) // size * size], size * len(traces[0]))
    until(lambda: all(time.monotonic() - one.ended_at > 1 for one in fleet.proxy.transactions[:] if one.locked_at))
    with fleet.measured("Idle"):
        time.sleep(4)
    fleet.send(small, size, paced(options.rate / size, 8))  # the drift tests load their libraries
    with fleet.measured(f"{options.rate:,} traces a second"):
        fleet.send(small, size, paced(options.rate / size, options.seconds))
    fleet.settle()
    if options.flood:
        large = batch(traces, FLOOD_PER_REQUEST * len(traces[0]))
        with fleet.measured(f"{options.flood:,} traces at once"):
            fleet.send(large, FLOOD_PER_REQUEST, range(options.flood // FLOOD_PER_REQUEST))
            fleet.settle()

    print("In all")
    row("connections, at most", f"{fleet.proxy.most_connections} for {count} replicas")
    row("memory of a replica, at most", f"{max(map(mebibytes, fleet.replicas)):.0f} MiB")
    answers, repeats = sum(map(counted, fleet.replicas)), fleet.total("interactions_dropped_total", reason="duplicate")
    for replica in fleet.replicas:
        replica.stop()
    with psycopg.connect(url) as connection:
        [(stored, different)] = connection.execute("SELECT COUNT(*), COUNT(DISTINCT trace_id) FROM interactions")
        [(paid,)] = connection.execute("SELECT SUM(value) FROM counters WHERE name = 'judge_calls_total'")
    row("traces", f"{fleet.acknowledged:,} acknowledged, {answers:,.0f} counted, {stored:,} stored")
    row("sent again, to another replica", f"{fleet.resent:,}, and {repeats:,.0f} counted as duplicates")
    row("calls to the judge", f"{len(llm.requests):,} received, {paid:,.0f} paid for")
    row("the budget", f"{options.calls:,} calls, where the sample asked for {options.sample_rate * stored:,.0f}")
    assert (answers, stored, different, repeats) == (*[fleet.acknowledged] * 3, fleet.resent)
    assert len(llm.requests) <= paid <= options.calls
    assert not [replica.log for replica in fleet.replicas if "Traceback" in replica.log]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicas", type=int, default=8)
    parser.add_argument("--delay", type=float, default=1, help="milliseconds that are added to each round trip")
    parser.add_argument("--rate", type=int, default=400, help="traces a second, for the whole fleet")
    parser.add_argument("--seconds", type=float, default=20, help="at that rate")
    parser.add_argument("--flood", type=int, default=25_600, help="traces that are then sent as fast as they are taken")
    parser.add_argument("--sample-rate", type=float, default=0.025)
    parser.add_argument("--calls", type=int, default=800, help="that the judge's budget allows in an hour")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    sys.setswitchinterval(0.0002)  # the proxy shares this process with the senders and the judge
    with ExitStack() as stack:
        stack.callback((database := PostgresServer(durable=True)).remove)
        url, folder = database.new_database(), Path(stack.enter_context(tempfile.TemporaryDirectory()))
        proxy = stack.enter_context(PostgresProxy(url, options.delay / 1000))
        llm = stack.enter_context(ScriptedLLM(judge))
        settings = {
            "database_url": proxy.url,
            "ingest__settle_seconds": 2,  # the least with which batches are as far apart as by default
            "mapping__slice_by": SLICES,
            "judge__model": "m",
            "judge__base_url": llm.url,
            "judge__sample_rate": options.sample_rate,
            "judge__min_per_day": 0,
            "judge__max_calls_per_hour": options.calls,
            "judge__max_tokens_per_day": 10**12,
        }
        replicas = [Server(folder / str(number), **settings).launch() for number in range(options.replicas)]
        for replica in replicas:
            stack.callback(replica.kill)
        until(lambda: all(replica.is_up() for replica in replicas), 120)
        print(f"{options.replicas} replicas, {options.delay:g} ms added to each round trip, {os.cpu_count()} CPUs")
        run(Fleet(replicas, proxy), llm, url, options)


if __name__ == "__main__":
    main()
