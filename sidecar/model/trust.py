"""How far the evaluation can be trusted, from the audits."""

from typing import Literal

from sidecar.model.figures import Confusion, Estimate
from sidecar.model.interaction import Record
from sidecar.model.review import Agreement, CaseSummary


class AuditedRate(Estimate, frozen=True):
    """A share, which has no value while its interval is too wide."""

    audits_needed: int | None = None  # about how many more, while it is not known; None if no number would do


class StageTrust(Record, frozen=True):
    stage: str
    audits: int
    miss: AuditedRate
    false_alarm: AuditedRate
    miss_goal: Literal["met", "missed", "undecided"]  # by the whole interval
    false_alarm_goal: Literal["met", "missed", "undecided"]
    confusion: Confusion | None  # None while too much of the traffic is in strata with few audits
    counts: Confusion  # not weighted, so no rate follows from them


class Miss(Record, frozen=True):
    case: CaseSummary
    stages: tuple[str, ...]  # those that passed it
    confirmed: bool  # more than one person has found it bad


class Trust(Record, frozen=True):
    service: str
    window_days: int
    judge_version: str | None
    miss_goal: float
    false_alarm_goal: float
    audits: int
    unanswered: int  # drawn, but skipped, still out, or answered only by someone who had seen the findings
    last_audit_at: float | None
    stages: tuple[StageTrust, ...]  # `judge` and `pipeline` only once this judge version has given verdicts
    bad: AuditedRate  # the share of bad answers in production
    misses: tuple[Miss, ...]  # newest first
    agreement: Agreement
