"""Answers the questions that an address asks of the tallies, for the API and the pages alike."""

from collections.abc import Mapping
from math import isfinite

from sidecar.explore.scope import dimension, read_scope, slice_value
from sidecar.explore.tallies import SliceTallies, TallyPeriod
from sidecar.masking.masker import Masker
from sidecar.model.errors import UserError
from sidecar.model.interaction import DIMENSIONS
from sidecar.model.scope import NO_VALUE, TrafficScope
from sidecar.model.slices import MIN_CHANGE, OTHER_VALUES, LiveComparison, SliceTable, StandOut
from sidecar.model.times import DAY, HOUR
from sidecar.store.database import Tx

SORTS = ("worst", "answers", "complaints", "latency", "tokens", "cost")
TABLE_DAYS, COMPARE_DAYS = 7, 30
_ROWS, _MOST_ROWS = 2000, 20_000


def _number(query: Mapping[str, str], name: str, default: float, low: float, high: float) -> float:
    try:
        number = type(default)(query.get(name) or default)
        if low <= number <= high and isfinite(number):
            return number
    except ValueError:
        pass
    raise UserError(f"`{name}` takes a{' whole' * (type(default) is int)} number from {low:,} to {high:,}.")


class SliceQuestions:
    """Each method raises UserError for a bad address."""

    def __init__(self, tallies: SliceTallies, masker: Masker, judged: bool) -> None:
        self._tallies, self._masker, self._judged = tallies, masker, judged
        self.dimensions = tallies.dimensions
        self.usual_dimension = next((name for name in self.dimensions if name not in DIMENSIONS), "release")

    def _period(
        self, tx: Tx, query: Mapping[str, str], own: tuple[str, ...], days: int, now: float
    ) -> tuple[TrafficScope, TallyPeriod]:
        known = ("service", "from", "to", *own)
        if unknown := next((name for name in query if name not in known and not name.startswith("slice.")), None):
            raise UserError(f"There is no parameter {unknown[:60]!r}. Choose from {', '.join(known)} and slice.NAME.")
        scope = read_scope(query, self.dimensions, self._masker, now)
        if scope.since is not None and scope.since > now:
            raise UserError("`from` is in the future.")
        since = (min(scope.until or now, now) - days * DAY) // HOUR * HOUR if scope.since is None else scope.since
        return scope, self._tallies.period(tx, scope.service, since, scope.until, now)

    def table(self, tx: Tx, query: Mapping[str, str], now: float) -> SliceTable:
        from sidecar.explore import slices

        asked = query.get("by", "")
        names = [asked] if asked in self.dimensions else [name.strip() for name in asked.split(",") if name.strip()]
        by = [dimension(name, self.dimensions) for name in dict.fromkeys(names)]
        if not 1 <= len(by) <= 2:
            raise UserError(f"`by` takes one or two of {', '.join(self.dimensions)}, with a comma between them.")
        if (sort := query.get("sort") or "worst") not in SORTS:
            raise UserError(f"`sort` takes one of {', '.join(SORTS)}.")
        offset, limit = int(_number(query, "offset", 0, 0, 10**9)), int(_number(query, "limit", _ROWS, 1, _MOST_ROWS))
        trends = bool(_number(query, "trend", 0, 0, 1))
        scope, period = self._period(tx, query, ("by", "sort", "offset", "limit", "trend"), TABLE_DAYS, now)
        return slices.table(period, by, scope.slices, sort, slice(offset, offset + limit), trends)

    def comparison(self, tx: Tx, query: Mapping[str, str], now: float) -> LiveComparison:
        from sidecar.explore.compare import CompareQuestion, compare

        if not all(query.get(name) for name in ("by", "a", "b")):
            raise UserError("Give `by`, `a` and `b`, as in by=prompt_version&a=v1&b=v2.")
        by = dimension(query["by"], self.dimensions)
        a, b = (slice_value(by, query[side], self._masker) for side in "ab")
        if a == b:
            raise UserError("`a` and `b` are the same value. Give two different ones.")
        min_change, together = _number(query, "min_change", MIN_CHANGE, 0.01, 4), _number(query, "together", 1, 0, 1)
        scope, period = self._period(tx, query, ("by", "a", "b", "min_change", "together"), COMPARE_DAYS, now)
        if by in scope.slices:
            raise UserError(f"{by} is what is compared, so it cannot be a filter too.")
        asked = CompareQuestion(by, (a, b), scope.slices, min_change, self._judged, bool(together))
        return compare(tx, period, asked, self.dimensions, now)

    def choices(self, tx: Tx, service: str | None, by: str | None, most: int, now: float) -> dict[str, list[str]]:
        """The recent values of one dimension, or of all. The commonest is first, and the newest of the rest second."""
        period = self._tallies.period(tx, service, (now - COMPARE_DAYS * DAY) // DAY * DAY, None, now)
        found = {}
        for name in [dimension(by, self.dimensions)] if by else self.dimensions:
            sums = period.sums([name], keep=lambda _: False)
            rows = zip(sums["answers"].tolist(), sums["first"].tolist(), sums.values(name), strict=True)
            ranked = sorted((row for row in rows if row[2] != OTHER_VALUES), reverse=True)[:most]
            newest = sorted(ranked[1:], key=lambda row: row[1])[-1:]
            found[name] = list(dict.fromkeys(value or NO_VALUE for *_, value in (*ranked[:1], *newest, *ranked)))
        return found

    def standing_out(self, tx: Tx, service: str, since: float, now: float) -> list[StandOut]:
        from sidecar.explore import slices

        return slices.standing_out(self._tallies.period(tx, service, since, None, now), self.dimensions)
