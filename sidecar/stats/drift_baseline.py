"""What a drift test remembers, and what it expects of a healthy sample.

There is a cell for each row (the service, a slice or a pair) and each column (one bet on one series). The expected
badness of a sample is the product of its rows' factors. So a swing toward a slower route or tenant is no change. A
pair's factor only excuses what its two slices leave unexplained, and they learn without it.

A cell's latest samples stay pending for as long as its bet is ahead on them. That keeps the start of a change out of
the baseline, and gives the time at which it began and its size.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sidecar.stats.drift_samples import Rules
from sidecar.stats.drift_slices import Grid

# Sums over samples: their number and weight, their badness, what the other rows expected of it, and their values.
COUNT, WEIGHT, OBSERVED, EXPECTED, VALUE = range(5)
KNOWN, PENDING = slice(0, 5), slice(5, 10)  # a cell has both
PENDING_COUNT = 5
# The bet's capital; the log of its growth over the pending samples; the time of the first of them; the row's factor.
CAPITAL, LEAD, BEGAN_AT, FACTOR = range(10, 14)
FIELDS = 14

_UNSEEN = 0.5  # a failure that was never seen is not ruled out
_LAG = 1.5  # a baseline takes in the pending samples that are more than this many times its own
_SURE = 5.0  # the log of the evidence at which a slice is believed to be far from the others
_OF_ONE_SAMPLE = 1.7
_LIKENESS = 10.0  # one over the variance of the factors of slices that are not


@dataclass(frozen=True)
class BetColumns:
    """The rules, as one number for each column."""

    of: dict[str, slice]  # each series' columns
    by_badness: dict[Callable[[Grid], Grid], list[int]]  # the columns whose bets share it
    series: Grid  # each column's series
    starts: Grid
    share: Grid
    rise: Grid
    tolerance: Grid
    relative_tolerance: Grid
    part: Grid  # of the budget
    least: Grid
    armed: Grid
    full: Grid
    most: Grid
    seconds: Grid

    @classmethod
    def under(cls, rules: Rules, names: list[str]) -> "BetColumns":
        kinds = [rules.kind(name) for name in names]
        sizes = [len(kind.bets) for kind in kinds]
        starts, whole = np.cumsum([0, *sizes]).tolist(), sum(kind.weight for kind in kinds)
        numbers = [
            (
                *(bet.share, bet.rise, bet.tolerance, bet.relative_tolerance, kind.weight / whole / len(kind.bets)),
                *(kind.least, kind.armed, kind.full, kind.most, kind.seconds),
            )
            for kind in kinds
            for bet in kind.bets
        ]
        of = {name: slice(starts[place], starts[place + 1]) for place, name in enumerate(names)}
        series = np.repeat(np.arange(len(names)), sizes)
        by_badness = defaultdict(list)
        for column, bet in enumerate(bet for kind in kinds for bet in kind.bets):
            by_badness[bet.badness].append(column)
        return cls(of, by_badness, series, np.array(starts[:-1]), *np.array(numbers, float).reshape(-1, 10).T)


def empty(rows: int, columns: int) -> Grid:
    cells = np.zeros((rows, FIELDS, columns))
    cells[:, FACTOR] = 1
    return cells


def factor(
    count: Grid | float, observed: Grid, expected: Grid, spread: Grid, likeness: Grid | float = _LIKENESS
) -> Grid:
    """A slice is taken to be much like the others, until its own samples surely say otherwise.

    `spread` is the variance of a sample's badness over its mean. A factor that is too low would raise false alarms.
    """
    expected = expected + 1e-12
    own = np.maximum(observed / expected, np.minimum((observed + np.sqrt(spread * observed) + spread) / expected, 1))
    # No outlier or two can make it sure.
    evidence = np.minimum((observed * np.log(own) - (own - 1) * expected) / spread, _OF_ONE_SAMPLE * count)
    doubt = 1 / (1 + np.exp(np.clip(2 * (evidence - _SURE), -30, 30)))
    found: Grid = own + doubt * ((observed + likeness * spread) / (expected + likeness * spread) - own)
    return found


def learn(cells: Grid, learning: Grid, spread: Grid, pairs: Grid) -> Grid:
    """Moves what is no longer pending to the baselines, and returns the rows' factors. The first row is the service."""
    known, pending = cells[:, KNOWN], cells[:, PENDING]
    settled = cells[:, LEAD] <= 0
    known += pending * (settled & learning)[:, None]
    pending *= ~settled[:, None]
    # A young baseline may just have begun too well, and must be free to grow out of it.
    room = _LAG * np.maximum(known[:, COUNT] - 3, 0)
    overflow = np.maximum(1 - room / np.maximum(pending[:, COUNT], 1), 0) * learning
    count, observed, expected = (known[:, name] + overflow * pending[:, name] for name in (COUNT, OBSERVED, EXPECTED))
    factors = factor(count, observed, expected, spread, np.where(pairs, 100 * _LIKENESS, _LIKENESS)[:, None])
    factors[pairs] = np.maximum(factors[pairs], 1)
    factors[0] = service_factor(observed[0], expected[0])
    return factors


def service_factor(observed: Grid, expected: Grid | float) -> Grid:
    found: Grid = (observed + _UNSEEN) / np.maximum(expected, 0.5)
    return found
