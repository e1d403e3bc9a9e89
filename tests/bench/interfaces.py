"""Times every page, route and command of a real sidecar, on a small store and on a full one.

Each line has the wall time and the CPU time. A request's CPU is the sidecar's, and a command adds its own.
A GET is made three times, and its line has the best of them, and then the wall time of the first.
"""

import argparse
import csv
import io
import json
import multiprocessing
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import typer
from fastapi.routing import iter_route_contexts

from sidecar.cli.main import app
from sidecar.config import Settings
from sidecar.service.wiring import Sidecar
from sidecar.store.folder import DataFolder
from sidecar.web.access import Access
from sidecar.web.site import Site
from tests.bench.bodies import agent_trace, batch, stamp
from tests.bench.calls import CLIENT_COMMANDS, FILE_COMMANDS, REQUESTS, STORE_COMMANDS
from tests.bench.corpus import SLICES, Corpus
from tests.bench.rig import cpu_seconds, mebibytes, paced, post
from tests.bench.stores import fill_store
from tests.support.llm import ScriptedLLM
from tests.support.postgres import PostgresServer
from tests.support.programs import free_port, until
from tests.support.server import SIDECAR, Server, environment

TRACES_A_REQUEST = 32
# A small parent, since a child's peak memory starts at that of the process that it forked from.
MEASURED = """
import resource, subprocess, sys
code = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(code == 2)
"""


def left_out(folder):
    """The product's routes and commands that `calls` does not have. `speed` times the intake of traces."""

    def commands(group):
        for name, command in group.commands.items():
            yield from (f"{name} {inner}" for inner in commands(command)) if hasattr(command, "commands") else [name]

    def shape(method, path):
        return f"{method} {re.sub('{.*?}', '{}', path.partition('?')[0])}"

    sidecar = Sidecar(Settings(), DataFolder(folder))
    routes = iter_route_contexts(Site(sidecar, Access(None, None)).api.routes)
    sidecar.db.close()
    missing = {shape(method, route.path) for route in routes for method in route.methods}
    missing -= {shape(call.method, call.address) for call in REQUESTS}
    lines = [f"{line} " for line in (*CLIENT_COMMANDS, *STORE_COMMANDS, *FILE_COMMANDS)]
    names = commands(typer.main.get_command(app))
    return sorted(missing) + [name for name in names if not any(line.startswith(f"{name} ") for line in lines)]


def script(request):
    llm_is_user = "persona" in request.case
    return {"reason": "", "state": "goal_met", "message": ""} if llm_is_user else request.verdict()


def rows(corpus, count, name):
    for number in range(count):
        question, documents, answer = corpus.sample()
        texts = {"input": f"{question} ({name} {number})", "output": f"{answer} ({number})", "contexts": documents}
        yield {"id": f"{name}-{number}", "service": "shop", "label": "good" if number % 5 else "bad", **texts}


def as_jsonl(found):
    return "".join(json.dumps(row) + "\n" for row in found)


def as_csv(found):
    found, text = list(found), io.StringIO()
    writer = csv.DictWriter(text, found[0])
    writer.writeheader()
    writer.writerows({name: v if isinstance(v, str) else json.dumps(v) for name, v in row.items()} for row in found)
    return text.getvalue()


class Blanks:
    """What the calls need to know of a store. Finding it out is not timed."""

    name = "base.css"
    golden_id, other_golden_id = "case-1", "case-2"

    def __init__(self, server, corpus, cases):
        self._server, self._corpus = server, corpus
        self.imported = [f"case-{number}" for number in range(cases)]
        self.cases = as_jsonl(rows(corpus, cases, "more"))
        (server.folder / "more-cases.jsonl").write_text(self.cases)
        found = self._get("/api/answers?service=shop&flagged=0&verdict=none&limit=1000")["answers"]
        first, second, *rest = (one for one in found if not one["case"])
        self.trace_id, self.span_id, self.other_trace_id = first["trace_id"], first["span_id"], second["trace_id"]
        self.conversation = rest[-1]["conversation_id"]
        self.to_export = [one["id"] for one in found]
        self.to_review, self.to_label = ([one["id"] for one in rest[half::2]] for half in (0, 1))
        self.case_id = self._get("/api/cases?label=bad")["cases"][0]["case_id"]
        self.id_ = self.incident_id = self._get("/api/incidents")[0]["id"]

    def _get(self, address):
        return self._server.http.get(address).raise_for_status().json()

    def _filled_sheet(self, reviewer):
        text = self._server.http.post("/api/reviews/export", json={"reviewer": reviewer, "count": 200}).content
        return as_csv(row | {"verdict": "good"} for row in csv.DictReader(io.StringIO(text.decode("utf-8-sig"))))

    @cached_property
    def sheet(self):
        return self._filled_sheet("dana")

    @cached_property
    def sheet_file(self):
        (self._server.folder / "filled.csv").write_text(self._filled_sheet("eli"))
        return "filled.csv"

    @cached_property
    def last_batch(self):
        return self._get("/api/golden/batches")[0]["id"]

    def fill(self, value):
        if isinstance(value, dict):
            return {name: self.fill(item) for name, item in value.items()}
        if not isinstance(value, str):
            return value
        whole = re.fullmatch(r"{(\w+)}", value)
        return getattr(self, whole[1]) if whole else re.sub(r"{(\w+)}", lambda at: str(getattr(self, at[1])), value)


