"""The probability with which each interaction goes to the judge. Pure, so it also runs on a simulated clock:

    sampler = Sampler(settings)
    plan = sampler.plan("shop", {Traits(): 900, Traits(risk=0.6): 12}, now)
    ...  # draw each interaction with plan.probabilities[its traits], and for each verdict:
    sampler.judged("shop", traits, failed, now)

A probability depends only on the past and on the traits, never on the draw or the verdict that it leads to. So any
policy here leaves the estimates unbiased, and can only make them more or less precise.
"""

from collections import defaultdict
from collections.abc import Mapping
from math import exp, log2

from msgspec import Struct

from sidecar.config.judge import JudgeSettings
from sidecar.model.interaction import DIMENSIONS, Record
from sidecar.model.times import DAY
from sidecar.sampling.budget import Ledger, Pace, Supply, affordable, amounts, burst_share
from sidecar.sampling.risk import RiskModel, Traits

STALE_SECONDS = 1800.0

_FLOOR = 0.3  # no interaction's probability is below this share of its service's rate
_STEPS = 4  # priorities are rounded to this many steps for each doubling
_MIX_MEMORY = 1000  # interactions
_RATIO_MEMORY = 600.0  # seconds
_NEW_RELEASE_STEPS = 2 * _STEPS
_MAX_RELEASES = 32
_MAX_BACKLOG = 50_000
_LEAST_BACKLOG = 200


class Release(Struct, array_like=True):
    owed: float  # draws until it is no longer new
    seen_at: float


class ServiceShare(Struct):
    """What the sampler remembers of one service."""

    at: float | None = None
    owed: float = 0.0  # draws toward `min_per_day`
    topped_up_at: float | None = None
    releases: dict[str, Release] = {}
    mix: dict[int, float] = {}
    # Fading sums of interactions, of the draws that the settings wanted, and of those that the budget granted.
    seen: float = 0.0
    wanted: float = 0.0
    granted: float = 0.0


class Plan(Record, frozen=True):
    probabilities: dict[Traits, float]
    granted: float  # the factor that the budget put on them


