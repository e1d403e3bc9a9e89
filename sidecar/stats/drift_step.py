"""The sequential drift test: Shiryaev-Roberts over a few bets, for a service and each of its slices at once.

Each step puts some of the false-alarm budget on the bets, and a change is found when the capital of one series in one
row reaches 1. The bets are fair while nothing has changed, so the chance of a false alarm is at most the budget spent.
It is spent by the clock, which gives the same false alarms a month at any volume.

This loads NumPy, so import it late.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sidecar.model.times import DAY
from sidecar.stats import drift_baseline as baseline
from sidecar.stats.drift import PoorSample, Watch
from sidecar.stats.drift_baseline import (
    BEGAN_AT,
    CAPITAL,
    COUNT,
    EXPECTED,
    FACTOR,
    LEAD,
    OBSERVED,
    PENDING,
    PENDING_COUNT,
    VALUE,
    WEIGHT,
    BetColumns,
)
from sidecar.stats.drift_change import Drift, DriftSums
from sidecar.stats.drift_samples import MONTH, Observations, Rules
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
)

# A slice's tolerance, against the service's. What was just shipped has one chance, so it can be held to a narrower one.
_WIDER, _NARROWER, _JUST_SHIPPED = 1.5, 0.5, 200
_CANARY = 0.25  # of the traffic
_DOUBT = 9.0  # over the size of a baseline, the log of the fee that a sample pays for that baseline's error
_BORROWED = 60  # samples' worth that a slice knows from the service
_YOUNG = 10  # samples
_RUIN = 0.02  # the least of its capital that one sample leaves to a bet
_MAX_GROWTH = 50.0  # the log of far more than any alarm needs
_LEANS, _LEANS_NO_MORE = 2e-4, 2e-5  # of capital
_MEMORY = 1000  # samples
_LARGEST = 1e7  # a sender's nonsense beyond this would spoil a baseline for good
_POOR_SAMPLES = 40
_MOST_CHANGES = 10  # in the slices of one series; the next is the service's


class _Weighed(NamedTuple):
    """Arrays with a line for each sample. A column that does not count has a weight of 0."""

    places: Grid  # its row in each group
    values: Grid
    badness: Grid
    expected: Grid
    of_singles: Grid  # what is expected of it apart from its pairs and the traffic beside it
    weights: Grid


def take_step(watch: Watch, rules: Rules, samples: Observations) -> None:
    columns, now = watch.columns(rules, samples.names, samples.at), samples.at
    formed = watch.cells[SERVICE, COUNT] + watch.cells[SERVICE, PENDING_COUNT] >= columns.least
    places = watch.place(rules, samples.slices, now)
    step = _weigh(watch, rules, samples, places, formed)
    _follow(watch, rules, samples, step)

    # A pair of a sample and one of its rows is an entry. They are sorted by row, and summed for each.
    flat = places.ravel()
    entries = np.flatnonzero(flat != NOWHERE)
    entries = entries[np.argsort(flat[entries], kind="stable")]
    starts = np.flatnonzero(np.diff(flat[entries], prepend=-1))
    rows, sizes, sample = flat[entries][starts], np.diff(starts, append=len(entries)), entries // places.shape[1]
    cells, figures = watch.cells[rows], watch.rows.figures[rows]
    seconds = np.clip(now - figures[:, LAST_AT], 1e-3, DAY)[:, None]  # no silence stakes a month on one sample
    if not figures[0, SEEN]:  # the clock starts now
        seconds[:] = 1e-3

    teaches, trust = _turns(watch, places, rows, sizes)
    shipped = figures[:, SHIPPED_LATER] > 0
    widths = np.where(shipped & (figures[:, SEEN] < _JUST_SHIPPED) & (figures[:, PAIR] == 0), _NARROWER, _WIDER)
    widths[0] = 1
    growth = _growth(columns, step, (trust[:, None] * formed), sample, starts, np.repeat(widths, sizes))
    sums = _sums(step, sample, starts, teaches.ravel()[entries])
    sums[:, EXPECTED] /= np.where(figures[:, PAIR, None], 1, cells[:, FACTOR])
    sums[1:] *= formed
    growth -= _fee(columns, cells, sums, shipped, widths) * formed
    growth = np.minimum(growth, _MAX_GROWTH * np.minimum(seconds / np.maximum(2 * columns.seconds, 1e-9), 1))

    stakes = rules.budget / MONTH * seconds * watch.budget_parts(figures)[:, None] * columns.part
    cells[:, CAPITAL] = (cells[:, CAPITAL] + stakes) * np.exp(growth)
    np.copyto(cells[:, BEGAN_AT], now, where=cells[:, LEAD] <= 0)
    cells[:, LEAD] = np.maximum(cells[:, LEAD] + growth, 0)
    cells[:, PENDING] += sums
    _learn(watch, rules, cells, figures, len(places), now)
    watch.cells[rows] = cells
    watch.rows.count(rows, sizes, sizes * samples.traffic, now)
    watch.rows.figures[rows, LEARNED] += np.add.reduceat(teaches.ravel()[entries], starts, dtype=float)

    if cells[:, LEAD].max() >= 3:
        _note_poor(watch, columns, samples, step, cells[:, LEAD], np.split(sample, starts[1:]))
    capital = np.add.reduceat(cells[:, CAPITAL], columns.starts, axis=1)
    for series in np.flatnonzero(capital.max(axis=0) >= 1).tolist():
        _raise(watch, rules, list(watch.series)[series], rows, step, now)
        capital[:, series] = 0
    if watch.leaning or capital.max() >= _LEANS:
        _note_leaning(watch, rows, capital.max(axis=1))


def _weigh(watch: Watch, rules: Rules, samples: Observations, places: Grid, formed: Grid) -> _Weighed:
    columns, given = watch.columns(rules), np.array(samples.values, float)
    values = np.full((len(given), len(watch.series)), np.nan)
    values[:, columns.series[[columns.of[name].start for name in samples.names]]] = given
    counts = (values >= 0) & (values < _LARGEST)
    values = np.where(counts, values, 0.0)[:, columns.series]
    badness = np.empty_like(values)
    for badness_of, own in columns.by_badness.items():
        badness[:, own] = badness_of(values[:, own])
    for name, used in zip(watch.series, np.atleast_1d(counts.any(axis=0)), strict=True):
        if used:
            watch.series[name].last_at = samples.at
    factors = watch.cells[:, FACTOR]
    singles = sum(len(group) < 2 for group in watch.rows.groups)  # they come first
    of_singles = factors[places[:, :singles]].prod(axis=1)
    expected = of_singles * factors[places[:, singles:]].prod(axis=1)

    # A canary is compared with the traffic beside it, whatever has happened to that since the baseline.
    figures = watch.rows.figures[places]
    canary = (figures[:, :, SHIPPED_LATER] * (1 - figures[:, :, PAIR]) * (watch.rows.shares(places) < _CANARY)).any(1)
    weights = counts[:, columns.series] * samples.weight
    most = np.where(watch.cells[SERVICE, COUNT] >= 5, columns.most * (expected + columns.tolerance), np.inf)
    badness = np.minimum(badness, most)
    if samples.askers:
        bad = ((badness > 2 * expected + columns.tolerance) & (weights > 0)).any(axis=1).tolist()
        weights *= np.array(list(map(watch.repeats.admits, samples.askers, bad)))[:, None]
    beside = weights * formed * ~canary[:, None]
    if canary.any():
        expected[canary] *= baseline.factor(_MEMORY, watch.recent[0], watch.recent[1], _spread(watch))
    errors = np.minimum((badness - expected) ** 2, np.maximum(9 * expected**2, 1))
    watch.recent *= np.exp(-(beside > 0).sum(axis=0) / _MEMORY)
    watch.recent += [(beside * each).sum(axis=0) for each in (badness, expected, errors, expected)]
    return _Weighed(places, values, badness, expected, of_singles, weights)


def _spread(watch: Watch) -> Grid:
    """The variance of a healthy sample's badness, over its mean. It starts as that of a rare failure."""
    level = watch.cells[SERVICE, FACTOR]
    start = np.maximum(level, 1)
    found: Grid = np.maximum((watch.recent[2] + 3 * start**2) / (watch.recent[3] + 3 * start), 0.02 * level)
    return found


