"""Compares two values of one dimension on live traffic. It loads NumPy, so import it late."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, inf, nextafter

from sidecar.explore import decision, mix
from sidecar.explore.sums import STEP, SliceSums
from sidecar.explore.tallies import TallyPeriod
from sidecar.model.slices import (
    ComparedFigure,
    ComparedSide,
    LiveComparison,
    MixWarning,
    MoreTraffic,
    SideExample,
    SliceFigure,
    Standing,
)
from sidecar.model.text import one_line
from sidecar.model.times import HOUR
from sidecar.store import examples, interactions
from sidecar.store.database import Tx

_EXAMPLES = 3
_LOOKED_AT = 300  # of the newest verdicts, and as many answers
_PREVIEW = 300
_BRIEF_ANSWERS, _BRIEF_SHARE = 100, 0.1  # an overlap with less than both of these is only a handover
_MIX_ENTRIES = 200_000

Arms = tuple[SliceSums, SliceSums]


@dataclass(frozen=True)
class CompareQuestion:
    by: str
    sides: tuple[str, str]
    where: Mapping[str, str]
    min_change: float
    judged: bool  # whether a judge is named
    together: bool  # False compares all of the period, also where only one side ran


def _arms(period: TallyPeriod, asked: CompareQuestion) -> Arms:
    sums = period.sums([asked.by], asked.where)
    return sums.where({asked.by: asked.sides[0]}), sums.where({asked.by: asked.sides[1]})


def _count(arm: SliceSums, name: str = "answers") -> int:
    return int(arm[name].sum())


def _overlap(period: TallyPeriod, arms: Arms) -> TallyPeriod | None:
    """From the later first answer to the earlier last one. An end that is within 1% of the other side's is not cut."""
    firsts, lasts = (sorted(float(arm[end][0]) for arm in arms) for end in ("first", "last"))
    if firsts[1] > lasts[0]:
        return None
    slack = min(60, (lasts[0] - firsts[1]) / 100)
    since = firsts[0] if firsts[1] - firsts[0] <= slack else firsts[1]
    until = lasts[1] if lasts[1] - lasts[0] <= slack else lasts[0]
    if (since, until) == (firsts[0], lasts[1]):
        return period
    return period.within(since, nextafter(until, inf))


def compare(
    tx: Tx, period: TallyPeriod, asked: CompareQuestion, dimensions: Sequence[str], now: float
) -> LiveComparison:
    arms = whole = _arms(period, asked)
    notes, together = [], False
    if all(map(_count, whole)):
        shared = _overlap(period, whole) if asked.together else None
        during = whole if shared in (None, period) else _arms(shared or period, asked)
        is_brief = min(map(_count, during)) < _BRIEF_ANSWERS and all(
            _count(part) < _BRIEF_SHARE * _count(all_) for part, all_ in zip(during, whole, strict=True)
        )
        if shared and not is_brief:
            period, arms, together = shared, during, True
        else:
            lead = "They hardly ran together, so this" if shared else "They never ran together, so this"
            notes.append(
                f"{lead if asked.together else 'This'} compares each side's own period. "
                "Whatever else changed between those periods is part of the difference."
            )
    figures = {*arms[0].figures, *arms[1].figures}
    order = [*arms[0].figures, *arms[1].figures]
    kinds = ("score", "flagged", "complaints", "check", "signal")
    samples = {
        figure: (arms[0].total(figure), arms[1].total(figure))
        for figure in sorted(figures, key=lambda figure: (kinds.index(figure.kind), order.index(figure)))
    }
    verdict, found = decision.decide(samples, asked.judged, asked.min_change)
    obstacle = _obstacle(arms, asked)
    if obstacle and verdict != "worse":
        verdict = "undecided"
    needs = None
    if verdict == "undecided" and not obstacle:
        needs = _needs(arms, whole, decision.growth_needed(samples, asked.judged, asked.min_change), now)
        if together and arms is not whole and (needs is None or needs.seconds is None):
            notes.append("Only the time in which both ran counts. If one has stopped, compare their whole periods.")
    notes += [
        f"B is worse in {one.name}. With a judge, that does not decide the verdict."
        for one in found
        if one.role == "shown" and one.verdict == "worse"
    ]
    warnings: list[MixWarning] = []
    if all(map(_count, arms)):
        deciding = {
            figure: one
            for figure, one in zip(samples, found, strict=True)
            if one.role == "decides" or (one.role == "guards" and one.verdict == "worse")
        }
        others = [name for name in dimensions if name != asked.by and name not in asked.where]
        if asked.where and ((entries := period.entries) is None or entries > _MIX_ENTRIES):
            notes.append("Their mix of other slices was not checked. With a filter, that takes a shorter period.")
            others = []
        warnings = list(_mix(period, asked, arms, [*others, *[STEP] * together], deciding))
    times = [float(arm[end][0]) for arm in arms if arm.size for end in ("first", "last")]
    sides = [
        _side(value, arm, shown)
        for value, arm, shown in zip(asked.sides, arms, _examples(tx, period, asked, arms), strict=True)
    ]
    return LiveComparison(
        service=period.service,
        by=asked.by,
        where=dict(asked.where),
        verdict=verdict,
        summary=_summary(verdict, found, obstacle, needs),
        since=min(times, default=period.since),
        until=min(max(times) + 0.001, period.until) if times else period.until,
        together=together,
        a=sides[0],
        b=sides[1],
        figures=found,
        needs=needs,
        mix=warnings,
        notes=[*notes, *period.notes([asked.by, *asked.where])],
    )


