"""Operations: is the sidecar seeing everything, and keeping up?"""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from grafana import board as shared
from grafana.board import OVERVIEW, answers, of_label
from grafana.panels import PER_MINUTE, SHARE, About, Panel, bad_from, bars, figure, good_from, lines
from grafana.promql import TARGETS, Queries, aggregate, ratio
from sidecar.model.metrics import OTHER

q = Queries(one_service=False)
_NO_JUDGE = "No judge calls"


def _or_zero(expression: str) -> str:
    """Counters by service are absent until the first response."""
    return f"({expression} or 0 * {q.gauge('ready')})"


def _glance() -> list[Panel]:
    lost = (
        q.total("requests_refused_total"),
        q.total("spans_dropped_total"),
        q.total("traces_dropped_total", 'reason="set_aside"'),
    )
    well = f"{q.series('ready')} * {q.series('store_up')}"
    silent = f"(up{{{TARGETS}}} == 0 and last_over_time({q.series('ready')}[1d]))"
    return [
        figure(
            About(
                "Replicas well",
                "The share of the replicas that answer, accept traces and reach the store.",
                SHARE,
                4,
                "Down",
                OVERVIEW,
            ),
            f"avg({well} or {silent}) or vector(0)",
            good_from(0.5, 1),
        ),
        figure(
            About(
                "Refused or lost",
                "Requests refused, spans dropped and traces set aside in the time range.",
                width=4,
                link=OVERVIEW,
            ),
            f"round({' + '.join(lost)})",
            bad_from(1),
        ),
        figure(
            About(
                "Without content",
                "The share of answers in the time range whose text was not captured.",
                SHARE,
                4,
                "No traffic",
                OVERVIEW,
            ),
            ratio(q.total("no_content_total"), q.total("responses_total")),
            bad_from(0.05, 0.2),
        ),
        figure(
            About("Spool in use", "Of the fullest replica. At 100% it answers 503.", SHARE, 4),
            f"max({q.series('spool_bytes')} / {q.series('spool_limit_bytes')})",
            bad_from(0.5, 0.9),
        ).decimals(1),
        figure(
            About(
                "Judge errors",
                "The share of the judge's calls in the time range that gave no verdict.",
                SHARE,
                4,
                _NO_JUDGE,
            ),
            ratio(q.total("judge_errors_total"), q.total("judge_calls_total")),
            bad_from(0.05, 0.25),
        ),
        figure(
            About(
                "Judge coverage",
                "The weighted share of the recent sample that got a verdict, in the service where it is lowest.",
                SHARE,
                4,
                _NO_JUDGE,
            ),
            f"min({q.gauge('judge_coverage_ratio', by='service')})",
            good_from(0.7, 0.9),
        ),
    ]


def _ingestion() -> list[Panel]:
    checked = _or_zero(q.total("responses_total"))
    funnel = {
        "Spans": q.total("spans_total"),
        "Traces": q.total("traces_total"),
        "Answers": f"{checked} + {_or_zero(q.total('interactions_dropped_total'))}",
        "Checked": checked,
        "With content": f"{checked} - {_or_zero(q.total('no_content_total'))}",
        "Sampled": _or_zero(q.total("sampled_total")),
        "Judged": _or_zero(q.total("judged_total")),
        "Queued": _or_zero(q.total("queued_total")),
    }
    drops = {
        "Request refused": "requests_refused_total",
        "Span": "spans_dropped_total",
        "Trace": "traces_dropped_total",
        "Answer": "interactions_dropped_total",
        "No content": "no_content_total",
    }
    return [
        bars(
            About(
                "How far the traffic gets",
                "What reached each stage in the time range. `sidecar status` explains each loss.",
                "locale",  # whole numbers, or a small loss is rounded away
                width=8,
                link=OVERVIEW,
            ),
            {stage: f"round({count})" for stage, count in funnel.items()},
        ),
        lines(
            About(
                "Drops by reason",
                "Traces with no model call, our own traffic and duplicates are meant to be dropped.",
                PER_MINUTE,
                16,
                "No drops",
                OVERVIEW,
            ),
            {f"{what}: {{{{reason}}}}": q.per_minute_if_any(name, "reason") for what, name in drops.items()},
        ),
        lines(
            About(
                "Answers",
                "Answers checked, by service.",
                PER_MINUTE,
                8,
                "No traffic",
                answers(service=""),
                answers(service=of_label("service", "service")),
                {f"{OTHER}$": answers(service="")},
            ),
            {"{{service}}": q.per_minute("responses_total", "service")},
            stacked=True,
        ),
        lines(
            About("Backlog", "Traces that are not yet closed, and sampled answers that wait for the judge.", width=8),
            # Each replica has its own spool.
            {"Open traces": f"sum({q.series('pending_traces')})", "For the judge": q.gauge("judge_backlog")},
        ),
        lines(
            About("Disk", "The spools of all replicas, and the retained answers.", "bytes", 8),
            {"Spool": f"sum({q.series('spool_bytes')})", "Retained": q.gauge("retained_bytes")},
        ),
    ]