def _follow(watch: Watch, rules: Rules, samples: Observations, step: _Weighed) -> None:
    """The samples of a change go to it alone. They reach no baseline, and raise no other alarm of that series."""
    columns = watch.columns(rules)
    for change in watch.changes:
        own, inside = columns.of[change.name], np.array(list(map(change.holds, samples.slices)))
        column = own.start + change.bet
        change.count_traffic(int(inside.sum()) * samples.traffic, int((~inside).sum()) * samples.traffic, samples.at)
        if (counted := inside & (step.weights[:, column] > 0)).any():
            expected = step.expected[counted, column]
            tolerated = expected * (1 + columns.relative_tolerance[column]) + columns.tolerance[column]
            ratios = step.badness[counted, column] / tolerated
            variance = float(_spread(watch)[column] * expected.mean() / tolerated.mean() ** 2)
            values, weights = step.values[counted, column], step.weights[counted, column]
            change.follow(values, ratios, weights, variance, float(columns.share[column]))
    for change in watch.changes:
        step.weights[list(map(change.holds, samples.slices)), columns.of[change.name]] = 0
    watch.changes = [change for change in watch.changes if not change.is_over(samples.traffic, samples.at)]


def _turns(watch: Watch, places: Grid, rows: Grid, sizes: Grid) -> tuple[Grid, Grid]:
    """Which of its rows learn from each sample, and how far each sample can be trusted in the test.

    Of two young rows with the same samples, each would learn the whole of their level, so the younger waits. And
    a young row has not yet had the chance to learn from a large step.
    """
    arriving = np.zeros(len(watch.cells))
    arriving[rows[1:]] = sizes[1:]
    figures, arriving = watch.rows.figures[places], arriving[places]
    learned = figures[:, :, LEARNED]
    young = (learned < np.maximum(arriving, _YOUNG)) & (arriving > 0) & (figures[:, :, SHIPPED_LATER] == 0)
    first = np.where(young, learned + 1, 0).argmax(axis=1)
    trust = np.where(young & (figures[:, :, PAIR] == 0), (learned + 2) / np.maximum(arriving, 1), 1.0)
    return ~young | (np.arange(places.shape[1]) == first[:, None]), np.minimum(trust.min(axis=1), 1)


