"""Live quality: how good are the answers now, and did that change?"""

from grafana_foundation_sdk.builders.common import VizTextDisplayOptions
from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.models.common import VizOrientation

from grafana import board as shared
from grafana import slices
from grafana.board import OVERVIEW, REVIEW, answers, of_label, unnamed
from grafana.panels import (
    PER_MINUTE,
    SCORES,
    SHARE,
    About,
    Panel,
    bad_from,
    band,
    banner,
    bars,
    figure,
    lines,
    page,
)
from grafana.promql import Queries, of_one_judge, ratio
from sidecar.model.incident import KINDS

q = Queries(one_service=True)
_NO_VERDICTS = "No verdicts yet"
_FOR_A_REVIEWER = 'state!~"in_review|done"'


def _relabelled(series: str, label: str, text: str, source: str = "", pattern: str = "") -> str:
    return f'label_replace({series}, "{label}", "{text}", "{source}", "{pattern}")'


def _headlines() -> str:
    """A sentence for each open incident, or one that says why there is none. The value is how serious it is."""
    labels = "incident, kind, slice, severity"
    critical = q.gauge("incident", 'severity="critical"', labels)
    found = f"2 * {critical} or {q.gauge('incident', by=labels)}"
    for kind, (words, *_) in KINDS.items():
        found = _relabelled(found, "kind", words, "kind", kind)
    found = _relabelled(found, "slice", ", for $1", "slice", "(.+)")
    found = _relabelled(found, "severity", " ($1): ", "severity", "(.+)")
    found = _relabelled(found, "says", "Incident $1", "incident", "(.+)")
    found = f'label_join({found}, "says", "", "says", "severity", "kind", "slice")'
    otherwise = {
        "No open incident": f"0 * ({q.gauge('drift_armed')} == 1)",
        "No open incident, but the baselines are still forming": f"{q.gauge('drift_armed')} - 1",
        "No data from this service": "vector(-1)",
    }
    quiet = (_relabelled(series, "says", words) for words, series in otherwise.items())
    return f"sort_desc({' or on () '.join((found, *quiet))})"


def _incidents() -> list[Panel]:
    evidence = page("The evidence", "/incidents/${__field.labels.incident}")
    return [
        banner(
            About(
                "Incidents",
                "Those that are open. Click one to see who is affected, and why.",
                width=16,
                link=OVERVIEW,
                other_links={"Incident ": evidence},
            ),
            "says",
            _headlines(),
            [(None, "#555555"), (0, "dark-green"), (1, "dark-orange"), (2, "dark-red")],
        ),
        figure(
            About(
                "What changed",
                "The most telling figure of each open incident, in the traffic that it affects. "
                "Scores run from 1 to 5, shares from 0 to 1, and latency is in seconds.",
                "none",
                8,
                "Nothing to show",
                OVERVIEW,
                evidence,
            ),
            {
                f"{{{{figure}}}} {when} incident {{{{incident}}}}": q.gauge(f"incident_{when}", by="incident, figure")
                for when in ("before", "since")
            },
            height=4,
        )
        .decimals(2)
        .orientation(VizOrientation.HORIZONTAL)
        .text(VizTextDisplayOptions().title_size(14).value_size(18)),
    ]


def _glance() -> list[Panel]:
    return [
        figure(
            About(
                "Score now",
                "The estimated mean over recent traffic, from 1 to 5. Its interval is below.",
                "none",
                15,
                _NO_VERDICTS,
                answers("min_score=1"),
                answers(of_label("criterion", "criterion")),
            ),
            {"{{criterion}}": q.gauge("score", by="criterion")},
            SCORES,
            height=4,
        ).decimals(2),
        figure(
            About(
                "Flagged",
                "The share of answers in the time range that failed a check that flags.",
                SHARE,
                3,
                "No traffic",
                answers("flagged=1"),
            ),
            ratio(q.total("flagged_total"), q.total("responses_total")),
            bad_from(0.05, 0.15),
            height=4,
        ).decimals(1),
        figure(
            About("Answers", "Answers checked in the time range.", width=3, empty="No traffic", link=answers()),
            f"round({q.total('responses_total')})",
            height=4,
        ),
        figure(
            About("To review", "Cases that wait for a first label, a second or a deciding one.", width=3, link=REVIEW),
            f"sum({q.gauge('queue_cases', _FOR_A_REVIEWER, 'state')})",
            height=4,
        ),
    ]


def _score() -> Panel:
    value, lower, upper = (q.gauge(f"score{end}", 'criterion=~"$criterion"') for end in ("", "_lower", "_upper"))
    about = About(
        "$criterion",
        "The mean score over recent traffic, weighted to undo the sampling, inside its 95% interval.",
        "none",
        24,
        _NO_VERDICTS,
        answers("criterion=${criterion:percentencode}"),
    )
    baseline = {"Baseline": q.gauge("drift_baseline", 'signal="score", name=~"$criterion"')}
    panel = band(about, value, lower, upper, baseline).axis_soft_min(3).max(5).decimals(2)
    return panel.repeat("criterion").repeat_direction("h").max_per_row(6)


