"""Compares two values of one dimension on live traffic. It loads NumPy, so import it late."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, inf, nextafter

from sidecar.explore import decision, mix
from sidecar.explore.sums import STEP, SliceSums
from sidecar.explore.tallies import MANY_ENTRIES, TallyPeriod
from sidecar.model.scope import NO_VALUE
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
_PAUSE_SECONDS = 300
_SHIPPED = ("model", "prompt_version", "release")  # these often change together, and that is no accident of the mix
_APART = "Whatever else changed between those periods is part of the difference."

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


def _extent(arms: Arms) -> tuple[float, float]:
    """The times of the first answer and the last."""
    return min(arm["first"].min(initial=inf) for arm in arms), max(arm["last"].max(initial=0) for arm in arms)


def _counted(period: TallyPeriod, whole: Arms, asked: CompareQuestion) -> tuple[TallyPeriod, Arms, str | None]:
    """The period in which both ran. If it is not that, the last item says why."""
    if not asked.together:
        return period, whole, "This"
    shared = _overlap(period, whole)
    arms = whole if shared is None or shared is period else _arms(shared, asked)
    if shared is None or not all(map(_count, arms)):
        return period, whole, "They never ran together, so this"
    if min(map(_count, arms)) < _BRIEF_ANSWERS and _share(arms, whole) < _BRIEF_SHARE:
        return period, whole, "They hardly ran together, so this"
    return shared, arms, None


def _share(arms: Arms, whole: Arms) -> float:
    return max(_count(part) / _count(all_) for part, all_ in zip(arms, whole, strict=True))


def _commonest(period: TallyPeriod, asked: CompareQuestion) -> str:
    sums = period.sums([asked.by], asked.where)
    values = sums.rows((-sums["answers"]).argsort()[:5]).values(asked.by)
    return ", ".join(one_line(value, 80) or NO_VALUE for value in values)


def _samples(arms: Arms) -> decision.Samples:
    kinds = ("score", "flagged", "complaints", "check", "signal")
    figures = sorted(dict.fromkeys([*arms[0].figures, *arms[1].figures]), key=lambda figure: kinds.index(figure.kind))
    return {figure: (arms[0].total(figure), arms[1].total(figure)) for figure in figures}


def compare(
    tx: Tx, period: TallyPeriod, asked: CompareQuestion, dimensions: Sequence[str], now: float
) -> LiveComparison:
    arms = whole = _arms(period, asked)
    notes: list[str] = []
    both, together = all(map(_count, whole)), False
    if both:
        period, arms, apart = _counted(period, whole, asked)
        together = apart is None
        notes += [f"{apart} compares each side's own period. {_APART}"] * (not together)
    elif values := _commonest(period, asked):
        notes.append(f"The commonest values of {asked.by} in this period are: {values}.")

    samples = _samples(arms)
    verdict, figures = decision.decide(samples, asked.judged, asked.min_change)
    obstacle, needs = _obstacle(arms, asked), None
    if obstacle and verdict != "worse":
        verdict = "undecided"
    elif verdict == "undecided":
        needs = _needs(arms, decision.growth_needed(samples, asked.judged, asked.min_change), now)
    if verdict == "undecided" and together and _share(arms, whole) < 0.5:
        notes.append("Most of their answers came while only one ran. To count those too, compare their whole periods.")
    notes += [
        f"B is worse in {one.name}. With a judge, that does not decide the result."
        for one in figures
        if one.role == "shown" and one.verdict == "worse"
    ]

    others = [name for name in dimensions if both and name != asked.by and name not in asked.where]
    if others and asked.where and ((entries := period.entries) is None or entries > MANY_ENTRIES):
        notes.append("Their mix of other slices was not checked. With a filter, that takes a shorter period.")
        others = []
    warnings = []
    for warning in _mix(period, asked, arms, others + [STEP] * together, dict(zip(samples, figures, strict=True))):
        if warning.figure is None and warning.dimension in _SHIPPED and asked.by in _SHIPPED:
            notes.append(f"They differ in {warning.dimension} too, so this is the effect of both changes together.")
        else:
            warnings.append(warning)

    first, last = _extent(arms) if any(map(_count, arms)) else (period.since, period.until)
    a, b = map(_side, asked.sides, arms, _examples(tx, period, asked, arms))
    return LiveComparison(
        service=period.service,
        by=asked.by,
        where=dict(asked.where),
        verdict=verdict,
        summary=_summary(verdict, figures, obstacle, needs),
        since=float(first),
        until=min(float(last) + 0.001, period.until),
        together=together,
        a=a,
        b=b,
        figures=figures,
        needs=needs,
        mix=warnings,
        notes=[*notes, *period.notes([asked.by, *asked.where])],
    )


def _verdicts(arm: SliceSums) -> int:
    return max((int(arm.total(figure).n) for figure in arm.figures if figure.kind == "score"), default=0)


def _obstacle(arms: Arms, asked: CompareQuestion) -> str | None:
    """Why there is too little to pass B on, whatever the figures say."""
    named = [(f"{asked.by} {one_line(v, 80) or NO_VALUE}", arm) for v, arm in zip(asked.sides, arms, strict=True)]
    for name, arm in named:
        if not _count(arm):
            return f"No answers with {name} have arrived in this period."
    for name, arm in named:
        if _count(arm, "captured") < _count(arm) / 2:
            return f"Most answers with {name} came without their text, so they could not be checked."
        if asked.judged and not _verdicts(arm):
            return f"The current version of the judge has scored no answer with {name} yet."
    return None


def _needs(arms: Arms, growth: float | None, now: float) -> MoreTraffic | None:
    if growth is None:
        return None
    first, last = _extent(arms)
    # A side has stopped when it has been silent for ten of its usual pauses.
    runs = all(now - arm["last"][0] < max(_PAUSE_SECONDS, 10 * (last - first) / _count(arm)) for arm in arms)
    more_a, more_b = (int(float(f"{ceil(_count(arm) * (growth - 1)):.2g}")) for arm in arms)
    return MoreTraffic(more_a, more_b, float(last - first) * (growth - 1) if runs and last > first else None)


def _mix(
    period: TallyPeriod,
    asked: CompareQuestion,
    arms: Arms,
    others: Sequence[str],
    found: Mapping[SliceFigure, ComparedFigure],
) -> Iterator[MixWarning]:
    figures = {
        figure: one
        for figure, one in found.items()
        if one.role == "decides" or (one.role == "guards" and one.verdict == "worse")
    }

    def keep(name: str) -> bool:
        return any(figure.name in name.split(":") for figure in figures)

    for other in others:
        by, step = ([asked.by], period.step(*_extent(arms))) if other == STEP else ([asked.by, other], 0)
        # The volumes alone are quick to read, and mostly show that there is nothing to look into.
        if mix.differs(period.sums(by, asked.where, step, lambda _: False), asked.by, asked.sides, other) and (
            warning := mix.warning(period.sums(by, asked.where, step, keep), asked.by, asked.sides, other, figures)
        ):
            yield warning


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
        if is_wanted and period.since <= stored.received_at <= period.until and not turn.left_out:
            own.append(SideExample(turn.trace_id, *(text and text[:_PREVIEW] for text in (turn.input, turn.output))))
    return list(found.values())


def _side(value: str, arm: SliceSums, shown: list[SideExample]) -> ComparedSide:
    first, last = (float(arm[end][0]) if arm.size else None for end in ("first", "last"))
    return ComparedSide(value, _count(arm), _verdicts(arm), first, last, shown)


def _summary(
    verdict: Standing, figures: Sequence[ComparedFigure], obstacle: str | None, needs: MoreTraffic | None
) -> str:
    if verdict == "same":
        return "B is as good as A: no difference is large enough to matter."
    if verdict != "undecided":
        roles = ("decides", "guards") if verdict == "worse" else ("decides",)
        names = [one.name for one in figures if one.verdict == verdict and one.role in roles]
        return f"B is {verdict} than A in {', '.join(names)}."
    if obstacle:
        return obstacle
    if needs is None:
        open_ = [one.name for one in figures if one.role == "decides" and one.verdict == "undecided"]
        return f"There is too little data on {', '.join(open_)}. It is not known yet how much more is needed."
    wait = "" if needs.seconds is None else f", or {_duration(needs.seconds)} at this pace"
    return f"A decision needs about {needs.answers_a:,} more answers of A and {needs.answers_b:,} of B{wait}."


def _duration(seconds: float) -> str:
    for unit, size in (("days", 24 * HOUR), ("hours", HOUR), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return "a minute or two"
