"""Whether paired scores changed. One pair is one case, however often it was run."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Literal, NamedTuple

from msgspec import Struct

ALPHA = 0.05
POWER = 0.8
MIN_PAIRS = 6  # five tosses of a coin land alike more often than ALPHA

Conclusion = Literal["regression", "improvement", "no_change", "too_few"]


class Pairs(NamedTuple):
    before: Sequence[float]
    after: Sequence[float]
    margin: float  # a change of this much or less does not matter
    span: float = 4.0  # from the lowest score to the highest


class Change(Struct, frozen=True):
    finding: Conclusion
    cases: int
    before: float
    after: float
    change: float
    margin: float
    lower: float | None  # of the 95% interval of the change; None for one case
    upper: float | None
    t: float | None  # None if every case changed by the same amount
    p: float
    p_corrected: float
    cases_needed: int | None  # if there are too few

    @property
    def dropped(self) -> bool:
        return self.change < -self.margin


def changes(criteria: Mapping[str, Pairs]) -> dict[str, Change]:
    """A two-sided paired t-test of each criterion, with Holm's correction across them. None may be empty."""
    tests = [_test(pairs) for pairs in criteria.values()]
    corrected = holm([test.p for test in tests])
    return {
        name: _change(pairs, test, p, len(criteria))
        for (name, pairs), test, p in zip(criteria.items(), tests, corrected, strict=True)
    }


def holm(p_values: Sequence[float]) -> list[float]:
    corrected, floor = [1.0] * len(p_values), 0.0
    for rank, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        corrected[at] = floor = min(1.0, max(floor, p_values[at] * (len(p_values) - rank)))
    return corrected


def chance_of_gathering(failed: int, size: int, all_failed: int, cases: int) -> float:
    """That a group of this size gets so many of the failures or more, if they fall at random: Fisher's exact test."""
    from scipy.stats import hypergeom

    return float(hypergeom.sf(failed - 1, cases, all_failed, size))


def cases_needed(spread: float, size: float, criteria: int) -> int:
    """For a change of `size` to be significant with probability POWER, if the cases' changes have this spread."""
    from scipy.special import ndtri

    level = ndtri(1 - ALPHA / criteria / 2)
    # The last term allows for the spread being an estimate.
    return max(MIN_PAIRS, math.ceil(((level + ndtri(POWER)) * spread / size) ** 2 + level**2 / 2))


class _Test(NamedTuple):
    change: float
    spread: float
    lower: float | None
    upper: float | None
    t: float | None
    p: float


def _test(pairs: Pairs) -> _Test:
    from scipy import stats

    differences = [new - old for old, new in zip(pairs.before, pairs.after, strict=True)]
    change = round(fmean(differences), 9)  # or 3.8 - 4 would be a drop of more than 0.2
    if len(differences) == 1:
        return _Test(change, 0.0, None, None, None, 1.0)
    if (spread := stdev(differences)) < 1e-9:
        # A t-test would divide by zero, and its p tends to 0. A few cases get the chance of all moving one way.
        p = 1.0 if not change else 0.0 if len(differences) >= MIN_PAIRS else 2 / 2 ** len(differences)
        return _Test(change, 0.0, change, change, None, p)
    result = stats.ttest_rel(pairs.after, pairs.before)
    lower, upper = map(float, result.confidence_interval(1 - ALPHA))
    return _Test(change, spread, lower, upper, float(result.statistic), float(result.pvalue))


def _change(pairs: Pairs, test: _Test, p: float, criteria: int) -> Change:
    count, margin = len(pairs.before), pairs.margin
    finding: Conclusion
    if count < MIN_PAIRS or test.lower is None:
        finding = "too_few"
    elif p < ALPHA and abs(test.change) > margin:
        finding = "regression" if test.change < 0 else "improvement"
    elif test.change >= -margin and test.lower >= -2 * margin:
        # The margin lies halfway between no drop and one that is clearly a regression. Asking to rule out the margin
        # itself would stop nearly every unchanged app with fewer than some hundreds of cases.
        finding = "no_change"
    else:
        finding = "too_few"
    spread = max(test.spread, pairs.span / 8) if count < MIN_PAIRS else test.spread  # a handful understate it
    needed = max(cases_needed(spread, max(margin, -test.change), criteria), count + 1)
    more = needed if finding == "too_few" else None
    means = fmean(pairs.before), fmean(pairs.after)
    return Change(finding, count, *means, test.change, margin, test.lower, test.upper, test.t, test.p, p, more)
