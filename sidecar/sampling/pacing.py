"""Spreads a budget over time by lowering probabilities, so that the hard limits are seldom met. Pure."""

from math import exp

from msgspec import Struct

from sidecar.model.times import DAY
from sidecar.sampling.budget import Supply

_LOOKAHEAD = 60.0  # seconds of demand that a low credit is spread over
_FAIR_PART = 0.8  # of the supply, promised to the services in equal shares
_FAIR_SAVED = 1800.0  # seconds of its share that a service may save up
_ACTIVE = DAY
_GROWN = 1.4


def affordable(credit: float, mark: float, demand: float, expected: float) -> float:
    """The share of `demand` to grant: all while the credit is above `mark`, and then less as it falls."""
    rest = demand - min(max(credit - mark, 0), demand)
    return 1 - rest / demand * max(0, 1 - min(credit, mark) / (expected + rest)) if rest else 1.0


class Pace(Struct):
    """Each limit has a credit, which fills at the rate of its supply and which expected draws use up."""

    at: float = 0.0
    demand: float = 0.0  # draws wanted in about the last minute
    credit: dict[str, float] = {}
    size: dict[str, float] = {}  # each limit's low mark in jobs, at its least since the credit was filled
    fair: dict[str, float] = {}
    seen: dict[str, float] = {}

    def grant(self, service: str, demand: float, supplies: dict[str, Supply], now: float) -> float:
        """The factor, up to 1, on a service's wish for `demand` draws. Follow it with `spend`."""
        elapsed = max(0.0, now - self.at)
        self.at = max(now, self.at)
        self.demand = self.demand * exp(-elapsed / _LOOKAHEAD) + demand
        factor, rate = 1.0, float("inf")
        for limit, supply in supplies.items():
            size = supply.mark / supply.per_job
            if size >= _GROWN * self.size.get(limit, 0):  # the limit was raised, or jobs cost less than was thought
                self.credit[limit], self.size[limit] = supply.burst, size
            self.size[limit] = min(size, self.size[limit])
            credit = min(supply.burst, self.credit[limit] + supply.rate * elapsed)
            self.credit[limit] = credit
            # Even in debt a little is granted: traffic that could not be drawn could not be estimated.
            jobs = max(credit, supply.rate * _LOOKAHEAD / 10) / supply.per_job
            factor = min(factor, affordable(jobs, size, demand, self.demand))
            rate = min(rate, supply.rate / supply.per_job)

        if elapsed and min(self.seen.values(), default=now) < now - _ACTIVE:
            self.seen = {name: at for name, at in self.seen.items() if at >= now - _ACTIVE}
            self.fair = {name: self.fair[name] for name in self.seen}
        away = max(0.0, now - self.seen.get(service, now - _FAIR_SAVED))
        self.seen[service] = now
        share = _FAIR_PART * rate / len(self.seen)
        fair = self.fair[service] = min(share * _FAIR_SAVED, self.fair.get(service, 0.0) + share * away)
        return factor if len(self.seen) == 1 else max(factor, min(1, fair / (2 * demand + 1)))

    def spend(self, service: str, draws: float, supplies: dict[str, Supply]) -> None:
        for limit, supply in supplies.items():
            self.credit[limit] -= draws * supply.per_job
        self.fair[service] = max(0.0, self.fair[service] - draws)
