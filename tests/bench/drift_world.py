"""Made-up scores and check results, watched by the product's drift test on a simulated clock and without a store."""

import random
from bisect import bisect
from collections import namedtuple
from dataclasses import dataclass, field, replace
from itertools import accumulate
from math import pi, sin

import numpy as np

from sidecar.config.quality import DriftSettings
from sidecar.drift.rules import chance_per_look, rules_for
from sidecar.model.times import DAY
from sidecar.stats.drift import Watch
from sidecar.stats.drift_judge import shift
from sidecar.stats.drift_samples import Observations, Scale
from sidecar.stats.drift_step import take_step

# Probabilities of the scores 1 to 5.
REFERENCE = (0.02, 0.03, 0.10, 0.35, 0.50)
BAD = (0.3, 0.4, 0.3, 0.0, 0.0)
CRITERIA = ("accuracy", "relevance", "completeness", "safety", "faithfulness", "task_completion")
CHECK_RATES = {
    f"check{number}": rate
    for number, rate in enumerate((0.01, 0, 0, 0.0001, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2))
}
SETTINGS = DriftSettings()
RULES = rules_for(SETTINGS)
START = 1.8e9
_MOST_CHECKED = 400  # in one step. The budget is spent by the clock, so thinning leaves the false alarms as they are.

Raised = namedtuple("Raised", "signal name change at judged first_size")


def mean_of(scores):
    return sum(score * share for score, share in enumerate(scores, 1))


def dropped(scores, by, toward=BAD):
    part = by / (mean_of(scores) - mean_of(toward))
    return tuple((1 - part) * mine + part * theirs for mine, theirs in zip(scores, toward, strict=True))


def drawer(scores, rng):
    bounds = list(accumulate(scores))[:-1]
    return lambda: bisect(bounds, rng.random()) + 1


@dataclass
class Segment:
    """A part of the traffic. A change is made to the first criterion and the first check alone, the hardest case."""

    share: float = 1.0
    scores: tuple = REFERENCE
    first_scores: tuple = ()
    first_rate: float = CHECK_RATES["check0"]
    failures: float = 1.0  # a factor on the rate of every check
    boost: float = 1.0  # how much more often it is sampled than the rest
    route: str = "/chat"
    release: str = "1.0"

    def __post_init__(self):
        self.slices = (("model", "m"), ("route", self.route), ("release", self.release))
        rates = CHECK_RATES | {"check0": self.first_rate}
        self.rates = {check: rate * self.failures for check, rate in rates.items()}


