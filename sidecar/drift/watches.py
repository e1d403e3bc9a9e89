"""Keeps the drift tests in the store, and at hand.

With hundreds of tenants a watch is megabytes. So it stays in memory, and a large one is written once a minute, or when
it has something to tell. If another replica has written it meanwhile, or a transaction was rolled back, it is read
again, and the steps that it lacks are taken again.
"""

import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from msgspec import Struct, field

from sidecar.drift.first_format import converted
from sidecar.model.alarm import SeriesState, Signal, Slices
from sidecar.stats.drift import Watch
from sidecar.stats.drift_samples import Observations, Rules, Scale
from sidecar.stats.drift_step import take_step
from sidecar.store import drift
from sidecar.store.database import Tx

_SMALL_BYTES = 100_000
_YOUNG = 400  # samples
_SAVE_SECONDS = 60
_MOST_REPLICAS = 100


class SignalState(Struct):
    test: Watch = field(default_factory=Watch)
    suspects: list[Slices] = []  # as the sampler was last told
    scales: dict[str, Scale] = {}
    taken: dict[str, int] = {}  # the number of the last step of each process that it holds
    # For scores: the judge, the one before it, and when it took over.
    version: str = ""
    replaced: str = ""
    replaced_at: float = 0.0
    audits: set[tuple[int, str]] = set()  # for the miss rate
    watch: dict[str, Any] | None = None  # the first release's form of `test`


class _TakenStep(NamedTuple):
    number: int
    version: str
    samples: Observations


@dataclass
class OpenWatch:
    service: str
    signal: Signal
    rules: Rules
    state: SignalState
    revision: str | None
    saved_at: float = 0.0
    changed_in: Tx | None = None  # until that has committed

    @property
    def watch(self) -> Watch:
        return self.state.test

    @property
    def is_saved_at_once(self) -> bool:
        """While its baselines form, people watch their progress."""
        return self.watch.cells.nbytes < _SMALL_BYTES or self.watch.seen() < _YOUNG

    def is_due(self, now: float) -> bool:
        return self.is_saved_at_once or abs(now - self.saved_at) >= _SAVE_SECONDS


class Watches:
    """Used only inside writing transactions, which never overlap."""

    def __init__(self, rules: Mapping[Signal, Rules]) -> None:
        self._rules = rules
        self._open: dict[tuple[str, Signal], OpenWatch] = {}
        self._unsaved: defaultdict[tuple[str, Signal], list[_TakenStep]] = defaultdict(list)
        self._process, self._numbers = secrets.token_hex(8), count(1)

    def read_ahead(self, tx: Tx, service: str, signal: Signal) -> None:
        tx.read_ahead(drift.revision, service, signal)
        if (opened := self._open.get((service, signal))) is None or opened.is_saved_at_once:
            tx.read_ahead(drift.get, service, signal, SignalState)  # another replica has probably written it

    def open(self, tx: Tx, service: str, signal: Signal, now: float) -> OpenWatch:
        revision, opened = drift.revision(tx, service, signal), self._open.get((service, signal))
        if opened is None or opened.revision != revision or opened.changed_in not in (None, tx):
            state = drift.get(tx, service, signal, SignalState) or SignalState()
            if state.watch:
                state.test, state.watch = converted(state.watch, self._rules[signal], signal, now), None
            opened = OpenWatch(service, signal, self._rules[signal], state, revision, opened.saved_at if opened else 0)
            for step in list(self._unsaved[service, signal]):
                if step.number > state.taken.get(self._process, 0) and step.version == state.version:
                    self._take(opened, step)
            self._open[service, signal] = opened

        def committed() -> None:
            if opened.changed_in is tx:
                opened.changed_in = None

        if opened.changed_in is None:
            opened.changed_in = tx
            tx.after_commit.append(committed)
        return opened

    def _take(self, opened: OpenWatch, step: _TakenStep) -> None:
        take_step(opened.watch, opened.rules, step.samples)
        opened.state.taken.pop(self._process, None)
        opened.state.taken[self._process] = step.number

    def step(self, tx: Tx, opened: OpenWatch, samples: Observations) -> None:
        self._take(opened, step := _TakenStep(next(self._numbers), opened.state.version, samples))
        tx.after_commit.append(lambda: self._unsaved[opened.service, opened.signal].append(step))

    def save(self, tx: Tx, opened: OpenWatch, states: Sequence[SeriesState], now: float) -> None:
        state, key, last = opened.state, (opened.service, opened.signal), next(self._numbers)
        state.taken = dict(list(state.taken.items())[-_MOST_REPLICAS:])
        opened.revision, opened.saved_at = secrets.token_hex(8), now
        with state.test.packed_for_storing():
            drift.put(tx, *key, state, states, opened.revision)

        def committed() -> None:
            self._unsaved[key] = [step for step in self._unsaved[key] if step.number > last]

        tx.after_commit.append(committed)

    def overdue(self, now: float) -> list[tuple[str, Signal]]:
        """Those whose last steps wait to be written. It may be called outside a transaction."""
        return [key for key, steps in list(self._unsaved.items()) if steps and self._open[key].is_due(now)]
