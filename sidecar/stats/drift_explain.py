"""How large a change is, when it began, and which slice of the traffic explains it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from math import sqrt

from sidecar.stats.drift_baseline import LevelCounts, route_of, slices_of

Slice = tuple[str, str]
Expected = Callable[[str], float | None]  # the healthy mean level of a route
# A release often brings a new prompt or model with it, and is what gets rolled back.
_PREFERRED = ("release", "prompt_version", "model", "route")
_JUST_ARRIVED = 100  # samples; so few cannot show that a slice began well


@dataclass
class Excess:
    """How far some samples lie above the levels expected of them."""

    weight: float = 0.0
    total: float = 0.0
    squares: float = 0.0
    expected: float = 0.0

    def add(self, other: "Excess", factor: float = 1.0) -> None:
        self.weight += other.weight * factor
        self.total += other.total * factor
        self.squares += other.squares * factor
        self.expected += other.expected * factor

    @property
    def mean(self) -> float:
        return self.total / self.weight if self.weight > 0 else 0.0

    @property
    def variance(self) -> float:
        return max(self.squares / self.weight - self.mean**2, 0.0)

    @property
    def baseline(self) -> float:
        return self.expected / self.weight

    @property
    def fit(self) -> float:
        """The squared error that is saved by giving these samples a worse mean of their own."""
        return max(self.total, 0.0) * self.mean


def _excess(context: str, weights: Sequence[float], expected: Expected) -> Excess:
    found = Excess()
    if (healthy := expected(route_of(context))) is not None:
        for level, weight in enumerate(weights):
            found.weight += weight
            found.total += weight * (level - healthy)
            found.squares += weight * (level - healthy) ** 2
        found.expected = found.weight * healthy
    return found


def overall(tally: LevelCounts, expected: Expected) -> Excess:
    whole = Excess()
    for context, weights in tally.cells.items():
        whole.add(_excess(context, weights, expected))
    return whole


def _by_slice(tally: LevelCounts, expected: Expected) -> defaultdict[Slice, Excess]:
    found: defaultdict[Slice, Excess] = defaultdict(Excess)
    for context, weights in tally.cells.items():
        cell = _excess(context, weights, expected)
        for name in slices_of(context):
            found[name].add(cell)
    return found


def _merged(tallies: Sequence[LevelCounts]) -> LevelCounts:
    merged = LevelCounts(tallies[0].at)
    for tally in reversed(tallies):  # if there are too many contexts, the newest keep their names
        merged.merge(tally)
    return merged


def _onset(recent: Sequence[LevelCounts], expected: Expected) -> int:
    since, fits = Excess(), []
    for index in reversed(range(len(recent))):
        since.add(overall(recent[index], expected))
        fits.append((since.fit, index))
    return max(fits)[1]


def _rank(name: Slice) -> int:
    return _PREFERRED.index(name[0]) if name[0] in _PREFERRED else len(_PREFERRED)


def _holder(tally: LevelCounts, expected: Expected) -> Slice | None:
    """The slice that holds the change while the rest does not."""
    whole, fits = overall(tally, expected), {}
    for name, part in _by_slice(tally, expected).items():
        rest = Excess()
        rest.add(whole)
        rest.add(part, -1)
        if rest.weight >= 1 and part.total > 0.7 * whole.total > 0 and rest.mean < part.mean / 2:
            error = sqrt(part.variance / part.weight + max(rest.variance, part.variance / 2) / rest.weight)
            if part.mean - rest.mean > 3 * error:
                fits[name] = part.fit
    return min(fits, key=lambda name: (-round(fits[name], 6), _rank(name)), default=None)


def _newcomer(
    before: LevelCounts, recent: Sequence[LevelCounts], after: LevelCounts, expected: Expected
) -> Slice | None:
    """The slice that arrived with the change."""
    earlier, ever = _by_slice(before, expected), _by_slice(_merged([before, *recent]), expected)
    whole, usual = overall(after, expected), overall(before, expected)
    fits = {
        name: ever[name].fit
        for name, part in _by_slice(after, expected).items()
        if part.total > 0.5 * whole.total > 0
        and earlier[name].weight * whole.weight < 0.5 * part.weight * usual.weight
        and (ever[name].fit >= 0.25 * whole.fit or ever[name].weight <= _JUST_ARRIVED)
    }
    return min((name for name, fit in fits.items() if fit >= 0.8 * max(fits.values())), key=_rank, default=None)


@dataclass
class Drift:
    began_at: float
    tally: LevelCounts  # of the samples since then; the older ones fade
    excess: Excess
    slice: Slice | None = None
    slice_is_new: bool = False

    def refine(self, latest: LevelCounts, expected: Expected, memory: float, least: float) -> None:
        """Take in later samples, beside at most `memory` earlier ones, unless that leaves a size under `least`."""
        tally = _merged([latest])
        tally.merge(self.tally, min(1.0, memory / max(self.tally.count, 1)))
        if (excess := overall(tally, expected)).mean > least:
            self.tally, self.excess = tally, excess
            if not self.slice_is_new:
                self.slice = _holder(tally, expected) or self.slice


def explain(before: LevelCounts, recent: Sequence[LevelCounts], expected: Expected) -> Drift:
    """`before` is the healthy traffic that came just before `recent`."""
    expected = cache(expected)
    after = _merged(recent[_onset(recent, expected) :])
    whole = overall(after, expected)
    if not (name := _newcomer(before, recent, after, expected)):
        return Drift(after.at, after, whole, _holder(after, expected))
    # The slice's arrival dates the change better, unless it lies deep inside a tally of older samples.
    first = next(i for i, tally in enumerate(recent) if any(name in slices_of(context) for context in tally.cells))
    if (arrived := overall(since := _merged(recent[first:]), expected)).fit >= 0.5 * whole.fit:
        after, whole = since, arrived
    return Drift(after.at, after, whole, name, slice_is_new=True)
