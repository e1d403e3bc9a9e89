"""Calibration reports for the terminal."""

import msgspec

from sidecar.model.calibration import (
    CalibrationReport,
    JudgeComparison,
    JudgeConfusion,
    JudgeFindings,
    Mistake,
    Rate,
    RocPoint,
)
from sidecar.model.errors import UserError
from sidecar.model.losses import remedy
from sidecar.model.text import one_line
from sidecar.model.times import utc

_CHARS_SHOWN = 400
_ROC_ROWS = 12


def as_json(value: CalibrationReport | JudgeComparison) -> str:
    return msgspec.json.encode(value).decode()


def _rate(rate: Rate | None) -> str:
    if rate is None:
        return "not known: no such cases"
    return f"{rate.value:.1%} ({rate.count} of {rate.of}; 95% interval {rate.lower:.1%} to {rate.upper:.1%})"


def _line(name: str, value: str) -> str:
    return f"{name:<20}{value}"


def _coverage(whole: CalibrationReport, found: JudgeFindings) -> list[str]:
    judge = f"Judge {found.judge_model or whole.judge_model} (version {found.judge_version or whole.judge_version})"
    sample = f", chosen from {whole.available}" if found is whole.overall and whole.available > whole.chosen else ""
    lines = [
        f"{judge}, threshold {found.threshold or whole.threshold:g}, {utc(found.made_at or whole.made_at)}",
        f"Verdicts on {found.judged} of {found.chosen or whole.chosen} labelled cases{sample}",
    ]
    if whole.examples:
        lines.append(f"Left out, since the judge has them as examples: {whole.examples}")
    lines += [f"No verdict on {count} ({reason}). {remedy(reason)}" for reason, count in found.errors.items()]
    if whole.over_budget and not found.complete:
        lines.append(f"Not asked: {whole.over_budget}. {remedy('budget')}")
    if whole.not_tried and not found.complete:
        fixes = " ".join(fix for reason, fix in whole.remedies.items() if reason not in found.errors)
        lines.append(f"Not asked: {whole.not_tried}, since the judge kept failing: {whole.outage}. {fixes}".strip())
    return lines


def _mistake(one: Mistake) -> list[str]:
    fields = [("Question", one.input), ("Answer", one.output), ("Reviewer", one.notes)]
    if one.verdict:
        scores = sorted(one.verdict.scores.items(), key=lambda item: item[1].value)
        (name, worst), *_ = scores
        fields.append(("Scores", ", ".join(f"{criterion} {score.value:g}" for criterion, score in scores)))
        if worst.value < 5:
            fields += [("Reason", f"{name}: {worst.reason}"), ("Quote", worst.quote)]
        else:
            fields.append(("Reason", "The judge found no fault."))
    changed = " (its label has been changed since)" if one.corrected else ""
    head = f"{'Missed' if one.bad else 'Wrongly failed'}: {one_line(one.place or one.case_id)}{changed}"
    return [head, *(f"  {title:<10}{one_line(text, _CHARS_SHOWN)}" for title, text in fields if text)]


def _matrix(counts: JudgeConfusion) -> list[str]:
    return [
        _line("", f"{'Judge fails':>12}{'Judge passes':>14}"),
        _line("People: bad", f"{counts.caught:>12}{counts.missed:>14}"),
        _line("People: good", f"{counts.false_alarms:>12}{counts.cleared:>14}"),
        "",
        _line("Miss rate", _rate(counts.miss)),
        _line("False alarms", _rate(counts.false_alarm)),
    ]


def _scores(found: JudgeFindings) -> list[str]:
    gap, bias = found.gap, found.length_bias
    lines = [_line("Gap to people", "not known: no case has scores from a reviewer")]
    if gap:
        lines = [_line("Gap to people", f"{gap.mean:.2f} on {gap.cases} cases; the judge leans {gap.lean:+.2f}")]
        lines += [_line("", f"{name} {each.mean:.2f} ({each.lean:+.2f})") for name, each in found.gaps.items()]
    if bias is None:
        return [*lines, _line("Length bias", "not known: it needs 30 answers of varied length")]
    size = f"{bias.per_doubling:+.2f} points at twice the length (95% interval {bias.lower:+.2f} to {bias.upper:+.2f})"
    return [*lines, _line("Length bias", f"{'toward ' + bias.favours if bias.favours else 'may be chance'}: {size}")]


