"""Keeps a wrong clock from doing lasting harm.

Deleting cannot be undone, so it goes by a time that follows a jump of the clock only once that has lasted for hours.
A long stop looks like a jump too, and delays deleting likewise. When the clock is set back, what it dated is repaired.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from sidecar.model.metrics import Notice
from sidecar.model.times import DAY, HOUR, utc
from sidecar.store import clock
from sidecar.store.clock import ClockState
from sidecar.store.database import Database, Tx

log = logging.getLogger(__name__)

_JUMP_SECONDS = 600  # a smaller step harms nothing, and replicas may differ by as much
_DOUBT_SECONDS = 6 * HOUR
_SET_SECONDS = 2  # any step of this size holds up the scheduler
_LOOK_SECONDS = 0.5
_SAVE_SECONDS = 30


@dataclass
class Clock:
    db: Database
    when_set: Callable[[], object]  # told that this machine's clock was set
    redating: Sequence[Callable[[Tx, float], object]]  # repair the times that are inside records

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._offset = time.time() - time.monotonic()
        self._saved: tuple[float, float] | None = None  # the believed time and the monotonic one
        self._was_set = False

    def doubting(self, prune: Callable[[float], object]) -> Callable[[float], object]:
        """For a job that deletes by age: it is given the believed time."""

        def run(now: float) -> object:
            believed, at = self._saved or self._save()
            return prune(min(now, believed + time.monotonic() - at))

        return run

    def step(self, now: float) -> float:
        offset = time.time() - time.monotonic()
        if abs(offset - self._offset) > _SET_SECONDS:
            log.warning("The clock was set by %+.0f seconds.", offset - self._offset)
            self._offset, self._was_set = offset, True
            self.when_set()
        if self._was_set or self._saved is None or time.monotonic() - self._saved[1] > _SAVE_SECONDS:
            self._save()
        return _LOOK_SECONDS

    def _save(self) -> tuple[float, float]:
        with self._lock:
            with self.db.write() as tx:
                now, steady = time.time(), time.monotonic()
                last = clock.get(tx) or ClockState(now, now, 0)
                back = last.read_at - now
                # Never more than has passed since any replica's reading, so a fleet counts each second once.
                elapsed = min(steady - self._saved[1], max(-back, 0)) if self._saved else 0
                believed = last.believed + elapsed
                doubted = 0 if back > _JUMP_SECONDS or (self._was_set and -back > _JUMP_SECONDS) else last.doubted
                doubted += elapsed
                behind = now < believed - _JUMP_SECONDS  # then it may be the clock that is wrong, and not the dates
                if back > _JUMP_SECONDS:
                    clock.move_deadlines(tx, back, now)
                if doubted >= _DOUBT_SECONDS if behind else back > _JUMP_SECONDS:
                    clock.redate(tx, now)
                    for redate in self.redating:
                        redate(tx, now)
                if abs(now - believed) <= _JUMP_SECONDS or doubted >= _DOUBT_SECONDS:
                    believed, doubted = now, 0
                clock.put(tx, ClockState(believed, now, doubted))
            self._saved, self._was_set = (believed, steady), False
            return self._saved

    def notices(self, tx: Tx, now: float) -> Iterator[Notice]:
        state = clock.get(tx)
        if state and abs(now - state.believed) > DAY:
            text = f"The clock says {utc(now)}, but the sidecar last knew the time as {utc(state.believed)}."
            hours = max((_DOUBT_SECONDS - state.doubted) / HOUR, 1)
            fix = f"If the clock is wrong, correct it. If it is right, retention follows it within {hours:.0f} h."
            yield Notice("warning" if now < state.believed else "info", text, fix)
