"""The metrics of the app's own traffic: what it uses, and its volume, flags and scores in each slice.

Only `ingest.max_label_values` values of each dimension have their own name in the metrics, and the rest count as
`(other)`. All services together have room for about 300 named slices. Once a minute, the names go to the slices with
the most recent answers, and a bad answer counts about 20 times. So a small tenant gets a name when it breaks. What it
counted under `(other)` before that stays there.

Services, models and releases have the same limit, and the rest count as `other`. When all names are taken, a new value
replaces an idle one. A model or a release is idle after a day. A service is idle after as long as it had been in use,
between an hour and a week, but never while it has an alarm. A service that was in use for less than a day then also
loses its baselines.
"""

import threading
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from heapq import nlargest

from msgspec import Struct

from sidecar.model.interaction import SIGNALS, Checked, Interaction, Stored, values_by_dimension
from sidecar.model.metrics import APP_LATENCY_BOUNDS, SLICE_COUNTERS
from sidecar.model.slices import OTHER_VALUES
from sidecar.model.times import HOUR
from sidecar.model.verdict import Judged, Verdict
from sidecar.store import counters, state
from sidecar.store.database import Database, Tx

_BOUNDS = tuple(map(float, APP_LATENCY_BOUNDS))
_ROOM_BYTES = 400_000  # of a scrape, for the named slices of all services
_SPARE_BYTES = 100_000  # on top of that, for dimensions with few names
_FEW = 8
_LINE_BYTES = 115  # without the service, the dimension and the value
_BAD_ANSWER = 20  # a flag or a failed verdict weighs as much as this many answers
_HALF_LIFE = HOUR
_FORGOTTEN = 2.0**-24  # what is left of one answer after a day
_CONTENDERS = 100  # of one dimension, whose weights are kept from one minute to the next
_MAX_NOTED = 5000  # values of one dimension within a minute
_TRUSTED_SECONDS = 5.0

Group = tuple[str, str]  # a service and a dimension
SliceNames = set[tuple[str, str, str]]  # a service, a dimension and a value


class _Weights(Struct):
    at: float = 0.0
    groups: dict[Group, dict[str, float]] = {}


