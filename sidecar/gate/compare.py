"""`gate compare`: whether a new run is worse than a base run, case by case."""

from collections import Counter
from statistics import fmean
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from sidecar.gate.callers import is_another_caller
from sidecar.gate.records import Run, RunCase, Versions
from sidecar.gate.slices import SliceResult, by_slice, described
from sidecar.model.errors import UserError
from sidecar.model.slices import MIN_CHANGE
from sidecar.stats.significance import MIN_PAIRS, Change, Conclusion, Pairs, changes

# Tested beside the judge's criteria, since a crash or a wrong tool call moves no score.
PASS_RATE = "pass rate"
PREFERENCE = "judge's preference"

Pair = tuple[RunCase, RunCase]


class Preferences(Struct, frozen=True):
    """The judge's choices. A win needs both orders; `inconsistent` are the cases where the order decided."""

    by_case: dict[str, int]  # 1 for the new answer, -1 for the base one, 0 for neither
    new: int
    base: int
    tied: int
    inconsistent: int
    errors: dict[str, str]


class Worse(Struct, frozen=True):
    id: str
    question: str | None
    drops: dict[str, tuple[float, float]]  # before and after
    faults: tuple[str, ...]
    before: str | None
    after: str | None


class RunComparison(Struct, frozen=True):
    verdict: Conclusion | Literal["inconclusive"]
    reason: str
    cases_needed: int | None
    base: Versions
    new: Versions
    paired: int
    left_out: dict[str, list[str]]  # ids, by the reason
    criteria: dict[str, Change]
    unpaired_criteria: list[str]  # scored in one run only
    worse: list[Worse]
    pairwise: Preferences | None
    slices: tuple[SliceResult, ...] = ()  # of the cases that passed in the base run


def pair(base: Run, new: Run) -> tuple[list[Pair], dict[str, list[str]]]:
    """The cases that can be compared, and the ids of the others by the reason. Refuses runs on different scales."""
    old, now = base.versions, new.versions
    if base.kind != new.kind:
        raise UserError("One of these is a gate run and the other a simulation. Compare two of a kind.")
    if old.judge != now.judge:
        names = [f"{one.judge} ({one.judge_model})" if one.judge else "no judge" for one in (old, now)]
        raise UserError(f"The runs have different judge versions: {' and '.join(names)}. Run the base again.")
    if changed := [name for name, version in old.rubrics.items() if now.rubrics.get(name, version) != version]:
        raise UserError(f"The runs have different judge versions: the rubric {changed[0]} changed. Run the base again.")
    if old.simulator != now.simulator:
        raise UserError(f"The runs have different simulators: {old.simulator} and {now.simulator}. Run the base again.")
    news = {case.id: case for case in new.cases}
    pairs: list[Pair] = []
    left_out: dict[str, list[str]] = {}
    for before in base.cases:
        after = news.pop(before.id, None)
        if after is None:
            reason = "only in the base run"
        elif before.digest != after.digest or is_another_caller(before.slices, after.slices):
            reason = "edited between the runs"
        elif not before.attempts or not after.attempts:
            reason = "not replayable"
        elif before.unscored or after.unscored:
            reason = "unscored"
        else:
            pairs.append((before, after))
            continue
        left_out.setdefault(reason, []).append(before.id)
    return pairs, left_out | ({"only in the new run": list(news)} if news else {})


def _by_slice(pairs: list[Pair], required: float) -> tuple[SliceResult, ...]:
    """A slice whose cases fail at random has new failures too, but about as many that now pass."""
    outcomes = [(after.slices, after.status == "failed") for before, after in pairs if before.status == "passed"]
    mended = Counter(
        one
        for before, after in pairs
        if (before.status, after.status) == ("failed", "passed")
        for one in after.slices.items()
    )
    return tuple(
        replace(one, broken=one.broken and one.failed > 2 * mended[one.dimension, one.value])
        for one in by_slice(outcomes, required)
    )


def _figures(case: RunCase) -> dict[str, float]:
    return case.means() | {PASS_RATE: fmean(attempt.passed for attempt in case.attempts)}


