import pytest

from sidecar.config.service import IngestSettings
from sidecar.read.traces import Reading
from sidecar.receive.assembly import Assembler, BacklogError
from sidecar.receive.spool import Entry
from tests.support.records import interaction

ANSWER = [interaction()]
OPEN = [interaction(output=None, gap="open_tool_call")]


def entry(number, spans=1, payload=b"spans"):
    return Entry(f"{number:032x}", spans, payload)


def close_due(assembler, progress, now):
    taken = assembler.due(now, 100, 1 << 20) or assembler.crowded_out(100, 1 << 20)
    closed = [t for t in taken if not assembler.keeps_waiting(t, progress, now)]
    assembler.release(closed, now)
    return closed


@pytest.mark.parametrize(
    ("interactions", "rooted", "closes_at"),
    [(ANSWER, True, 10), (ANSWER, False, 30), (OPEN, True, 900), (OPEN, False, 900), ([], True, 30), ([], False, 900)],
)
def test_a_trace_closes_when_no_more_is_to_be_expected(tmp_path, interactions, rooted, closes_at):
    assembler = Assembler(tmp_path, IngestSettings(), 0)
    assembler.add([entry(1)], 0)
    reading = Reading(interactions, rooted, None)
    assert [now for now in range(2000) if close_due(assembler, reading.progress, now)] == [closes_at]


def test_a_new_span_ends_a_long_wait(tmp_path):
    assembler = Assembler(tmp_path, IngestSettings(), 0)
    assembler.add([entry(1)], 0)
    assert not close_due(assembler, Reading(OPEN, False, None).progress, 10)
    assembler.add([entry(1)], 300)
    assert not close_due(assembler, Reading(ANSWER, True, None).progress, 309)
    assert len(close_due(assembler, Reading(ANSWER, True, None).progress, 310)[0].frames) == 2
    assert not assembler.due(5000, 100, 1 << 20)


def test_a_trace_that_is_never_quiet_closes_all_the_same(tmp_path):
    assembler = Assembler(tmp_path, IngestSettings(max_wait_seconds=20), 0)
    closed_at = []
    for now in range(50):
        assembler.add([entry(1)], now)
        closed_at += [now] * len(close_due(assembler, Reading(ANSWER, False, None).progress, now))
    assert closed_at == [40]


def test_a_span_that_comes_while_its_trace_is_stored_is_kept(tmp_path):
    assembler = Assembler(tmp_path, IngestSettings(), 0)
    assembler.add([entry(1)], 0)
    taken = assembler.due(10, 100, 1 << 20)
    assembler.add([entry(1, payload=b"later")], 10)
    assembler.release(taken, 10)
    assembler.tidy(1000)
    assert [frame.read() for frame in assembler.due(20, 100, 1 << 20)[0].frames] == [b"later"]


def test_a_trace_past_the_span_limit_is_read_in_pieces(tmp_path):
    assembler = Assembler(tmp_path, IngestSettings(max_spans_per_trace=10), 0)
    assembler.add([entry(1, spans=4)] * 5, 0)
    pieces = [t for now in range(40) for t in close_due(assembler, Reading(ANSWER, False, None).progress, now)]
    assert [len(piece.frames) for piece in pieces] == [2, 2, 1]


def test_waiting_traces_make_room_before_senders_are_refused(tmp_path):
    assembler = Assembler(tmp_path, IngestSettings(max_pending_traces=10), 0)
    assembler.add([entry(number) for number in range(10)], 0)
    with pytest.raises(BacklogError):
        assembler.add([entry(10)], 1)
    assert not close_due(assembler, Reading(OPEN, False, None).progress, 10)
    assert close_due(assembler, Reading(OPEN, False, None).progress, 11)
    assembler.add([entry(10)], 12)


def test_one_waiting_trace_does_not_keep_stored_text_on_disk(tmp_path):
    assembler = Assembler(tmp_path, IngestSettings(), 0)
    assembler.add([entry(1, payload=b"waits"), entry(2, payload=b"stored")], 0)
    waits, stored = assembler.due(10, 100, 1 << 20)
    assert assembler.keeps_waiting(waits, Reading(OPEN, False, None).progress, 10)
    assembler.release([stored], 10)
    assert b"stored" not in b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assembler.tidy(100)
    assert assembler.spool.bytes == assembler.spool.live_bytes
    on_disk = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"waits" in on_disk
    assert b"stored" not in on_disk
    assert Assembler(tmp_path, IngestSettings(), 0).ids() == [waits.id]