def _compared(label: str, prefix: str) -> list[Panel]:
    weighted, weight = f"{prefix}score_weighted_total", f"{prefix}score_weight_total"
    chosen, both = 'criterion=~"$criterion"', f"criterion, {label}"
    caution = f"Each {label} may serve different questions, and one with few verdicts is noisy."
    moving = ratio(q.rate(weighted, chosen, label), q.rate(weight, chosen, label))
    overall = ratio(q.total(weighted, chosen, both), q.total(weight, chosen, both))
    overall = of_one_judge(overall, "$__range", q.total(weight, by="job"))
    judged, of_series = answers("min_score=1"), of_label(f"slice.{label}", label)
    over_time = lines(
        About(
            f"Score by {label}",
            f"The weighted mean of the chosen criteria. {caution}",
            "none",
            12,
            _NO_VERDICTS,
            judged,
            answers("min_score=1", of_series),
            unnamed(label, "min_score=1"),
        ),
        {f"{{{{{label}}}}}": of_one_judge(moving, "$__rate_interval", q.rate(weight, by="job"))},
    )
    by_criterion = bars(
        About(
            f"Criteria by {label}",
            f"The weighted mean over the time range, if one judge version scored all of it. {caution}",
            "none",
            12,
            "No verdicts, or the judge changed in this time range",
            judged,
            answers(of_label("criterion", "criterion"), of_series),
            unnamed(label, of_label("criterion", "criterion")),
        ),
        {f"{{{{{label}}}}}, {{{{criterion}}}}": f"sort({overall})"},
        SCORES,
    )
    return [over_time.axis_soft_min(3).max(5).decimals(2), by_criterion.min(1).max(5).decimals(2)]


def _failures() -> list[Panel]:
    failing = ratio(q.rate("check_failures_total", by="check"), q.rate("checks_total", by="check"))
    return [
        lines(
            About(
                "Volume",
                "Answers checked, by the model that answered.",
                PER_MINUTE,
                6,
                "No traffic",
                answers(),
                answers(of_label("slice.model", "model")),
                unnamed("model"),
            ),
            {"{{model}}": q.per_minute("responses_total", "model")},
            stacked=True,
        ),
        lines(
            About(
                "Failures by check",
                "The share of the answers that a check ran on which failed it. "
                "Checks with no failure in the time range are left out.",
                SHARE,
                6,
                "No failures",
                answers("flagged=1"),
                answers(of_label("check", "check")),
            ),
            {"{{check}}": f"{failing} {q.if_any('check_failures_total', 'check')}"},
        ),
    ]


def _people() -> list[Panel]:
    negative = ratio(q.total("feedback_total", 'sentiment="negative"'), q.total("feedback_total"))
    return [
        bars(
            About(
                "New bad cases by kind",
                "Answers sent to triage in the time range, by their first failed check or criterion.",
                width=10,
                link=REVIEW,
            ),
            {"{{kind}}": f"sort_desc(topk(10, round({q.total('queued_total', by='kind')}) > 0))"},
        ),
        lines(
            About(
                "Users' feedback",
                "What the app passed on to /api/feedback.",
                PER_MINUTE,
                10,
                "No feedback",
                answers("feedback=negative"),
                answers(of_label("feedback", "sentiment")),
            ),
            {"{{sentiment}}": q.per_minute_if_any("feedback_total", "sentiment")},
        ),
        figure(
            About(
                "Negative feedback",
                "Its share of the feedback in the time range. Those who give feedback are no random sample of users.",
                SHARE,
                4,
                "No feedback",
                answers("feedback=negative"),
            ),
            negative,
            height=8,
        ),
    ]


def board() -> Dashboard:
    rows = {
        "": _incidents() + _glance(),
        "Scores": [_score()],
        "Traffic, checks and signals": _failures() + slices.signals(),
        "By $dimension": slices.by_slice(),
        "The app's usage": slices.usage(),
        "Models and releases": _compared("model", "") + _compared("release", "release_"),
        "Cases and feedback": _people(),
    }
    question = "How good are the answers now, and did that change?"
    links = [OVERVIEW, REVIEW, answers(), slices.TABLE]
    found = shared.board("live", "live", question, rows, since="6h", links=links, one_service=True)
    values = f"label_values({q.series('slice_responses_total', slices.IN_DIMENSION)}, value)"
    for variable in (
        shared.variable("criterion", f"label_values({q.series('score_upper')}, criterion)", many=True),
        shared.variable("dimension", f"label_values({q.series('slice_responses_total')}, dimension)"),
        shared.variable("value", values, many=True).all_value(".+"),
    ):
        found.with_variable(variable)
    return found
