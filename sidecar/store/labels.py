"""The cap on label values that come from spans."""

import time
from collections.abc import Callable, Iterator

from sidecar.model.metrics import OTHER, Notice
from sidecar.model.times import DAY, HOUR
from sidecar.store import counters, state
from sidecar.store.database import Tx

_IDLE_SECONDS = DAY
_SERVICE_IDLE_SECONDS = (HOUR, 7 * DAY)  # at least, and at most
_CROWDED_OUT = "labels.crowded_out"
_TRUSTED_SECONDS = 600
_MAX_REMEMBERED = 10_000


class Labels:
    """A limited number of values keep their names, the same on every replica. The rest become `other`.

    A model or a release that has been idle for a day gives up its place, or daily deploys would soon all be `other`.
    A service may be idle for as long as it had been in use, so that a throw-away name goes soon and a weekend passes.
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
        if tx.change("UPDATE label_values SET seen_at = ? WHERE label = ? AND value = ?", now, label, value):
            return True
        held = tx.all("SELECT value, seen_at, since FROM label_values WHERE label = ? ORDER BY seen_at", label)
        if len(held) >= self._limit:
            idle = next((row for row in held if _may_go(tx, label, *row, now=now)), None)
            if idle is None:
                if label == "service":
                    state.put(tx, _CROWDED_OUT, (value, float(now)))
                return False
            name, seen_at, since = idle
            tx.run("DELETE FROM label_values WHERE label = ? AND value = ?", label, name)
            counters.retire(tx, label, name)
            if label == "service" and seen_at - since < DAY:
                _forget_service(tx, name)
        tx.insert("label_values (label, value, seen_at, since)", [(label, value, now, now)])
        return True


def _may_go(tx: Tx, label: str, value: str, seen_at: float, since: float, *, now: float) -> bool:
    if label != "service":
        return now - seen_at >= _IDLE_SECONDS
    least, most = _SERVICE_IDLE_SECONDS
    alarmed = "SELECT 1 FROM alarms WHERE service = ? AND ended_at IS NULL"
    return now - seen_at >= min(max(seen_at - since, least), most) and not tx.one(alarmed, value)


def _forget_service(tx: Tx, service: str) -> None:
    """What was worked out for a throw-away name, whose gauges would pile up. Its answers and cases stay."""
    audited = tx.one("SELECT 1 FROM audit_draws WHERE service = ? LIMIT 1", service)
    for table in (
        "drift_watches",
        "drift_cases",
        *(() if audited else ("audit_pool", "audit_cells", "audit_services")),
    ):
        tx.run(f"DELETE FROM {table} WHERE service = ?", service)


def notices(tx: Tx, now: float) -> Iterator[Notice]:
    name, at = state.get(tx, _CROWDED_OUT, tuple[str, float]) or ("", 0.0)
    if name and abs(now - at) < DAY and name not in values(tx, "service"):
        text = f"Too many service names are in use, so new ones, such as {name}, are counted as {OTHER}."
        fix = "A name that is idle gives up its place by itself. To keep more names, raise ingest.max_label_values."
        yield Notice("warning", text, fix)


def values(tx: Tx, label: str) -> list[str]:
    return [value for (value,) in tx.all("SELECT value FROM label_values WHERE label = ? ORDER BY value", label)]