class TrafficMetrics:
    def __init__(self, db: Database, dimensions: Sequence[str], most_values: int, criteria: int) -> None:
        self._db, self._dimensions, self._most_values = db, dimensions, most_values
        self._lines = 2 + 2 * criteria
        self._lock = threading.Lock()
        self._noted: defaultdict[Group, Counter[str]] = defaultdict(Counter)
        self._known: dict[Group, set[str]] = {}
        self._room = 0
        self._read_at = float("-inf")

    def add_answers(self, tx: Tx, batch: Sequence[Stored], now: float) -> None:
        services: defaultdict[str, list[Checked]] = defaultdict(list)
        for stored in batch:
            services[stored.checked.interaction.service].append(stored.checked)
        for service, answers in services.items():
            seen = [checked.interaction for checked in answers]
            _count_usage(tx, service, seen)
            _count_signals(tx, service, answers)
            flagged = [checked.interaction for checked in answers if checked.failures and checked.flagged]
            for name, some, weight in (
                ("slice_responses_total", seen, 1),
                ("slice_flagged_total", flagged, _BAD_ANSWER),
            ):
                for dimension, counts in values_by_dimension(some, self._dimensions).items():
                    for value, count in self._capped(tx, (service, dimension), counts, now).items():
                        tx.count(name, service, dimension, value, by=count)
                    tx.after_commit.append(partial(self._note, (service, dimension), counts, weight))

    def add_verdict(self, tx: Tx, judged: Judged, now: float) -> None:
        """For a verdict of the judge version whose scores are reported."""
        verdict, weight, seen = judged.result, judged.weight, judged.stored.checked.interaction
        if not weight or not isinstance(verdict, Verdict):
            return
        for dimension, counts in values_by_dimension([seen], self._dimensions).items():
            [value] = self._capped(tx, (seen.service, dimension), counts, now)
            for criterion, score in verdict.scores.items():
                labels = seen.service, dimension, value, criterion
                tx.count("slice_score_weighted_total", *labels, by=weight * score.value)
                tx.count("slice_score_weight_total", *labels, by=weight)
            if verdict.failed:
                tx.after_commit.append(partial(self._note, (seen.service, dimension), counts, _BAD_ANSWER))

    def _capped(self, tx: Tx, group: Group, counts: Mapping[str, int], now: float) -> dict[str, int]:
        """The counts under the names that they have in the metrics."""
        if abs(now - self._read_at) >= _TRUSTED_SECONDS:
            self._read(tx, now)
        if (new := counts.keys() - self._known.get(group, ())) and self._has_room(group, min(new, key=len)):
            self._admit(tx, group, sorted(new, key=counts.__getitem__, reverse=True), now)
        capped = {value: counts[value] for value in self._known.get(group, set()).intersection(counts)}
        if rest := sum(counts.values()) - sum(capped.values()):
            capped[OTHER_VALUES] = capped.get(OTHER_VALUES, 0) + rest
        return capped

    def _read(self, tx: Tx, now: float) -> SliceNames:
        names = state.get(tx, "slice_metrics.names", SliceNames) or set()
        self._known, self._read_at = {}, now
        for service, dimension, value in names:
            self._known.setdefault((service, dimension), set()).add(value)
        self._room = _ROOM_BYTES - sum(map(self._size, names))
        return names

    def _has_room(self, group: Group, value: str) -> bool:
        named = len(self._known.get(group, ()))
        # A new service or release need not wait for the next choice of names.
        return named < self._most_values and self._size((*group, value)) <= self._room + _SPARE_BYTES * (named < _FEW)

    def _admit(self, tx: Tx, group: Group, values: Sequence[str], now: float) -> None:
        """If this is rolled back, a name is used for a few seconds more, and `choose_names` then ends its series."""
        names = self._read(tx, now)  # another replica may have taken the room
        for value in values:
            if (name := (*group, value)) not in names and self._has_room(group, value):
                names.add(name)
                self._known.setdefault(group, set()).add(value)
                self._room -= self._size(name)
        state.put(tx, "slice_metrics.names", names)

    def _size(self, name: tuple[str, str, str]) -> int:
        text = "".join(name)
        return self._lines * (_LINE_BYTES + len(text.encode()) + sum(map(text.count, '"\\\n')))

    def _note(self, group: Group, counts: Mapping[str, int], weight: int) -> None:
        with self._lock:
            noted = self._noted[group]
            for value, count in counts.items():
                noted[value] = noted.get(value, 0) + count * weight
            if len(noted) > _MAX_NOTED:
                self._noted[group] = Counter(dict(noted.most_common(_MAX_NOTED // 5)))

    def choose_names(self, now: float) -> None:
        """Each replica adds what it has seen. A slice that loses its name loses its series."""
        with self._lock:
            noted, self._noted = self._noted, defaultdict(Counter)
        with self._db.write() as tx:
            held, weights = self._read(tx, now), state.get(tx, "slice_metrics.weights", _Weights) or _Weights(now)
            fade = 0.5 ** (max(0.0, now - weights.at) / _HALF_LIFE)
            groups: defaultdict[Group, dict[str, float]] = defaultdict(dict)
            for service, dimension, value in held:  # those that another replica has only just named
                groups[service, dimension][value] = 1.0
            for group, old in weights.groups.items():
                groups[group] |= {value: weight * fade for value, weight in old.items()}
            for group, new in noted.items():
                groups[group] |= {value: groups[group].get(value, 0.0) + weight for value, weight in new.items()}
            ranked = {
                group: self._ranked(group, each) for group, each in groups.items() if group[1] in self._dimensions
            }
            names = set(self._fitting(ranked))
            state.put(tx, "slice_metrics.names", names)
            state.put(
                tx, "slice_metrics.weights", _Weights(now, {group: kept for group, kept in ranked.items() if kept})
            )
            live = names | {(*group, OTHER_VALUES) for group, kept in ranked.items() if kept}
            counters.end_series(tx, SLICE_COUNTERS, lambda labels: labels[:3] not in live)
            self._read_at = float("-inf")

    def _ranked(self, group: Group, weights: Mapping[str, float]) -> dict[str, float]:
        """Best first. A name changes hands only for a clearly heavier slice, so that chance does not cut a series."""
        held = self._known.get(group, ())

        def claim(value: str) -> tuple[float, str]:
            return 2 * (weights[value] + _BAD_ANSWER) if value in held else weights[value], value

        remembered = [value for value, weight in weights.items() if weight >= _FORGOTTEN]
        return {value: weights[value] for value in nlargest(self._most_values + _CONTENDERS, remembered, claim)}

    def _fitting(self, ranked: Mapping[Group, Mapping[str, float]]) -> Iterator[tuple[str, str, str]]:
        """Every dimension's first before any second, so that 1,000 tenants cost the releases nothing."""
        places = [(rank, (*group, value)) for group, kept in ranked.items() for rank, value in enumerate(kept)]
        room = _ROOM_BYTES
        for _, name in sorted(place for place in places if place[0] < self._most_values):
            if (room := room - self._size(name)) < 0:
                return
            yield name


def _count_signals(tx: Tx, service: str, batch: Sequence[Checked]) -> None:
    for name, column in zip(SIGNALS, zip(*[checked.signals for checked in batch], strict=True), strict=True):
        if values := [value for value in column if value is not None]:
            tx.count("signal_value_total", service, name, by=sum(values))
            tx.count("signal_answers_total", service, name, by=len(values))


def _count_usage(tx: Tx, service: str, batch: Sequence[Interaction]) -> None:
    seconds = [one.latency_seconds for one in batch if one.latency_seconds is not None]
    for bucket, count in Counter(map(partial(bisect_left, _BOUNDS), seconds)).items():
        tx.count("app_latency_answers_total", service, APP_LATENCY_BOUNDS[bucket], by=count)
    costs = [one.cost for one in batch if one.cost is not None]
    for name, labels, amount in (
        ("app_latency_seconds_total", (), sum(seconds)),
        ("app_tokens_total", ("input",), sum([one.input_tokens or 0 for one in batch])),
        ("app_tokens_total", ("output",), sum([one.output_tokens or 0 for one in batch])),
        ("app_tool_calls_total", (), sum([len(one.tool_calls) for one in batch])),
        ("app_cost_dollars_total", (), sum(costs)),
        ("app_priced_total", (), len(costs)),
    ):
        if amount:
            tx.count(name, service, *labels, by=amount)
