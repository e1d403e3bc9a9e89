"""The append-only files that hold acknowledged spans until their trace is in the store.

A frame is the part of one request that belongs to one trace. Files are deleted oldest first, so after a crash what is
left of a stored trace is its last frames, which the store knows for late ones. The caller serialises all calls but
`Segment.sync` and those that read.

Each frame has a checksum, so after damage the next whole frame can be found. In format 2 it covers the header too.
"""

import errno
import logging
import os
import re
import struct
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from msgspec import Struct

log = logging.getLogger(__name__)

_HEADER = struct.Struct("<II16sI")  # payload size, span count (0 once wiped), trace id, checksum
_FIELDS = struct.Struct("<II16s")
# Where a header may begin: a size under 2 GiB that is not 0, and a count under 2**17.
_MAYBE_HEADER = re.compile(rb"(?!\0{4})(?=...[\0-\x7f]..[\0\1]\0)", re.DOTALL)
_SUFFIX = ".v2"
_USUAL_SPAN_BYTES = 500
_SEGMENT_BYTES = 8 << 20
_RESERVE_BYTES = 64 << 20
_sync_data = getattr(os, "fdatasync", os.fsync)  # a file's bytes and its length, without its times
_place = attrgetter("segment.name", "offset")


def reserve(volume_bytes: int) -> int:
    """What the spool leaves to the store, or a spool that filled the disk could never be drained."""
    return min(_RESERVE_BYTES, volume_bytes // 4)


class Entry(Struct, frozen=True, order=True, gc=False):
    trace_id: str
    spans: int
    payload: bytes
    checksum: int | None = None  # of a frame that is moved, so that damage to it still shows


class Segment:
    def __init__(self, path: Path, now: float) -> None:
        self.path, self.name = path, path.name
        # Closed when the last reference goes, so that a sync in another thread never meets a closed file.
        self.file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0)
        self.size = path.stat().st_size
        self.opened_at = now
        self.live: set[Frame] = set()

    def sync(self) -> None:
        _sync_data(self.file.fileno())

    def __del__(self) -> None:
        if hasattr(self, "file"):
            self.file.close()


class Frame(Struct, eq=False):
    trace_id: str
    spans: int
    segment: Segment
    offset: int
    size: int
    checksum: int  # CRC-32 of the payload

    def read(self) -> bytes:
        return os.pread(self.segment.file.fileno(), self.size, self.offset)


def read_checked(frames: Iterable[Frame]) -> dict[Frame, bytes]:
    """Their payloads, without those that were damaged while they waited."""
    payloads = {}
    for run in _runs(frames):
        start = run[0].offset
        data = os.pread(run[0].segment.file.fileno(), run[-1].offset + run[-1].size - start, start)
        for frame in run:
            at = frame.offset - start
            if zlib.crc32(payload := data[at : at + frame.size]) == frame.checksum:
                payloads[frame] = payload
    return payloads


def _runs(frames: Iterable[Frame]) -> list[list[Frame]]:
    """Frames that lie side by side, as those of one request do, so that one system call serves them all."""
    runs: list[list[Frame]] = []
    segment, end = None, 0
    for frame in sorted(frames, key=_place):
        if frame.segment is not segment or frame.offset != end + _HEADER.size:
            runs.append([])
        runs[-1].append(frame)
        segment, end = frame.segment, frame.offset + frame.size
    return runs


def _frame_at(segment: Segment, data: bytes, start: int) -> Frame | None:
    """The whole frame that begins there, if there is one. A wiped one has no spans."""
    if (offset := start + _HEADER.size) > len(data):
        return None
    size, spans, trace_id, checksum = _HEADER.unpack_from(data, start)
    if not size or offset + size > len(data):
        return None
    if not spans:
        whole = not checksum and not any(trace_id) and data.count(0, offset, offset + size) == size
    else:
        if segment.path.suffix == _SUFFIX:
            checksum ^= zlib.crc32(data[start : start + _FIELDS.size])
        whole = zlib.crc32(memoryview(data)[offset : offset + size]) == checksum
    return Frame(trace_id.hex(), spans, segment, offset, size, checksum) if whole else None


def _next_frame(segment: Segment, data: bytes, start: int) -> int:
    """Where the first whole frame after some damage begins."""
    for match in _MAYBE_HEADER.finditer(data, start):
        if frame := _frame_at(segment, data, match.start()):
            end = frame.offset + frame.size
            # The last bytes before a zeroed block look like a wiped frame, but no header follows them.
            if frame.spans or end == len(data) or _frame_at(segment, data, end):
                return match.start()
    return len(data)


