"""Settings of the drift alarms, of review and of calibration."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from sidecar.config.section import Section


class ReviewSettings(Section):
    """These settings shape the review queue and the miss rate. The queue holds triage cases, which look bad, and
    audits, which are chosen at random."""

    reviewers_per_case: int = Field(1, ge=1, le=5)
    """Every case is reviewed by this many people, who do not see each other's labels."""
    second_review_share: float = Field(0.1, ge=0, le=1)
    """This random share of the cases goes to a second reviewer, once two people have been reviewing."""
    audit_share: float = Field(0.5, ge=0, le=1)
    """This is the chance that a reviewer's next case is an audit."""
    lease_minutes: PositiveFloat = 30
    """A reviewer holds a case for this long, and then it goes back to the queue. A late review still counts."""
    sheet_lease_days: PositiveFloat = 7
    """An exported spreadsheet holds its cases for this long."""
    max_queue: PositiveInt = 1000
    """This many triage cases may wait for each service. Past that, the least urgent ones are dropped, and counted in
    `llm_quality_queue_dropped_total`."""
    max_per_kind: PositiveInt = 100
    """This many triage cases of one kind may wait. Further failures of that kind are counted together in one more
    case."""
    window_days: PositiveInt = 90
    """The miss rate describes the traffic of this many whole days, in UTC. Copies for audits, and cases that nobody has
    reviewed, are kept for this long."""
    audit_reservoir: PositiveInt = 400
    """The sidecar sorts answers into groups by their verdicts and their risk, and keeps this many copies from each
    group each day for audits. So reviewers can audit at most this many answers of one group in a row."""
    miss_goal: float = Field(0.05, gt=0, lt=1)
    """You want the evaluation to pass at most this share of the bad answers."""
    false_alarm_goal: float = Field(0.2, gt=0, lt=1)
    """You want the evaluation to flag at most this share of the good answers."""


class CalibrationSettings(Section):
    """Calibration tests the judge on the golden set, and on good answers with a defect put in. A round costs at most
    `max_cases` verdicts plus five times `defects_per_kind`."""

    every_hours: NonNegativeFloat = 24
    """A new round starts after this many hours. With 0, calibration runs only when you ask for it."""
    max_cases: int = Field(200, ge=1, le=5000)
    """A round takes at most this many cases. From a larger set it takes both good and bad cases of each service, and
    the same ones each time."""
    defects_per_kind: int = Field(20, ge=0, le=1000)
    """A round makes this many defects of each of the five kinds. 0 makes none."""
    max_gap: NonNegativeFloat = 0.5
    """You get a warning if the judge's scores differ from the reviewers' scores by more than this, on average."""


class DriftSettings(Section):
    """The sidecar learns a baseline for each figure of a service, and raises an alarm when the figure leaves it. A
    tolerance is a change that is too small to matter, however much traffic there is."""

    false_alarms_per_month: float = Field(0.05, gt=0, le=10)
    """A healthy service raises at most this many alarms a month on average, over all its figures together. If you allow
    ten times as many, real alarms come about 20% sooner."""
    score_tolerance: float = Field(0.05, ge=0, le=2)
    """A mean score may fall by this many points."""
    check_tolerance: float = Field(0.002, ge=0, le=0.5)
    """The share of answers that fail a check may rise by this much."""
    check_relative_tolerance: float = Field(0.2, ge=0, le=10)
    """This share of the baseline is added to `drift.check_tolerance`. With the defaults, a failure rate of 1% may rise
    to 1.4%, and one of 10% to about 12%."""
    unsupported_tolerance: float = Field(0.035, ge=0, le=1)
    """The signal `unsupported` may rise by this much. It says how much of an answer's wording is in none of its
    sources, from 0 to 1. A tolerance of 1 turns its alarms off."""
    retrieval_match_tolerance: float = Field(0.1, ge=0, le=10)
    """The signal `retrieval_match` may fall by about this much. It is the share of the question's words that are in the
    sources. A tolerance of 10 turns its alarms off."""
    latency_tolerance: float = Field(1.0, ge=0, le=1000)
    """The mean latency may rise by this share of its baseline, plus 0.1 seconds. So 1 lets it double, and 1000 turns
    its alarms off. A change must also last about a minute."""
    tokens_tolerance: float = Field(0.5, ge=0, le=1000)
    """The mean tokens of a request may rise by this share of their baseline, plus 20. 1000 turns these alarms off."""
    tool_calls_tolerance: float = Field(0.5, ge=0, le=1000)
    """The mean tool calls of a request may rise by this share of their baseline, plus one. 1000 turns these alarms
    off."""
    complaints_tolerance: float = Field(1.0, ge=0, le=1000)
    """Complaints may rise by this share of their baseline, plus 0.3% of the answers. 1000 turns these alarms off."""
    baseline_days: float = Field(7, ge=0)
    """A baseline keeps learning for at least this many days. Then it stops learning, so that a slow decline cannot
    become normal."""
    frozen_cases: int = Field(40, ge=0, le=500)
    """Each service keeps this many frozen cases, which the judge scores again and again. They show whether the app or
    the judge changed. With fewer than 8, the cause of a score alarm stays unknown. They are masked copies that are kept
    longer than `retention.days`. With 0, none are kept."""
    rejudge_hours: float = Field(24, gt=0)
    """The judge scores the frozen cases again after this many hours."""
    judge_shift: float = Field(0.25, gt=0, le=4)
    """A scheduled scoring of the frozen cases raises an alarm only if their mean has moved by at least this many
    points."""
