"""The sequential drift test: Shiryaev-Roberts over a few bets, against a lagged and growing baseline.

Each step puts some of the false-alarm budget on the bets, and an alarm is raised when their capital reaches 1. The
bets are fair while nothing has changed, so the chance of a false alarm is at most the budget spent. Callers spend by
the clock, which gives the same false alarms a month at any volume.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from math import exp, log, sqrt

from sidecar.model.times import DAY
from sidecar.stats.drift_baseline import Baseline, LevelCounts, Observation, route_of
from sidecar.stats.drift_bets import SeriesKind, Stakes, stakes
from sidecar.stats.drift_explain import Drift, Excess, explain, overall

MONTH = 30 * DAY
_MAX_BLOCKS = 16
_SUSPECT_Z = 1.5
_EARLY_ENDS = 0.1  # the chance, in a month, that an alarm ends while its change lasts
_RUIN = 0.02  # the least of its capital that one sample leaves to a bet
_MAX_GROWTH = 50.0  # the log of far more than any alarm needs; it keeps exp() in range


@dataclass(frozen=True)
class Rules:
    kind: SeriesKind
    budget: float  # false alarms a month, for all the series of one signal
    baseline_seconds: float = 7 * DAY


@dataclass
class Block:
    tally: LevelCounts
    excess: Excess


@dataclass
class Series:
    """All that the test remembers. Its size is bounded, and it is stored as it stands."""

    baseline: Baseline = field(default_factory=Baseline)
    before: LevelCounts = field(default_factory=LevelCounts)  # a fading tally of what has left `blocks`
    blocks: list[Block] = field(default_factory=list)  # on their way to the baseline
    steps: list[tuple[float, Sequence[Observation]]] = field(default_factory=list)  # on their way to a block
    waiting: int = 0  # samples in `steps`
    seen: int = 0
    last_at: float = 0.0
    # Fading sums, whose ratio is the budget spent on a sample.
    spent: float = 0.0
    paid_for: float = 0.0
    capital: list[float] = field(default_factory=list)
    stakes: dict[str, Stakes | None] = field(default_factory=dict)  # by route
    staked_blocks: int = 0  # since they were worked out
    change: Drift | None = None  # set while the alarm is on
    recovery: float = 0.0  # the capital of the bet that the change is over

    def observe(self, rules: Rules, samples: Sequence[Observation], now: float, monthly: float, months: float) -> None:
        """Take samples that arrived together, `months` after the last, with a budget of `monthly` false alarms."""
        budget, count = monthly * months, 0
        for sample in samples:
            count += sample[3]
        self.seen += count
        self.last_at = now
        self.waiting += count
        self.spent += budget
        self.paid_for += count
        self.steps.append((now, samples))
        if change := self.change:
            self.recovery = (self.recovery + budget) * _recovery(rules.kind, self.baseline, change.excess, samples)
            if self.recovery * _EARLY_ENDS >= monthly:
                self.change = None
                self._forget()
            elif self.waiting >= min(change.tally.count / 4, 2 * rules.kind.block):
                self._refine(rules.kind, change)
        else:
            self._bet_on_change(rules.kind, samples, budget)
            if self.waiting >= 2 * rules.kind.block:
                self._close_block(rules)

    @property
    def _pace(self) -> float:
        return max(self.spent / self.paid_for, 1e-15)

    def _stakes(self, kind: SeriesKind, route: str) -> Stakes | None:
        if not (known := self.baseline.shares(route, kind)):
            return None
        shares, size = known
        # The error of one route's baseline counts as far as the traffic is on that route.
        here = sum(s[3] for _, samples in self.steps for s in samples if route_of(s[0]) == route) / self.waiting
        return stakes(kind, shares, size / max(here, 0.2), self._pace)

    def _bet_on_change(self, kind: SeriesKind, samples: Sequence[Observation], budget: float) -> None:
        tested = []
        for context, level, weight, count in samples:
            route = route_of(context)
            if route not in self.stakes:
                self.stakes[route] = self._stakes(kind, route)
            if table := self.stakes[route]:
                tested.append((table[level], weight, count))
        if not tested:
            return
        capital = self.capital = self.capital or [0.0] * len(kind.bets)
        total = 0.0
        for bet in range(len(capital)):
            capital[bet] = (capital[bet] + budget / len(capital)) * _growth(tested, bet)
            total += capital[bet]
        if total >= 1:
            self._raise(kind)

    def _raise(self, kind: SeriesKind) -> None:
        recent = [block.tally for block in self.blocks]
        for at, samples in self.steps:
            recent.append(LevelCounts(at))
            recent[-1].add(samples, len(kind.bad))
        change = explain(self.before, recent, partial(self.baseline.expected, kind=kind))
        self.capital = []
        if change.excess.mean > 0 and change.excess.mean > kind.tolerated(change.excess.baseline):
            self.change = change
            self._forget()

    def _forget(self) -> None:
        """Samples from the time of an alarm never reach the baseline."""
        self.blocks, self.steps, self.waiting, self.recovery = [], [], 0, 0.0

    def _take_steps(self, kind: SeriesKind, leave: int) -> Block:
        tally = LevelCounts(self.steps[0][0])
        while self.waiting - tally.count > leave:
            tally.add(self.steps.pop(0)[1], len(kind.bad))
        self.waiting -= tally.count
        self.spent *= 0.9
        self.paid_for *= 0.9
        return Block(tally, overall(tally, partial(self.baseline.expected, kind=kind)))

    def _refine(self, kind: SeriesKind, change: Drift) -> None:
        """The first size is an overestimate, from few samples. Those of a recovery are no part of the change."""
        block = self._take_steps(kind, 0)
        if self.recovery < 100 * self._pace or block.excess.mean > 0.25 * change.excess.mean:
            expected = partial(self.baseline.expected, kind=kind)
            change.refine(block.tally, expected, 2 * kind.lag, kind.tolerated(change.excess.baseline))

    def _close_block(self, rules: Rules) -> None:
        kind = rules.kind
        self.blocks.append(self._take_steps(kind, kind.block))
        self.staked_blocks += 1
        if self.staked_blocks >= min(self.baseline.count / (10 * kind.block), _MAX_BLOCKS):
            self.stakes, self.staked_blocks = {}, 0
        self._learn(rules)
        if len(self.blocks) > _MAX_BLOCKS:
            self._merge_blocks()

    def _is_suspect(self, kind: SeriesKind, behind: int) -> bool:
        """Whether the blocks may hold the start of a change."""
        if sum(self.capital) > 3 * kind.lag * self._pace:
            return True
        # A small baseline may just have begun too well, and must be free to grow out of it.
        if self.baseline.count < max(kind.armed, behind / 3):
            return False
        variance = sum(block.excess.squares for block in self.blocks) * (1 + behind / self.baseline.count)
        return sum(block.excess.total for block in self.blocks) > _SUSPECT_Z * sqrt(variance)

    def _learn(self, rules: Rules) -> None:
        behind = self.waiting + sum(block.tally.count for block in self.blocks)
        if self._is_suspect(rules.kind, behind):
            return
        while self.blocks and behind - self.blocks[0].tally.count >= min(rules.kind.lag, self.baseline.count / 3):
            tally = self.blocks.pop(0).tally
            behind -= tally.count
            self.baseline.learn(tally, rules.kind, rules.baseline_seconds)
            faded, self.before = self.before, tally
            faded.cells = {context: cell for context, cell in faded.cells.items() if sum(cell) > 0.1}
            self.before.merge(faded, 0.9)

    def _merge_blocks(self) -> None:
        """Merge the two neighbours that are smallest for their age, so that the recent past keeps its detail."""
        counts = [block.tally.count for block in self.blocks]
        age, costs = self.waiting + counts[-1], []
        for index in reversed(range(len(counts) - 1)):
            age += counts[index]
            costs.append(((counts[index] + counts[index + 1]) / age, index))
        index = min(costs)[1]
        older, newer = self.blocks[index], self.blocks.pop(index + 1)
        older.tally.merge(newer.tally)
        older.excess.add(newer.excess)


def _growth(tested: Sequence[tuple[Sequence[float], float, int]], bet: int) -> float:
    """Each entry has the gains of the bets, a weight and a count."""
    gains, weight, count = tested[0]
    if count == len(tested) == 1:  # as every verdict is; logs would double the cost
        return max(1 + weight * gains[bet], _RUIN)
    growth = 0.0
    for gains, weight, count in tested:
        growth += count * log(max(1 + weight * gains[bet], _RUIN))
    return exp(min(growth, _MAX_GROWTH))


def _recovery(kind: SeriesKind, baseline: Baseline, change: Excess, samples: Sequence[Observation]) -> float:
    """The gain of a bet that the mean is back well below the level of the alarm, whatever shape the change had."""
    top, healthy = len(kind.bad) - 1, change.baseline
    margin = min(0.75 * change.mean, 0.2 * top)
    variance = max(change.variance, healthy * (1 - healthy))
    size = min(margin / (variance + margin**2), 0.8 / max(top - healthy - margin, 0.1))
    growth = 0.0
    for context, level, weight, count in samples:
        if (expected := baseline.expected(route_of(context), kind)) is not None:
            growth += count * log(max(1 + weight * size * (expected + margin - level), _RUIN))
    return exp(min(growth, _MAX_GROWTH))