class Stopwatch:
    def __init__(self, folder, settings, only):
        self.folder, self.settings, self.only = folder, settings, only
        self.server = self.database = None
        self.mebibytes, self.has_traffic = 0, False
        self.acknowledged = []  # the seconds that each request with traces took

    def _cpu(self):
        """The process's own clock, since `cpu_seconds` counts in hundredths of a second."""
        own = time.clock_gettime(~self.server.process.pid << 3 | 2) if self.server else 0
        return own + (cpu_seconds(self.database) if self.database else 0)

    def _timed(self, action):
        began, used = time.perf_counter(), self._cpu()
        result = action()
        return time.perf_counter() - began, self._cpu() - used, result

    def tell(self, name, wall, cpu, more=""):
        if self.server and (now := mebibytes(self.server)) > self.mebibytes + 10:
            more, self.mebibytes = f"{more}; the sidecar has grown to {now:.0f} MiB", now
        if self.acknowledged:
            more += f"; slowest acknowledgement {max(self.acknowledged) * 1000:,.0f}"
            self.acknowledged.clear()
        print(f"  {name[:84]:<84}{wall * 1000:>8,.0f} ms{cpu * 1000:>8,.0f} ms CPU  {more.lstrip('; ')}", flush=True)

    def request(self, call, blanks):
        if not re.search(self.only, name := f"{call.method} {call.address}"):
            return
        address, is_file = blanks.fill(call.address), isinstance(call.body, str)
        body = {"content": getattr(blanks, call.body)} if is_file else {"json": blanks.fill(call.body)}

        def send(address=address):
            reply = self.server.http.request(call.method, address, timeout=600, **body)
            healed = self.has_traffic and address.endswith("/accept")  # healthy traffic ends the incident
            assert reply.is_success or healed, f"{name}: {reply.status_code} {reply.text[:300]}"
            return reply

        def search():
            """A whole page, for which a client may have to ask several times."""
            found, cursor = 0, ""
            while cursor is not None and found < 50:
                page = send(f"{address}&cursor={cursor}").json()
                found, cursor = found + len(page["answers"]), page["next"]

        runs = [self._timed(search if address.startswith("/api/answers?") else send)]
        while call.method == "GET" and len(runs) < 3 and runs[0][1] < 2:
            runs.append(self._timed(search if address.startswith("/api/answers?") else send))
        for field in call.keeps:
            setattr(blanks, field, runs[0][2].json()[field])
        walls, cpus, _ = zip(*runs, strict=True)
        self.tell(name, min(walls), min(cpus), f"first {walls[0] * 1000:,.0f}" * (len(runs) > 1))

    def command(self, line, fill=str, **settings):
        if re.search(self.only, name := f"sidecar {line}"):
            run = [sys.executable, "-c", MEASURED, SIDECAR, *shlex.split(fill(line))]
            how = {"cwd": self.folder, "env": environment(**self.settings | settings), "text": True}
            wall, cpu, done = self._timed(lambda: subprocess.run(run, capture_output=True, **how))
            assert done.returncode == 0 and "Traceback" not in done.stderr, f"{name}: {done.stderr}"
            own, peak = map(float, done.stdout.split())
            self.tell(name, wall, cpu + own, f"{peak:.0f} MiB")

    @contextmanager
    def traffic(self, corpus, rate):
        def send():
            for number in paced(rate / TRACES_A_REQUEST, 3600):
                if finished.is_set():
                    return
                [body], began = stamp([bodies[number % len(bodies)]]), time.perf_counter()
                post(self.server.http, body)
                self.acknowledged.append(time.perf_counter() - began)

        bodies = batch((agent_trace(corpus) for _ in range(rate)), 4 * TRACES_A_REQUEST)
        finished, self.has_traffic = threading.Event(), rate > 0
        (sender := threading.Thread(target=send)).start()
        try:
            yield
        finally:
            finished.set()
            sender.join()


