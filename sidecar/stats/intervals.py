"""95% intervals: of a share, and of a mean from a sample drawn with known and unequal probabilities."""

from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist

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


def weighted_mean(
    values: Sequence[float], weights: Sequence[float], low: float = 1, high: float = 5
) -> Estimate | None:
    """Each weight is 1/p, and every value lies from `low` to `high`.

    Bad scores are rare, so a small sample may hold none and show no spread. Each end of the interval is therefore
    worked out as if one more observation had fallen at that end of the scale.
    """
    if not values:
        return None
    total = sum(weights)
    mean = sum(w * v for w, v in zip(weights, values, strict=True)) / total
    squares = sum(w * w for w in weights)
    effective = total * total / squares
    # Weighted by the squares, as the error is: heavy observations that deviate count for more, and light ones for less.
    spread = sum((w * (v - mean)) ** 2 for w, v in zip(weights, values, strict=True)) / squares

    def end(extreme: float, side: int) -> float:
        size = effective + 1
        shift = (extreme - mean) / size
        variance = (spread + shift * shift * size) * effective / size
        return min(high, max(low, mean + shift + side * Z * sqrt(variance / effective)))

    return Estimate(min(high, max(low, mean)), end(low, -1), end(high, 1))
