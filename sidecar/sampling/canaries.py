"""Canaries: new values of a dimension that have a small part of the traffic, and so would wait long for verdicts.

It goes by counts of interactions and by no clock.
"""

from collections.abc import Iterable, Mapping
from math import exp
from zlib import crc32

from msgspec import Struct

from sidecar.model.interaction import DIMENSIONS

Canary = tuple[str, str]  # a dimension and its value

_OWED = 1000.0  # draws; about 250 decide a clear change, and a slight one takes several times as many
_MAX_PART = 0.5  # of a service's draws, for all its canaries; the other arm of a comparison needs as many
_SMALL = 0.25  # of the traffic
_SHARE_MEMORY = 5000  # interactions
_NOVELTY_MEMORY = 500
_MAX_NEW = 8  # values of one dimension; more within that memory are ids or a crowd of tenants, and no rollout
_MAX_KNOWN = 2000
_CROWD = 32  # values of an attribute, from which on new ones come every day
_LEAST_IN_A_CROWD = 0.003  # of the traffic
_MARK_BYTES = 4


class Newcomer(Struct, array_like=True):
    owed: float  # draws until it is no longer new
    seen: float = 0.0  # a fading count of its interactions


class DimensionMemory(Struct):
    known: bytes = b""  # a checksum of each value, oldest first
    novelty: float = 0.0  # a fading count of the values that were not known
    new: dict[str, Newcomer] = {}

    def note(self, counts: Mapping[str, int], size: int, rate: float) -> bool:
        """Returns whether a value has become new."""
        known = self.known
        fresh = {v: mark for v in counts if (mark := crc32(v.encode()).to_bytes(_MARK_BYTES)) not in known}
        self.novelty = self.novelty * exp(-size / _NOVELTY_MEMORY) + len(fresh)
        if fresh:
            self.known = (known + b"".join(fresh.values()))[-_MAX_KNOWN * _MARK_BYTES :]
            self.new = {} if self.novelty > _MAX_NEW else self.new | {value: Newcomer(_OWED) for value in fresh}
        if not self.new:
            return False
        fade = exp(-size / _SHARE_MEMORY)
        for value, newcomer in self.new.items():
            newcomer.seen = newcomer.seen * fade + counts.get(value, 0)
            newcomer.owed -= rate * counts.get(value, 0)
        waiting = sorted((value for value, one in self.new.items() if one.owed > 0), key=lambda v: self.new[v].seen)
        # The busiest stay, but one that has only just come has had no chance to show its size.
        kept = {*waiting[-_MAX_NEW:], *(list(self.new)[-2:])}
        self.new = {value: one for value, one in self.new.items() if value in kept and one.owed > 0}
        return bool(fresh)


class Canaries(Struct):
    seen: float = 0.0  # a fading count of the service's interactions
    dimensions: dict[str, DimensionMemory] = {}

    def note(self, values: Mapping[str, Mapping[str, int]], size: int, rate: float) -> bool:
        """Takes the counts of each dimension's values in a batch, and the rate at which any of them is drawn.

        Returns whether the batch holds something newly shipped.
        """
        self.seen = self.seen * exp(-size / _SHARE_MEMORY) + size
        shipped = False
        for name in values.keys() | self.dimensions.keys():
            memory = self.dimensions.get(name) or self.dimensions.setdefault(name, DimensionMemory())
            shipped |= memory.note(values.get(name, {}), size, rate) and name in DIMENSIONS
        return shipped

    def shares(self) -> dict[Canary, float]:
        """Each canary's share of the traffic."""
        found: dict[Canary, float] = {}
        for name, memory in self.dimensions.items():
            if memory.new:
                crowded = name not in DIMENSIONS and len(memory.known) > _CROWD * _MARK_BYTES
                least = _LEAST_IN_A_CROWD if crowded else 0.1 / self.seen
                shares = {(name, value): one.seen / self.seen for value, one in memory.new.items()}
                small = {canary: share for canary, share in shares.items() if least <= share < _SMALL}
                if sum(small.values()) <= _MAX_PART:  # or else they are the traffic, in equal parts
                    found |= small
        return found

    def drew(self, canaries: Iterable[Canary], draws: float) -> None:
        """Beyond those that the rate gives."""
        for name, value in canaries:
            self.dimensions[name].new[value].owed -= draws


def extra_chances(shares: Mapping[Canary, float], rate: float) -> dict[Canary, float]:
    """What each canary adds to its interactions' probability. They share equally, and what one cannot use goes on."""
    wants = {canary: min(share, rate * (_MAX_PART - share) / (1 - share)) for canary, share in shares.items()}
    left, found = rate * _MAX_PART, {}
    for place, canary in enumerate(sorted(wants, key=wants.__getitem__)):
        part = min(wants[canary], left / (len(wants) - place))
        found[canary], left = part / shares[canary], left - part
    return found
