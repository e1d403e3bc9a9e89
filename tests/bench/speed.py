"""CPU, latency, memory and disk of a real `sidecar serve`, with the default checks, masking and durability."""

import argparse
import http.client
import secrets
import shutil
import statistics
import threading
import time
from contextlib import closing

import grpc
from msgspec.structs import replace

from sidecar.store import interactions
from sidecar.store.sqlite import Sqlite
from tests.bench import peers
from tests.bench.bodies import CAPTURES, agent_trace, as_json, batch, from_capture, session, stamp, typical_capture
from tests.bench.corpus import NO_REPEATS, Corpus
from tests.bench.rig import cpu_of, cpu_seconds, mebibytes, paced, post, row, settle, sidecar, time_limit
from tests.support.llm import ScriptedLLM
from tests.support.load import kill_under_load
from tests.support.postgres import PostgresServer
from tests.support.programs import until

TRACES = 2560
PER_REQUEST = 128


def workload(options, traces=TRACES, spans_per_request=512, **shape):
    corpus = Corpus(options.seed, options.corpus, options.repeats)
    return batch((agent_trace(corpus, **shape) for _ in range(traces)), spans_per_request)


def repeated(bodies, times):
    return [body for _ in range(times) for body in stamp(bodies)]


def per_trace(server, bodies, traces, times, **how):
    """Microseconds, after one round to warm up."""
    cpu_of(server, stamp(bodies), traces, **how)
    if getattr(server, "warm", None) is not server.process:
        time.sleep(3)  # the jobs that test for drift load their libraries at their first work
        server.warm = server.process
    return cpu_of(server, repeated(bodies, times), traces * times, **how) / (traces * times) * 1e6


def cpu(options):
    """CPU for a trace of four spans, 512 spans a request"""
    bodies = workload(options)
    with sidecar() as server:
        ours = per_trace(server, bodies, TRACES, 10)
        flagged = server.metric("flagged_total") / server.metric("responses_total")
    row("sidecar", f"{ours:.0f} µs ({1e6 / ours:,.0f} traces a second; {flagged:.1%} flagged)")
    bare = peers.bare_decode(bodies * 5) / (TRACES * 5) * 1e6
    row("bare decode loop", f"{bare:.0f} µs (the sidecar takes {ours / bare:.1f} times that)")
    _beside_mlflow(options, bodies, ours)
    if shutil.which("psql"):
        database = PostgresServer(durable=True)
        try:
            pid = int((database.folder / "data" / "postmaster.pid").read_text().split()[0])
            with sidecar(database_url=database.new_database()) as server:
                shared = per_trace(server, bodies, TRACES, 10, also=[pid])
        finally:
            database.remove()
        row("sidecar and PostgreSQL together", f"{shared:.0f} µs ({shared / ours:.2f} times SQLite)")


def _beside_mlflow(options, bodies, ours):
    """It is measured once in a run, on a new store."""
    if options.mlflow:
        if "theirs" not in options:
            options.theirs = peers.mlflow(options.mlflow, stamp(bodies)[:2], stamp(bodies)) / TRACES * 1e6
        row("MLflow", f"{options.theirs:.0f} µs ({options.theirs / ours:.1f} times the sidecar)")


