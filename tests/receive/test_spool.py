import random

import pytest

from sidecar.receive.spool import Entry, Spool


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


@pytest.mark.parametrize("seed", range(10))
def test_frames_not_released_survive_any_mix_of_appends_and_moves(tmp_path, seed):
    rng, spool, live = random.Random(seed), Spool(tmp_path, 0), {}
    for number in range(120):
        action = rng.random()
        if action < 0.5:
            new = entry(number, rng.randint(1, 300))
            live[spool.append([new], 0)[0]] = new
        elif action < 0.8 and live:
            frame = rng.choice(list(live))
            spool.release(frame)
            del live[frame]
        elif action < 0.9:
            spool.seal()
        elif spool.segments:
            spool.drop_oldest(0)
        assert all(frame.read() == wanted.payload for frame, wanted in live.items())
        assert spool.bytes == sum(path.stat().st_size for path in tmp_path.iterdir())
    assert sorted(replayed(tmp_path)) == sorted(live.values())
    spool.seal()
    for _ in range(len(spool.segments)):
        spool.drop_oldest(0)
    assert sorted(replayed(tmp_path)) == sorted(live.values())
    assert spool.bytes == spool.live_bytes
