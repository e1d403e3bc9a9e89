"""Samples, their tallies, and the baseline that they grow into."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from sidecar.model.times import DAY
from sidecar.stats.drift_bets import SeriesKind, mean

_SEPARATOR = "\x1f"
_OTHER = "\x1e"  # stands for the routes past the cap
_MAX_ROUTES = 16
_MAX_CONTEXTS = 24
_MAX_VALUE = 80
_THIN = 200  # a route with fewer samples goes on learning after the rest is frozen
_BORROWED = 10  # samples that a route borrows from the whole service

# A context, a level, the weight of each (near 1), and how many such samples there are.
Observation = tuple[str, int, float, int]


def context_of(slices: Mapping[str, str]) -> str:
    """The slices of a sample as one key, with the route first."""
    words = [slices.get("route", ""), *(word for pair in slices.items() for word in pair)]
    # Our two marks count as white space, so this removes them along with line breaks.
    return _SEPARATOR.join(" ".join(word[:_MAX_VALUE].split()) for word in words)


def route_of(context: str) -> str:
    return context.partition(_SEPARATOR)[0]


def slices_of(context: str) -> list[tuple[str, str]]:
    words = context.split(_SEPARATOR)
    return list(zip(words[1::2], words[2::2], strict=True))


def capped(context: str, known: Container[str], size: int) -> str:
    """Keep a table of `size` contexts small: first give up the slices of a new one, and then its route."""
    if size < _MAX_CONTEXTS or context in known:
        return context
    route = route_of(context)
    return route if size < 2 * _MAX_CONTEXTS or route in known else _OTHER


def _summed(rows: Iterable[Sequence[float]]) -> list[float]:
    return [sum(column) for column in zip(*rows, strict=True)]


@dataclass
class LevelCounts:
    """The weight at each level, by context, of the samples from `at` on."""

    at: float = 0.0
    count: int = 0
    cells: dict[str, list[float]] = field(default_factory=dict)

    def _cell(self, context: str, levels: int) -> list[float]:
        return self.cells.get(context) or self.cells.setdefault(
            capped(context, self.cells, len(self.cells)), [0.0] * levels
        )

    def add(self, samples: Iterable[Observation], levels: int) -> None:
        for context, level, weight, count in samples:
            self._cell(context, levels)[level] += weight * count
            self.count += count

    def merge(self, other: "LevelCounts", factor: float = 1.0) -> None:
        self.count += round(other.count * factor)
        for context, weights in other.cells.items():
            cell = self._cell(context, len(weights))
            for level, weight in enumerate(weights):
                cell[level] += weight * factor


@dataclass
class Baseline:
    """It is kept by route, so that a swing between an easy and a hard route is no change."""

    since: float = 0.0
    until: float = 0.0
    count: int = 0
    frozen: bool = False
    routes: dict[str, list[float]] = field(default_factory=dict)

    def learn(self, tally: LevelCounts, kind: SeriesKind, seconds: float) -> None:
        """It freezes once it is full and spans `seconds`, so that slow decay cannot become normal."""
        for context, weights in tally.cells.items():
            route = route_of(context)
            if route not in self.routes and len(self.routes) >= _MAX_ROUTES:
                route = _OTHER
            known = self.routes.get(route, [0.0] * len(weights))
            if not self.frozen or sum(known) < min(_THIN, kind.armed):
                self.routes[route] = _summed((known, weights))
        if not self.frozen:
            self.since = self.since if self.count else tally.at
            self.until = tally.at
            self.count += tally.count
            self.frozen = self.count >= kind.full and self.until - self.since >= seconds

    @property
    def level(self) -> float | None:
        return mean(_summed(self.routes.values())) if self.routes else None

    def _peers(self, route: str, kind: SeriesKind) -> list[float] | None:
        """What a sample of this route is compared with."""
        # Weights average about 1/2 at worst, and `least` is in samples.
        enough = kind.least * sum(map(sum, self.routes.values())) / max(self.count, 1)
        if sum(own := self.routes.get(route, [])) >= enough > 0:
            return own
        rare = _summed(weights for name, weights in self.routes.items() if name == _OTHER or sum(weights) < enough)
        if sum(rare) >= enough > 0:
            return rare
        # On the first day an unknown route may just be the evening's. After that it is a change like any other.
        settled = self.count >= kind.least and self.until - self.since >= DAY
        return _summed(self.routes.values()) if settled else None

    def expected(self, route: str, kind: SeriesKind) -> float | None:
        """The mean level of a healthy sample."""
        peers = self._peers(route, kind)
        return mean(peers) if peers else None

    def shares(self, route: str, kind: SeriesKind) -> tuple[list[float], float] | None:
        """The share of each level and the weight behind it. A level that was never seen is not ruled out."""
        if not (peers := self._peers(route, kind)):
            return None
        whole = _summed(self.routes.values())
        borrowed = _BORROWED / sum(whole) * (1 - sum(peers) / sum(whole))
        smooth = [own + borrowed * common + 0.5 for own, common in zip(peers, whole, strict=True)]
        total = sum(smooth)
        return [weight / total for weight in smooth], total