def _verdicts(arm: SliceSums) -> int:
    return max((int(arm.total(figure).n) for figure in arm.figures if figure.kind == "score"), default=0)


def _obstacle(arms: Arms, asked: CompareQuestion) -> str | None:
    """Why there is too little to pass B on, whatever the figures say."""
    named = [(f"{asked.by} {one_line(v, 80) or '(none)'}", arm) for v, arm in zip(asked.sides, arms, strict=True)]
    for name, arm in named:
        if not _count(arm):
            return f"No answers with {name} have arrived in this period."
    for name, arm in named:
        if _count(arm, "captured") < _count(arm) / 2:
            return f"Most answers with {name} came without their text, so they could not be checked."
        if asked.judged and not _verdicts(arm):
            return f"The judge has scored no answer with {name} yet."
    return None


def _needs(arms: Arms, whole: Arms, growth: float | None, now: float) -> MoreTraffic | None:
    if growth is None:
        return None
    first, last = min(float(arm["first"][0]) for arm in arms), max(float(arm["last"][0]) for arm in arms)
    # A side has stopped when it has been silent for many of its usual pauses.
    runs = all(now - arm["last"][0] < max(HOUR, 10 * (arm["last"][0] - arm["first"][0]) / _count(arm)) for arm in whole)
    more_a, more_b = (int(float(f"{ceil(_count(arm) * (growth - 1)):.2g}")) for arm in arms)
    return MoreTraffic(more_a, more_b, (last - first) * (growth - 1) if runs and last > first else None)


def _mix(
    period: TallyPeriod,
    asked: CompareQuestion,
    arms: Arms,
    others: Sequence[str],
    figures: Mapping[SliceFigure, ComparedFigure],
) -> Iterator[MixWarning]:
    def keep(name: str) -> bool:
        return any(figure.name in name.split(":") for figure in figures)

    first, last = min(float(arm["first"][0]) for arm in arms), max(float(arm["last"][0]) for arm in arms)
    for other in others:
        by, step = ([asked.by], period.step(first, last)) if other == STEP else ([asked.by, other], 0)
        # The volumes alone are quick to read, and mostly show that there is nothing to look into.
        if mix.differs(period.sums(by, asked.where, step, lambda _: False), asked.by, asked.sides, other) and (
            found := mix.warning(period.sums(by, asked.where, step, keep), asked.by, asked.sides, other, figures)
        ):
            yield found


def _examples(tx: Tx, period: TallyPeriod, asked: CompareQuestion, arms: Arms) -> list[list[SideExample]]:
    """Of each side's newest answers, the lowest scored and then the flagged."""
    ids: set[int] = set()
    scores: dict[int, dict[str, float]] = {}
    for last_id in {examples.last_id(tx, float(arm["last"][0])) for arm in arms if arm.size}:
        scores |= examples.scored(tx, period.service, period.version, last_id, _LOOKED_AT)
        ids.update(range(max(1, last_id - _LOOKED_AT), last_id + 1))
    found: dict[str, list[SideExample]] = {value: [] for value in asked.sides}
    for stored in sorted(
        interactions.get(tx, ids | scores.keys()),
        key=lambda one: (min(scores.get(one.id, {}).values(), default=4.5), not one.checked.flagged, -one.id),
    ):
        turn, slices = stored.checked.interaction, stored.checked.interaction.slices
        own = found.get(slices.get(asked.by, ""))
        if own is None or len(own) == _EXAMPLES or turn.service != period.service:
            continue
        is_wanted = all(slices.get(name, "") == value for name, value in asked.where.items())
        if is_wanted and period.since <= stored.received_at <= period.until and turn.gap != "open_tool_call":
            own.append(SideExample(turn.trace_id, *(text and text[:_PREVIEW] for text in (turn.input, turn.output))))
    return list(found.values())


def _side(value: str, arm: SliceSums, shown: list[SideExample]) -> ComparedSide:
    first, last = (float(arm[end][0]) if arm.size else None for end in ("first", "last"))
    return ComparedSide(value, _count(arm), _verdicts(arm), first, last, shown)


def _summary(
    verdict: Standing, figures: Sequence[ComparedFigure], obstacle: str | None, needs: MoreTraffic | None
) -> str:
    if verdict == "same":
        return "B is as good as A: every difference that decides is too small to matter."
    if verdict != "undecided":
        roles = ("decides", "guards") if verdict == "worse" else ("decides",)
        names = [one.name for one in figures if one.verdict == verdict and one.role in roles]
        return f"B is {verdict} than A in {', '.join(names)}."
    if obstacle:
        return obstacle
    if needs is None:
        open_ = [one.name for one in figures if one.role == "decides" and one.verdict == "undecided"]
        return f"There is too little to go by in {', '.join(open_)}, and no telling yet how much more it needs."
    wait = "" if needs.seconds is None else f", or {_duration(needs.seconds)} at this pace"
    return f"A decision needs about {needs.answers_a:,} more answers of A and {needs.answers_b:,} of B{wait}."


def _duration(seconds: float) -> str:
    for unit, size in (("days", 24 * HOUR), ("hours", HOUR), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return "a minute or two"
