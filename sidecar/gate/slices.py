"""Whether the failures of a run gather in one slice, which the pass rate of all cases would hide."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct

from sidecar.stats.significance import ALPHA, chance_of_gathering


class SliceResult(Struct, frozen=True):
    dimension: str
    value: str
    cases: int
    failed: int
    broken: bool  # it is under the required pass rate, and worse off than the rest by more than chance

    @property
    def name(self) -> str:
        return f"{self.dimension} {self.value}"


def by_slice(cases: Sequence[tuple[Mapping[str, str], bool]], required: float) -> tuple[SliceResult, ...]:
    """Takes each case's slices and whether it failed. Worst first."""
    sizes = Counter(one for slices, _ in cases for one in slices.items())
    failures = Counter(one for slices, failed in cases if failed for one in slices.items())
    parts = [one for one, size in sizes.items() if size < len(cases)]
    values, all_failed = Counter(dimension for dimension, _ in parts), sum(failed for _, failed in cases)
    found = []
    for one in parts:
        size, failed = sizes[one], failures[one]
        # Each dimension has an equal part of the risk of a false alarm, so many tenants cost the routes nothing.
        risk = ALPHA / len(values) / values[one[0]]
        alone = 1 < size == failed == all_failed  # too few for the test in a small set, and plain to see
        broken = (size - failed) / size < required and (
            alone or chance_of_gathering(failed, size, all_failed, len(cases)) < risk
        )
        found.append(SliceResult(*one, size, failed, broken))
    return tuple(sorted(found, key=lambda one: (not one.broken, -one.failed / one.cases, -one.cases, one.name)))


def described(slices: Sequence[SliceResult], what: str) -> str | None:
    """A sentence on the broken ones, if there are any."""
    if not (broken := [one for one in slices if one.broken]):
        return None
    named = "; ".join(f"{one.name[:120]}, {one.failed:,} of {one.cases:,}" for one in broken[:3])
    return f"{what}: {named}{f'; and {len(broken) - 3:,} more' * (len(broken) > 3)}."
