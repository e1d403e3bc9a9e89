"""The Prometheus exposition of the samples."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from sidecar.model.metrics import APP_LATENCY_BOUNDS, LATENCY_BOUNDS, METRICS, PREFIX, Sample

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4
_Series = defaultdict[str, dict[tuple[str, ...], float]]


def _zeros(services: Iterable[str], checks: Sequence[str]) -> Iterator[Sample]:
    """A counter that first appears at 1 shows no increase, so each that can be foreseen starts at 0."""
    for name, metric in METRICS.items():
        if not name.endswith("_total"):
            continue
        per_service = metric.labels[:1] == ("service",)
        rest = metric.labels[per_service:]
        values = checks if rest == ("check",) else metric.known
        tails: list[tuple[str, ...]] = [(value,) for value in values] if rest else [()]
        heads: list[tuple[str, ...]] = [(service,) for service in services] if per_service else [()]
        yield from (Sample(name, head + tail, 0) for head in heads for tail in tails)


class _Snapshot(Collector):
    def __init__(self, series: _Series) -> None:
        self._series = series

    def collect(self) -> Iterator[Metric]:
        if "judge_latency_calls_total" in self._series:
            yield self._latency()
        if "app_latency_answers_total" in self._series:
            yield self._app_latency()
        for name, metric in METRICS.items():
            if values := self._series.get(name):
                kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                family = kind(PREFIX + name, metric.help, labels=metric.labels)
                for labels, value in sorted(values.items()):
                    family.add_metric(labels, value)
                yield family

    def _latency(self) -> Metric:
        calls = self._series.pop("judge_latency_calls_total")
        seconds = self._series.pop("judge_latency_seconds_total")
        buckets = [(bound, calls[bound,]) for bound in LATENCY_BOUNDS]
        text = METRICS["judge_latency_seconds_total"].help
        return HistogramMetricFamily(PREFIX + "judge_latency_seconds", text, buckets=buckets, sum_value=seconds[()])

    def _app_latency(self) -> Metric:
        """An answer is stored in its own bucket alone, since each counter costs a row in every commit."""
        answers = self._series.pop("app_latency_answers_total")
        text = METRICS["app_latency_seconds_total"].help
        family = HistogramMetricFamily(PREFIX + "app_latency_seconds", text, labels=["service"])
        seconds = self._series.pop("app_latency_seconds_total", {})
        for service in sorted({service for service, _ in answers}):
            counts = accumulate(answers.get((service, bound), 0) for bound in APP_LATENCY_BOUNDS)
            family.add_metric([service], list(zip(APP_LATENCY_BOUNDS, counts, strict=True)), seconds.get((service,), 0))
        return family


def render(samples: Sequence[Sample], services: Sequence[str] | None, checks: Sequence[str]) -> bytes:
    """Samples of one series are added up. `services` is None while the counters are unknown, and so not zero."""
    series: _Series = defaultdict(dict)
    for sample in samples if services is None else (*_zeros(services, checks), *samples):
        if math.isfinite(sample.value):
            values = series[sample.name]
            values[sample.labels] = values.get(sample.labels, 0) + sample.value
    for labels in series.get("slice_responses_total", {}):
        series["slice_flagged_total"].setdefault(labels, 0)
    return generate_latest(_Snapshot(series))
