"""Rates from a stratified audit sample, and where the next audit should go. docs/methods.md has the reasoning."""

from collections.abc import Callable, Sequence
from math import hypot, sqrt
from operator import attrgetter
from typing import NamedTuple

from sidecar.model.figures import Estimate
from sidecar.stats.intervals import Z, wilson_lower

KNOWN_WIDTH = 0.3  # a wider interval gives no point estimate
# How many audits a stratum's prior counts for when audits are shared out. Trusting the first few labels more would
# starve a stratum that began with a lucky run, and its low rate would then never be put right.
_PRIOR_AUDITS = 30
_FEW_EVENTS = 5
_FLAGGED_AUDITS = 0.2  # the most that flagged answers get, when they are nearly all bad


class Draw(NamedTuple):
    """A labelled audit. Its lot is a uniform random number over its weight, and the lowest lot is drawn first."""

    lot: float
    weight: float  # 1/p in the judge's sample, else 1
    reservoir: object
    cutoff: float  # its reservoir lost the lots above this
    arrived: float  # the mass of the stratum, within the window, when it was drawn


class Flags(NamedTuple):
    """The shares of some answers that a judge flags and passes. To the rest it gives no verdict.

    Where they rest on answers that it has not judged, up to `more` or `fewer` of all may be flagged.
    """

    flagged: float
    passed: float
    more: float = 0.0
    fewer: float = 0.0

    @classmethod
    def of(cls, flagged: bool | None) -> "Flags":
        return cls(float(flagged is True), float(flagged is False))

    @classmethod
    def guess(cls, share: float, least: float = 0.0, most: float = 1.0) -> "Flags":
        return cls(share, 1 - share, most - share, share - least)

    @classmethod
    def mean(cls, weighted: Sequence[tuple[float, "Flags"]]) -> "Flags":
        whole = sum(weight for weight, _ in weighted)
        return cls(*(sum(weight * flags[at] for weight, flags in weighted) / whole for at in range(4)))

    def share(self, flagged: bool, lean: int) -> float:
        moved = self.more if lean > 0 else -self.fewer if lean < 0 else 0.0
        return min(1.0, max(0.0, self.flagged + moved if flagged else self.passed - moved))


class Stratum(NamedTuple):
    mass: float  # how many interactions it stands for
    squares: float  # the sum of its members' squared weights, which is the variance of `mass`
    audits: float  # the effective number
    rate: float  # the share that is bad; the prior if there are no audits
    prior: float
    flagged: bool
    # Of its good and of its bad answers, if the judge is not the one that `flagged` all of them or none.
    flags: tuple[Flags, Flags] | None = None

    def part(self, bad: bool, flagged: bool | None, lean: int) -> float | None:
        """The share of it that is so, or None if none of it can be."""
        rate = self.rate if bad else 1 - self.rate
        if flagged is not None and self.flags:
            return rate * self.flags[bad].share(flagged, lean)
        return rate if flagged in (None, self.flagged) else None

    @property
    def steadied(self) -> float:
        return (self.rate * self.audits + self.prior * _PRIOR_AUDITS) / (self.audits + _PRIOR_AUDITS)


class Total(NamedTuple):
    """A number of interactions, and the distances to the ends of its interval."""

    value: float
    down: float
    up: float


def is_known(share: Estimate) -> bool:
    return share.value is not None and share.upper - share.lower < KNOWN_WIDTH


def weights(draws: Sequence[Draw]) -> list[float]:
    """How many interactions each of a stratum's draws, given oldest first, stands for.

    A draw takes the lowest lot there is, so traffic has been audited up to the highest lot drawn since it arrived.
    The draws that no later one tops cut the traffic into spells, each audited at one rate, however uneven the pace.
    """
    ends = []
    highest = -1.0
    for index in reversed(range(len(draws))):
        if draws[index].lot > highest:
            highest = draws[index].lot
            ends.append(index + 1)
    found: list[float] = []
    covered = 0.0
    for end in reversed(ends):
        spell = draws[len(found) : end]
        reached = spell[-1].lot
        last = {draw.reservoir: draw.lot for draw in sorted(spell, key=attrgetter("lot"))}
        # A reservoir that ran dry was audited only up to its cutoff.
        raw = [max(draw.weight, 1 / max(min(reached, draw.cutoff), last[draw.reservoir])) for draw in spell]
        mass = max(spell[-1].arrived - covered, sum(draw.weight for draw in spell))
        covered += mass
        scale = mass / sum(raw)
        found += [weight * scale for weight in raw]
    return found


def effective(weights: Sequence[float]) -> float:
    """The number of equal weights that would tell as much (Kish)."""
    return sum(weights) ** 2 / (sum(weight**2 for weight in weights) or 1)


def stratum(mass: float, squares: float, labels: Sequence[tuple[float, bool]], prior: float, flagged: bool) -> Stratum:
    """`labels` are the weight of each audit, and whether it was bad."""
    weight = sum(weight for weight, _ in labels)
    if not weight:
        return Stratum(mass, squares, 0.0, prior, prior, flagged)
    audits = effective([weight for weight, _ in labels])
    return Stratum(mass, squares, audits, sum(weight for weight, bad in labels if bad) / weight, prior, flagged)


def _least(rate: float, audits: float) -> float:
    """The lower end of Wilson's interval, which is 0 with no audits.

    For the first few events that end is too high, and they are what a miss rate rests on. There it gives way to
    Jeffreys' bound for a Poisson count, in the closed form of Wilson and Hilferty.
    """
    events = rate * audits
    wilson = wilson_lower(rate, audits)
    if not 0 < events < _FEW_EVENTS:
        return wilson
    shape = events + 0.5
    return min(wilson, shape * max(0.0, 1 - 1 / (9 * shape) - Z / (3 * sqrt(shape))) ** 3 / audits)