def million(options):
    """CPU for a trace, with a million answers in the store"""
    bodies = workload(options)
    with sidecar(retention__max_mb=16384) as server:
        cpu_of(server, stamp(bodies), TRACES)
        server.stop()
        # Copies under new trace ids, since sending them all would take several minutes.
        with closing(Sqlite(server.data / "sidecar.db", "bench")) as db:
            with db.read() as tx:
                held = [stored.checked for stored in interactions.get(tx, range(1, TRACES + 1))] * 10
            for _ in range(1_000_000 // len(held)):
                copies = [replace(c, interaction=replace(c.interaction, trace_id=secrets.token_hex(16))) for c in held]
                with db.write() as tx:
                    interactions.add(tx, copies, time.time())
        ours = per_trace(server.start(), bodies, TRACES, 10)
    row("sidecar", f"{ours:.0f} µs")
    _beside_mlflow(options, bodies, ours)


def paths(options):
    """CPU for a kilobyte on the wire, by transport and by instrumentation"""
    bodies, per_kb = workload(options, 1280), {}
    quick = {"ingest__settle_seconds": 0.2, "ingest__max_wait_seconds": 1}

    def measure(name, server, some, traces, times, **how):
        micros = per_trace(server, some, traces, times, **how)
        per_kb[name] = micros * traces / sum(len(body.data) for body in some) * 1000
        row(name, f"{per_kb[name]:5.1f} µs a kB; {micros:.0f} µs a trace")

    with sidecar(**quick) as server, grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}") as channel:
        export = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        measure("OTLP/HTTP, protobuf", server, bodies, 1280, 6)
        measure("OTLP/HTTP, JSON", server, [as_json(body) for body in bodies], 1280, 6)
        measure("OTLP/gRPC", server, bodies, 1280, 6, send=lambda body: export(body.data))
        for folder in sorted(path for path in CAPTURES.iterdir() if path.is_dir()):
            if scenario := typical_capture(folder):
                measure(folder.name, server, from_capture(scenario, Corpus(options.seed), 64), 64, 10)
    dearest = max(per_kb, key=per_kb.get)
    row(f"the dearest for a kB, {dearest}", f"{per_kb[dearest] / per_kb['OTLP/HTTP, protobuf']:.2f} times the first")


def latency(options):
    """Acknowledging 512 spans at half of full load"""
    bodies = workload(options)
    with sidecar() as server:
        rate = 1e6 / per_trace(server, bodies, TRACES, 4) / 2
    with sidecar(ingest__settle_seconds=10) as server:
        waits = []
        for number in paced(rate / PER_REQUEST, 60):
            [body] = stamp([bodies[number % len(bodies)]])
            start = time.perf_counter()
            post(server.http, body)
            waits.append((time.perf_counter() - start) * 1000)
    cuts = statistics.quantiles(waits, n=100)
    row(f"at {rate:,.0f} traces a second", f"median {cuts[49]:.0f} ms, 99th percentile {cuts[98]:.0f} ms")


def idle(options):
    """Start and idle"""
    with ScriptedLLM() as llm:
        for name, settings in (("no judge", {}), ("a judge named", {"judge__model": "m", "judge__base_url": llm.url})):
            with sidecar(**settings) as server:
                starts = []
                for _ in range(5):
                    server.stop()
                    start = time.perf_counter()
                    server.start()
                    starts.append(time.perf_counter() - start)
                time.sleep(5)
                before = cpu_seconds(server.process.pid)
                time.sleep(30)
                share = (cpu_seconds(server.process.pid) - before) / 30
                row(name, f"ready in {statistics.median(starts):.2f} s, {mebibytes(server):.0f} MiB, {share:.2%} CPU")


