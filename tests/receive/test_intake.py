import queue
import threading

from sidecar.config.service import IngestSettings
from sidecar.receive.assembly import Assembler
from sidecar.receive.intake import Accepted, Export, Intake
from sidecar.receive.spool import Segment
from sidecar.store.counters import Tally
from tests.support.traces import App


def test_requests_that_come_during_a_sync_share_the_next_and_none_is_answered_before_its_own(tmp_path, monkeypatch):
    happened, syncing, may_end, sync = queue.SimpleQueue(), threading.Event(), threading.Event(), Segment.sync

    def slow_sync(segment):
        syncing.set()
        may_end.wait(60)
        sync(segment)
        happened.put("sync")

    monkeypatch.setattr(Segment, "sync", slow_sync)
    intake, app = Intake(Assembler(tmp_path, IngestSettings(), 0), IngestSettings(), Tally()), App()
    for _ in range(21):
        app.chat()
        intake.submit(Export(app.body(), "traces", happened.put))
        assert syncing.wait(60)
    may_end.set()
    assert [happened.get(timeout=60) for _ in range(23)] == ["sync", Accepted(), "sync", *[Accepted()] * 20]
