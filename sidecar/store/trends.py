"""One service's hourly counters, summed into the steps of a chart."""

from collections import defaultdict

from msgspec import json

from sidecar.store.database import Tx

_labels = json.Decoder(tuple[str, ...]).decode
_OF_SERVICE = "name = ? AND hour >= ? AND SUBSTR(labels, 1, CAST(? AS INTEGER)) = ?"


def _wanted(name: str, service: str, since: float) -> tuple[str, int, int, str]:
    """The labels are a JSON array that begins with the service."""
    prefix = json.encode([service]).decode().removesuffix("]")
    return name, int(since), len(prefix), prefix


def first_hour(tx: Tx, name: str, service: str, since: float) -> int | None:
    sql = f"SELECT hour FROM counter_hours WHERE {_OF_SERVICE} ORDER BY hour LIMIT 1"
    row = tx.one(sql, *_wanted(name, service, since))
    return row[0] if row else None


def sums(tx: Tx, name: str, service: str, since: float, step: int) -> dict[str, dict[int, float]]:
    """By the counter's last label, and then by the start of the step."""
    found: defaultdict[str, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
    sql = f"SELECT labels, hour / {step:d} * {step:d}, SUM(value) FROM counter_hours WHERE {_OF_SERVICE} GROUP BY 1, 2"
    for labels, start, value in tx.all(sql, *_wanted(name, service, since)):
        found[_labels(labels)[-1]][start] += value
    return {label: dict(steps) for label, steps in found.items()}


def totals(tx: Tx, name: str, since: float) -> dict[str, float]:
    """Of every service."""
    found: defaultdict[str, float] = defaultdict(float)
    sql = "SELECT labels, SUM(value) FROM counter_hours WHERE name = ? AND hour >= ? GROUP BY labels"
    for labels, value in tx.all(sql, name, int(since)):
        found[_labels(labels)[0]] += value
    return dict(found)
