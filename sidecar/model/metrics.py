"""Every metric. Names take the prefix `llm_quality_`.

A name that ends in `_total` is a counter: it is kept in the store for each instance, and adds up across replicas.
The others are gauges, which are the same on every replica unless they say "this instance", and absent until known.
"""

from typing import Literal

from sidecar.model.interaction import Record
from sidecar.model.losses import reasons_of

PREFIX = "llm_quality_"
OTHER = "other"  # stands for the label values past the cap

STAGES = ("checks", "judge", "pipeline")
JUDGE_PURPOSES = ("sample", "complaint", "conversation", "calibration")
LATENCY_BOUNDS = ("0.5", "1.0", "2.5", "5.0", "10.0", "30.0", "60.0", "+Inf")
APP_LATENCY_BOUNDS = ("0.25", "0.5", "1.0", "2.0", "3.0", "5.0", "7.5", "10.0", "15.0", "30.0", "60.0", "180.0", "+Inf")


class Metric(Record, frozen=True):
    labels: tuple[str, ...]
    help: str
    # The values of the last label. Each starts at zero, since a counter that first appears at 1 shows no increase.
    known: tuple[str, ...] = ()
    hourly: bool = False  # also summed by the hour in the store, for the pages


def _metric(labels: str, text: str, known: tuple[str, ...] = (), *, hourly: bool = False) -> Metric:
    return Metric(tuple(labels.split()), text, known, hourly)


def _losses(name: str, labels: str, text: str) -> dict[str, Metric]:
    return {name: _metric(labels, text, reasons_of(name))}


def _with_interval(name: str, labels: str, text: str) -> dict[str, Metric]:
    return {
        name: _metric(labels, text),
        f"{name}_lower": _metric(labels, f"Shows the lower end of the 95% interval of {name}."),
        f"{name}_upper": _metric(labels, f"Shows the upper end of the 95% interval of {name}."),
    }