def _growth(columns: BetColumns, step: _Weighed, trust: Grid, sample: Grid, starts: Grid, widths: Grid) -> Grid:
    """The log of what each bet of each row gains."""
    tolerance = columns.tolerance + columns.relative_tolerance * step.expected
    staked = step.weights * trust * (1 - (1 - columns.share) / (1 + columns.rise * (step.expected + tolerance)))
    scales, kind = np.unique(widths, return_inverse=True)
    gains = 1 + staked * (step.badness / (step.expected + scales[:, None, None] * tolerance) - 1)
    found: Grid = np.add.reduceat(np.log(np.maximum(gains, _RUIN))[kind, sample], starts)
    return found


def _sums(step: _Weighed, sample: Grid, starts: Grid, teaches: Grid) -> Grid:
    weights = step.weights
    each = np.stack([weights > 0, weights, *(weights * x for x in (step.badness, step.of_singles, step.values))], 1)
    entries = each[sample]
    entries[~teaches] = 0
    found: Grid = np.add.reduceat(entries, starts)
    return found


def _fee(columns: BetColumns, cells: Grid, sums: Grid, shipped: Grid, widths: Grid) -> Grid:
    """A baseline's error is common to all later samples, so a young one admits only gross changes.

    What a bet concedes to the tolerance counts toward the fee.
    """
    size = np.minimum(cells[0, COUNT] + 1, np.where(shipped[:, None], np.inf, cells[:, COUNT] + _BORROWED))
    expected = (sums[:, EXPECTED] * cells[:, FACTOR] + 1e-12) / (sums[:, WEIGHT] + 1e-12)
    tolerance = widths[:, None] * (columns.tolerance + columns.relative_tolerance * expected)
    conceded = (1 - (1 - columns.share) / (1 + columns.rise * expected)) * tolerance / (expected + tolerance)
    found: Grid = sums[:, WEIGHT] * np.maximum(_DOUBT / size - conceded, 0)
    return found


def _learn(watch: Watch, rules: Rules, cells: Grid, figures: Grid, count: int, now: float) -> None:
    """A baseline freezes once it is full and long enough, so that slow decay cannot become normal."""
    columns = watch.columns(rules)
    full = np.minimum.reduceat(cells[0, COUNT] >= columns.full, columns.starts).tolist()
    for clock, is_full in zip(watch.series.values(), full, strict=True):
        clock.frozen |= is_full and now - clock.since >= rules.baseline_seconds
    frozen = np.array([clock.frozen for clock in watch.series.values()])[columns.series]
    learning = ~frozen | (cells[:, COUNT] < columns.armed)
    factors = baseline.learn(cells, learning, _spread(watch), figures[:, PAIR] > 0)
    # The service's follows at a distance, since a slight change goes on for a while before its bet pulls ahead.
    lag = np.minimum(cells[0, COUNT] / 3, columns.full / 4) * (cells[0, COUNT] >= columns.armed)
    factors[0] += (cells[0, FACTOR] - factors[0]) * np.exp(-count / np.maximum(lag, 1e-9))
    np.copyto(cells[:, FACTOR], factors, where=figures[:, SHIPPED_LATER, None] == 0)


