"""From the sums of two sides to a verdict on B. Pure, so it also runs in simulations."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from typing import Literal

from sidecar.model.slices import ComparedFigure, SliceFigure, Standing
from sidecar.stats.differences import difference
from sidecar.stats.intervals import Moments

Samples = Mapping[SliceFigure, tuple[Moments, Moments]]

# The chance of a wrong `better` or `worse` over all looks is 5%. The figures of each kind share this part of it.
_WITH_JUDGE = {"score": 0.035, "flagged": 0.005, "complaints": 0.005, "check": 0.005}
_WITHOUT_JUDGE = {"score": 0.005, "flagged": 0.015, "complaints": 0.005, "check": 0.01, "signal": 0.015}
_SHOWN = 0.01  # for a figure that cannot decide
_RARE = 0.25  # a criterion or signal that fewer of the answers have would hold a decision up for too long
_LOOSE = 3  # tolerances of harm that must be ruled out elsewhere, before a gain in quality makes B better
_GROWTH = [1.25**power for power in range(1, 42)]


def _figure(
    figure: SliceFigure,
    samples: tuple[Moments, Moments],
    role: Literal["decides", "guards", "shown"],
    chance: float,
    min_change: float,
) -> ComparedFigure:
    a, b = (sample.mean if sample.n else None for sample in samples)
    tolerance = figure.tolerance(a or 0, min_change)
    found = difference(*samples, chance, figure.scale)
    gap = None if a is None or b is None else b - a
    verdict: Standing = "undecided"
    if found and gap is not None:
        if abs(gap) > tolerance and (found.lower > 0 or found.upper < 0):
            verdict = "worse" if gap * figure.worse > 0 else "better"
        elif -tolerance <= found.lower and found.upper <= tolerance:
            verdict = "same"
    name = f"check.{figure.name}" if figure.kind == "check" else figure.name
    lower, upper = (found.lower, found.upper) if found else (None, None)
    counts = int(samples[0].n), int(samples[1].n)
    return ComparedFigure(name, figure.kind, a, b, gap, lower, upper, tolerance, verdict, role, *counts)


def _is_harmless(figure: SliceFigure, found: ComparedFigure) -> bool:
    if found.difference is None or found.lower is None or found.upper is None:
        return False
    worst = found.upper if figure.worse > 0 else -found.lower
    return found.difference * figure.worse <= found.tolerance and worst <= _LOOSE * found.tolerance


def decide(samples: Samples, judged: bool, min_change: float) -> tuple[Standing, list[ComparedFigure]]:
    """With a judge, its scores and the flags decide. Without one, the flags and the signals do."""
    chances = _WITH_JUDGE if judged else _WITHOUT_JUDGE
    deciding = ("flagged", "score" if judged else "signal")
    counts = Counter(figure.kind for figure in samples)
    most = {
        kind: [max([pair[side].w for f, pair in samples.items() if f.kind == kind], default=0) for side in (0, 1)]
        for kind in deciding
    }
    figures = {}
    for figure, pair in samples.items():
        kind = figure.kind
        # Common on either side is enough: a B that lacks what A has is not known to be as good.
        is_common = kind in most and any(s.n and s.w >= _RARE * top for s, top in zip(pair, most[kind], strict=True))
        if kind == "signal" and not (pair[0].n and pair[1].n):
            is_common = False
        chance = chances[kind] / counts[kind] if kind in chances else _SHOWN
        figures[figure] = _figure(
            figure, pair, "decides" if is_common else "guards" if kind in chances else "shown", chance, min_change
        )
    return _verdict(figures, judged), list(figures.values())


def _verdict(figures: Mapping[SliceFigure, ComparedFigure], judged: bool) -> Standing:
    if any(one.verdict == "worse" and one.role != "shown" for one in figures.values()):
        return "worse"
    # A criterion that only B has, as when it begins to retrieve, has nothing to be compared with.
    deciding = {figure: one for figure, one in figures.items() if one.role == "decides" and one.count_a}
    if not any(figure.kind == ("score" if judged else "flagged") for figure in deciding):
        return "undecided"
    gains = {figure.kind for figure, one in deciding.items() if one.verdict == "better"}
    open_ = [(figure, one) for figure, one in deciding.items() if one.verdict == "undecided"]
    # To settle a share takes far more traffic than a score does. Where scores are settled, harmless flags will do.
    if all(judged and figure.kind == "flagged" and _is_harmless(figure, one) for figure, one in open_):
        return "better" if gains else "same"
    return "better" if gains - {"signal"} and all(_is_harmless(*each) for each in open_) else "undecided"


def growth_needed(samples: Samples, judged: bool, min_change: float) -> float | None:
    """The factor on both sides' traffic that would bring a verdict, if every mean and spread stayed as it is."""

    def is_enough(factor: float) -> bool:
        grown = {f: (Moments().plus(a, factor), Moments().plus(b, factor)) for f, (a, b) in samples.items()}
        return decide(grown, judged, min_change)[0] != "undecided"

    place = bisect_left(_GROWTH, True, key=is_enough)
    return _GROWTH[place] if place < len(_GROWTH) else None
