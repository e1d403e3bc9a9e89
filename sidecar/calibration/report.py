"""What a trial shows about a judge."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from statistics import fmean, mode

from sidecar.calibration.defects import KINDS
from sidecar.calibration.trial import Question, Trial
from sidecar.config import Settings
from sidecar.model.calibration import CalibrationReport, JudgeFindings, Recommendation, ScoreGap, Seeded
from sidecar.model.golden import GoldenCase
from sidecar.model.losses import remedy
from sidecar.model.verdict import NoVerdict, values_of
from sidecar.stats import roc

_CASES_A_HALF = 10  # of each label, to recommend a threshold
_MAX_SERVICES = 50
_MOST_ERRORS = 0.1  # of the cases, in a run that counts as complete


@dataclass(frozen=True)
class _Rated:
    case: GoldenCase
    key: str
    bad: bool
    people: dict[str, float]
    scores: dict[str, float]
    mean: float
    rank: float


def _rated(trial: Trial, cases: Sequence[Question], threshold: float) -> list[_Rated]:
    """A case that is held to another threshold is ranked by its distance from that."""
    found = []
    for q in cases:
        if verdict := trial.verdict(q):
            judge, scores = trial.judge.of(q.interaction), values_of(verdict.scores)
            rank = judge.rank(scores)
            if judge.standard.threshold != threshold:
                rank = rank - judge.standard.threshold + threshold
            people = q.case.label.scores if q.case.label else {}
            found.append(_Rated(q.case, q.key, q.bad, people, scores, verdict.mean, rank))
    return found


def _ranks(rated: Sequence[_Rated]) -> tuple[list[float], list[float]]:
    return [r.rank for r in rated if r.bad], [r.rank for r in rated if not r.bad]


def _gaps(rated: Sequence[_Rated]) -> tuple[ScoreGap | None, dict[str, ScoreGap]]:
    by_criterion, by_case = defaultdict(list), []
    for each in rated:
        judged = {"overall": each.mean} | each.scores
        differences = {name: judged[name] - score for name, score in each.people.items() if name in judged}
        for name, difference in differences.items():
            by_criterion[name].append([difference])
        if differences:
            by_case.append(list(differences.values()))

    def gap(cases: list[list[float]]) -> ScoreGap:
        return ScoreGap(len(cases), fmean(fmean(map(abs, case)) for case in cases), fmean(map(fmean, cases)))

    return gap(by_case) if by_case else None, {name: gap(cases) for name, cases in sorted(by_criterion.items())}


def _halves(rated: Sequence[_Rated]) -> tuple[list[_Rated], list[_Rated]]:
    """Answers to one question stay together, since they are not independent. No score has a say."""
    groups = defaultdict(list)
    for each in rated:
        seen = each.case.interaction
        groups[sha256(repr((seen.input, seen.history, seen.contexts)).encode()).digest()].append(each)
    halves: tuple[list[_Rated], list[_Rated]] = ([], [])
    lead: Counter[bool] = Counter()  # of the first half, for each label
    for _, group in sorted(groups.items()):
        second = sum(lead[each.bad] for each in group) > 0
        halves[second].extend(group)
        for each in group:
            lead[each.bad] += -1 if second else 1
    return halves


def _recommend(rated: Sequence[_Rated], current: float, settings: Settings) -> tuple[Recommendation | None, str]:
    goal = settings.review.miss_goal
    choosing, checking = map(_ranks, _halves(rated))
    if min(map(len, (*choosing, *checking))) < _CASES_A_HALF:
        return (
            None,
            f"To get a recommended threshold, the golden set needs {2 * _CASES_A_HALF} bad and "
            f"{2 * _CASES_A_HALF} good answers in all, each to a different question.",
        )
    threshold = roc.lowest_threshold(*choosing, goal)
    if threshold is None:
        return None, (
            f"No threshold meets the miss-rate goal of {goal:.0%}: too many bad answers get full marks. "
            "Try another rubric or model."
        )
    checked, now = roc.confusion(*checking, threshold), roc.confusion(*checking, current)
    assert checked.miss and checked.false_alarm and now.miss
    found = Recommendation(threshold, sum(map(len, choosing)), checked, now, checked.miss.value <= goal)
    if now.miss.value <= goal and (not found.holds or now.false_alarms <= checked.false_alarms):
        return (
            found,
            f"Keep judge.threshold = {current:g}: it meets the miss-rate goal, and {threshold:g} did no better.",
        )
    if checked.false_alarm.value > 0.5:
        return None, (
            f"No useful threshold meets the miss-rate goal of {goal:.0%}: the best one fails "
            f"{checked.false_alarm.value:.0%} of the good answers. Try another rubric or model."
        )
    advice = f"judge.threshold = {threshold:g} met the miss-rate goal of {goal:.0%} on the half that it was chosen on"
    if not found.holds:
        advice += f", but missed {checked.miss.value:.0%} on the other. Label more bad answers before you rely on it."
    else:
        advice += " and on the other. Set it if you agree: it is never applied for you."
    if checked.false_alarm.value > settings.review.false_alarm_goal:
        advice += f" It fails {checked.false_alarm.value:.0%} of good answers, so a better judge would help you more."
    return found, advice


def _seeded(trial: Trial, planned: Sequence[Question]) -> tuple[Seeded, ...]:
    found = []
    for kind in KINDS:
        judged = [q for q in planned if q.defect == kind and trial.verdict(q)]
        through = [q for q in judged if trial.passed(q)]
        if share := roc.rate(len(through), len(judged)):
            found.append(Seeded(kind, share, sum(not trial.newly_flagged(q) for q in through)))
    return tuple(found)


def _errors(trial: Trial, planned: Sequence[Question]) -> list[NoVerdict]:
    return [result for q in planned if isinstance(result := trial.results.get(q.key), NoVerdict)]


def _is_complete(trial: Trial, planned: Sequence[Question]) -> bool:
    """A case that no criterion applies to is no failure of the judge, unless all are such."""
    cases = [q for q in planned if not q.defect]
    judged = sum(trial.verdict(q) is not None for q in cases)
    lost = sum(error.reason != "no_content" for error in _errors(trial, cases))
    left = {q.key for q in trial.unasked()}
    return bool(judged) and lost <= _MOST_ERRORS * len(cases) and not any(q.key in left for q in planned)


def _findings(trial: Trial, planned: Sequence[Question], settings: Settings, frame: str, now: float) -> JudgeFindings:
    goals, cases = settings.review, [q for q in planned if not q.defect]
    services = {q.interaction.service for q in cases}
    threshold = mode([trial.judge.of(q.interaction).standard.threshold for q in cases])
    rated = _rated(trial, cases, threshold)
    bad, good = _ranks(rated)
    confusion = roc.confusion(bad, good, threshold)
    gap, gaps = _gaps(rated)
    bias = roc.length_bias(
        [((r.bad, round(fmean(r.people.values() or [0]))), len(r.case.interaction.output or ""), r.mean) for r in rated]
    )
    seeded = _seeded(trial, planned)
    warnings = []
    if (miss := confusion.miss) and miss.value > goals.miss_goal:
        warnings.append(f"The judge passed {miss.count} of {miss.of} bad answers; the goal is {goals.miss_goal:.0%}.")
    if (alarms := confusion.false_alarm) and alarms.value > goals.false_alarm_goal:
        goal = goals.false_alarm_goal
        warnings.append(f"The judge failed {alarms.count} of {alarms.of} good answers; the goal is {goal:.0%}.")
    if gap and gap.mean > (most := settings.calibration.max_gap):
        warnings.append(
            f"The judge's scores are {gap.mean:.2f} from the reviewers' on average, which is over {most:g}."
        )
    if bias and bias.favours:
        warnings.append(
            f"The judge favours {bias.favours} answers: {bias.per_doubling:+.2f} points at twice the length."
        )
    if blind := [each.kind for each in seeded if each.let_through.lower > 0.5]:
        warnings.append(f"The judge misses most of these seeded defects: {', '.join(blind)}.")
    recommendation, advice = _recommend(rated, threshold, settings)
    wrong = sorted((r for r in rated if r.bad == (r.rank >= threshold)), key=lambda r: r.case.id)
    return JudgeFindings(
        confusion=confusion,
        misses=tuple(r.case.id for r in wrong if r.bad),
        false_alarms=tuple(r.case.id for r in wrong if not r.bad),
        gap=gap,
        gaps=gaps,
        length_bias=bias,
        roc=tuple(roc.curve(bad, good)),
        auc=roc.auc(bad, good),
        recommendation=recommendation,
        threshold_advice=advice,
        seeded=seeded,
        warnings=tuple(warnings),
        frame=frame,
        judge_model=trial.judge.model,
        judge_version=trial.judge.version_of(services.pop() if len(services) == 1 else None),
        threshold=threshold,
        made_at=now,
        chosen=len(cases),
        errors=dict(sorted(Counter(error.reason for error in _errors(trial, planned)).items())),
        complete=_is_complete(trial, planned),
        digests={r.case.id: r.key for r in wrong},
    )


def report(
    trial: Trial, available: int, settings: Settings, now: float, frames: Mapping[str, str] | None = None
) -> CalibrationReport:
    """The goals come from `settings`, and the thresholds from the trial's judge. `frames` are by service."""
    by_service, frames = defaultdict(list), frames or {}
    for question in trial.planned:
        by_service[question.interaction.service].append(question)
    largest = sorted(by_service, key=lambda service: -len(by_service[service]))[:_MAX_SERVICES]
    errors, unasked, runner = _errors(trial, trial.planned), len(trial.unasked()), trial.runner
    faults = [*errors, *filter(None, [runner.fault]), *[NoVerdict("budget")] * runner.out_of_budget]
    overall = _findings(trial, trial.planned, settings, " ".join(sorted(set(frames.values()))), now)
    return CalibrationReport(
        judge_model=trial.judge.model,
        judge_version=trial.judge.version,
        threshold=trial.judge.settings.threshold,
        miss_goal=settings.review.miss_goal,
        made_at=now,
        available=available,
        chosen=overall.chosen,
        judged=overall.judged,
        errors=overall.errors,
        over_budget=unasked if runner.out_of_budget else 0,
        not_tried=0 if runner.out_of_budget else unasked,
        outage=runner.outage,
        complete=overall.complete,
        overall=overall,
        services={s: _findings(trial, by_service[s], settings, frames.get(s, ""), now) for s in sorted(largest)},
        remedies={fault.reason: remedy(fault.reason) for fault in faults},
    )
