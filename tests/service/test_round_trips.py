"""A fleet's writers take turns, so each round trip of a writing transaction holds up every replica."""

import random
import time
from contextlib import ExitStack, closing

import pytest

from sidecar.config import Settings
from sidecar.model.interaction import Failure
from sidecar.sampling.worker import JudgeWorker
from sidecar.service.wiring import Sidecar
from sidecar.store.folder import DataFolder
from tests.support.llm import ScriptedLLM
from tests.support.programs import until
from tests.support.proxy import PostgresProxy
from tests.support.records import checked


class Fleet:
    """Two replicas in turn, so that each finds the drift tests written by the other."""

    def __init__(self, proxy, replicas):
        self.proxy, self.replicas, self.rng = proxy, replicas, random.Random(1)
        self.now = time.time()  # it stands still for the batches, which read a few records again every few seconds

    def writes(self, work):
        self.replicas.reverse()
        self.proxy.transactions.clear()
        work(*self.replicas[0])
        return [one for one in self.proxy.transactions if one.kind != "read"]

    def answer(self, text, *failures):
        return checked(*failures, output=text, attributes={"tenant": f"t{self.rng.randrange(3)}", "plan": "free"})

    def store(self, *batch):
        def work(sidecar, _):
            with sidecar.db.write() as tx:
                sidecar.stages.read_ahead(tx, batch, self.now)
                sidecar.stages.take_answers(tx, batch, {}, self.now)

        [transaction] = self.writes(work)
        return transaction

    def judge(self, text):
        def work(_, worker):
            until(lambda: not worker._running)
            worker.step(time.time())
            until(lambda: any(one.kind == "verdict" for one in self.proxy.transactions))

        self.store(self.answer(text))
        self.replicas.reverse()
        return self.writes(work)

    def cases(self):
        with self.replicas[0][0].db.read() as tx:
            return [alike for (alike,) in tx.all("SELECT alike FROM cases ORDER BY opened_at")]


@pytest.fixture
def fleet(postgres, tmp_path):
    def script(request):
        return request.verdict(5, relevance=2 if request.case["answer"].startswith("Sorry") else 5)

    with ExitStack() as stack:
        llm, proxy = (
            stack.enter_context(ScriptedLLM(script)),
            stack.enter_context(PostgresProxy(postgres.new_database())),
        )
        judge = {"model": "judge", "base_url": llm.url, "sample_rate": 1, "max_tokens_per_day": 10**10}
        settings = Settings(database_url=proxy.url, judge=judge, mapping={"slice_by": ["tenant", "plan"]})
        replicas = []
        for name in "ab":
            sidecar = Sidecar(settings, DataFolder(tmp_path / name))
            stack.enter_context(closing(sidecar.db))
            worker = JudgeWorker(
                sidecar.db, sidecar.judging.judge, sidecar.stages.take_verdict, sidecar.judging.work_waits
            )
            stack.callback(worker.stop)
            replicas.append((sidecar, worker))
        yield Fleet(proxy, replicas)


def test_a_verdict_takes_at_most_ten_from_its_claim_to_its_commit(fleet):
    for _ in range(4):  # the first ones start the drift tests and name the labels
        fleet.judge("It arrives on Tuesday.")
    for text, cases in [
        ("It arrives on Tuesday.", []),
        ("Sorry, the weather is lovely today.", [1]),  # queued for review
        ("Sorry, the weather is lovely today.", [2]),  # the same failure again
        ("Sorry, the weather is very lovely today.", [3]),  # and in other words
        ("Sorry, I know nothing about parcels.", [3, 1]),
    ]:
        transactions = fleet.judge(text)
        assert ([one.kind for one in transactions], fleet.cases()) == (["claim", "payment", "verdict"], cases)
        assert sum(len(one.trips) for one in transactions) <= 10, "\n\n".join(map(str, transactions))


def test_a_batch_takes_a_few_however_large_it_is(fleet):
    refusal = Failure("refusal", "It refuses.", True)
    for _ in range(2):
        fleet.store(*(fleet.answer("Hello.", refusal) for _ in range(20)))
    for size in (1, 250):
        transaction = fleet.store(*(fleet.answer("It arrives on Tuesday.") for _ in range(size)))
        assert len(transaction.trips) <= 3, str(transaction)
    transaction = fleet.store(*(fleet.answer("Hello.", refusal) for _ in range(250)))
    assert len(transaction.trips) <= 5, str(transaction)
