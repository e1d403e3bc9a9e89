"""Cases, their reviews, what the review API hands out, and the figures that the audits give.

State | Meaning
- `waiting` | The case has no label yet.
- `skipped` | Someone skipped it, so it goes to another reviewer.
- `in_review` | A reviewer holds it now.
- `second_opinion` | Its first label counts, and it waits for another reviewer. After `review.window_days` it is `done`.
- `disputed` | Its labels are tied. It is out of the golden set, and is the next case for a third reviewer.
- `done` | The label of most reviewers stands.
"""

from typing import Literal

from sidecar.model.calibration import Mistake, Pause
from sidecar.model.figures import Confusion, Estimate
from sidecar.model.golden import Label
from sidecar.model.interaction import Checked, Failure, Interaction, Message, Record, Stored, ToolCall
from sidecar.model.verdict import NoVerdict, Verdict

ReviewOutcome = Literal["good", "bad", "skipped"]
# `in_review` is never stored: it is any other state while somebody holds the case.
State = Literal["waiting", "in_review", "skipped", "second_opinion", "disputed", "done"]
Stage = Literal["checks", "judge", "pipeline"]
Lane = Literal["triage", "audit", "picked"]


class Evidence(Record, frozen=True):
    """A case's own copy of an interaction and of what the judge said. It outlives retention."""

    stored: Stored
    result: Verdict | None = None
    no_verdict: NoVerdict | None = None

    @property
    def checked(self) -> Checked:
        return self.stored.checked

    @property
    def interaction(self) -> Interaction:
        return self.stored.checked.interaction

    @property
    def passed(self) -> bool:
        """By the judge, or by the checks if it has no verdict."""
        return not (self.result.failed if self.result else self.checked.flagged)


class Case(Record, frozen=True):
    """Where a case stands in the queue. Flags are 0 or 1, as in the store."""

    id: str
    service: str
    trace_id: str
    interaction_id: int
    opened_at: float
    state: State = "waiting"
    kind: str | None = None  # why triage took it: checks, criteria, complaint, split, unreadable, alarm or picked
    reason: str = ""  # the same for people
    priority: float = 0.0
    alike: int = 1  # the failures that it stands for, itself included
    last_seen_at: float = 0.0
    audited: int = 0
    holder: str | None = None
    held_until: float = 0.0
    in_sheet: int = 0  # it has gone out in a spreadsheet
    planned: int = 0  # the reviews that it gets whatever they say; 0 until the first
    bad: int | None = None  # the label from all answers
    blind_bad: int | None = None  # the estimates' label: from blind verdicts, or from the others while there are none
    answered_at: float | None = None
    disagreed: int = 0
    unconfirmed: int = 0  # done, since nobody was there to give the second opinion that it should have

    @property
    def lane(self) -> Lane:
        return "audit" if self.audited else "triage" if self.kind else "picked"

    @property
    def label(self) -> bool | None:
        """Whether it is bad; None with no answer, and in a tie."""
        return None if self.bad is None or self.state == "disputed" else bool(self.bad)

    def held(self, now: float) -> bool:
        return self.held_until > now

    def shown_state(self, now: float) -> State:
        return "in_review" if self.held(now) else self.state


class Review(Record, frozen=True):
    """One person's dealings with one case. With no outcome, they have only been given it."""

    reviewer: str
    at: float
    blind: bool  # the queue gave them the case, and they had not opened it when they answered
    outcome: ReviewOutcome | None = None
    answer: Label | None = None  # their latest
    first_answer: Label | None = None  # their verdict, unless that is `answer` and blind
    undone: Label | None = None  # the answer that they took back, to start the next one from

    @property
    def verdict(self) -> Label | None:
        """What they said when the queue asked them. A label that they chose to give is none."""
        return (self.first_answer or (self.answer if self.blind else None)) if self.answer else None

    @property
    def blind_answer(self) -> Label | None:
        return self.verdict if self.blind else None


class Feedback(Record, frozen=True):
    trace_id: str
    positive: bool
    comment: str | None
    at: float
    service: str | None = None  # None until its trace is here


class Assignment(Record, frozen=True):
    """A case as a reviewer gets it: nothing here tells the lane, the machine's verdict or anyone else's."""

    case_id: str
    trace_id: str
    service: str
    input: str | None
    output: str | None
    system_prompt: str | None
    prompt: str | None
    history: tuple[Message, ...]
    contexts: tuple[str, ...] | None
    tool_calls: tuple[ToolCall, ...]
    error: str | None
    model: str | None
    route: str | None
    received_at: float
    history_cut: int  # earlier messages that were not kept


