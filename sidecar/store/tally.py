"""Counts made outside a transaction, such as refusals, which must show even while the store cannot be written."""

import threading
from collections import Counter

from sidecar.model.metrics import Sample


class Tally:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: Counter[tuple[str, tuple[str, ...]]] = Counter()

    def add(self, name: str, *labels: str, by: int = 1) -> None:
        with self._lock:
            self._counts[name, labels] += by

    def peek(self) -> list[Sample]:
        with self._lock:
            return [Sample(name, labels, value) for (name, labels), value in self._counts.items()]

    def drain(self) -> list[Sample]:
        with self._lock:
            counts, self._counts = self._counts, Counter()
        return [Sample(name, labels, value) for (name, labels), value in counts.items()]
