"""Cases as people see them, and which of them a page must not give away."""

from collections.abc import Iterable

from sidecar.model.review import Assignment, Case, CaseSummary, CaseView, Evidence, Findings, State
from sidecar.review import arbitration
from sidecar.store import cases, feedback, folds, reviews
from sidecar.store.database import Tx

_PREVIEW = 200


def assignment(evidence: Evidence) -> Assignment:
    interaction = evidence.interaction
    shown = (name for name in Assignment.__struct_fields__ if name not in ("case_id", "received_at"))
    content = {name: getattr(interaction, name) for name in shown}
    return Assignment(case_id=cases.id_of(interaction), received_at=evidence.stored.received_at, **content)


def _state(case: Case, now: float) -> State:
    return "in_review" if case.held(now) else case.state


def summary(tx: Tx, case: Case, now: float) -> CaseSummary:
    interaction = cases.evidence(tx, case.id).interaction
    settled = case.state == "done"  # until then, a further reviewer is meant to be independent of its answers
    return CaseSummary(
        case_id=case.id,
        trace_id=case.trace_id,
        service=case.service,
        state=_state(case, now),
        lane=case.lane if settled or case.bad is None else None,
        kind=case.kind,
        reason=case.reason,
        alike=case.alike,
        opened_at=case.opened_at,
        last_seen_at=case.last_seen_at,
        bad=bool(case.bad) if settled else None,
        input=(interaction.input or "")[:_PREVIEW],
        output=(interaction.output or interaction.error or "")[:_PREVIEW],
    )


def sealed(tx: Tx, case: Case) -> CaseView:
    return CaseView(case.id, None, assignment(cases.evidence(tx, case.id)), None)


def revealed(tx: Tx, case: Case, now: float) -> CaseView:
    evidence = cases.evidence(tx, case.id)
    checked = evidence.checked
    answered = tuple(review for review in reviews.of_case(tx, case.id).values() if review.outcome)
    findings = Findings(
        lane=case.lane,
        kind=case.kind,
        reason=case.reason,
        flagged=checked.flagged,
        risk=checked.risk,
        failures=checked.failures,
        passed=checked.passed,
        verdict=evidence.result,
        no_verdict=evidence.no_verdict,
        feedback=feedback.get(tx, case.trace_id),
        alike=case.alike,
        examples=folds.examples(tx, case.id),
        label=arbitration.label(answered),
        reviews=answered,
    )
    return CaseView(case.id, _state(case, now), assignment(evidence), findings)


def withheld(tx: Tx, case_ids: Iterable[str], viewer: str | None) -> set[str]:
    """Those that the queue could yet give the viewer for a blind review."""
    found = set()
    for case in cases.many(tx, case_ids).values():
        # What someone had to settle alone goes to the first colleague who turns up.
        if case.state != "done" or (case.unconfirmed and viewer):
            mine = reviews.of_case(tx, case.id).get(viewer or "")
            if mine is None or (mine.blind and mine.answer is None):
                found.add(case.id)
    return found