def _note_poor(
    watch: Watch, columns: BetColumns, samples: Observations, step: _Weighed, leads: Grid, of_row: Sequence[Grid]
) -> None:
    names, leading = list(watch.series), np.maximum.reduceat(leads, columns.starts, axis=1)
    for series in np.flatnonzero(leading.max(axis=0) >= 3).tolist() if samples.ids else ():
        column, own = columns.starts[series], of_row[int(leading[:, series].argmax())]
        worse = step.badness[own, column] / step.expected[own, column] * (step.weights[own, column] > 0)
        kept = watch.poor.setdefault(names[series], [])
        for index in own[worse > 1.2][-_POOR_SAMPLES:].tolist():
            kept.append(PoorSample(float(step.badness[index, column]), samples.ids[index], samples.slices[index]))
        del kept[:-_POOR_SAMPLES]


def _raise(watch: Watch, rules: Rules, name: str, rows: Grid, step: _Weighed, now: float) -> None:
    """The change is put down to the row with the most evidence, which need not be the one that came first.

    Traffic that shares in a change adds to the evidence, and any other takes from it. So a slice wins only if the
    rest is better off. What arrived with the change needs no more than the service, and any other slice does.
    """
    columns = watch.columns(rules)
    own, figures = columns.of[name], watch.rows.figures[rows]
    cells = watch.cells[rows][:, :, own]
    bets = cells[:, LEAD].argmax(axis=1)
    best = cells[np.arange(len(rows)), :, bets]
    arrived = (figures[:, SHIPPED_LATER] > 0) & (figures[:, SEEN] <= 2 * best[:, PENDING_COUNT] + 30)
    shares = watch.rows.shares(rows)
    # Where the sampler has sent the judge to one slice, the service's evidence is mostly that slice's.
    steered = (shares < 0.35) & (best[:, PENDING_COUNT] > 0.7 * best[0, PENDING_COUNT])
    handicap = np.where(arrived | steered, -1.0, np.where(shares > 0.9, np.inf, 2.0)) + 1.5 * figures[:, PAIR]
    for place in np.flatnonzero(arrived).tolist():
        handicap[place] += 0.2 * SHIPPED.index(watch.rows.slices[rows[place]][0][0])
    if sum(change.name == name for change in watch.changes) >= _MOST_CHANGES:
        handicap[:] = np.inf
    handicap[0] = 0
    place = int(np.where(best[:, PENDING][:, WEIGHT] > 0, best[:, LEAD] - handicap, -np.inf).argmax())
    row, column, sums = int(rows[place]), own.start + int(bets[place]), best[place, PENDING].tolist()
    if sums[WEIGHT] > 0:
        expected = sums[EXPECTED] * best[place, FACTOR] / sums[WEIGHT]
        tolerated = expected * (1 + columns.relative_tolerance[column]) + columns.tolerance[column]
        within = watch.rows.slices[row]
        wider = (watch.rows.row_of.get(within[1:], SERVICE), SERVICE)
        levels = (watch.baseline(rules, name, each)[1] for each in (*[row] * (not arrived[place]), *wider))
        usual = next((level for level in levels if level is not None), sums[VALUE] / sums[WEIGHT])
        since = DriftSums(sums[COUNT], sums[WEIGHT], sums[VALUE], float(sums[OBSERVED] / tolerated))
        began_at = float(best[place, BEGAN_AT])
        watch.changes.append(Drift(name, within, began_at, now, usual, int(bets[place]), since, last_at=now))
    watch.cells[:, PENDING_COUNT:FACTOR, own] = 0
    watch.recent[:2, own] = 0


def _note_leaning(watch: Watch, rows: Grid, capital: Grid) -> None:
    slices = watch.rows.slices
    calm = {slices[row] for row in rows[capital < _LEANS_NO_MORE].tolist()} if watch.leaning else set()
    new = [slices[row] for row in rows[capital >= max(_LEANS, capital.max() / 3)].tolist()]
    watch.leaning = [each for each in dict.fromkeys([*watch.leaning, *new]) if each not in calm][-4:]
