"""A judge's scores against people's labels. An answer fails when its score is under the threshold."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from statistics import fmean

from sidecar.model.calibration import JudgeConfusion, LengthBias, Rate, RocPoint
from sidecar.stats.intervals import Z, share_interval

_LOWEST, _HIGHEST = 1.0, 5.0
_BIAS_CASES = 30
_BIAS_THAT_MATTERS = 0.1  # points for each doubling


def rate(count: int, of: int) -> Rate | None:
    """With Wilson's interval."""
    if not of:
        return None
    interval = share_interval(count, of)
    return Rate(count / of, interval.lower, interval.upper, count, of)


def confusion(bad: Sequence[float], good: Sequence[float], threshold: float) -> JudgeConfusion:
    missed, alarms = sum(score >= threshold for score in bad), sum(score < threshold for score in good)
    rates = rate(missed, len(bad)), rate(alarms, len(good))
    return JudgeConfusion(len(bad) - missed, missed, alarms, len(good) - alarms, *rates)


def _thresholds(scores: Iterable[float]) -> list[float]:
    """One for each way to part the scores that a setting can reach, lowest first, each short enough to type."""
    steps = sorted({score for score in scores if score >= _LOWEST} | {_LOWEST, _HIGHEST})
    between = []
    for low, high in pairwise(steps):
        middle = (low + high) / 2
        between.append(next((t for digits in (1, 2, 3, 6) if low < (t := round(middle, digits)) < high), high))
    return [_LOWEST, *between]


def curve(bad: Sequence[float], good: Sequence[float]) -> list[RocPoint]:
    if not bad or not good:
        return []
    bad, good = sorted(bad), sorted(good)
    return [
        RocPoint(
            threshold, (len(bad) - bisect_left(bad, threshold)) / len(bad), bisect_left(good, threshold) / len(good)
        )
        for threshold in _thresholds([*bad, *good])
    ]


def auc(bad: Sequence[float], good: Sequence[float]) -> float | None:
    """The chance that a bad answer scores under a good one, with half for a tie."""
    if not bad or not good:
        return None
    bad = sorted(bad)
    return sum(bisect_left(bad, score) + bisect_right(bad, score) for score in good) / (2 * len(bad) * len(good))


def lowest_threshold(bad: Sequence[float], good: Sequence[float], goal: float) -> float | None:
    """The threshold with the fewest false alarms, and then the fewest misses, that meets the miss-rate goal.

    One that just meets the goal on the cases in hand misses more on new ones, so room is left for one more miss.
    """
    allowed = max(0, math.floor(goal * (len(bad) + 1) + 1e-9) - 1)
    points = curve(bad, good)
    for most in (allowed / len(bad), goal):
        if meeting := [point for point in points if point.miss <= most + 1e-9]:
            return min(meeting, key=lambda point: (point.false_alarm, point.miss)).threshold
    return None


def length_bias(answers: Sequence[tuple[Hashable, int, float]]) -> LengthBias | None:
    """From (how people rated it, length, score). Long answers may well be better, so only like meets like."""
    alike = defaultdict(list)
    for rating, length, score in answers:
        if length:
            alike[rating].append((math.log2(length), score))
    points: list[tuple[float, float]] = []
    for group in alike.values():
        x_mean, y_mean = map(fmean, zip(*group, strict=True))
        points += [(x - x_mean, y - y_mean) for x, y in group]
    spread, free = sum(x * x for x, _ in points), len(points) - len(alike) - 1
    if len(points) < _BIAS_CASES or free < 10 or spread < 0.01 * len(points):
        return None
    slope = sum(x * y for x, y in points) / spread
    # Robust to unequal variance, and discounts the few very long or short answers that a slope leans on (HC3).
    residuals = (x * (y - slope * x) / max(1 - x * x / spread, 0.01) for x, y in points)
    half = Z * math.sqrt(sum(r * r for r in residuals) * len(points) / free) / spread
    sure = abs(slope) > max(half, _BIAS_THAT_MATTERS)
    return LengthBias(slope, slope - half, slope + half, ("long" if slope > 0 else "short") if sure else None)


def mcnemar(one_way: int, other_way: int) -> float:
    """The exact two-sided p of the cases on which two judges differ."""
    differ = one_way + other_way
    ways = tail = 1
    for count in range(min(one_way, other_way)):
        ways = ways * (differ - count) // (count + 1)
        tail += ways
    return min(1.0, 2 * tail / (1 << differ))
