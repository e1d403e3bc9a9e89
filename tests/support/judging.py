"""The judge's queue at work on a real store, with nothing after it but a list of what it judged."""

from sidecar.config.judge import JudgeSettings
from sidecar.sampling.judging import Judging
from sidecar.sampling.worker import JudgeWorker
from sidecar.service.background import Worker
from sidecar.store.labels import Labels


class LiveJudge:
    def __init__(self, db, slice_by=(), **settings):
        self.db = db
        self.judged = []
        self.judging = Judging(db, JudgeSettings(**settings), Labels(), slice_by)
        self.running = []

    def start(self):
        if judge := self.judging.judge:
            jobs = JudgeWorker(self.db, judge, self._record, self.judging.work_waits)
            self.running = [jobs, Worker("judge", jobs.step, self.judging.work_waits)]
            self.running[1].start()
        return self

    def stop(self):
        for each in self.running:
            each.stop()

    def _record(self, *ended):
        if judged := self.judging.record(*ended):
            self.judged.append(judged)