def _thinned(points: tuple[RocPoint, ...]) -> list[RocPoint]:
    last = len(points) - 1
    return [points[index] for index in sorted({round(row * last / (_ROC_ROWS - 1)) for row in range(_ROC_ROWS)})]


def _thresholds(found: JudgeFindings) -> list[str]:
    lines = []
    if found.auc is not None:
        lines += [
            f"Mistakes by threshold. The area under this ROC curve is {found.auc:.2f} (1 is best, 0.5 is chance)."
        ]
        lines += [f"{'Threshold':>11}{'Misses':>9}{'False alarms':>14}"]
        lines += [f"{p.threshold:>11g}{p.miss:>9.1%}{p.false_alarm:>14.1%}" for p in _thinned(found.roc)] + [""]
    if best := found.recommendation:
        lines.append(f"Threshold {best.threshold:g} was chosen on {best.chosen_on} cases. On the others:")
        for name, counts in ((f"{best.threshold:g}", best.checked), ("Current", best.current)):
            lines.append(_line(f"  {name}", f"misses {_rate(counts.miss)}"))
            lines.append(_line("", f"false alarms {_rate(counts.false_alarm)}"))
    return [*lines, found.threshold_advice]


def _seeded(found: JudgeFindings) -> list[str]:
    lines = [
        _line(f"  {each.kind}", f"{_rate(each.let_through)}; the checks also missed {each.past_checks_too}")
        for each in found.seeded
    ]
    return [
        "Seeded defects that the judge missed (mistakes that were put into good answers)",
        *(lines or ["  none was judged"]),
    ]


def _joined(*parts: list[str]) -> str:
    return "\n\n".join("\n".join(part) for part in parts if part)


def report(whole: CalibrationReport, service: str | None) -> str:
    """The mistakes come first, so that a long list of them leaves the figures on the screen."""
    figures, found = _figures(whole, service), whole.overall if service is None else whole.services[service]
    counted = {*found.misses, *found.false_alarms}
    mistakes = [one for one in whole.mistakes if one.case_id in counted]
    return _joined(*map(_mistake, sorted(mistakes, key=lambda one: one.bad)), [figures])


def _figures(whole: CalibrationReport, service: str | None) -> str:
    if service is not None and service not in whole.services:
        raise UserError(f"The report has no service {service}. It has {', '.join(map(repr, whole.services))}.")
    found = whole.overall if service is None else whole.services[service]
    head = _coverage(whole, found)
    if service is not None:
        head.insert(0, f"Service {service}")
    if not found.judged:
        return _joined(head)
    services = [
        _line(f"  {name!r} ", f"misses {_rate(each.confusion.miss)}; false alarms {_rate(each.confusion.false_alarm)}")
        for name, each in whole.services.items()
    ]
    return _joined(
        head,
        _matrix(found.confusion) + _scores(found),
        ["By service", *services] if service is None and len(services) > 1 else [],
        _thresholds(found),
        _seeded(found),
        [f"Warning: {warning}" for warning in found.warnings],
    )


def comparison(found: JudgeComparison) -> str:
    sides = found.current.overall, found.candidate.overall
    table = [f"{'On the cases that both judged':<32}{'Cases':>5}{'Current':>9}{'Candidate':>11}{'p':>8}"]
    table += [f"{c.mistake:<32}{c.of:>5}{c.current:>9}{c.candidate:>11}{c.p:>8.3f}" for c in found.changes]
    for name, values in (
        ("area under the ROC curve", [side.auc for side in sides]),
        ("gap to people", [side.gap.mean if side.gap else None for side in sides]),
        ("score for twice the length", [side.length_bias.per_doubling if side.length_bias else None for side in sides]),
    ):
        current, candidate = ("-" if value is None else f"{value:.2f}" for value in values)
        table.append(f"{name:<37}{current:>9}{candidate:>11}")
    before = {one.case_id for one in found.current.mistakes}
    broken = {id_ for change in found.changes for id_ in change.broken}
    new = [_mistake(one) for one in found.candidate.mistakes if one.case_id in broken - before]
    return _joined(
        ["CURRENT", _figures(found.current, None)],
        ["CANDIDATE", _figures(found.candidate, None)],
        ["NEWLY WRONG"] if new else [],
        *new,
        ["COMPARISON", *table],
        [f"Result for the candidate: {found.verdict}"],
    )