def build(folder, settings, corpus, answers):
    """Four weeks of use, an import of a golden case for every 100 answers, and a calibration."""
    draft = folder.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    judge = {"model": settings["judge__model"], "base_url": settings["judge__base_url"]}
    # A data folder is locked until its process ends.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(fill_store, draft / "data", judge, corpus, answers).result()
    server = Server(draft, **settings).start()
    try:
        cases = as_jsonl(rows(corpus, answers // 100, "case"))
        server.http.post("/api/golden/import", content=cases, timeout=600).raise_for_status()
        server.cli("calibrate")
        until(lambda: server.http.get("/api/calibration").json()["report"])
    finally:
        server.stop()
    draft.rename(folder)


def time_store(name, answers, settings, corpus, options):
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=options.keep)))
        if not (kept := Path(options.keep or scratch) / f"{name}-{answers}").exists():
            build(kept, settings, corpus, answers)
        shutil.copytree(kept / "data", scratch / "data")
        watch = Stopwatch(scratch, settings, options.only)
        _, backup, move = (f"{line} --data-dir data" for line in STORE_COMMANDS)
        watch.command(backup)
        (scratch / "backup.db").unlink(missing_ok=True)
        if options.postgres:
            stack.callback((postgres := PostgresServer()).remove)
            settings = settings | {"database_url": postgres.new_database()}
            watch.database = int((postgres.folder / "data" / "postmaster.pid").read_text().split()[0])
            Stopwatch(scratch, settings, "").command(move)
        began = time.perf_counter()
        watch.server = server = Server(scratch, **settings).start()
        stack.callback(server.kill)
        watch.tell("sidecar serve", time.perf_counter() - began, cpu_seconds(server.process.pid))
        blanks = Blanks(server, corpus, answers // 100)
        with watch.traffic(corpus, options.rate):
            for call in REQUESTS:
                watch.request(call, blanks)
            for line in CLIENT_COMMANDS:
                watch.command(line, blanks.fill, url=server.url)
        print(f"  The sidecar now has {mebibytes(server):.0f} MiB.")
        assert "Traceback" not in server.log, server.log


def time_files(settings, corpus, options):
    with tempfile.TemporaryDirectory() as folder:
        watch = Stopwatch(Path(folder), settings, options.only)
        (watch.folder / "app.py").write_text("def answer(question, history=()):\n    return 'It ships on Monday.'\n")
        for line in FILE_COMMANDS:
            for count, ending in re.findall(r"(\d+)\.(jsonl|csv)", line):
                if (
                    re.search(options.only, f"sidecar {line}")
                    and not (file := Path(folder, f"{count}.{ending}")).exists()
                ):
                    file.write_text((as_csv if ending == "csv" else as_jsonl)(rows(corpus, int(count), "row")))
            watch.command(line, server__grpc_port=0)


def judge_port(keep):
    """A judge at another address is another judge, so kept stores keep its port."""
    if keep is None:
        return 0
    if not (file := Path(keep, "judge-port")).exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(str(free_port()))
    return int(file.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["small", "full", "files"], help="some of: small, full, files")
    parser.add_argument("--answers", type=int, default=1_000_000, help="that have come to the full store in 13 days")
    parser.add_argument("--keep", help="a folder that keeps the stores, so that a later run need not build them")
    parser.add_argument("--corpus", help="JSON Lines with input, output and contexts, in place of the built-in text")
    parser.add_argument("--rate", type=int, default=0, help="traces a second that come in meanwhile, and add their CPU")
    parser.add_argument("--postgres", action="store_true", help="move each store to PostgreSQL first, and add its CPU")
    parser.add_argument("--only", default="", help="a pattern for the calls to time; some need the calls before them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        assert not (missing := left_out(Path(folder))), f"tests/bench/calls.py lacks {missing}."
    corpus = Corpus(1, options.corpus)
    with ScriptedLLM(script, judge_port(options.keep)) as llm:
        settings = {"judge__model": "m", "judge__base_url": llm.url, "mapping__slice_by": SLICES}
        settings |= {"calibration__every_hours": 0, "judge__max_calls_per_hour": 10_000}
        for part in options.parts:
            print(part, flush=True)
            if part == "files":
                time_files(settings, corpus, options)
            else:
                time_store(part, {"small": 1000, "full": options.answers}[part], settings, corpus, options)


if __name__ == "__main__":
    main()
