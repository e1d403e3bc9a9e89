"""The append-only files that hold acknowledged spans until their trace is in the store.

A frame is the part of one request that belongs to one trace. Files are deleted oldest first, so after a crash what is
left of a stored trace is its last frames, which the store knows for late ones. The caller serialises all calls but
`Segment.sync` and `Frame.read`.
"""

import errno
import os
import struct
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

_HEADER = struct.Struct("<II16sI")  # payload size, span count (0 once wiped), trace id, CRC-32 of the payload
_SUFFIX = ".v1"
_SEGMENT_BYTES = 8 << 20
_RESERVE_BYTES = 64 << 20


class Entry(NamedTuple):
    trace_id: str
    spans: int
    payload: bytes


class Segment:
    def __init__(self, path: Path, now: float) -> None:
        self.path = path
        # Closed when the last reference goes, so that a sync in another thread never meets a closed file.
        self.file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0)
        self.size = path.stat().st_size
        self.opened_at = now
        self.live: set[Frame] = set()

    def sync(self) -> None:
        os.fsync(self.file.fileno())

    def __del__(self) -> None:
        if hasattr(self, "file"):
            self.file.close()


@dataclass(slots=True, eq=False)
class Frame:
    trace_id: str
    spans: int
    segment: Segment
    offset: int
    size: int

    def read(self) -> bytes:
        return os.pread(self.segment.file.fileno(), self.size, self.offset)


class Spool:
    def __init__(self, folder: Path, now: float) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self.folder = folder
        self.segments = deque(Segment(path, now) for path in sorted(folder.glob(f"*{_SUFFIX}")))
        self.bytes = sum(segment.size for segment in self.segments)
        self.live_bytes = 0
        self.damaged_spans = 0
        self._number = int(self.segments[-1].path.stem) if self.segments else 0
        self._active: Segment | None = None

    def replay(self) -> Iterator[Frame]:
        """The frames of an earlier run. One that a crash cut short was never acknowledged."""
        for segment in self.segments:
            data = memoryview(segment.path.read_bytes())
            offset = 0
            while offset + _HEADER.size <= len(data):
                size, spans, trace_id, checksum = _HEADER.unpack_from(data, offset)
                offset += _HEADER.size
                if not size or offset + size > len(data):
                    break
                if spans and zlib.crc32(data[offset : offset + size]) == checksum:
                    yield self._hold(Frame(trace_id.hex(), spans, segment, offset, size))
                else:
                    self.damaged_spans += min(spans, size)
                offset += size

    def has_room(self, size: int = 0) -> bool:
        """Some of the disk is left to the store, or a spool that filled it could never be drained."""
        disk = os.statvfs(self.folder)
        return disk.f_bavail * disk.f_frsize > size + min(_RESERVE_BYTES, disk.f_blocks * disk.f_frsize // 4)

    def append(self, entries: Sequence[Entry], now: float) -> list[Frame]:
        """All or nothing. The frames share one segment, and are safe once it is synced."""
        segment = self._active
        if segment is None or segment.size >= _SEGMENT_BYTES:
            segment = self._open(now)
        frames, parts, offset = [], [], segment.size
        for trace_id, spans, payload in entries:
            parts += [_HEADER.pack(len(payload), spans, bytes.fromhex(trace_id), zlib.crc32(payload)), payload]
            frames.append(Frame(trace_id, spans, segment, offset + _HEADER.size, len(payload)))
            offset += _HEADER.size + len(payload)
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
        return [self._hold(frame) for frame in frames]

    def release(self, frame: Frame) -> None:
        """Wipe a frame, so that its raw text is gone and a restart does not read it again."""
        with suppress(OSError):  # then it goes with its file
            wiped = _HEADER.pack(frame.size, 0, b"", 0) + bytes(frame.size)
            os.pwrite(frame.segment.file.fileno(), wiped, frame.offset - _HEADER.size)
        self._let_go(frame)

    def _let_go(self, frame: Frame) -> None:
        frame.segment.live.remove(frame)
        self.live_bytes -= _HEADER.size + frame.size

    def seal(self) -> None:
        """Later frames go to a new file."""
        self._active = None

    def drop_oldest(self, now: float) -> None:
        """Delete the oldest file, after moving the frames that are still needed to the newest."""
        oldest = self.segments[0]
        if oldest is self._active:
            self.seal()
        if frames := sorted(oldest.live, key=lambda frame: frame.offset):
            copies = self.append([Entry(frame.trace_id, frame.spans, frame.read()) for frame in frames], now)
            for copy in copies:
                self._let_go(copy)
            copies[0].segment.sync()
            for frame, copy in zip(frames, copies, strict=True):
                frame.segment, frame.offset = copy.segment, copy.offset
            copies[0].segment.live.update(frames)
            oldest.live.clear()
        oldest.path.unlink(missing_ok=True)
        self.bytes -= self.segments.popleft().size

    def _hold(self, frame: Frame) -> Frame:
        frame.segment.live.add(frame)
        self.live_bytes += _HEADER.size + frame.size
        return frame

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
