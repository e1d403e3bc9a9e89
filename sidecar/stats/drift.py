"""A watch: what the drift test holds of some series, from their first sample until they are reset or fall silent.

`drift_step` has the test itself. This loads NumPy, so import it late.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from sidecar.model.alarm import Slices
from sidecar.stats import drift_baseline as baseline
from sidecar.stats.drift_baseline import (
    BEGAN_AT,
    CAPITAL,
    COUNT,
    EXPECTED,
    FACTOR,
    FIELDS,
    KNOWN,
    OBSERVED,
    PENDING_COUNT,
    VALUE,
    WEIGHT,
    BetColumns,
)
from sidecar.stats.drift_change import Drift
from sidecar.stats.drift_samples import MONTH, RepeatedQuestions, Rules
from sidecar.stats.drift_slices import (
    LAST_AT,
    LEARNED,
    NOWHERE,
    PAIR,
    SEEN,
    SERVICE,
    SHIPPED,
    SHIPPED_LATER,
    Grid,
    SliceRows,
)

# The parts of the budget. The first three are spent steadily. The others are saved up, and staked when something is
# shipped, or when another watch has found a change: those are the likeliest moments for one.
_OF_SERVICE, _OF_SLICES, _OF_PAIRS, _OF_SHIPPING, _OF_HINTS = 0.55, 0.12, 0.04, 0.21, 0.08
_HINTS = ""


class SeriesClock(Struct, array_like=True):
    since: float  # when its baseline began
    last_at: float
    frozen: bool = False


class PoorSample(NamedTuple):
    """A recent poor sample, which may become an alarm's example."""

    badness: float
    id: int
    slices: Slices


