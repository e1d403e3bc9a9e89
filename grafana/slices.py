"""The rows of the live dashboard on each slice of the traffic, on the signals, and on what the app uses."""

import re

from grafana.board import answers, table_by
from grafana.panels import PER_MINUTE, SCORES, SHARE, About, Panel, bad_from, bars, figure, lines, with_baseline
from grafana.promql import Queries, of_one_judge, ratio
from sidecar.model.metrics import PREFIX
from sidecar.model.slices import OTHER_VALUES

q = Queries(one_service=True)
IN_DIMENSION = 'dimension="$dimension"'
TABLE = table_by("${dimension:percentencode}")
_PICKED = f'{IN_DIMENSION}, value=~"$value"'
_SCORED = f'{_PICKED}, criterion=~"$criterion"'
_OF_THE_SERIES = "slice.${dimension:percentencode}=${__field.labels.value:percentencode}"
_NO_VALUES = "No answer has this dimension"
_THIN = "A slice with few answers is noisy: the table by slice has intervals."
_DOLLARS = "currencyUSD"


def _about(title: str, description: str, unit: str, empty: str, *filters: str) -> About:
    links = answers(*filters), answers(*filters, _OF_THE_SERIES)
    return About(title, description, unit, 8, empty, *links, {f"{re.escape(OTHER_VALUES)}$": TABLE})


def by_slice() -> list[Panel]:
    volume = q.total("slice_responses_total", _PICKED, "value")
    flagged = ratio(q.total("slice_flagged_total", _PICKED, "value"), volume)
    sums = "slice_score_weighted_total", "slice_score_weight_total"
    score = ratio(*(q.total(name, _SCORED, "value") for name in sums))
    moving_score = ratio(*(q.rate(name, _SCORED, "value") for name in sums))
    moving_flags = ratio(*(q.rate(f"slice_{name}_total", _PICKED, "value") for name in ("flagged", "responses")))
    whole_range = f"increase({q.series('slice_responses_total', _PICKED)}[$__range] @ end())"
    busiest = f"and topk(10, sum by (value) ({whole_range}))"
    of_ten = "for the ten busiest of the chosen values."
    return [
        bars(
            _about(
                "Lowest scores by $dimension",
                f"The weighted mean of the chosen criteria, if one judge version scored the whole time range. {_THIN}",
                "none",
                "No verdicts, or a new judge",
            ),
            {"{{value}}": f"sort(bottomk(10, {of_one_judge(score, '$__range', q.total(sums[1], by='job'))}))"},
            SCORES,
        )
        .min(1)
        .max(5)
        .decimals(2),
        bars(
            _about(
                "Most flagged by $dimension",
                f"The share of answers in the time range that failed a check that flags. {_THIN}",
                SHARE,
                _NO_VALUES,
                "flagged=1",
            ),
            {"{{value}}": f"sort_desc(topk(10, {flagged}))"},
            bad_from(0.05, 0.15),
        ).decimals(1),
        bars(
            _about(
                "Busiest by $dimension",
                "Answers in the time range. (other) holds the values that have no series of their own.",
                "short",
                _NO_VALUES,
            ),
            {"{{value}}": f"sort_desc(topk(10, round({volume}) > 0))"},
        ),
        lines(
            _about("Score by $dimension", f"The weighted mean of the chosen criteria, {of_ten}", "none", "No verdicts"),
            {"{{value}}": f"({of_one_judge(moving_score, '$__rate_interval', q.rate(sums[1], by='job'))}) {busiest}"},
        )
        .axis_soft_min(3)
        .max(5)
        .decimals(2),
        lines(
            _about("Flagged by $dimension", f"The share that is flagged, {of_ten}", SHARE, _NO_VALUES, "flagged=1"),
            {"{{value}}": f"{moving_flags} {busiest}"},
        ),
        lines(
            _about("Volume by $dimension", f"Answers checked, {of_ten}", PER_MINUTE, _NO_VALUES),
            {"{{value}}": f"60 * {q.rate('slice_responses_total', _PICKED, 'value')} {busiest}"},
        ),
    ]


def signals() -> list[Panel]:
    """Those that hint at quality. The others are in `usage`."""
    return [
        with_baseline(
            About(title, f"{description} It needs no judge.", "none", 6, "No sources", answers(f"signal={name}")),
            ratio(*(q.rate(f"signal_{part}_total", f'signal="{name}"') for part in ("value", "answers"))),
            q.gauge("drift_baseline", f'signal="signal", name="{name}"'),
        ).axis_soft_max(top)
        for name, title, description, top in (
            (
                "unsupported",
                "Unsupported (lower is better)",
                "How much of an answer's wording is in none of its sources, from 0 to 1.",
                0.1,
            ),
            (
                "retrieval_match",
                "Retrieval match (higher is better)",
                "The share of a question's words that its sources hold, from 0 to 1.",
                1,
            ),
        )
    ]


def usage() -> list[Panel]:
    buckets = q.rate("app_latency_answers_total", by="le")
    buckets = buckets.replace(f"{PREFIX}app_latency_answers_total", f"{PREFIX}app_latency_seconds_bucket")
    responses = q.rate("responses_total")
    priced = f"({q.total('app_priced_total')} > 0)"
    unpriced = "No price is known"
    return [
        lines(
            About(
                "App latency",
                "From a request to its answer, read from coarse buckets.",
                "s",
                8,
                "No traffic",
                answers("signal=latency"),
            ),
            {
                name: f"histogram_quantile({share}, {buckets}) >= 0"
                for name, share in (("Median", 0.5), ("95th percentile", 0.95))
            },
        ),
        lines(
            About(
                "Tokens per answer",
                "An answer whose model calls report no tokens counts as 0.",
                width=8,
                empty="No tokens reported",
                link=answers("signal=tokens"),
            ),
            {"{{kind}}": f"({q.rate('app_tokens_total', by='kind')} > 0) / on () group_left () ({responses} > 0)"},
            stacked=True,
        ),
        lines(
            About(
                "Tool calls per answer",
                "A rise with no new feature may be an agent that loops.",
                width=8,
                empty="No traffic",
                link=answers("signal=tool_calls", "min_signal=1"),
            ),
            {"Tool calls": ratio(q.rate("app_tool_calls_total"), responses)},
        ),
        lines(
            About("Cost per 1,000 answers", "Of the answers whose cost is known.", _DOLLARS, 16, unpriced, answers()),
            {"Cost": f"1000 * {ratio(q.rate('app_cost_dollars_total'), q.rate('app_priced_total'))}"},
        ),
        figure(
            About("App cost", "In the time range, as recorded or at list prices.", _DOLLARS, 4, unpriced, answers()),
            f"{q.total('app_cost_dollars_total')} and {priced}",
            height=8,
        ),
        figure(
            About("Cost known", "The share of answers that the cost covers.", SHARE, 4, "No traffic", answers()),
            ratio(q.total("app_priced_total"), q.total("responses_total")),
            height=8,
        ),
    ]
