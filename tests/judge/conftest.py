import time

import pytest

from sidecar.config.judge import JudgeSettings
from sidecar.judge.judge import Judge
from sidecar.sampling.judging import Judging
from sidecar.store import counters, interactions
from sidecar.store.labels import Labels
from tests.support.llm import ScriptedLLM
from tests.support.programs import until


@pytest.fixture
def llm():
    with ScriptedLLM() as server:
        yield server


@pytest.fixture
def judge(llm):
    return lambda **settings: Judge(JudgeSettings(**{"model": "judge", "base_url": llm.url} | settings))


class Rig:
    """The part on a real store, fed as the pipeline feeds it."""

    def __init__(self, db, **settings):
        self.db = db
        self.judged = []
        self.part = Judging(db, JudgeSettings(**settings), Labels(), lambda tx, judged, now: self.judged.append(judged))

    def start(self):
        self.part.start()
        return self

    def feed(self, *batch, now=None):
        now = now or time.time()
        with self.db.write() as tx:
            stored = interactions.add(tx, batch, now)
            self.part.on_checked(tx, stored, now)
        return stored

    def wait(self, ended):
        until(lambda: len(self.judged) >= ended)
        with self.db.write():  # the hook is called before the commit
            return self.judged

    def count(self, name, *labels):
        with self.db.read() as tx:
            return sum(s.value for s in counters.totals(tx) if s.name == name and set(labels) <= set(s.labels))

    def gauge(self, name, *labels, now=None):
        with self.db.read() as tx:
            figures = {(s.name, s.labels): s.value for s in self.part.figures(tx, now or time.time())}
        return figures.get((name, labels))

    def status(self):
        with self.db.read() as tx:
            return "\n".join(f"{n.level}: {n.text} {n.fix}" for n in self.part.notices(tx, time.time()))


@pytest.fixture
def rig(llm):
    rigs = []

    def make(db, **settings):
        rigs.append(Rig(db, **{"model": "judge", "base_url": llm.url, "sample_rate": 1} | settings))
        return rigs[-1]

    yield make
    for each in rigs:
        each.part.stop()
