"""The table by one dimension or two, worst first, and the slices that stand out. It loads NumPy, so import it late."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import log

import numpy as np

from sidecar.explore.sums import STEP, Numbers, SliceSums
from sidecar.explore.tallies import TallyPeriod
from sidecar.model.slices import (
    COMPLAINED,
    FLAGGED,
    OTHER_VALUES,
    SliceFigure,
    SliceRow,
    SliceScore,
    SliceTable,
    StandOut,
    TrendStep,
)
from sidecar.stats.differences import surprise
from sidecar.stats.intervals import Moments, mean_interval, share_interval

_CHANCE = 0.05  # that any slice stands out although all are alike
# For its rank, a slice gets this many more verdicts, or answers, at the level of those that do not stand out.
_PRIOR_VERDICTS, _PRIOR_ANSWERS = 50, 500


def _of_quality(name: str) -> bool:
    return name.startswith("score:") or name in ("flagged", "complaints")


def _quality(sums: SliceSums) -> list[SliceFigure]:
    return [figure for figure in sums.figures if figure.kind in ("score", "flagged", "complaints")]


def _slices(sums: SliceSums, by: Sequence[str]) -> list[dict[str, str]]:
    rows = zip(*map(sums.values, by), strict=True) if by else [()] * sums.size
    return [dict(zip(by, values, strict=True)) for values in rows]


def _standing_out(sums: SliceSums, by: Sequence[str], tables: int = 1) -> dict[int, list[StandOut]]:
    """By row, the largest gap first. The chance is shared by every figure and row of all the `tables`."""
    found = defaultdict(list)
    figures = _quality(sums)
    for figure in figures:
        columns, whole = sums.columns(figure), sums.total(figure)
        if not whole.n:
            continue
        needed = log(tables * len(figures) * int(np.count_nonzero(columns.n)) / _CHANCE)
        with np.errstate(divide="ignore", invalid="ignore"):
            rest = (whole.wx - columns.wx) / (whole.w - columns.w)
            harm = figure.worse * (columns.mean - rest)
            # A normal tail is never less surprising, and is quick to work out for all rows.
            may_be = columns.effective * harm**2 > 2 * whole.spread * needed
        for row in np.flatnonzero(may_be & (harm > 0) & (columns.n < whole.n)).tolist():
            part = Moments(*(float(column[row]) for column in columns))
            size = float(harm[row] / figure.tolerance(rest[row]))
            if size > 1 and surprise(part, whole, figure.scale or (0, 1)) > needed:
                named = {name: sums.labels[name][0][sums.labels[name][1][row]] for name in by}
                answers = int(sums["answers"][row])
                found[row].append(StandOut(named, *figure, part.mean, max(0.0, float(rest[row])), answers, size))
    return {row: sorted(listed, key=lambda one: (one.kind != "score", -one.size)) for row, listed in found.items()}


def standing_out(period: TallyPeriod, dimensions: Sequence[str]) -> list[StandOut]:
    """Each slice of one dimension that is surely worse than the rest, with its worst figure. Scores come first."""
    found = [
        listed[0]
        for name in dimensions
        for listed in _standing_out(period.sums([name], keep=_of_quality), [name], len(dimensions)).values()
        if OTHER_VALUES not in listed[0].slice.values()
    ]
    return sorted(found, key=lambda one: (one.kind != "score", -one.size))


def _severity(sums: SliceSums, usual: SliceSums) -> Numbers:
    """How much worse than the usual rows each row is in its worst score, plus in its flags, in tolerances.

    The gaps are shrunk toward none, and a thin slice's most, or the ends of a long table would be chance alone.
    """

    def harm(figure: SliceFigure, prior: int) -> Numbers:
        columns, whole = sums.columns(figure), usual.total(figure)
        whole = whole if whole.n else sums.total(figure)
        if not whole.n:
            return np.zeros(sums.size)
        with np.errstate(divide="ignore", invalid="ignore"):
            gap = figure.worse * (columns.mean - whole.mean) * columns.effective / (columns.effective + prior)
        return np.asarray(gap / figure.tolerance(whole.mean))

    scores = [harm(figure, _PRIOR_VERDICTS) for figure in sums.figures if figure.kind == "score"]
    flags = np.nan_to_num(harm(FLAGGED, _PRIOR_ANSWERS))
    return np.asarray(np.nan_to_num(np.fmax.reduce(scores)) + flags / 4 if scores else flags)


def _order(sums: SliceSums, sort: str, stand_outs: Mapping[int, list[StandOut]]) -> Numbers:
    if sort == "worst":
        sure = np.zeros(sums.size)
        sure[list(stand_outs)] = [2 if listed[0].kind == "score" else 1 for listed in stand_outs.values()]
        return np.lexsort((-sums["answers"], -_severity(sums, sums.only(sure == 0)), -sure))
    if sort in ("answers", "complaints", "cost"):
        return np.lexsort((-sums["answers"], -sums["cost:wx" if sort == "cost" else sort]))
    return np.lexsort((-sums["answers"], -sums[f"{sort}:wx"] / np.maximum(sums[f"{sort}:n"], 1)))


def _rows(
    sums: SliceSums, by: Sequence[str], stand_outs: Sequence[list[StandOut]], trends: Sequence[list[TrendStep]]
) -> list[SliceRow]:
    scores: list[dict[str, SliceScore]] = [{} for _ in range(sums.size)]
    means: dict[str, list[dict[str, float]]] = {kind: [{} for _ in range(sums.size)] for kind in ("check", "signal")}
    for figure in sums.figures:
        if figure.kind == "score":
            for own, sample in zip(scores, sums.moments(figure), strict=True):
                if sample.n:
                    found = mean_interval(sample)
                    own[figure.name] = SliceScore(found.value or 0, found.lower, found.upper, int(sample.n))
        elif figure.kind in means:
            columns = sums.columns(figure)
            for mine, count, total in zip(means[figure.kind], columns.n.tolist(), columns.wx.tolist(), strict=True):
                if count:
                    mine[figure.name] = total / count
    checked = {figure.name: sums.columns(figure).n.tolist() for figure in sums.figures if figure.kind == "check"}
    answers, flagged, complaints, cost = (
        column.tolist() for column in (sums["answers"], sums["flagged"], sums.columns(COMPLAINED).wx, sums["cost:wx"])
    )
    return [
        SliceRow(
            slice=named,
            answers=int(answers[row]),
            flagged_ratio=(share := share_interval(flagged[row], answers[row])).value,
            flagged=share,
            scores=scores[row],
            checks=means["check"][row],
            checked={name: int(counts[row]) for name, counts in checked.items() if counts[row]},
            complaints=int(complaints[row]),
            signals=means["signal"][row],
            total_cost=cost[row] if "cost" in means["signal"][row] else None,
            stands_out=stand_outs[row],
            trend=trends[row],
        )
        for row, named in enumerate(_slices(sums, by))
    ]


def _trends(
    period: TallyPeriod, shown: SliceSums, by: Sequence[str], where: Mapping[str, str], step: int
) -> list[list[TrendStep]]:
    sums = period.sums(by, where, step, lambda name: name == "flagged" or _is_of_a_mean_score(name))
    for name in by:
        sums = sums.only(sums.among(name, shown.values(name)))
    scores = [name.removesuffix(":w") for name in sums.numbers if name.startswith("score:") and name.endswith(":w")]
    weight, total = (sum((sums[f"{name}:{term}"] for name in scores), np.zeros(sums.size)) for term in ("w", "wx"))
    found = defaultdict(list)
    numbers = (column.tolist() for column in (sums["answers"], sums["flagged"], weight, total))
    for *key, at, answers, flagged, w, wx in zip(*map(sums.values, (*by, STEP)), *numbers, strict=True):
        step_ = TrendStep(int(at), int(answers), flagged / answers if answers else None, wx / w if w else None)
        found[tuple(key)].append(step_)
    return [sorted(found[tuple(named.values())], key=lambda one: one.at) for named in _slices(shown, by)]


def _is_of_a_mean_score(name: str) -> bool:
    return name.startswith("score:") and not name.endswith((":ww", ":wwx", ":wwxx"))


def table(
    period: TallyPeriod, by: Sequence[str], where: Mapping[str, str], sort: str, page: slice, trends: bool
) -> SliceTable:
    sums = period.sums(by, where)
    stand_outs = _standing_out(sums, by)
    order = _order(sums, sort, stand_outs)[page]
    shown = sums.rows(order)
    step = period.step(float(sums["first"].min()), float(sums["last"].max())) if trends and shown.size else 0
    over_time = _trends(period, shown, by, where, step) if step else [[] for _ in order]
    return SliceTable(
        service=period.service,
        by=tuple(by),
        where=dict(where),
        since=period.since,
        until=period.until,
        rows=_rows(shown, by, [stand_outs.get(row, []) for row in order.tolist()], over_time),
        total_rows=sums.size,
        all=next(iter(_rows(sums.by(()), (), [[]], [[]])), None),
        trend_step=step,
        notes=period.notes([*by, *where]),
    )