class Findings(Record, frozen=True):
    """What is shown after the answer. `start` and `end` of a failure or a score place it in the output."""

    lane: Lane
    kind: str | None
    reason: str
    flagged: bool
    risk: float
    failures: tuple[Failure, ...]
    passed: tuple[str, ...]
    verdict: Verdict | None
    no_verdict: NoVerdict | None
    feedback: Feedback | None
    alike: int
    examples: tuple[str, ...]  # trace ids of alike failures
    label: Label | None
    reviews: tuple[Review, ...]


class CaseView(Record, frozen=True):
    case_id: str
    state: State
    content: Assignment
    findings: Findings
    notice: str | None = None  # for the reviewer who has just answered, if their text was masked


class CaseFilter(Record, frozen=True):
    service: str | None = None
    state: State | None = None
    kind: str | None = None
    label: Literal["good", "bad", "none"] | None = None
    search: str | None = None  # words that must all be in the question, the answer, the reason or the ids


class CaseSummary(Record, frozen=True):
    case_id: str
    trace_id: str
    service: str
    state: State
    lane: Lane
    kind: str | None
    reason: str
    alike: int
    opened_at: float
    last_seen_at: float
    bad: bool | None
    input: str  # the start of it
    output: str


class CasePage(Record, frozen=True):
    total: int
    offset: int
    limit: int
    cases: tuple[CaseSummary, ...]
    kinds: tuple[str, ...]  # to filter by


class ReviewerTally(Record, frozen=True):
    reviewer: str
    good: int
    bad: int
    skipped: int


class ReviewerPair(Record, frozen=True):
    reviewers: tuple[str, str]
    cases: int
    agreed: float
    kappa: float | None


class Agreement(Record, frozen=True):
    pairs: int  # cases with two or more blind verdicts that were planned beforehand
    agreed: float | None
    kappa: float | None  # by `measure`
    score_kappas: dict[str, float]  # by criterion, with quadratic weights
    warning: str | None
    disagreements: tuple[CaseSummary, ...]  # newest first
    measure: Literal["kappa", "alpha"]  # Cohen's for two people, Krippendorff's for more
    people: tuple[ReviewerPair, ...]


class QueueSummary(Record, frozen=True):
    states: dict[str, int]
    auditable: int  # copies in the reservoirs, from which audits are drawn
    reviewers: tuple[ReviewerTally, ...]  # over the window


class TraceReview(Record, frozen=True):
    """The queue's part in what is held on a trace."""

    feedback: Feedback | None
    cases: tuple[CaseSummary, ...]


class SheetImport(Record, frozen=True):
    new: int
    changed: int
    unchanged: int
    blank: int
    ignored_columns: tuple[str, ...]
    masked: int = 0  # rows whose text was masked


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
    """An audit that a stage got wrong: a miss, or a false alarm."""

    case: CaseSummary
    stages: tuple[str, ...]  # all that did
    confirmed: bool  # more than one person has given it this label
    detail: Mistake


class CarryOver(Record, frozen=True):
    """The audits that were sampled under an earlier judge."""

    audits: int
    waiting: int  # for a verdict of this one; each may count either way, which widens the intervals
    unscored: int  # this one gave them no verdict
    examples: int  # apart from `audits`: they count like the mistakes that they were chosen from
    pause: Pause | None


class TrustHeadline(Record, frozen=True):
    """The part of Trust that the overview shows."""

    window_days: int
    miss_goal: float
    false_alarm_goal: float
    stages: tuple[StageTrust, ...]
    bad: AuditedRate


class Trust(Record, frozen=True):
    service: str
    window_days: int
    judge_version: str | None
    miss_goal: float
    false_alarm_goal: float
    audits: int
    unanswered: int  # drawn, but skipped or still out
    last_audit_at: float | None
    stages: tuple[StageTrust, ...]  # `judge` and `pipeline` only once a judge has given verdicts
    bad: AuditedRate  # the share of bad answers in production
    misses: tuple[Miss, ...]  # the newest of those that the matrix of the stage `listed` counts
    agreement: Agreement
    not_blind: int = 0  # of the audits, those answered only by people who had opened the case
    listed: str = "checks"
    false_alarms: tuple[Miss, ...] = ()
    carry_over: CarryOver | None = None
    doubt: str | None = None  # why the judge's rates are not known for now
