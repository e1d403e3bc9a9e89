"""What a report says, whatever its format."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean, median
from typing import Literal, NamedTuple

from sidecar.gate.compare import RunComparison
from sidecar.gate.records import Attempt, Run, RunCase, Versions
from sidecar.gate.slices import SliceResult

Facts = list[tuple[str, str]]  # our label, and text that may be anyone's
ItemResult = Literal["passed", "failure", "error", "skipped"]

_RESULTS: dict[str, ItemResult] = {
    "fail": "failure",
    "regression": "failure",
    "inconclusive": "error",
    "too_few": "error",
}
_WORDS = {"too_few": "too few cases", "no_change": "no change"}


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Item(NamedTuple):
    """A case or a criterion. One with no `section` is shown only as a JUnit test."""

    name: str
    result: ItemResult
    section: str | None
    facts: Facts


class Report(NamedTuple):
    title: str
    verdict: str
    result: ItemResult
    reason: str
    notes: list[str]
    facts: Facts
    tables: list[Table]
    items: list[Item]


def _versions(versions: Versions, of_set: str = "golden set") -> Facts:
    facts = {
        "app version": versions.app or "unknown",
        "prompt version": versions.prompt or "unknown",
        "judge": f"{versions.judge_model} {versions.judge}" if versions.judge else "none",
        "simulator": versions.simulator,
        of_set: versions.golden_set,
    }
    return [(label, text) for label, text in facts.items() if text]


def of_run(run: Run) -> Report:
    counted = [case for case in run.cases if case.counts]
    attempts = [attempt for case in counted for attempt in case.attempts]
    simulated = run.kind == "simulation"
    notes = []
    if run.versions.judge is None:
        notes.append("No judge ran: answers were NOT compared with their references. Only checks and tools counted.")
    if unseen := sum(any(attempt.tools_unseen for attempt in case.attempts) for case in counted):
        notes.append(f"Tool calls were NOT compared in {unseen:,} of the cases, because the gate could not see them.")
    if attempts and not any(a.traced or (a.seen and (a.seen.contexts or a.seen.tool_calls)) for a in attempts):
        notes.append("No trace was captured, so retrieval and tool calls were not scored.")
    if flaky := sum(any(a.passed for a in c.attempts) and any(a.faults for a in c.attempts) for c in counted):
        notes.append(f"{flaky:,} of the cases passed in some runs and failed in others.")
    facts = [("app", run.app), *_versions(run.versions, "scenarios" if simulated else "golden set")]
    if run.unsent_attributes:
        notes.append("The app was NOT given all of the cases' attributes, so a fault that depends on one cannot show.")
        facts.append(("attributes not sent", ", ".join(run.unsent_attributes)))
    facts += [("runs of each case", str(run.repeats))] * (run.repeats > 1)
    tables = [
        _scores(counted, attempts),
        *[_conversations(run.cases)] * simulated,
        _slices(run.summary.slices, "Cases"),
    ]
    items = sorted(map(_case, run.cases), key=lambda item: _ORDER.index(item.section))
    title, verdict = "Simulation" if simulated else "Release gate", run.summary.verdict
    return Report(title, verdict, _RESULTS.get(verdict, "passed"), run.summary.reason, notes, facts, tables, items)


def _scores(cases: Sequence[RunCase], attempts: Sequence[Attempt]) -> Table:
    """The mean is over cases, and the distribution over every run."""
    means = [case.means() for case in cases]
    rows = []
    for name in sorted({name for mean in means for name in mean}):
        values = [mean[name] for mean in means if name in mean]
        spread = Counter(int(attempt.scores[name].value) for attempt in attempts if name in attempt.scores)
        rows.append([name, f"{len(values):,}", f"{fmean(values):.2f}", *(f"{spread[s]:,}" for s in range(1, 6))])
    return Table(["Criterion", "Cases", "Mean", *(f"Got {score}" for score in range(1, 6))], rows)


def _slices(slices: Sequence[SliceResult], counted: str) -> Table:
    rows = [[one.name, f"{one.cases:,}", f"{one.failed:,}", "broken" * one.broken] for one in slices if one.failed]
    width = 4 if any(one.broken for one in slices) else 3
    return Table(["Slice with failures", counted, "Failed", "Finding"][:width], [row[:width] for row in rows])


def _conversations(cases: Sequence[RunCase]) -> Table:
    def spread(values: Sequence[float], digits: int) -> str:
        return " / ".join(f"{f(values):.{digits}f}" for f in (min, median, max)) if values else "-"

    rows = []
    for case in cases:
        if runs := case.attempts:
            shares = (sum(a.passed for a in runs), sum(a.ending == "goal_met" for a in runs))
            scores = [fmean(score.value for score in a.scores.values()) for a in runs if a.scores]
            turns = spread([a.turns for a in runs if a.turns], 0)
            rows.append([case.id, *(f"{count} of {len(runs)}" for count in shares), turns, spread(scores, 1)])
    return Table(["Scenario", "Passed", "Goal met", "Turns (min / median / max)", "Score (min / median / max)"], rows)


_ORDER = ("Failed", "Unscored", "Not replayable", "Known failures", "Known failures that now pass", None)


def _case(case: RunCase) -> Item:
    asked = (
        [("scenario" if any(one.turns for one in case.attempts) else "question", case.question)]
        if case.question
        else []
    )
    asked += [("slices", ", ".join(map(" ".join, case.slices.items())))] if case.slices else []
    if case.obstacle:
        return Item(case.id, "skipped", "Not replayable", [("why", case.obstacle), *asked])
    failed = [attempt for attempt in case.attempts if attempt.faults]
    facts = [("why", fault) for fault in failed[0].faults] if failed else []
    facts += [("unscored", case.unscored)] if case.unscored else []
    facts += [("failed", f"{len(failed)} of {len(case.attempts)} runs")] * (len(failed) > 0 and len(case.attempts) > 1)
    facts += asked
    if failed and (seen := failed[0].seen) and seen.output is not None:
        facts += [("last question", seen.input)] if seen.input and failed[0].turns else []
        facts += [("answer", seen.output), *([("reference", case.reference)] if case.reference else [])]
    if case.known_failure:
        return Item(case.id, "skipped", f"Known failures{' that now pass' * (case.status == 'passed')}", facts)
    if case.status == "passed":
        return Item(case.id, "passed", None, facts)
    return (
        Item(case.id, "failure", "Failed", facts)
        if case.status == "failed"
        else Item(case.id, "error", "Unscored", facts)
    )


def of_comparison(comparison: RunComparison) -> Report:
    notes = [f"Left out, {reason}: {len(ids):,}." for reason, ids in comparison.left_out.items()]
    if comparison.new.judge is None:
        notes.append("No judge scored these runs: answers were NOT compared with their references.")
    old, new = dict(_versions(comparison.base, "set")), dict(_versions(comparison.new, "set"))
    facts = [(label, text if text == new.get(label) else f"{text} -> {new.get(label)}") for label, text in old.items()]
    if comparison.unpaired_criteria:
        facts.append(("scored in one run only", ", ".join(comparison.unpaired_criteria)))
    if votes := comparison.pairwise:
        notes.append(
            f"The judge chose the new answer {votes.new:,} times and the base one {votes.base:,} times. "
            f"Ties: {votes.tied:,}. Changed with the order, so counted as ties: {votes.inconsistent:,}."
        )
        facts += [("judge error", error) for error in list(dict.fromkeys(votes.errors.values()))[:3]]
    rows, items = [], []
    for name, one in comparison.criteria.items():
        interval = "-" if one.lower is None else f"{one.lower:+.2f} to {one.upper:+.2f}"
        finding = f"needs {one.cases_needed:,} cases" if one.cases_needed else _WORDS.get(one.finding, one.finding)
        means = f"{one.before:.2f}", f"{one.after:.2f}", f"{one.change:+.2f}"
        p = f"{one.p_corrected:.3f}" if one.p_corrected >= 0.001 else "<0.001"
        rows.append([name, f"{one.cases:,}", *means, interval, p, finding])
        result: ItemResult = "failure" if one.finding == "regression" else "skipped" if one.cases_needed else "passed"
        items.append(Item(name, result, None, [(finding, f"{means[2]} ({interval}), p = {one.p_corrected:.2g}")]))
    for case in comparison.worse:
        drops = ", ".join(f"{name} {before:.3g} -> {after:.3g}" for name, (before, after) in case.drops.items())
        texts = (("question", case.question), ("before", case.before), ("after", case.after))
        shown = [("drop", drops), *(("why", fault) for fault in case.faults), *((k, v) for k, v in texts if v)]
        # One case proves nothing, so it fails no test of its own.
        items.append(Item(case.id, "passed", "Cases that got worse", shown))
    table = Table(["Criterion", "Cases", "Base", "New", "Change", "95% interval", "p", "Finding"], rows)
    verdict, result = _WORDS.get(comparison.verdict, comparison.verdict), _RESULTS.get(comparison.verdict, "passed")
    tables = [table, _slices(comparison.slices, "Passed before")]
    return Report("Comparison", verdict, result, comparison.reason, notes, facts, tables, items)
