"""Traces that broke something. They hold raw text, so they are kept for one day."""

import mmap
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from sidecar.model.times import DAY

_KEEP_SECONDS = DAY
_MAX_FILES = 100
_MAX_FILE_BYTES = 2 << 20
_STRIKES = 3
_NONE = bytes(32)
_SEVERAL = b"*" * 32


class Quarantine:
    """It also notes which trace is being read, to find one that kills the process, as by using up its memory."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self._folder = folder
        with os.fdopen(os.open(folder / "reading", os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            note = file.read().ljust(65, b"\0")
            current, suspect = note[:32], note[32:64]
            strikes = 0 if current == _NONE else min(note[64], _STRIKES) + 1 if suspect in (current, _SEVERAL) else 1
            file.seek(0)
            file.write(_NONE + current + bytes([strikes]))
            file.flush()
            self._note = mmap.mmap(file.fileno(), 0)
        self._has_died = strikes > 0
        self.fatal = current.decode("ascii", "replace") if strikes >= _STRIKES else None

    def reading(self, trace_id: str | None) -> None:
        self._note[:32] = trace_id.encode() if trace_id else _NONE

    def reading_several(self) -> Callable[[str], None] | None:
        """They take turns quickly, so only after a death is it worth noting each. Then this gives what does so."""
        self._note[:32] = _SEVERAL
        return self.reading if self._has_died else None

    def keep(self, trace_id: str, payloads: Iterable[bytes]) -> None:
        if len(self._files()) < _MAX_FILES:
            path = self._folder / f"{trace_id}.msgpack"
            path.touch(mode=0o600)
            path.write_bytes(b"".join(payloads)[:_MAX_FILE_BYTES])

    def erase(self, trace_ids: Iterable[str], conversation_id: str | None) -> None:
        wanted = set(trace_ids)
        for path in self._files():
            with suppress(FileNotFoundError):
                if path.stem in wanted or (conversation_id and conversation_id.encode() in path.read_bytes()):
                    path.unlink()

    def prune(self, now: float) -> None:
        self.drop_older(now - _KEEP_SECONDS)

    def drop_older(self, before: float) -> None:
        for path in self._files():
            with suppress(FileNotFoundError):
                if (written_at := path.stat().st_mtime) < before:
                    path.unlink()
                elif written_at > time.time() + _KEEP_SECONDS:  # by a clock that was wrong
                    os.utime(path)

    def _files(self) -> list[Path]:
        return list(self._folder.glob("*.msgpack"))
