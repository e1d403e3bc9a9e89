"""Cases as people see them."""

from collections.abc import Sequence

from sidecar.model.interaction import Interaction
from sidecar.model.review import Assignment, Case, CaseSummary, CaseView, Evidence, Findings
from sidecar.review import arbitration
from sidecar.store import cases, feedback, folds, reviews
from sidecar.store.database import Tx

_PREVIEW = 200


def assignment(evidence: Evidence) -> Assignment:
    interaction = evidence.interaction
    own = ("case_id", "received_at", "history_cut")
    content = {name: getattr(interaction, name) for name in Assignment.__struct_fields__ if name not in own}
    cut = interaction.how_read.history_cut if interaction.how_read else 0
    return Assignment(cases.id_of(interaction), received_at=evidence.stored.received_at, history_cut=cut, **content)


def summaries(tx: Tx, listed: Sequence[Case], now: float) -> tuple[CaseSummary, ...]:
    copies = {cases.id_of(copy.interaction): copy for copy in cases.copies(tx, [case.id for case in listed])}
    return tuple(summary(case, copies[case.id].interaction, now) for case in listed)


def summary(case: Case, interaction: Interaction, now: float) -> CaseSummary:
    return CaseSummary(
        case_id=case.id,
        trace_id=case.trace_id,
        service=case.service,
        state=case.shown_state(now),
        lane=case.lane,
        kind=case.kind,
        reason=case.reason,
        alike=case.alike,
        opened_at=case.opened_at,
        last_seen_at=case.last_seen_at,
        bad=case.label,
        input=(interaction.input or "")[:_PREVIEW],
        output=(interaction.output or interaction.error or "")[:_PREVIEW],
    )


def in_full(tx: Tx, case: Case, now: float) -> CaseView:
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
    return CaseView(case.id, case.shown_state(now), assignment(evidence), findings)