class Watch(Struct, dict=True):
    """The series that share a stream of samples and a budget. Its size is bounded."""

    series: dict[str, SeriesClock] = {}
    rows: SliceRows = field(default_factory=SliceRows)
    changes: list[Drift] = []
    leaning: list[Slices] = []
    poor: dict[str, list[PoorSample]] = {}
    repeats: RepeatedQuestions = field(default_factory=RepeatedQuestions)
    saving_since: dict[str, float] = {}
    packed: bytes = b""

    def __post_init__(self) -> None:
        lines = len(self.rows.slices) * FIELDS + 4
        numbers = np.frombuffer(self.packed).reshape(lines, len(self.packed) // 8 // lines).copy()
        self.cells: Grid = numbers[4:].reshape(len(self.rows.slices), FIELDS, numbers.shape[1])
        # Fading sums of each column: badness and its expectation outside the canaries; squared errors and their scale.
        self.recent: Grid = numbers[:4]
        self._columns: tuple[Rules, BetColumns] | None = None
        self.packed = b""

    @contextmanager
    def packed_for_storing(self) -> Iterator[None]:
        self.packed, self.rows.packed = (
            b"".join([self.recent.tobytes(), self.cells.tobytes()]),
            self.rows.figures.tobytes(),
        )
        yield
        self.packed = b""

    def columns(self, rules: Rules, names: Iterable[str] = (), now: float = 0.0) -> BetColumns:
        """Adds a series for each new name."""
        for name in names:
            if name not in self.series:
                self.series[name], self._columns, width = SeriesClock(now, now), None, len(rules.kind(name).bets)
                self.cells = np.concatenate([self.cells, baseline.empty(len(self.cells), width)], axis=2)
                self.recent = np.hstack([self.recent, np.zeros((4, width))])
        if self._columns is None or self._columns[0] is not rules:
            self._columns = rules, BetColumns.under(rules, list(self.series))
        return self._columns[1]

    def seen(self, within: Slices = ()) -> float:
        """The samples so far of a slice, or of the narrowest row that holds it."""
        rows = (self.rows.row_of.get(slices, SERVICE) for slices in (within, within[:1], within[1:]))
        return float(self.rows.figures[list(rows), SEEN].min())

    def baseline(self, rules: Rules, name: str, row: int = SERVICE) -> tuple[int, float | None]:
        """Its size, with the samples that are on their way to it, and its level."""
        sums = self.cells[row, :, self.columns(rules).of[name]].mean(axis=1).tolist()
        return round(sums[COUNT] + sums[PENDING_COUNT] * (not self.series[name].frozen)), sums[VALUE] / sums[
            WEIGHT
        ] if sums[COUNT] >= 10 else None

    def place(self, rules: Rules, slices: Sequence[Slices], now: float) -> Grid:
        known, settled = len(self.cells), self.seen() >= self.columns(rules).least.min()
        places, heirs = self.rows.place(slices, now, bool(settled))
        if (added := len(self.rows.slices) - known) > 0:
            self.cells = np.concatenate([self.cells, baseline.empty(added, self.cells.shape[2])])
            for row in set(heirs) - {NOWHERE}:
                self.cells[row, KNOWN] = self.cells[SERVICE, KNOWN]
                self.cells[row, EXPECTED] = self.cells[row, OBSERVED]
            for row in range(known, known + added):
                if self.rows.figures[row, SHIPPED_LATER] and not self.rows.figures[row, PAIR]:
                    # It may be the successor of any that is in use, and be as bad as that.
                    dimension = self.rows.slices[row][0][0]
                    others = np.array(self.rows.rows_of(dimension))
                    if len(others := others[self.rows.shares(others) >= 0.02]):
                        self.cells[row, FACTOR] = self.cells[others, FACTOR].max(axis=0)
                    self._stake(rules, row, dimension, _OF_SHIPPING / len(SHIPPED), now)
        return places

    def hint(self, rules: Rules, within: Slices, now: float) -> None:
        """Another watch has found a change in this slice, so less evidence will do here."""
        if self.series:
            self._stake(rules, self.rows.row_of.get(within, SERVICE), _HINTS, _OF_HINTS, now)

    def _stake(self, rules: Rules, row: int, saved: str, part: float, now: float) -> None:
        half = min(max(now - self.saving_since.get(saved, 0.0), 0), MONTH) / 2
        self.saving_since[saved] = now - half
        self.cells[row, CAPITAL] += min(rules.budget * part * half / MONTH, 0.1) * self.columns(rules).part

    def budget_parts(self, figures: Grid) -> Grid:
        """The part that is spent steadily on each of these rows. The first is the service."""
        pairs = self.rows.figures[:, PAIR].sum()
        singles = len(self.rows.slices) - 2 - pairs
        parts = np.where(figures[:, PAIR], _OF_PAIRS / max(pairs, 1), _OF_SLICES / max(singles, 1))
        parts[0] = _OF_SERVICE + _OF_SLICES * (not singles) + _OF_PAIRS * (not pairs)
        return parts

    def accept(self, rules: Rules, change: Drift, now: float) -> None:
        """Its level is the normal one from now on."""
        row = self.rows.row_of.get(change.within)
        if row is not None and self.rows.shares(row) > 0.5:
            self.restart(rules, [change.name], now)
        elif row is not None:
            own = self.columns(rules).of[change.name]
            self.cells[row, :, own] = baseline.empty(1, own.stop - own.start)[0]
            self.rows.figures[row, [LEARNED, SHIPPED_LATER]] = 0
        self.changes = [each for each in self.changes if each is not change]

    def restart(self, rules: Rules, names: Collection[str], now: float) -> None:
        for name in names:
            own = self.columns(rules).of[name]
            self.cells[:, :, own], self.recent[:, own] = baseline.empty(len(self.cells), own.stop - own.start), 0
            self.series[name] = SeriesClock(now, now)
        self.changes = [change for change in self.changes if change.name not in names]

    def prune(self, rules: Rules, series_before: float, slices_before: float, now: float) -> None:
        """Drops the series and the slices that have had no sample since these times."""
        kept = np.array([clock.last_at >= series_before for clock in self.series.values()], bool)
        columns, rows = kept[self.columns(rules).series], ~self.rows.stale(slices_before, now)
        self.cells, self.recent, self._columns = self.cells[rows][:, :, columns], self.recent[:, columns], None
        self.series = {name: clock for name, clock in self.series.items() if clock.last_at >= series_before}
        self.poor = {name: poor for name, poor in self.poor.items() if name in self.series}
        alive = [change for change in self.changes if not change.within or change.last_at >= slices_before]
        self.changes = [change for change in alive if change.name in self.series]
        self.rows.keep(rows)
        self.leaning = [slices for slices in self.leaning if slices in self.rows.row_of]

    def redate(self, rules: Rules, now: float) -> None:
        """Samples that are dated in the future would freeze a baseline too early, or never, and misdate an alarm."""
        for clock in self.series.values():
            if clock.last_at > now:
                clock.since, clock.last_at = min(clock.since, now), now
                clock.frozen &= now - clock.since >= rules.baseline_seconds
        for change in self.changes:
            change.raised_at, change.last_at = min(change.raised_at, now), min(change.last_at, now)
        self.saving_since = {name: min(at, now) for name, at in self.saving_since.items()}
        for times in (self.cells[:, BEGAN_AT], self.rows.figures[:, LAST_AT]):
            np.minimum(times, now, out=times)
