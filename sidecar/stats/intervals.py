"""95% intervals: of a share, and of a mean from a sample drawn with known and unequal probabilities."""

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist
from typing import NamedTuple

from sidecar.model.figures import Estimate

Z = NormalDist().inv_cdf(0.975)


def wilson_lower(share: float, count: float) -> float:
    """The lower end of Wilson's interval, which is 0 with no observations. For the upper one, turn the share round."""
    events = share * count
    return (
        max(0.0, events + Z**2 / 2 - Z * sqrt(max(0.0, events * (1 - share)) + Z**2 / 4)) / (count + Z**2)
        if share
        else 0.0
    )


def share_interval(events: float, count: float) -> Estimate:
    share = min(1.0, max(0.0, events / count)) if count else 0.0
    return Estimate(share if count else None, wilson_lower(share, count), 1 - wilson_lower(1 - share, count))


class Moments(NamedTuple):
    """All that an interval needs of values x with weights w = 1/p. The moments of two samples add up."""

    n: float = 0.0
    w: float = 0.0
    wx: float = 0.0
    ww: float = 0.0
    wwx: float = 0.0
    wwxx: float = 0.0

    @classmethod
    def of(cls, values: Sequence[float], weights: Sequence[float]) -> "Moments":
        terms = [(1, w, w * x, w * w, w * w * x, (w * x) ** 2) for x, w in zip(values, weights, strict=True)]
        return cls(*map(sum, zip(*terms, strict=True)))

    def plus(self, other: "Moments", times: float = 1) -> "Moments":
        return Moments(*[mine + times * theirs for mine, theirs in zip(self, other, strict=True)])

    @property
    def mean(self) -> float:
        return self.wx / self.w

    @property
    def effective(self) -> float:
        """The size of an evenly weighted sample that is as precise."""
        return self.w * self.w / self.ww

    @property
    def spread(self) -> float:
        """A variance that is weighted by the squares, as the error is: heavy values that deviate count for more."""
        mean = self.mean
        return abs((self.wwxx - 2 * mean * self.wwx) / self.ww + mean * mean)  # rounding can give it a sign


def mean_interval(sample: Moments, low: float = 1, high: float = 5) -> Estimate:
    """Every value lies from `low` to `high`.

    Bad scores are rare, so a small sample may hold none and show no spread. Each end of the interval is therefore
    worked out as if one more observation had fallen at that end of the scale.
    """
    mean, effective, spread = sample.mean, sample.effective, sample.spread

    def end(extreme: float, side: int) -> float:
        size = effective + 1
        shift = (extreme - mean) / size
        variance = (spread + shift * shift * size) * effective / size
        return min(high, max(low, mean + shift + side * Z * sqrt(variance / effective)))

    return Estimate(min(high, max(low, mean)), end(low, -1), end(high, 1))


def weighted_mean(
    values: Sequence[float], weights: Sequence[float], low: float = 1, high: float = 5
) -> Estimate | None:
    return mean_interval(Moments.of(values, weights), low, high) if values else None