def total(strata: Sequence[Stratum], *, bad: bool, flagged: bool | None = None, lean: int = 0) -> Total:
    """The strata's own intervals are added in squares (the method of variance estimates recovery).

    With a `lean` of 1, as much is flagged as may be, and with -1 as little.
    """
    value = down = up = 0.0
    for one in strata:
        if (rate := one.part(bad, flagged, lean)) is not None:
            lower, upper = _least(rate, one.audits), 1 - _least(1 - rate, one.audits)
            size = Z * rate * sqrt(one.squares)
            value += one.mass * rate
            down = hypot(down, one.mass * (rate - lower), size)
            up = hypot(up, one.mass * (upper - rate), size)
    # Never having flagged anything does not show that nothing would be: allow for the few that a sample can miss.
    unseen = Z**2 * sum(one.squares for one in strata) / (sum(one.mass for one in strata) or 1)
    return Total(value, min(down, value), up or unseen)


def _lower(strata: Sequence[Stratum], *, bad: bool, flagged: bool) -> float:
    """The least share m of such answers for which the interval of (1 - m) * part - m * rest still holds zero."""
    lean = -1 if flagged else 1
    part, rest = (total(strata, bad=bad, flagged=side, lean=lean) for side in (flagged, not flagged))
    if part.value <= part.down:
        return 0.0
    # In a stratum that has both, an audit that chance takes from one goes to the other.
    together = sum(
        one.mass**2 * (one.part(bad, True, lean) or 0) * (one.part(bad, False, lean) or 0) / one.audits
        for one in strata
        if one.audits
    )
    product, near = part.value * rest.value + min(Z**2 * together, part.down * rest.up), part.value**2 - part.down**2
    odds = near / (product + sqrt(max(0.0, product**2 - near * (rest.value**2 - rest.up**2))))
    return odds / (1 + odds)


def _share(strata: Sequence[Stratum], *, bad: bool, flagged: bool) -> Estimate:
    part, rest = (total(strata, bad=bad, flagged=side).value for side in (flagged, not flagged))
    if not part + rest:
        return Estimate(None, 0.0, 1.0)
    lower, other = (_lower(strata, bad=bad, flagged=side) for side in (flagged, not flagged))
    return Estimate(part / (part + rest), lower, 1 - other)


def miss(strata: Sequence[Stratum]) -> Estimate:
    return _share(strata, bad=True, flagged=False)


def false_alarm(strata: Sequence[Stratum]) -> Estimate:
    return _share(strata, bad=False, flagged=True)


def bad(strata: Sequence[Stratum]) -> Estimate:
    """Bad and good come from the same audits, so their errors are one and do not add up as those of a ratio do."""
    mass = sum(one.mass for one in strata)
    if not mass:
        return Estimate(None, 0.0, 1.0)
    found = total([one._replace(squares=0.0) for one in strata], bad=True)
    value = found.value / mass
    mix = Z * sqrt(sum((one.rate - value) ** 2 * one.squares for one in strata))
    return Estimate(
        value, max(0.0, value - hypot(found.down, mix) / mass), min(1.0, value + hypot(found.up, mix) / mass)
    )


def allocation(strata: Sequence[Stratum]) -> list[float]:
    """The share of audits for each stratum that narrows the miss rate and the false-alarm rate most (Neyman)."""
    bad_mass = sum(one.mass * one.steadied for one in strata)
    good_mass = sum(one.mass for one in strata) - bad_mass
    missed = sum(one.mass * one.steadied for one in strata if not one.flagged) / bad_mass
    missed = min(max(missed, 0.1), 0.9)  # neither side may go without
    pulls = [
        one.mass
        * sqrt(one.steadied * (1 - one.steadied))
        * (hypot(missed / bad_mass, 1 / good_mass) if one.flagged else (1 - missed) / bad_mass)
        for one in strata
    ]
    to_flagged = sum(pull for one, pull in zip(strata, pulls, strict=True) if one.flagged)
    to_passed = sum(pull for one, pull in zip(strata, pulls, strict=True) if not one.flagged)
    if to_flagged and to_passed:
        # After an outage the false-alarm rate would have people read the same failure all day, and look for no misses.
        flagged = [one for one in strata if one.flagged]
        good = sum(one.mass * (1 - one.steadied) for one in flagged) / sum(one.mass for one in flagged)
        most = max(_FLAGGED_AUDITS, good)
        scale = min(1.0, most / (1 - most) * to_passed / to_flagged)
        pulls = [pull * scale if one.flagged else pull for one, pull in zip(strata, pulls, strict=True)]
    return [pull / sum(pulls) for pull in pulls]


def _diluted(flags: Flags, old: float) -> Flags:
    return flags._replace(more=flags.more * old, fewer=flags.fewer * old)


def audits_needed(strata: Sequence[Stratum], rate: Callable[[Sequence[Stratum]], Estimate]) -> int | None:
    """About how many more audits of these strata would make `rate` known, if they go as the ones so far."""
    if not strata:
        return None
    shares = allocation(strata)
    extra = 5
    while extra < 100_000:
        grown = []
        for one, part in zip(strata, shares, strict=True):
            audits = one.audits + extra * part
            # A small app will have more traffic by then.
            squares = min(one.squares, one.mass**2 / audits)
            old = one.audits / audits
            flags = one.flags and (_diluted(one.flags[0], old), _diluted(one.flags[1], old))
            grown.append(one._replace(audits=audits, rate=one.steadied, squares=squares, flags=flags))
        if is_known(rate(grown)):
            return extra
        extra = int(extra * 1.25) + 1
    return None
