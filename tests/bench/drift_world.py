"""A simulated service, watched by the product's drift code on a simulated clock and without a store."""

import random
from bisect import bisect
from collections import Counter, namedtuple
from dataclasses import dataclass, field
from itertools import accumulate
from math import pi, sin, sqrt

from sidecar.config.quality import DriftSettings
from sidecar.drift.tracker import chance_per_look, rules_for
from sidecar.model.times import DAY
from sidecar.stats.drift import Series
from sidecar.stats.drift_baseline import context_of
from sidecar.stats.drift_judge import shift
from sidecar.stats.drift_watch import Scale, Watch, check_samples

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

Raised = namedtuple("Raised", "signal name change at judged first_size")


def mean_of(scores):
    return sum(score * share for score, share in enumerate(scores, 1))


def dropped(scores, by, toward=BAD):
    part = by / (mean_of(scores) - mean_of(toward))
    return tuple((1 - part) * mine + part * theirs for mine, theirs in zip(scores, toward, strict=True))


def drawer(scores, rng):
    bounds = list(accumulate(scores))[:-1]
    return lambda: bisect(bounds, rng.random()) + 1


def binomial(rng, trials, chance):
    expected = trials * chance
    if expected > 50:
        return round(rng.gauss(expected, sqrt(expected * (1 - chance))))
    count, mass = 0, (1 - chance) ** trials
    left = rng.random() - mass
    while left > 0 and count < trials:
        mass *= (trials - count) / (count + 1) * chance / (1 - chance)
        count, left = count + 1, left - mass
    return count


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
        self.context = context_of({"model": "m", "route": self.route, "release": self.release})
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
        self.rng = random.Random(self.seed)
        self.watches = {signal: Watch() for signal in RULES}
        self.scales = {stage: Scale() for stage in ("checks", "judge", "pipeline")}
        self.watches["score"].series.update({name: Series() for name in CRITERIA})
        self.watches["check"].series.update({name: Series() for name in CHECK_RATES})
        self.criteria = [name for name in CRITERIA if self.only in ((), ("score", name))]
        self.checks = [name for name in CHECK_RATES if self.only in ((), ("check", name))]
        self.on = set()
        self.panel, self.looked_at = None, START

    def run(self, seconds, traffic, until=None):
        """`traffic` gives the segments at a time. Returns the first new alarm on `until`, a signal and a name."""
        end, known = self.now + seconds, len(self.alarms)
        while self.now < end:
            segments = traffic(self.now)
            load = self.step / DAY * (1 + 0.6 * sin(2 * pi * self.now / DAY))
            self._judge(segments, self._whole(self.verdicts * load))
            self._check(segments, self._whole(self.requests * load))
            if self.rng.random() < self.step / DAY * 5 / 7:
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

    def _step(self, signal, samples, at):
        watch = self.watches[signal]
        watch.step(RULES[signal], samples, at)
        for name in samples:
            change = watch.series[name].change
            if change or self.on:
                self._note(signal, name, change, at)

    def _note(self, signal, name, change, at):
        if not change:
            self.on.discard((signal, name))
        elif (signal, name) not in self.on:
            self.on.add((signal, name))
            size = change.size if signal == "judge" else change.excess.mean
            self.alarms.append(Raised(signal, name, change, at, self.judged, size))

    def verdict(self, scores, weight, context, asker, at):
        self.judged += 1
        self._step("score", self.watches["score"].verdict(scores, weight, context, asker), at)

    def _judge(self, segments, count):
        if not self.criteria:
            self.judged += count
            return
        sampled = [segment.share * segment.boost for segment in segments]
        pick = drawer([share / sum(sampled) for share in sampled], self.rng)
        draws = [(drawer(s.scores, self.rng), drawer(s.first_scores or s.scores, self.rng)) for s in segments]
        for number in range(count):
            index = pick() - 1
            scores = {name: draws[index][name == CRITERIA[0]]() for name in self.criteria}
            if self.bend:
                scores = {name: self.bend(score, self.rng) for name, score in scores.items()}
            weight = self.requests / self.verdicts * sum(sampled) / segments[index].boost
            self.verdict(scores, weight, segments[index].context, self._asker(), self.now + self.step * number / count)

    def outcomes(self, results):
        """Each is an asker, a context and the checks that failed."""
        repeats = self.watches["check"].repeats
        outcomes = Counter(
            (context, tuple(check for check in CHECK_RATES if check not in failed), failed)
            for asker, context, failed in results
            if repeats.admits(asker, bool(failed))
        )
        self._step("check", check_samples(outcomes.items()), self.now)

    def _check(self, segments, count):
        rng = self.rng
        if not self.questions:  # nothing is repeated, so counts are enough
            samples = {}
            for segment in segments:
                if trials := self._whole(count * segment.share):
                    for check in self.checks:
                        failed = binomial(rng, trials, segment.rates[check])
                        own = samples.setdefault(check, [])
                        own += [
                            (segment.context, level, 1.0, n) for level, n in enumerate((trials - failed, failed)) if n
                        ]
            if samples:
                self._step("check", samples, self.now)
        elif count:
            self.outcomes(
                (self._asker(), s.context, tuple(check for check, rate in s.rates.items() if rng.random() < rate))
                for s in rng.choices(segments, [segment.share for segment in segments], k=count)
            )

    def _audit(self):
        """A bad answer among the audits: five a week. A missed one stands for more traffic than a caught one."""
        missed = self.rng.random() < 0.15
        samples = {
            stage: [("", int(missed), scale.apply(4.0 if missed else 1.0), 1)] for stage, scale in self.scales.items()
        }
        self._step("miss_rate", samples, self.now)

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
