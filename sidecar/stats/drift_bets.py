"""The changes that a drift test looks for, as bets against the baseline.

A series has levels from 0, the best, upward: 0 to 4 for scores of 5 to 1, and 0 or 1 for a pass or a failure.
A sample of weight w multiplies a bet's capital by 1 + w * (likelihood ratio - 1). That is fair under any sampling
probabilities, which a likelihood ratio raised to the power w is not.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, log


@dataclass(frozen=True)
class Bet:
    """Either a `share` of the answers turns bad, or all slide: the odds of each level grow by exp(`tilt` * level)."""

    share: float = 0.0
    tilt: float = 0.0
    # The part of the tolerance that it concedes. A bet on a large change loses on a tiny one anyway.
    concedes: float = 1.0


@dataclass(frozen=True)
class SeriesKind:
    """What suits one kind of series. Sizes are in samples."""

    bad: tuple[float, ...]  # the levels of an answer that has turned bad
    bets: tuple[Bet, ...]
    block: int  # the baseline grows by this many at a time
    lag: int  # and stays up to this many behind
    least: int  # below this a route is not compared with itself
    armed: int
    full: int
    # A rise of the mean level that is too small to matter: the sum of a fixed part and a part of the baseline.
    tolerance: float = 0.0
    relative_tolerance: float = 0.0

    def tolerated(self, baseline: float) -> float:
        return self.tolerance + self.relative_tolerance * baseline * (1 - baseline)


SCORES = SeriesKind(
    bad=(0, 0, 1 / 3, 1 / 3, 1 / 3),
    bets=(Bet(share=0.08), Bet(share=0.18, concedes=0.3), Bet(share=0.38, concedes=0.3), Bet(tilt=0.25), Bet(tilt=0.6)),
    block=25,
    lag=300,
    least=30,
    armed=250,
    full=3000,
)
FAILURES = SeriesKind(
    bad=(0, 1),
    bets=(Bet(tilt=0.6), Bet(tilt=1.1, concedes=0.4), Bet(tilt=2.0, concedes=0.4), Bet(share=0.1), Bet(share=0.6)),
    block=50,
    lag=1500,
    least=30,
    armed=300,
    full=6000,
)
MISSES = SeriesKind(bad=(0, 1), bets=(Bet(share=0.25), Bet(share=0.5)), block=3, lag=20, least=10, armed=30, full=100)


Stakes = list[list[float]]  # by level and bet: what a sample of weight 1 adds to each unit of capital


def mean(weights: Sequence[float]) -> float:
    return sum(level * weight for level, weight in enumerate(weights)) / sum(weights)


def _mixed(shares: Sequence[float], other: Sequence[float], part: float) -> list[float]:
    return [(1 - part) * mine + part * theirs for mine, theirs in zip(shares, other, strict=True)]


def _changed(shares: Sequence[float], bad: Sequence[float], bet: Bet) -> list[float]:
    tilted = [share * exp(bet.tilt * level) for level, share in enumerate(shares)]
    total = sum(tilted)
    return _mixed([weight / total for weight in tilted], bad, bet.share)


def stakes(kind: SeriesKind, shares: Sequence[float], size: float, pace: float) -> Stakes:
    """Bets against a baseline with these `shares` of the levels, all above zero.

    The baseline is an estimate from `size` samples, and its error is common to all later ones. A fee pays for that:
    the log of the growth that a bet needs, at `pace` of the budget a sample, over `size`. So a young baseline admits
    only gross changes.
    """
    level = mean(shares)
    # Where answers are bad already, only the worst level is a change for the worse.
    bad = kind.bad if mean(kind.bad) - level > 0.5 else [0.0] * (len(shares) - 1) + [1.0]
    tolerated = min(kind.tolerated(level) / (mean(bad) - level), 0.5)
    ratios = []
    for bet in kind.bets:
        null = _mixed(shares, bad, tolerated * bet.concedes)
        ratio = [after / before for after, before in zip(_changed(null, bad, bet), null, strict=True)]
        conceded = -log(sum(share * each for share, each in zip(shares, ratio, strict=True)))
        evidence = sum(share * each * log(each) for share, each in zip(null, ratio, strict=True))
        doubt = log(max(evidence / pace, 3.0)) / size
        after_fee = exp(-max(doubt - conceded, 0.0))
        ratios.append([each * after_fee for each in ratio])
    return [[ratio[level] - 1 for ratio in ratios] for level in range(len(shares))]
