import random
import struct
import zlib

import pytest
from msgspec.structs import astuple

from sidecar.receive.spool import Entry, Spool, read_checked


def entry(number, size=20):
    return Entry(f"{number:032x}", 1, bytes([number % 251 + 1]) * size)


def replayed(folder):
    return [Entry(frame.trace_id, frame.spans, frame.read()) for frame in Spool(folder, 0).replay()]


def test_a_write_cut_at_any_byte_keeps_the_frames_before_it(tmp_path):
    entries = [entry(1), entry(2), entry(3)]
    frames = Spool(tmp_path, 0).append(entries, 0)
    path = frames[0].segment.path
    data = path.read_bytes()
    for cut in range(len(data) + 1):
        path.write_bytes(data[:cut])
        assert replayed(tmp_path) == [e for e, f in zip(entries, frames, strict=True) if f.offset + f.size <= cut]


def test_a_damaged_frame_is_counted_and_its_neighbours_are_kept(tmp_path):
    frames = Spool(tmp_path, 0).append([entry(1), entry(2), entry(3)], 0)
    data = bytearray(frames[1].segment.path.read_bytes())
    data[frames[1].offset] ^= 1
    frames[1].segment.path.write_bytes(data)
    spool = Spool(tmp_path, 0)
    assert [frame.read() for frame in spool.replay()] == [entry(1).payload, entry(3).payload]
    assert spool.damaged_spans == 1


def write_spool(folder, version, entries, wiped):
    """Gives the file, and where each frame lies in it."""
    if version == 2:
        spool = Spool(folder, 0)
        frames = spool.append(entries, 0)
        spool.release(frames[number] for number in wiped)
        return frames[0].segment.path, [(f.offset - 28, f.offset + f.size) for f in frames]
    data, places = b"", []
    for number, (trace_id, spans, payload, _) in enumerate(map(astuple, entries)):
        frame = struct.pack("<II16sI", len(payload), spans, bytes.fromhex(trace_id), zlib.crc32(payload)) + payload
        places.append((len(data), len(data) + len(frame)))
        data += frame[:4].ljust(len(frame), b"\0") if number in wiped else frame
    (path := folder / "000000000001.v1").write_bytes(data)
    return path, places


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("seed", range(30))
def test_damage_costs_only_the_frames_that_it_touches_and_is_counted(tmp_path, caplog, version, seed):
    rng = random.Random(seed)
    entries = [Entry(rng.randbytes(16).hex(), 2, rng.randbytes(rng.randint(300, 500))) for _ in range(100)]
    wiped = set(rng.sample(range(100), rng.choice([0, 0, 30])))
    path, places = write_spool(tmp_path, version, entries, wiped)
    data = bytearray(path.read_bytes())
    start = rng.choice([0, len(data) - 4096, rng.randrange(len(data) - 4096)])
    data[start : start + 4096] = rng.choice([bytes(4096), b"\xff" * 4096, rng.randbytes(4096)])
    path.write_bytes(data)
    touched = {number for number, (a, b) in enumerate(places) if a < start + 4096 and b > start}
    spool = Spool(tmp_path, 0)
    found = [Entry(frame.trace_id, frame.spans, frame.read()) for frame in spool.replay()]
    assert found == [entry for number, entry in enumerate(entries) if number not in touched | wiped]
    assert 2 * len(touched - wiped) - 5 <= spool.damaged_spans <= 2 * len(touched) + 9
    assert "spans are lost" in caplog.text


def test_a_damaged_trace_id_is_not_taken_for_another_trace(tmp_path):
    path, _ = write_spool(tmp_path, 2, [entry(1), entry(2)], ())
    data = bytearray(path.read_bytes())
    data[10] ^= 1
    path.write_bytes(data)
    assert replayed(tmp_path) == [entry(2)]


def test_moving_a_damaged_frame_does_not_make_it_look_whole(tmp_path):
    spool = Spool(tmp_path, 0)
    damaged, whole = spool.append([entry(1), entry(2)], 0)
    damaged.segment.file.seek(damaged.offset)
    damaged.segment.file.write(b"?")
    spool.drop_oldest(0)
    assert read_checked([damaged, whole]) == {whole: entry(2).payload}
    assert replayed(tmp_path) == [entry(2)]


@pytest.mark.parametrize("seed", range(10))
def test_frames_not_released_survive_any_mix_of_appends_and_moves(tmp_path, seed):
    rng, spool, live = random.Random(seed), Spool(tmp_path, 0), {}
    for number in range(120):
        action = rng.random()
        if action < 0.6:
            new = entry(number, rng.randint(1, 300))
            live[spool.append([new], 0)[0]] = new
        elif action < 0.8 and live:
            spool.release(some := rng.sample(list(live), rng.randint(1, min(len(live), 4))))
            live = {frame: kept for frame, kept in live.items() if frame not in some}
        elif action < 0.9:
            spool.seal()
        elif spool.segments:
            spool.drop_oldest(0)
        assert read_checked(live) == {frame: wanted.payload for frame, wanted in live.items()}
        assert spool.bytes == sum(path.stat().st_size for path in tmp_path.iterdir())
    assert sorted(replayed(tmp_path)) == sorted(live.values())
    spool.seal()
    for _ in range(len(spool.segments)):
        spool.drop_oldest(0)
    assert sorted(replayed(tmp_path)) == sorted(live.values())
    assert spool.bytes == spool.live_bytes
