"""The series of one signal of one service, which share a stream of samples and a false-alarm budget."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sidecar.model.times import DAY
from sidecar.stats.drift import MONTH, Rules, Series
from sidecar.stats.drift_baseline import Observation, capped

_MAX_WEIGHT = 2.0
_BAD_MEMORY = 16
_GOOD_MEMORY = 64

# A context, the checks that passed, and those that failed.
CheckNames = tuple[str, tuple[str, ...], tuple[str, ...]]


@dataclass
class RepeatedQuestions:
    """Sets aside an asker who keeps repeating one failing question, since that is one piece of evidence.

    Only the most frequent of the recent failures is set aside, and never a question that is often answered well, so
    an outage across a few stock questions still shows. The choice is made before the outcome is looked at.
    """

    bad: list[int] = field(default_factory=list)
    good: list[int] = field(default_factory=list)

    def _is_repeat(self, asker: int) -> bool:
        times = self.bad.count(asker)
        return times >= 2 and (self.bad[-4:].count(asker) >= 2 or times == max(map(self.bad.count, set(self.bad))))

    def admits(self, asker: int, bad: bool) -> bool:
        """`asker` is a hash of the user and the question, or 0 if neither is known."""
        if not asker:
            return True
        repeat = self._is_repeat(asker)
        if bad:
            if self.good.count(asker) < 4:
                self.bad.append(asker)
                del self.bad[:-_BAD_MEMORY]
        elif repeat:
            self.bad.remove(asker)
        else:
            self.good.append(asker)
            del self.good[:-_GOOD_MEMORY]
        return not repeat


@dataclass
class Scale:
    """Brings weights near 1, whatever share of the traffic is being sampled at the moment."""

    total: float = 0.0
    squares: float = 0.0

    def apply(self, weight: float) -> float:
        usual = self.squares / self.total if self.total else weight
        self.total = 0.96 * self.total + weight
        self.squares = 0.96 * self.squares + weight * weight
        return min(weight / usual, _MAX_WEIGHT)


def level_of(score: float) -> int:
    return 5 - int(score + 0.5)


@dataclass
class Watch:
    series: dict[str, Series] = field(default_factory=dict)
    repeats: RepeatedQuestions = field(default_factory=RepeatedQuestions)
    scale: Scale = field(default_factory=Scale)
    last_at: float | None = None

    @property
    def seen(self) -> int:
        return max((series.seen for series in self.series.values()), default=0)

    def step(self, rules: Rules, samples: Mapping[str, Sequence[Observation]], now: float) -> None:
        # The cap keeps a long silence from staking a month's budget on one sample.
        seconds = now - (self.last_at or now)
        months = min(max(seconds, 1e-3), DAY) / MONTH
        # Replicas report a little out of turn, and no second may be spent twice. A long step back is a clock reset.
        if not -60 < seconds < 0:
            self.last_at = now
        for name in samples:
            if name not in self.series:
                self.series[name] = Series()
        for name, own in samples.items():
            self.series[name].observe(rules, own, now, rules.budget / len(self.series), months)

    def verdict(
        self, scores: Mapping[str, float], weight: float, context: str, asker: int
    ) -> dict[str, list[Observation]]:
        """The samples that one verdict gives."""
        if not self.repeats.admits(asker, min(scores.values()) <= 3):
            return {}
        weight = self.scale.apply(weight)
        return {name: [(context, level_of(score), weight, 1)] for name, score in scores.items()}


def check_samples(outcomes: Iterable[tuple[CheckNames, int]]) -> dict[str, list[Observation]]:
    """The samples of each check, from outcomes and how often each occurred."""
    counts: defaultdict[str, Counter[tuple[str, int]]] = defaultdict(Counter)
    contexts: set[str] = set()
    for (context, *results), count in outcomes:
        context = capped(context, contexts, len(contexts))
        contexts.add(context)
        for level, checks in enumerate(results):
            for check in checks:
                counts[check][context, level] += count
    return {check: [(*cell, 1.0, count) for cell, count in cells.items()] for check, cells in counts.items()}
