"""Where the CPU for a four-span trace goes: each stage by itself, in one process."""

import argparse
import gc
import tempfile
import time
from collections import Counter
from pathlib import Path

from sidecar.checks.checker import Checker
from sidecar.config import Settings
from sidecar.masking.masker import Masker
from sidecar.read.traces import TraceReader
from sidecar.receive.otlp import decode
from sidecar.store import interactions, word_index
from sidecar.store.sqlite import Sqlite
from tests.bench.bodies import agent_trace, batch
from tests.bench.corpus import NO_REPEATS, SLICES, Corpus
from tests.bench.rig import row

TRACES = 20_480


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-repeats", dest="repeats", action="store_false", help=NO_REPEATS)
    corpus = Corpus(1, repeats=parser.parse_args().repeats)
    settings, spent = Settings(mapping={"slice_by": SLICES}), Counter()
    reader, checker, masker = TraceReader(settings.mapping), Checker(settings.checks), Masker(settings.masking)

    def store(checked):
        with db.write() as tx:
            interactions.add(tx, checked, 0.0)

    def index_words(_):
        with db.write() as tx:
            word_index.put(tx, word_index.work_out(tx, TRACES))

    stages = {
        "decode": lambda body: decode(body.data, "traces", False).traces,
        "read": lambda traces: [reading.interactions[0] for reading in reader.read_all(traces)],
        "checks and risk": lambda found: checker.prepare(found) or list(map(checker.run, found)),
        "mask": lambda checked: list(map(masker.mask, checked)),
        "compress and store": store,
        "word index": index_words,
    }
    bodies = batch(agent_trace(corpus) for _ in range(TRACES))
    gc.freeze()
    with tempfile.TemporaryDirectory() as folder:
        db = Sqlite(Path(folder) / "sidecar.db", "bench")
        for value in bodies:
            for name, stage in stages.items():
                start = time.process_time()
                value = stage(value)
                spent[name] += time.process_time() - start
    for name, seconds in spent.items():
        row(name, f"{seconds / TRACES * 1e6:.0f} µs")


if __name__ == "__main__":
    main()