METRICS: dict[str, Metric] = {
    "info": _metric(
        "version url", "Is always 1. The labels give the release, and the address where people reach the pages."
    ),
    # Ingestion
    **_losses("requests_refused_total", "reason", "Counts the OTLP requests that were refused."),
    "spans_total": _metric("", "Counts the spans and GenAI log records that were read, including those sent twice."),
    **_losses("spans_dropped_total", "reason", "Counts the spans that could not be read."),
    "traces_total": _metric("", "Counts the traces that were read, including those sent twice."),
    **_losses("traces_dropped_total", "reason", "Counts the traces that gave no answer to check."),
    **_losses(
        "interactions_dropped_total",
        "service reason",
        "Counts the answers that were found in a trace, but not checked.",
    ),
    "pending_traces": _metric("", "Shows how many traces wait in this instance's spool."),
    "spool_bytes": _metric("", "Shows the size of this instance's spool."),
    "spool_limit_bytes": _metric("", "Shows the size of the spool at which this instance answers 503."),
    "retained_bytes": _metric("", "Estimates the size of the answers that are kept."),
    "ready": _metric("", "Is 1 while this instance accepts traces."),
    "store_up": _metric("", "Is 1 while this instance can read and write the store."),
    "clock_timestamp_seconds": _metric("", "Shows the time by this instance's clock."),
    # Checks
    "responses_total": _metric("service model", "Counts the answers that were checked.", hourly=True),
    **_losses(
        "no_content_total", "service reason", "Counts the checked answers whose text was missing from the trace."
    ),
    "flagged_total": _metric("service", "Counts the answers that a check flagged.", hourly=True),
    "checks_total": _metric("service check", "Counts how often each check ran.", hourly=True),
    "check_failures_total": _metric(
        "service check", "Counts how often each check failed, whether or not it flagged the answer.", hourly=True
    ),
    "check_errors_total": _metric(
        "service check", "Counts how often a check raised an error or hung, and was skipped."
    ),
    # Judge
    "judge_configured": _metric("", "Is 1 if a judge is named."),
    "judge_version_timestamp_seconds": _metric(
        "version", "Shows since when the scores have come from this judge version."
    ),
    "sampled_total": _metric("service", "Counts the answers that were sampled for the judge."),
    "judged_total": _metric(
        "service",
        "Counts the answers that got a verdict. Verdicts on whole conversations are not counted.",
        hourly=True,
    ),
    "judge_failed_cases_total": _metric("service", "Counts the answers that the judge failed.", hourly=True),
    "criterion_failures_total": _metric("service criterion", "Counts the verdicts in which a criterion failed."),
    **_losses("judge_skipped_total", "service reason", "Counts the answers that the judge did not see."),
    **_losses("judge_errors_total", "service reason", "Counts the judge calls on live traffic that gave no verdict."),
    "judge_calls_total": _metric(
        "purpose",
        "Counts the calls to the judge, including retries. Frozen cases and audits count as calibration.",
        JUDGE_PURPOSES,
    ),
    "judge_tokens_total": _metric("kind", "Counts the tokens that the judge used.", ("input", "output")),
    "judge_cost_total": _metric("", "Adds up what the judge cost, in the currency of the prices that you set."),
    # The next two are exported as the histogram judge_latency_seconds.
    "judge_latency_calls_total": _metric("le", "Shows how long the judge's calls took.", LATENCY_BOUNDS),
    "judge_latency_seconds_total": _metric("", "Shows how long the judge's calls took."),
    "judge_backlog": _metric("", "Shows how many sampled answers wait for the judge."),
    "judge_oldest_wait_seconds": _metric("", "Shows how long the oldest sampled answer has waited for the judge."),
    "judge_budget_used_ratio": _metric(
        "limit", "Shows how much of each limit is used, from 0 to 1: calls, tokens or cost."
    ),
    "sample_ratio": _metric("service", "Shows which share of the answers that can be judged is being sampled."),
    "sample_wanted_ratio": _metric(
        "service", "Shows the share that the settings ask for, before the budget lowers it."
    ),
    "judge_coverage_ratio": _metric(
        "service",
        "Shows the weighted share of the recent sample that got a verdict. Doubt the score while this is low.",
    ),
    **_with_interval("score", "service criterion", "Estimates the mean score of recent traffic, from 1 to 5."),
    "score_weighted_total": _metric(
        "service model criterion",
        "Adds up each score times its weight. Divide its increase by that of score_weight_total for the mean score.",
        hourly=True,
    ),
    "score_weight_total": _metric(
        "service model criterion",
        "Adds up the weights of the scores. A weight is 1 divided by the chance that the answer was sampled.",
        hourly=True,
    ),
    "release_score_weighted_total": _metric(
        "service release criterion", "Adds up each score times its weight, by release."
    ),
    "release_score_weight_total": _metric(
        "service release criterion", "Adds up the weights of the scores, by release."
    ),
    # Slices
    "slice_responses_total": _metric(
        "service dimension value",
        "Counts the checked answers of each slice. Each dimension counts the same answers again, so always select "
        "one. An answer with no value is not counted in that dimension.",
    ),
    "slice_flagged_total": _metric("service dimension value", "Counts the answers of each slice that a check flagged."),
    "slice_score_weighted_total": _metric(
        "service dimension value criterion",
        "Adds up each score times its weight, by slice. Criteria for a whole conversation are left out.",
    ),
    "slice_score_weight_total": _metric(
        "service dimension value criterion", "Adds up the weights of the scores, by slice."
    ),
    # The app's usage. The first two are exported as the histogram app_latency_seconds.
    "app_latency_answers_total": _metric(
        "service le", "Shows how long the app took from a request to its answer.", APP_LATENCY_BOUNDS
    ),
    "app_latency_seconds_total": _metric("service", "Shows how long the app took from a request to its answer."),
    "app_tokens_total": _metric(
        "service kind",
        "Counts the tokens that the app's model calls used, without the calls inside tools and guardrails.",
        ("input", "output"),
    ),
    "app_tool_calls_total": _metric("service", "Counts the tool calls that the app made."),
    "app_cost_dollars_total": _metric(
        "service", "Adds up the cost of the app's model calls in US dollars, where it is known."
    ),
    "app_priced_total": _metric(
        "service", "Counts the answers whose cost is known. Divide the cost by this for the mean cost."
    ),
    "signal_value_total": _metric(
        "service signal",
        "Adds up a signal, such as latency. Divide its increase by that of signal_answers_total for the mean.",
    ),
    "signal_answers_total": _metric("service signal", "Counts the answers that have a signal."),
    # Review
    "queued_total": _metric(
        "service kind",
        "Counts the answers that were sent to triage. The kind is their first failed check or criterion.",
    ),
    "queue_dropped_total": _metric("service", "Counts the triage cases that were dropped because the queue was full."),
    "queue_cases": _metric("service state", "Shows how many review cases are in each state, such as waiting or done."),
    "reviews_total": _metric("service outcome", "Counts the reviews that people gave.", ("good", "bad", "skipped")),
    "feedback_total": _metric(
        "service sentiment", "Counts the feedback from the app's users.", ("positive", "negative")
    ),
    "reviewer_kappa": _metric(
        "service",
        "Shows how well reviewers agree on good or bad, once they share 20 cases: 0 is chance, and 1 is full "
        "agreement. It is Cohen's kappa for two people, and Krippendorff's alpha for more.",
    ),
    "audits": _metric("service", "Shows from how many audits the miss rate is calculated."),
    "last_audit_timestamp_seconds": _metric("service", "Shows when an audit was last reviewed."),
    "golden_cases": _metric(
        "service",
        "Shows how many golden cases there are, without retired ones. Only the 50 largest services keep their names.",
    ),
    # Trust in the evaluation
    **_with_interval(
        "miss_ratio",
        "service stage",
        "Estimates the share of bad answers that a stage passes. The stage is checks, judge, or pipeline for both "
        "together. It is absent until its interval is less than 0.3 wide.",
    ),
    **_with_interval("false_alarm_ratio", "service stage", "Estimates the share of good answers that a stage flags."),
    **_with_interval(
        "bad_ratio", "service", "Estimates from the audits the share of live answers that reviewers would call bad."
    ),
    "miss_goal_ratio": _metric("", "Shows the setting review.miss_goal."),
    "false_alarm_goal_ratio": _metric("", "Shows the setting review.false_alarm_goal."),
    "confusion_ratio": _metric(
        "service stage reviewer machine",
        "Estimates the share of traffic for each combination of what people and a stage said. The labels reviewer "
        "and machine are good or bad.",
    ),
    "golden_miss_ratio": _metric(
        "service", "Shows the share of bad golden cases that the judge passed in calibration."
    ),
    "calibration_gap": _metric(
        "service", "Shows the mean difference between the judge's and the reviewers' scores in calibration."
    ),
    "seeded_caught_ratio": _metric(
        "service kind", "Shows the share of seeded defects that the judge caught in calibration."
    ),
    # Drift
    "drift_alarm": _metric(
        "service signal name", "Is 1 while a series has an alarm, because it has left its baseline."
    ),
    "drift_change": _metric(
        "service signal name", "Shows the level of a series minus its baseline, while its alarm is on."
    ),
    "drift_baseline": _metric("service signal name", "Shows the baseline of a series."),
    "drift_armed": _metric(
        "service signal name", "Is 1 once a series has a baseline that is large enough for the full test."
    ),
    "incident": _metric("service incident kind slice severity", "Is 1 for each open incident."),
    "incident_before": _metric("service incident figure", "Shows an incident's main figure before the incident began."),
    "incident_since": _metric("service incident figure", "Shows an incident's main figure since the incident began."),
    # Housekeeping
    "job_last_success_timestamp_seconds": _metric(
        "task", "Shows when a scheduled job last succeeded, or else when it was first due."
    ),
    "job_interval_seconds": _metric("task", "Shows how often a scheduled job should run."),
    "job_failures_total": _metric("task", "Counts the runs of a scheduled job that ended in an error."),
    "outbound_failures_total": _metric(
        "target", "Counts the messages that the sidecar gave up sending.", ("webhook", "events")
    ),
}
SLICE_COUNTERS = tuple(name for name, metric in METRICS.items() if "dimension" in metric.labels)


class Sample(Record, frozen=True):
    """One value of a metric in `sidecar.model.metrics`, with its label values in the order given there."""

    name: str
    labels: tuple[str, ...]
    value: float


class Notice(Record, frozen=True):
    """A line of `sidecar status`: what is so, and what to do about it."""

    level: Literal["info", "warning", "error"]
    text: str
    fix: str = ""
    service: str | None = None