@dataclass
class World:
    seed: int
    requests: float = 300  # a day
    verdicts: float = 200
    step: float = 3600  # seconds of check results that are tested together
    questions: int = 0  # the size of the pool that they come from; 0 if all differ
    bend: object = None  # what a changed judge makes of a score
    only: tuple = ()  # to save time, feed this series alone; the others still take their part of the budget
    now: float = START
    judged: int = 0
    alarms: list = field(default_factory=list)

    def __post_init__(self):
        self.rng, self.numbers = random.Random(self.seed), np.random.default_rng(self.seed)
        self.watches = {signal: Watch() for signal in RULES}
        self.scales = {name: Scale() for name in ("score", "checks", "judge", "pipeline")}
        self.criteria = [name for name in CRITERIA if self.only in ((), ("score", name))]
        self.checks = [name for name in CHECK_RATES if self.only in ((), ("check", name))]
        self.rules = dict(RULES)
        for signal, names in (("score", CRITERIA), ("check", CHECK_RATES)) if self.only else ():
            self.rules[signal] = replace(RULES[signal], budget=RULES[signal].budget / len(names))
        self.on = set()
        self.panel, self.looked_at = None, START

    def run(self, seconds, traffic, until=None):
        """`traffic` gives the segments at a time. Returns the first new alarm on `until`, a signal and a name."""
        end, known, judged = self.now + seconds, len(self.alarms), self.judged
        while self.now < end:
            segments = traffic(self.now)
            load = self.step / DAY * (1 + 0.6 * sin(2 * pi * self.now / DAY))
            # Verdicts are tested together as far as that does not blur the delay.
            together = 1 + (self.judged - judged) // 25 if until else max(10, min(self.judged // 10, 100))
            self._judge(segments, self._whole(self.verdicts * load), together)
            self._check(segments, self._whole(self.requests * load))
            if not self.only and self.rng.random() < self.step / DAY * 5 / 7:
                self._audit()
            self.now += self.step
            if self.verdicts and self.criteria:
                self._rejudge()
            if found := [alarm for alarm in self.alarms[known:] if alarm[:2] == until]:
                return found[0]
        return None

    def _whole(self, amount):
        return int(amount + self.rng.random())

    def _asker(self):
        return 1 + int(self.rng.random() * (self.questions or 2**31))

    def feed(self, signal, samples):
        watch = self.watches[signal]
        take_step(watch, self.rules[signal], samples)
        for name in samples.names if watch.changes or self.on else ():
            self._note(signal, name, next((each for each in watch.changes if each.name == name), None), samples.at)

    def _note(self, signal, name, change, at):
        if not change:
            self.on.discard((signal, name))
        elif (signal, name) not in self.on:
            self.on.add((signal, name))
            size = change.size if signal == "judge" else abs(change.level - change.baseline)
            self.alarms.append(Raised(signal, name, change, at, self.judged, size))

    def _judge(self, segments, count, together):
        if not self.criteria:
            self.judged += count
            return
        sampled = [segment.share * segment.boost for segment in segments]
        pick = drawer([share / sum(sampled) for share in sampled], self.rng)
        draws = [(drawer(s.scores, self.rng), drawer(s.first_scores or s.scores, self.rng)) for s in segments]
        size = 1 if any(segment.boost > 1 for segment in segments) else together  # a step has one weight
        for start in range(0, count, size):
            picked = [pick() - 1 for _ in range(min(size, count - start))]
            scores = [[draws[index][name == CRITERIA[0]]() for name in self.criteria] for index in picked]
            if self.bend:
                scores = [[self.bend(score, self.rng) for score in own] for own in scores]
            weight = self.scales["score"].apply(sum(sampled) / segments[picked[0]].boost)
            slices, askers = [segments[index].slices for index in picked], [self._asker() for _ in picked]
            at, self.judged = self.now + self.step * start / count, self.judged + len(picked)
            self.feed("score", Observations(at, self.criteria, scores, slices, (), askers, weight=weight))

    def _check(self, segments, count):
        if self.checks and (count := min(count, _MOST_CHECKED)):
            picked = self.rng.choices(segments, [segment.share for segment in segments], k=count)
            rates = {id(segment): [segment.rates[name] for name in self.checks] for segment in segments}
            failed = self.numbers.random((count, len(self.checks))) < [rates[id(segment)] for segment in picked]
            askers = [self._asker() for _ in picked] if self.questions else ()
            self.feed("check", Observations(self.now, self.checks, failed, [s.slices for s in picked], (), askers))

    def _audit(self):
        """A bad answer among the audits: five a week. A missed one stands for more traffic than a caught one."""
        missed = self.rng.random() < 0.15
        for stage in ("checks", "judge", "pipeline"):
            weight = self.scales[stage].apply(4.0 if missed else 1.0)
            self.feed("miss_rate", Observations(self.now, [stage], [[missed]], [()], weight=weight))

    def _reading(self, true):
        """The judge is a point off in three readings of ten."""
        chance = self.rng.random()
        score = min(max(true + (chance > 0.85) - (chance < 0.15), 1), 5)
        return self.bend(score, self.rng) if self.bend else score

    def _rejudge(self):
        if self.panel is None and self.judged >= 100:
            half = SETTINGS.frozen_cases // 2
            self.panel = {}
            for name in CRITERIA:
                truths = self.rng.choices((1, 2, 3), REFERENCE[:3], k=half) + self.rng.choices((4, 5), (35, 50), k=half)
                self.panel[name] = [(true, [self._reading(true), self._reading(true)]) for true in truths]
        if self.panel and not self.only and self.now - self.looked_at >= SETTINGS.rejudge_hours * 3600:
            self.looked_at = self.now
            self.look()

    def look(self, name=None, drop=None):
        """Re-judge the frozen cases. Returns the cause of a score alarm on `name`."""
        least, cause = SETTINGS.judge_shift, None
        for criterion, cases in (self.panel or {}).items():
            own = drop if criterion == name else None
            pairs = [(then, [self._reading(true)]) for true, then in cases]
            if shift(pairs).worth_a_second_reading(least, own):
                for (true, _), (_, now) in zip(cases, pairs, strict=True):
                    now.append(self._reading(true))
            found, chance = shift(pairs), chance_per_look(SETTINGS, len(CRITERIA))
            moved = found.moved(least, chance, alarmed=("judge", criterion) in self.on, drop=own)
            self._note("judge", criterion, found if moved else None, self.now)
            if own:
                cause = "judge" if found.explains(own) else "app"
        return cause