def _judge() -> list[Panel]:
    buckets = aggregate("sum", "le", f"rate(llm_quality_judge_latency_seconds_bucket{{{TARGETS}}}[$__rate_interval])")
    return [
        lines(
            About("Judge latency", "How long a call takes, read from coarse buckets.", "s", 8, _NO_JUDGE),
            {
                name: f"histogram_quantile({at}, {buckets}) >= 0"
                for name, at in (("Median", 0.5), ("95th percentile", 0.95))
            },
        ),
        lines(
            About(
                "Judge errors by reason", "Calls that gave no verdict. They move no score.", PER_MINUTE, 8, "No errors"
            ),
            {"{{reason}}": q.per_minute_if_any("judge_errors_total", "reason")},
            stacked=True,
        ),
        lines(
            About(
                "Share sampled",
                "The share of answers that is judged, and the share that the settings ask for before the budget.",
                SHARE,
                8,
                _NO_JUDGE,
            ),
            {
                "{{service}}": q.gauge("sample_ratio", by="service"),
                "{{service}}, wanted": q.gauge("sample_wanted_ratio", by="service"),
            },
        ),
    ]


def _spending() -> list[Panel]:
    return [
        lines(
            About("Judge calls", "By purpose, retries included.", PER_MINUTE, 8, _NO_JUDGE),
            {"{{purpose}}": q.per_minute_if_any("judge_calls_total", "purpose")},
            stacked=True,
        ),
        lines(
            About("Budget used", "The share used of each limit on the judge.", SHARE, 8, _NO_JUDGE),
            {"{{limit}}": q.gauge("judge_budget_used_ratio", by="limit")},
        ).axis_soft_max(1),
        figure(
            About("Tokens", "What the judge used in the time range.", width=4),
            {"{{kind}}": f"round({q.total('judge_tokens_total', by='kind')})"},
            height=8,
        ),
        figure(
            About(
                "Cost",
                "In the time range, in the currency of judge.input_price and judge.output_price.",
                "none",
                4,
                "No priced calls",
            ),
            f"{q.total('judge_cost_total')} > 0",
            height=8,
        ).decimals(2),
    ]


def _housekeeping() -> list[Panel]:
    idle = f"time() - {q.gauge('job_last_success_timestamp_seconds', by='task')}"
    return [
        bars(
            About("Jobs overdue", "How long ago each scheduled job should have run again.", "s"),
            {"{{task}}": f"sort_desc(clamp_min({idle} - {q.gauge('job_interval_seconds', by='task')}, 0))"},
            bad_from(600, 3600),
        ).max(3600),
        bars(
            About("Other faults", "In the time range: checks and jobs that raised, and messages given up on."),
            {
                "Checks": f"round({_or_zero(q.total('check_errors_total'))})",
                "Jobs": f"round({_or_zero(q.total('job_failures_total'))})",
                "Outbound: {{target}}": f"round({q.total('outbound_failures_total', by='target')})",
            },
            bad_from(1),
        ),
    ]


def board() -> Dashboard:
    rows = {
        "": _glance(),
        "Ingestion": _ingestion(),
        "The judge": _judge(),
        "Spending": _spending(),
        "Housekeeping": _housekeeping(),
    }
    question = "Is the sidecar seeing everything, and keeping up?"
    return shared.board("operations", "operations", question, rows, since="6h", links=[OVERVIEW], one_service=False)