class Sampler:
    """A running sidecar loads these attributes from the store, and saves them there."""

    def __init__(self, settings: JudgeSettings) -> None:
        self.settings = settings
        self.ledger = Ledger()
        self.pace = Pace()
        self.shares: defaultdict[str, ServiceShare] = defaultdict(ServiceShare)
        self.models: defaultdict[str, RiskModel] = defaultdict(RiskModel)
        self._steps: defaultdict[str, dict[Traits, int]] = defaultdict(dict)

    def plan(
        self, service: str, counts: Mapping[Traits, int], now: float, supplies: dict[str, Supply] | None = None
    ) -> Plan:
        """Probabilities for a batch of judgeable interactions, given how many there are of each kind."""
        if supplies is None:
            supplies = self.ledger.supplies(self.settings, 0, now)
        share = self.shares[service]
        size = sum(counts.values())
        elapsed = DAY if share.at is None else max(0.0, now - share.at)
        new = self._new_releases(share, counts, now)
        wanted = self._wanted(share, size, elapsed, now)
        granted = self.pace.grant(service, wanted * size, supplies, now)

        steps = self._steps_of(service, counts)
        if new:
            steps = {traits: step + _NEW_RELEASE_STEPS * (traits in new) for traits, step in steps.items()}
        fade = exp(-size / _MIX_MEMORY)
        share.mix = {step: count * fade for step, count in share.mix.items() if count > 0.01}
        for traits, count in counts.items():
            share.mix[steps[traits]] = share.mix.get(steps[traits], 0.0) + count
        by_step = _spread(wanted * granted, share.mix)
        probabilities = {traits: by_step[step] for traits, step in steps.items()}

        self.pace.spend(service, sum([probabilities[traits] * count for traits, count in counts.items()]), supplies)
        for traits, release in new.items():
            release.owed -= probabilities[traits] * counts[traits]
        fade = exp(-elapsed / _RATIO_MEMORY)
        share.seen = share.seen * fade + size
        share.wanted = share.wanted * fade + size * wanted
        share.granted = share.granted * fade + size * wanted * granted
        return Plan(probabilities, granted)

    def judged(self, service: str, traits: Traits, failed: bool, now: float, tokens: int = 1500) -> None:
        """For a simulation: one call has given a verdict."""
        spent = amounts(self.settings, 1, tokens, 0)
        self.ledger.add("sample", spent, now)
        self.ledger.note_job(spent)
        self.models[service].learn(traits, failed)
        self.use_model(service, self.models[service])

    def use_model(self, service: str, model: RiskModel) -> None:
        self.models[service] = model
        self._steps.pop(service, None)

    def _steps_of(self, service: str, counts: Mapping[Traits, int]) -> dict[Traits, int]:
        known = self._steps[service]
        for traits in counts:
            if traits not in known:
                known[traits] = round(_STEPS * log2(self.models[service].predict(traits)))
        return {traits: known[traits] for traits in counts}

    def _wanted(self, share: ServiceShare, size: int, elapsed: float, now: float) -> float:
        """The rate, raised while the service is owed draws. A new one is owed a day's, so it has a score at once."""
        daily = self.settings.min_per_day
        mark = daily / 4
        owed = daily + mark if share.at is None else min(daily + mark, share.owed + daily * elapsed / DAY)
        rate = max(self.settings.sample_rate, affordable(owed, mark, size, mark) if daily else 0.0)
        share.at, share.owed = now, max(0.0, owed - rate * size)
        return rate

    def _new_releases(self, share: ServiceShare, counts: Mapping[Traits, int], now: float) -> dict[Traits, Release]:
        """A model, prompt version or release is new until it has had a quarter of `min_per_day` draws."""
        owed = self.settings.min_per_day / 4
        found: dict[tuple[str | None, ...], Release | None] = {}
        new = {}
        for traits in counts if owed else ():
            if (key := traits.slices) not in found:
                shipped = [value or "" for name, value in zip(DIMENSIONS, key, strict=True) if name != "route"]
                found[key] = _release(share, "|".join([value[:100] for value in shipped]), owed, now)
            if (release := found[key]) and release.owed > 0:
                new[traits] = release
        return new


def _release(share: ServiceShare, name: str, owed: float, now: float) -> Release | None:
    """Bounded in number and in draws, since an app may put a new version on every request."""
    if name not in share.releases:
        if len(share.releases) >= _MAX_RELEASES:
            oldest = min(share.releases, key=lambda other: -abs(now - share.releases[other].seen_at))
            if abs(now - share.releases[oldest].seen_at) < DAY:
                return None
            del share.releases[oldest]
        share.releases[name] = Release(owed, now)
        if share.at is not None and (share.topped_up_at is None or abs(now - share.topped_up_at) > DAY / 4):
            share.owed, share.topped_up_at = max(share.owed, owed), now
    share.releases[name].seen_at = now
    return share.releases[name]


def _spread(rate: float, mix: dict[int, float]) -> dict[int, float]:
    """A probability for each step, so that traffic like `mix` is drawn at `rate`. What passes 1 goes to the others."""
    if rate >= 1:
        return dict.fromkeys(mix, 1.0)
    floor = _FLOOR * rate
    draws = (rate - floor) * sum(mix.values())
    priorities = [(step, 2 ** (step / _STEPS)) for step in sorted(mix)]
    found, masses = {}, [0.0]
    for step, priority in priorities:
        masses.append(masses[-1] + priority * mix[step])
    for step, priority in reversed(priorities):
        extra = min(1 - floor, max(0.0, draws) * priority / masses.pop())
        found[step] = min(1.0, floor + extra)
        draws -= extra * mix[step]
    return found


def backlog_limit(settings: JudgeSettings, oldest_wait: float, calls_last_hour: float) -> int:
    """As many jobs as a burst may draw; but for a judge that is far behind, what it does in half an hour."""
    most = min(_MAX_BACKLOG, max(10, burst_share(settings) * settings.max_calls_per_hour))
    if oldest_wait > STALE_SECONDS:
        most = min(most, max(_LEAST_BACKLOG, calls_last_hour / 2))
    return int(most)
