"""The rows of the live dashboard on each slice of the traffic, and on what the app uses."""

from grafana.board import answers
from grafana.panels import PER_MINUTE, SCORES, SHARE, About, Panel, bad_from, bars, figure, lines, page
from grafana.promql import Queries, of_one_judge, ratio
from sidecar.model.metrics import PREFIX

q = Queries(one_service=True)
IN_DIMENSION = 'dimension="$dimension"'
TABLE = page("Table by slice", "/slices?service=${service:percentencode}&by=${dimension:percentencode}")
_PICKED = f'{IN_DIMENSION}, value=~"$value"'
_SCORED = f'{_PICKED}, criterion=~"$criterion"'
_OF_THE_SERIES = "slice.${dimension:percentencode}=${__field.labels.value:percentencode}"
_NO_VALUES = "No answer has this dimension"
_THIN = "A slice with few answers is noisy: the table by slice has intervals."
_DOLLARS = "currencyUSD"


def _about(title: str, description: str, unit: str, empty: str, *filters: str) -> About:
    return About(title, description, unit, 8, empty, answers(*filters), answers(*filters, _OF_THE_SERIES))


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
                f"The share of responses in the time range that failed a check that flags. {_THIN}",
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
                "Responses in the time range. (other) holds the values that have no series of their own.",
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
            _about("Volume by $dimension", f"Responses checked, {of_ten}", PER_MINUTE, _NO_VALUES),
            {"{{value}}": f"60 * {q.rate('slice_responses_total', _PICKED, 'value')} {busiest}"},
        ),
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
                "Tokens per response",
                "A response whose model calls report no tokens counts as 0.",
                width=8,
                empty="No tokens reported",
                link=answers("signal=tokens"),
            ),
            {"{{kind}}": f"({q.rate('app_tokens_total', by='kind')} > 0) / on () group_left () ({responses} > 0)"},
            stacked=True,
        ),
        lines(
            About(
                "Tool calls per response",
                "A rise with no new feature may be an agent that loops.",
                width=8,
                empty="No traffic",
                link=answers("signal=tool_calls", "min_signal=1"),
            ),
            {"Tool calls": ratio(q.rate("app_tool_calls_total"), responses)},
        ),
        lines(
            About(
                "Cost per 1,000 responses", "Of the responses whose cost is known.", _DOLLARS, 16, unpriced, answers()
            ),
            {"Cost": f"1000 * {ratio(q.rate('app_cost_dollars_total'), q.rate('app_priced_total'))}"},
        ),
        figure(
            About("App cost", "In the time range, as recorded or at list prices.", _DOLLARS, 4, unpriced, answers()),
            f"{q.total('app_cost_dollars_total')} and {priced}",
            height=8,
        ),
        figure(
            About("Cost known", "The share of responses that the cost covers.", SHARE, 4, "No traffic", answers()),
            ratio(q.total("app_priced_total"), q.total("responses_total")),
            height=8,
        ),
    ]
