"""Reviewing on a real store, with a clock that the test moves."""

from random import Random

from sidecar.config import Settings
from sidecar.masking.masker import Masker
from sidecar.model.golden import Label, Selection
from sidecar.model.interaction import Failure
from sidecar.model.review import CaseFilter
from sidecar.model.teaching import JudgeExample, KeptExample
from sidecar.model.verdict import Judged, Score, Verdict
from sidecar.review.rejudging import AuditRejudging
from sidecar.review.reviewing import Reviewing
from sidecar.sampling.judging import Judging
from sidecar.store import counters, golden, interactions, judge_examples, reviews
from sidecar.store.labels import Labels
from tests.support.records import checked

START = 1_800_000_000.0


def failing(check="refusal", risk=0.8, detail="declines", **fields):
    return checked(Failure(check, detail), risk=risk, **fields)


class Office:
    """With `llm`, a judge is named but never started: the test hands in its verdicts."""

    def __init__(self, db, llm=None, model="judge", seed=0, judge=None, **review):
        named = {"model": model, "base_url": llm.url} | (judge or {}) if llm else {}
        self.settings = settings = Settings(review=review, judge=named)
        self.db = db
        self.now = START
        self.judging = Judging(db, settings.judge, Labels())
        self.reviewing = Reviewing(db, settings, self.judging, Masker(settings.masking), Random(seed))
        self.rejudging = AuditRejudging(db, self.judging, self.reviewing.masker, settings.review.window_days)

    def do(self, method, *arguments, **options):
        """Call a method of `Reviewing` that takes a transaction, these arguments and the time."""
        self.now += 0.001
        with self.db.write() as tx:
            return getattr(self.reviewing, method)(tx, *arguments, self.now, **options)

    def send(self, *batch):
        with self.db.write() as tx:
            stored = interactions.add(tx, batch, self.now)
            self.reviewing.add_answers(tx, stored, self.now)
        return stored

    def verdict(self, score, **fields):
        scores = {"accuracy": Score(score, "Scripted.", "It", 0, 2, failed=score <= 2)}
        return Verdict(scores, score < 3.5, self.judging.judge.version, **fields)

    def judge(self, batch, score, weight=1.0):
        """`score` may be a whole result."""
        result = self.verdict(score) if isinstance(score, int) else score
        with self.db.write() as tx:
            for stored in batch:
                self.reviewing.add_verdict(tx, Judged(stored, result, weight), self.now)

    def teach(self, seen, bad=True):
        example = JudgeExample(seen.service, seen.key, "bad" if bad else "good", "It is wrong.", seen.output)
        with self.db.write() as tx:
            judge_examples.add(tx, KeptExample(example, "ana", self.now, step=1), seen)

    def next(self, reviewer="ana", **options):
        return self.do("next", reviewer, **options)

    def submit(self, case, bad, reviewer="ana", **details):
        return self.do("submit", case.case_id, reviewer, Label(bad, **details))

    def open(self, stored, reviewer="ana"):
        """As on the page of its trace."""
        with self.db.write() as tx:
            reviews.note_opened(tx, reviewer, [stored.checked.interaction], self.now)

    def work(self, reviewer="ana", limit=10_000, is_bad=lambda case: "wrong" in (case.output or "wrong")):
        """Review until the queue is empty, and give the cases in the order served."""
        served = []
        with self.db.write() as tx:
            while len(served) < limit and (case := self.reviewing.next(tx, reviewer, self.now)):
                self.now += 0.001
                self.reviewing.submit(tx, case.case_id, reviewer, Label(is_bad(case)), self.now)
                served.append(case)
        return served

    def listed(self, **wanted):
        return self.do("browse", CaseFilter(**wanted), limit=200).cases

    def stage(self, name):
        return next((stage for stage in self.do("trust", "shop").stages if stage.stage == name), None)

    def gauge(self, name, *labels):
        with self.db.read() as tx:
            return {(s.name, s.labels): s.value for s in self.reviewing.figures(tx, self.now)}.get((name, labels))

    def counter(self, name, *labels):
        with self.db.read() as tx:
            return {(s.name, s.labels): s.value for s in counters.totals(tx)}.get((name, labels), 0)

    def notices(self):
        with self.db.read() as tx:
            return [*self.reviewing.miss_rate_notices(tx, self.now), *self.reviewing.notices(tx, self.now)]

    def golden(self):
        with self.db.read() as tx:
            return golden.select(tx, Selection())
