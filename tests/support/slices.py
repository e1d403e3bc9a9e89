"""Traffic on a chosen clock, counted by slice in a real store."""

from sidecar.config import Settings
from sidecar.explore.questions import SliceQuestions
from sidecar.explore.tallies import SliceTallies
from sidecar.model.interaction import Failure, Stored
from sidecar.model.times import DAY
from sidecar.model.verdict import Score, Verdict
from sidecar.sampling import records
from sidecar.store import tallies
from sidecar.store.labels import Labels
from tests.support.answers import MASKER
from tests.support.records import checked

MIDNIGHT = 20_000 * DAY
REFUSED = Failure("refusal", "It refuses.")


def answer(flagged=False, tenant=None, **fields):
    return checked(*[REFUSED] * flagged, attributes=tenant and {"tenant": tenant}, **fields)


class Counted:
    def __init__(self, db, judged=True, slice_by=("tenant",), **settings):
        self.db, self.now = db, MIDNIGHT
        self.tallies = SliceTallies(db, Settings(mapping={"slice_by": slice_by}, **settings))
        self.questions = SliceQuestions(self.tallies, MASKER, judged)
        self.use_judge("j1")

    def use_judge(self, version):
        self.version = version
        with self.db.write() as tx:
            Labels().cap(tx, "service", "shop")
            records.save(tx, records.JudgeState(version))

    def add(self, answers, at, scores=(), weight=1.0):
        """The first answers get a verdict each, with these scores for accuracy."""
        self.now = max(self.now, at + 1)
        batch = [Stored(0, at, one) for one in answers]
        with self.db.write() as tx:
            tallies.add_answers(tx, batch, at)
            for stored, score in zip(batch, scores, strict=False):
                tallies.add_verdict(tx, stored, Verdict({"accuracy": Score(score)}, False, self.version), weight, at)
        return batch

    def fold(self):
        while True:
            self.tallies.fold(self.now + DAY)
            with self.db.read() as tx:
                if not tallies.backlog(tx):
                    return

    def _ask(self, question, query):
        named = {name.replace("__", ".").strip("_"): str(value) for name, value in query.items()}
        with self.db.read() as tx:
            return question(tx, named, self.now)

    def table(self, by, **query):
        return self._ask(self.questions.table, {"by": by, **query})

    def rows(self, by, **query):
        return {",".join(row.slice.values()): row for row in self.table(by, **query).rows}

    def compare(self, a="v1", b="v2", by="prompt_version", **query):
        return self._ask(self.questions.comparison, {"by": by, "a": a, "b": b, **query})
