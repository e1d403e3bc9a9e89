"""Accuracy on captured traces, and CPU time from OTLP bytes to interactions.

python -m tests.bench.reading [FOLDER]
"""

import gc
import json
import sys
import time
from collections import defaultdict
from pathlib import Path

from sidecar.config.mapping import MappingSettings
from sidecar.read.traces import TraceReader
from tests.support import captures
from tests.support.spans import as_json, as_protobuf, asks_for, chat, request, span, tool, wire

READER = TraceReader(MappingSettings())


def read_all(requests):
    traces = captures.traces(requests)
    return {key: reading.interactions for key, reading in zip(traces, READER.read_all(traces), strict=True)}


def microseconds(requests, seconds=1.0):
    """The quickest of the runs that fit in the time, since other work can only add to one."""
    best, deadline = float("inf"), time.process_time() + seconds
    while (start := time.process_time()) < deadline or best == float("inf"):
        read_all(requests)
        best = min(best, time.process_time() - start)
    return best * 1e6


def words(length):
    return ("the reading room opens at ten " * (length // 30 + 1))[:length]


def rag(document_length=500):
    documents = [f"{number} {words(document_length - 2)}" for number in range(3)]
    found = json.dumps([{"id": str(number), "content": text} for number, text in enumerate(documents)])
    usage = {"gen_ai.usage.input_tokens": 500, "gen_ai.usage.output_tokens": 200, "gen_ai.response.id": "r"}
    return [
        request(),
        span(2, 1, 1, 2, {"gen_ai.operation.name": "embeddings", "gen_ai.request.model": "small"}),
        span(3, 1, 2, 3, {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": found}),
        span(4, 1, 3, 4, chat(words(300), words(900), "\n".join(documents)) | usage),
    ]


def agent(size):
    spans = [request(end=size + 2)]
    for number in range(2, size, 2):
        spans.append(span(number, 1, number, number + 1, chat("Find it.", asks_for("find", f"c{number}", page=number))))
        spans.append(span(number + 1, 1, number + 1, number + 2, tool("find", f"c{number}")))
    return [*spans, span(size, 1, size, size + 1, chat("Find it.", "It is on shelf four."))]


def session(size):
    return [
        span(number, 1, number, number + 1, chat(f"Question {number}?", f"Answer {number}."))
        for number in range(2, size + 2)
    ]


def main(folder):
    gc.freeze()
    gc.set_threshold(20_000)  # as in the server
    right = total = 0
    cost = defaultdict(lambda: [0.0, 0, 0])
    for scenario in captures.scenarios(folder):
        requests = captures.bodies(scenario)
        found = read_all(requests)
        wanted = captures.expected(scenario)["interactions"]
        for want in wanted:
            got = found.get(want["trace_id"], ())
            total += 1
            right += len(got) == 1 and not captures.wrong_fields(got[0], want)
        measured = microseconds(requests, 0.02), sum(len(body) for body, *_ in requests), len(wanted)
        cost[scenario.parent.name] = [a + b for a, b in zip(cost[scenario.parent.name], measured, strict=True)]
    for producer, (spent, size, count) in cost.items():
        print(f"{producer:36} {spent / count:7.0f} µs a request {spent / size * 1000:6.1f} µs a kB")
    print(f"{right} of {total} interactions right\n")

    jobs = {
        "four-span trace, in a batch of 100": (rag(), 100),
        "four-span trace, alone": (rag(), 1),
        "1 MB of context": (rag(333_333), 1),
        "agent of 500 spans": (agent(500), 1),
        "agent of 5,000 spans": (agent(5000), 1),
        "500 turns in one trace": (session(500), 1),
        "5,000 turns in one trace": (session(5000), 1),
    }
    for name, (spans, count) in jobs.items():
        records = [wire(one, f"{number + 1:032x}") for number in range(count) for one in spans]
        binary = microseconds([(as_protobuf(records), "traces", False)]) / count
        text = microseconds([(as_json(records), "traces", True)]) / count
        print(f"{name:36} {binary:9,.0f} µs in protobuf {text:9,.0f} µs in JSON")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else captures.FOLDER)