def compare(base: Run, new: Run, min_change: float = MIN_CHANGE, pairwise: Preferences | None = None) -> RunComparison:
    if not 0.01 <= min_change <= 4:
        raise UserError("--min-change takes a number from 0.01 to 4.")
    pairs, left_out = pair(base, new)
    figures = [(_figures(before), _figures(after)) for before, after in pairs]
    names = sorted({name for both in figures for one in both for name in one}, key=lambda n: (not _is_score(n), n))
    columns: dict[str, Pairs] = {}
    for name in names:
        if values := [(old[name], now[name]) for old, now in figures if name in old and name in now]:
            span = 1 if name == PASS_RATE else 4
            columns[name] = Pairs([old for old, _ in values], [now for _, now in values], min_change * span / 4, span)
    choices = pairwise.by_case if pairwise else {}
    if choices:
        won = [(float(choice < 0), float(choice > 0)) for choice in choices.values()]
        columns[PREFERENCE] = Pairs([old for old, _ in won], [now for _, now in won], min_change / 2, 2)
    found = changes(columns)
    identical = all(old == now for old, now in figures) and all(_answers(a) == _answers(b) for a, b in pairs)
    if identical:
        found = {name: replace(one, finding="no_change", cases_needed=None) for name, one in found.items()}
    unscored = len(left_out.get("unscored", ())) + (len(pairwise.errors) if pairwise else 0)
    verdict, reason, needed = _verdict(found, len(pairs), unscored, identical)
    slices = _by_slice(pairs, new.summary.required_pass_rate)
    if broken := described(slices, "Cases that passed before now fail in one slice"):
        verdict, reason, needed = "regression", f"{reason} {broken}" if verdict == "regression" else broken, None
    worse = [
        _worse(before, after, old, now, choices.get(after.id, 0))
        for (before, after), (old, now) in zip(pairs, figures, strict=True)
    ]
    worse = sorted((one for one in worse if one.drops), key=_badness, reverse=True)
    unpaired = [name for name in names if name not in found]
    versions = base.versions, new.versions
    return RunComparison(
        verdict, reason, needed, *versions, len(pairs), left_out, found, unpaired, worse, pairwise, slices
    )


def _answers(case: RunCase) -> set[str | None]:
    return {attempt.seen.output for attempt in case.attempts if attempt.seen}


def _verdict(
    found: dict[str, Change], paired: int, unscored: int, identical: bool
) -> tuple[Conclusion | Literal["inconclusive"], str, int | None]:
    def moved(finding: Conclusion) -> str:
        return ", ".join(f"{name} {one.change:+.2f}" for name, one in found.items() if one.finding == finding)

    if fell := moved("regression"):
        return "regression", f"Over {paired:,} cases: {fell}.", None
    if unscored:
        return "inconclusive", f"{unscored:,} cases could not be scored, and a drop may hide among them.", None
    if not paired:
        return "inconclusive", "The runs have no case in common.", None
    # A criterion that applies to half of the cases needs twice as many.
    needs = {
        name: -(-one.cases_needed * paired // one.cases)
        for name, one in found.items()
        if one.cases_needed and _holds_up(name, found, paired)
    }
    if drops := [(needed, name) for name, needed in needs.items() if found[name].dropped]:
        needed, name = min(drops)  # one drop is enough for a regression
        reason = f"Over {paired:,} cases, {name} fell by {-found[name].change:.2f}, which may be chance."
        return "too_few", f"{reason} It takes about {needed:,} cases to confirm it.", needed
    if needs:
        needed, name = max((needed, name) for name, needed in needs.items())
        reason = f"{paired:,} cases cannot rule out a drop in {name}."
        return "too_few", f"{reason} It takes about {needed:,} cases.", needed
    if rose := moved("improvement"):
        return "improvement", f"Over {paired:,} cases: {rose}.", None
    if identical:
        return "no_change", f"The answers and the scores of all {paired:,} cases are identical.", None
    reason = f"Over {paired:,} cases, no criterion clearly changed by enough to matter."
    if doubts := [
        (-one.lower, name)
        for name, one in found.items()
        if _is_score(name) and one.finding == "no_change" and one.lower and one.lower < -one.margin
    ]:
        drop, name = max(doubts)
        reason += f" A drop of up to {drop:.2f} in {name} is not ruled out."
    return "no_change", reason, None


def _is_score(name: str) -> bool:
    return name not in (PASS_RATE, PREFERENCE)


def _holds_up(name: str, found: dict[str, Change], paired: int) -> bool:
    """Whether doubt about this criterion leaves the whole comparison open."""
    one = found[name]
    if one.cases < MIN_PAIRS <= paired:
        return False
    # Pass or fail is coarse, and would ask for hundreds of cases where the scores have already answered.
    has_scores = any(_is_score(other) and found[other].cases >= min(paired, MIN_PAIRS) for other in found)
    return _is_score(name) or not has_scores or (one.dropped and paired >= MIN_PAIRS)


def _worse(before: RunCase, after: RunCase, old: dict[str, float], now: dict[str, float], choice: int) -> Worse:
    drops = {name: (old[name], now[name]) for name in old if now.get(name, old[name]) < old[name] - 1e-9}
    if choice < 0:
        drops[PREFERENCE] = (1, 0)
    best = max(before.attempts, key=lambda attempt: attempt.passed)
    worst = min(after.attempts, key=lambda attempt: (attempt.passed, sum(s.value for s in attempt.scores.values())))
    answers = [attempt.seen.output if attempt.seen else None for attempt in (best, worst)]
    return Worse(after.id, after.question, drops, worst.faults, answers[0], answers[1])


def _badness(case: Worse) -> tuple[bool, float]:
    return PASS_RATE in case.drops, sum(old - now for old, now in case.drops.values())