def sustained(options):
    """1,000 traces a second, with a judge, while retention prunes"""
    bodies = workload(options)
    with ScriptedLLM() as llm:
        judge = {"judge__model": "m", "judge__base_url": llm.url}
        with sidecar(ingest__settle_seconds=10, retention__max_mb=50, **judge) as server:
            memory, slowest = [], 0
            for number in paced(1000 / PER_REQUEST, options.minutes * 60):
                start = time.perf_counter()
                post(server.http, *stamp([bodies[number % len(bodies)]]))
                slowest = max(slowest, time.perf_counter() - start)
                memory.append(mebibytes(server))
            settle(server, len(memory) * PER_REQUEST)
    fifths = (max(memory[len(memory) * n // 5 : len(memory) * (n + 1) // 5]) for n in range(5))
    row(f"memory in each fifth of {options.minutes:g} minutes", ", ".join(f"{peak:.0f}" for peak in fifths) + " MiB")
    row("slowest acknowledgement", f"{slowest * 1000:.0f} ms")


def disk(options):
    """Disk"""
    with sidecar() as server:
        cpu_of(server, repeated(workload(options), 20), TRACES * 20)
        start = time.perf_counter()
        server.stop()
        row("SIGTERM to exit", f"{time.perf_counter() - start:.2f} s")
        size = sum(path.stat().st_size for path in server.data.rglob("*") if path.is_file())
    row("for a retained trace, all files", f"{size / (TRACES * 20) / 1000:.2f} kB")


def shapes(options):
    """Other shapes, at their usual size and at ten times that: CPU for a trace"""

    def pair(name, figures):
        row(name, f"{figures[0]:,.0f} µs, then {figures[1]:,.0f} µs ({figures[1] / figures[0]:.1f} times)")

    with sidecar() as server:
        single = [workload(options, traces, 1) for traces in (200, 2000)]
        pair("one span a request: 200 traces, 2,000", [per_trace(server, b, len(b) // 4, 2) for b in single])
        row("one span a request, from 32 senders", f"{_crowd(server, single[0], 32, 200):,.0f} µs")
        small = workload(options, spans_per_request=8)
        pair("8 spans a request: 100 senders, 1,000", [_crowd(server, small, senders) for senders in (100, 1000)])
        contexts = [workload(options, 20, 20, document=size // 3) for size in (100_000, 1_000_000)]
        pair("contexts of 100 kB, 1 MB", [per_trace(server, bodies, 20, 10) for bodies in contexts])
        agents = [workload(options, 10, tools=spans - 3) for spans in (500, 5000)]
        pair("agents of 500 spans, 5,000", [per_trace(server, bodies, 10, 10) for bodies in agents])
        corpus = Corpus(options.seed, options.corpus)
        chats = [batch([session(corpus, turns)]) for turns in (500, 5000)]
        pair("500 turns in a trace, 5,000", [per_trace(server, bodies, 1, 3) for bodies in chats])
    figures = []
    for seconds in (5, 50):
        slow = ScriptedLLM(lambda request, seconds=seconds: time.sleep(seconds) or request.verdict())
        with slow, sidecar(judge__model="m", judge__base_url=slow.url) as server:
            cpu_of(server, workload(options, 128), 128)
            until(slow.requests.copy)
            figures.append(per_trace(server, workload(options), TRACES, 10))
    pair("a judge that takes 5 s a call, 50 s", figures)


def _crowd(server, bodies, senders, traces=TRACES):
    own = threading.local()

    def send(body):
        if not hasattr(own, "connection"):
            own.connection = http.client.HTTPConnection("127.0.0.1", server.port)
        own.connection.request("POST", "/v1/traces", body.data, {"Content-Type": "application/x-protobuf"})
        response = own.connection.getresponse()
        assert (response.read(), response.status) == (b"", 200)

    return per_trace(server, bodies, traces, 4, send=send, senders=senders)


def kills(options):
    """SIGKILL at random moments under load, with the sender retrying"""
    with sidecar(ingest__settle_seconds=0.1) as server:
        sent, counted = kill_under_load(server, 50, options.seed)
    row("50 kills", f"{len(sent):,} traces acknowledged, {counted:,.0f} counted")
    assert counted == len(sent)


def main():
    every = (cpu, million, paths, latency, idle, sustained, disk, shapes, kills)
    sections = {section.__name__: section for section in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"some of: {', '.join(sections)}")
    parser.add_argument("--mlflow", help="the mlflow program, in a venv of its own")
    parser.add_argument("--corpus", help="JSON Lines with input, output and contexts, in place of the built-in text")
    parser.add_argument("--no-repeats", dest="repeats", action="store_false", help=NO_REPEATS)
    parser.add_argument("--minutes", type=float, default=1.5, help="of sustained load")
    parser.add_argument("--limit", type=float, default=10, help="the minutes after which a section fails")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    for name in options.only or sections:
        print(sections[name].__doc__, flush=True)
        start = time.monotonic()
        with time_limit(options.limit):
            sections[name](options)
        row("this section took", f"{time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()
