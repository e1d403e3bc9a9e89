"""Whether two sides got traffic so unlike that it may explain their difference. It loads NumPy, so import it late."""

from collections.abc import Mapping
from math import sqrt

import numpy as np

from sidecar.explore.sums import STEP, Numbers, SliceSums
from sidecar.model.slices import ComparedFigure, MixWarning, SliceFigure
from sidecar.model.text import one_line

_BEYOND_CHANCE = 4  # standard deviations
_LEAST_SHIFT = 0.05  # of the traffic
_LEAST_SHARED = 0.05


def _by_value(arm: SliceSums, other: str, column: Numbers) -> Numbers:
    values, codes = arm.labels[other]
    return np.bincount(codes, column, len(values))


def differs(sums: SliceSums, by: str, sides: tuple[str, str], other: str) -> bool:
    """By Pearson's test, in Wilson and Hilferty's normal form. `sums` are by `by` and `other`."""
    a, b = (_by_value(arm, other, arm["answers"]) for side in sides for arm in [sums.where({by: side})])
    if not (a.sum() and b.sum()) or abs(b / b.sum() - a / a.sum()).sum() / 2 < _LEAST_SHIFT:
        return False
    a, b = a[a + b > 0], b[a + b > 0]
    share, freedom = b.sum() / (a.sum() + b.sum()), len(a) - 1
    statistic = ((b - share * (a + b)) ** 2 / (a + b)).sum() / (share * (1 - share))
    variance = 2 / (9 * freedom)
    return bool(((statistic / freedom) ** (1 / 3) - 1 + variance) / sqrt(variance) > _BEYOND_CHANCE)


def warning(
    sums: SliceSums, by: str, sides: tuple[str, str], other: str, figures: Mapping[SliceFigure, ComparedFigure]
) -> MixWarning | None:
    """For a mix that differs. Each figure is compared again within each value of `other`, as Mantel and Haenszel do."""
    arms = [sums.where({by: side}) for side in sides]
    a, b = (_by_value(arm, other, arm["answers"]) / arm["answers"].sum() for arm in arms)
    name, text = "time", "Their shares of the traffic changed over time."
    if other != STEP:
        most = int((b - a).argmax())
        name, value = other, one_line(sums.labels[other][0][most], 80) or "no value"
        text = f"They have a different mix of {name}: {value} is {a[most]:.0%} of A and {b[most]:.0%} of B."
    if np.minimum(a, b).sum() < _LEAST_SHARED:
        return MixWarning(name, None, None, f"{text} They share almost none, so that may explain the whole result.")
    for figure, found in figures.items():
        with np.errstate(divide="ignore", invalid="ignore"):
            (size_a, mean_a), (size_b, mean_b) = (
                [_by_value(arm, other, np.nan_to_num(column)) for column in (own.effective, own.mean)]
                for arm in arms
                for own in [arm.columns(figure)]
            )
            weights = np.nan_to_num(size_a * size_b / (size_a + size_b))
        if found.difference is None or weights.sum() < 1:
            continue
        alike = float(weights @ (mean_b - mean_a) / weights.sum())
        larger = max(abs(alike), abs(found.difference))
        if larger > found.tolerance and abs(found.difference - alike) >= larger / 2:
            change = f"{found.name} differs by {alike:+.3g}, and not by {found.difference:+.3g}"
            return MixWarning(name, found.name, alike, f"{text} That may explain the result: like for like, {change}.")
    return None