class Spool:
    def __init__(self, folder: Path, now: float) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self.folder = folder
        self.segments = deque(Segment(path, now) for path in sorted(folder.glob("[0-9]*.v[12]")))
        self.bytes = sum(segment.size for segment in self.segments)
        self.live_bytes = 0
        self.damaged_spans = 0
        self._number = int(self.segments[-1].path.stem) if self.segments else 0
        self._active: Segment | None = None

    def replay(self) -> Iterator[Frame]:
        """The frames of an earlier run. The spans in a damaged stretch are counted by its size, at the usual rate."""
        spans, gaps = 0, []
        for segment in self.segments:
            data, start = segment.path.read_bytes(), 0
            while start < len(data):
                if frame := _frame_at(segment, data, start):
                    start = frame.offset + frame.size
                    if frame.spans:
                        spans += frame.spans
                        segment.live.add(frame)
                        self.live_bytes += _HEADER.size + frame.size
                        yield frame
                else:
                    gaps.append((segment.path, start, (end := _next_frame(segment, data, start + 1)) - start))
                    start = end
        span_bytes = self.live_bytes / spans if spans else _USUAL_SPAN_BYTES
        for path, start, size in gaps:
            self.damaged_spans += (lost := max(round(size / span_bytes), 1))
            log.error("%s is damaged for %d bytes from byte %d, so about %d spans are lost.", path, size, start, lost)

    def has_room(self, size: int = 0) -> bool:
        disk = os.statvfs(self.folder)
        return disk.f_bavail * disk.f_frsize > size + reserve(disk.f_blocks * disk.f_frsize)

    def append(self, entries: Sequence[Entry], now: float) -> list[Frame]:
        """All or nothing. The frames share one segment, and are safe once it is synced."""
        segment = self._active
        if segment is None or segment.size >= _SEGMENT_BYTES:
            segment = self._open(now)
        frames, parts, offset = [], [], segment.size
        for entry in entries:
            payload, size = entry.payload, len(entry.payload)
            checksum = zlib.crc32(payload) if entry.checksum is None else entry.checksum
            fields = _FIELDS.pack(size, entry.spans, bytes.fromhex(entry.trace_id))
            parts += [fields, (checksum ^ zlib.crc32(fields)).to_bytes(4, "little"), payload]
            offset += _HEADER.size + size
            frames.append(Frame(entry.trace_id, entry.spans, segment, offset - size, size, checksum))
        data = b"".join(parts)
        try:
            if os.pwrite(segment.file.fileno(), data, segment.size) < len(data):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError:
            self.seal()
            segment.file.truncate(segment.size)
            raise
        segment.size = offset
        self.bytes += len(data)
        self.live_bytes += len(data)
        segment.live.update(frames)
        return frames

    def release(self, frames: Iterable[Frame]) -> None:
        """Wipe frames, so that their raw text is gone and a restart does not read them again."""
        for run in _runs(frames):
            start = run[0].offset
            wiped = bytearray(_HEADER.size + run[-1].offset + run[-1].size - start)
            for frame in run:
                _HEADER.pack_into(wiped, frame.offset - start, frame.size, 0, b"", 0)
            with suppress(OSError):  # then they go with their file
                os.pwrite(run[0].segment.file.fileno(), wiped, start - _HEADER.size)
            self._let_go(run)

    def _let_go(self, run: list[Frame]) -> None:
        run[0].segment.live.difference_update(run)
        self.live_bytes -= _HEADER.size + run[-1].offset + run[-1].size - run[0].offset

    def seal(self) -> None:
        """Later frames go to a new file."""
        self._active = None

    def drop_oldest(self, now: float) -> None:
        """Delete the oldest file, after moving the frames that are still needed to the newest."""
        oldest = self.segments[0]
        if oldest is self._active:
            self.seal()
        if frames := sorted(oldest.live, key=lambda frame: frame.offset):
            copies = self.append([Entry(f.trace_id, f.spans, f.read(), f.checksum) for f in frames], now)
            self._let_go(copies)
            copies[0].segment.sync()
            for frame, copy in zip(frames, copies, strict=True):
                frame.segment, frame.offset = copy.segment, copy.offset
            copies[0].segment.live.update(frames)
            oldest.live.clear()
        oldest.path.unlink(missing_ok=True)
        self.bytes -= self.segments.popleft().size

    def _open(self, now: float) -> Segment:
        self._number += 1
        self._active = Segment(self.folder / f"{self._number:012d}{_SUFFIX}", now)
        self.segments.append(self._active)
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            os.fsync(folder)  # the file's name must survive a power cut too
        finally:
            os.close(folder)
        return self._active
