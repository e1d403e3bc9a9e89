"""Counters. They commit with the work that they count, so a crash can neither lose a count nor repeat it."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec import json

from sidecar.model.metrics import METRICS, OTHER, Sample

if TYPE_CHECKING:
    from sidecar.store.database import Row, Tx

_PAST = "past"  # the instance that holds counts which no replica exports any more
_labels = json.Decoder(tuple[str, ...]).decode


class Tally:
    """Counts made outside a transaction, such as refusals. They show at once, and are saved with the next write."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: Counter[tuple[str, tuple[str, ...]]] = Counter()

    def count(self, name: str, *labels: str, by: float = 1) -> None:
        with self._lock:
            self._counts[name, labels] += int(by)

    def peek(self) -> list[Sample]:
        with self._lock:
            return [Sample(name, labels, value) for (name, labels), value in self._counts.items()]

    def drain(self) -> list[Sample]:
        with self._lock:
            counts, self._counts = self._counts, Counter()
        return [Sample(name, labels, value) for (name, labels), value in counts.items()]


def _add(tx: "Tx", instance: str, rows: Iterable["Row"]) -> None:
    tx.insert(
        "counters (instance, name, labels, value)",
        [(instance, *row) for row in rows],
        "ON CONFLICT (instance, name, labels) DO UPDATE SET value = counters.value + excluded.value",
    )


def flush(tx: "Tx", instance: str) -> None:
    hour = int(time.time() // 3600 * 3600)
    rows = [(name, json.encode(labels).decode(), float(value)) for (name, labels), value in tx.counts.items()]
    _add(tx, instance, rows)
    tx.insert(
        "counter_hours (hour, name, labels, value)",
        [(hour, name, labels, value) for name, labels, value in rows if METRICS[name].hourly and value],
        "ON CONFLICT (name, hour, labels) DO UPDATE SET value = counter_hours.value + excluded.value",
    )


def _samples(rows: Iterable["Row"]) -> list[Sample]:
    return [Sample(name, _labels(labels), value) for name, labels, value in rows]


def of_instance(tx: "Tx", instance: str) -> list[Sample]:
    return _samples(tx.all("SELECT name, labels, value FROM counters WHERE instance = ?", instance))


def totals(tx: "Tx") -> list[Sample]:
    """Over all instances, past ones too."""
    return _samples(tx.all("SELECT name, labels, SUM(value) FROM counters GROUP BY name, labels"))


def by_hour(tx: "Tx", name: str, since: float) -> list[tuple[int, Sample]]:
    """The growth of an `hourly` counter over all instances, with the start of each hour, oldest first."""
    rows = tx.all(
        "SELECT hour, labels, value FROM counter_hours WHERE name = ? AND hour > ? ORDER BY hour",
        name,
        int(since) - 3600,
    )
    return [(hour, Sample(name, _labels(labels), value)) for hour, labels, value in rows]


def prune_hours(tx: "Tx", before: float) -> None:
    tx.run("DELETE FROM counter_hours WHERE hour < ?", int(before))


def heartbeat(tx: "Tx", instance: str, now: float) -> None:
    tx.insert("instances", [(instance, now)], "ON CONFLICT (instance) DO UPDATE SET seen_at = excluded.seen_at")


def fold_instances(tx: "Tx", before: float) -> None:
    """Merge the counters of replicas that are long gone, so that pods may come and go for years."""
    for (instance,) in tx.all("DELETE FROM instances WHERE seen_at < ? RETURNING instance", before):
        _add(tx, _PAST, tx.all("DELETE FROM counters WHERE instance = ? RETURNING name, labels, value", instance))


def end_series(tx: "Tx", names: Sequence[str], has_ended: Callable[[tuple[str, ...]], bool]) -> None:
    """Delete the series of these counters, on every instance, whose labels have ended."""
    ended: dict[str, list[str]] = {}
    for name, text in tx.among("SELECT DISTINCT name, labels FROM counters WHERE name IN ({})", names):
        if has_ended(_labels(text)):
            ended.setdefault(name, []).append(text)
    for name in ended.keys() & METRICS.keys():
        tx.among(f"DELETE FROM counters WHERE name = '{name}' AND labels IN ({{}}) RETURNING 1", ended[name])


def retire(tx: "Tx", label: str, value: str) -> None:
    """End the series that have this label value. The totals keep their counts, as `other`."""
    places = {name: metric.labels.index(label) for name, metric in METRICS.items() if label in metric.labels}
    for name, text, total in tx.among(
        "SELECT name, labels, SUM(value) FROM counters WHERE name IN ({}) GROUP BY name, labels", places
    ):
        labels = list(_labels(text))
        if labels[places[name]] == value:
            labels[places[name]] = OTHER
            tx.run("DELETE FROM counters WHERE name = ? AND labels = ?", name, text)
            _add(tx, _PAST, [(name, json.encode(labels).decode(), total)])
