"""The cap on label values that come from spans."""

import time
from collections.abc import Callable

from sidecar.model.metrics import OTHER
from sidecar.model.times import DAY
from sidecar.store import counters
from sidecar.store.database import Tx

_IDLE_SECONDS = DAY
_TRUSTED_SECONDS = 600
_MAX_REMEMBERED = 10_000


class Labels:
    """A limited number of values keep their names, the same on every replica. The rest become `other`.

    A model or a release that has been idle for a day gives up its place, or daily deploys would soon all be `other`.
    """

    def __init__(self, limit: int = 50, clock: Callable[[], float] = time.time) -> None:
        self._limit = limit
        self._clock = clock
        self._known: dict[tuple[str, str], str] = {}
        self._known_since = 0.0

    def cap(self, tx: Tx, label: str, value: str | None) -> str:
        """`tx` is a writing one."""
        if not value:
            return "unknown"
        now = self._clock()
        if abs(now - self._known_since) > _TRUSTED_SECONDS or len(self._known) > _MAX_REMEMBERED:
            self._known, self._known_since = {}, now
        if (name := self._known.get((label, value))) is None:
            name = value if self._has_place(tx, label, value, now) else OTHER
            tx.after_commit.append(lambda: self._known.update({(label, value): name}))
        return name

    def _has_place(self, tx: Tx, label: str, value: str, now: float) -> bool:
        if tx.run("UPDATE label_values SET seen_at = ? WHERE label = ? AND value = ?", now, label, value):
            return True
        held = tx.all("SELECT value, seen_at FROM label_values WHERE label = ? ORDER BY seen_at", label)
        if len(held) >= self._limit:
            idle, seen_at = held[0]
            # A service has baselines and cases under its name, so it stays.
            if label == "service" or now - seen_at < _IDLE_SECONDS:
                return False
            tx.run("DELETE FROM label_values WHERE label = ? AND value = ?", label, idle)
            counters.retire(tx, label, idle)
        tx.run("INSERT INTO label_values VALUES (?, ?, ?)", label, value, now)
        return True


def values(tx: Tx, label: str) -> list[str]:
    return [value for (value,) in tx.all("SELECT value FROM label_values WHERE label = ? ORDER BY value", label)]
