"""Results as OpenTelemetry `gen_ai.evaluation.result` events, each in the trace and span that it is about.
Importing this loads the SDK, so do it only when events are turned on.

With `events.endpoint`, each result is sent as a `gen_ai.evaluation.result` log event. It has the trace id, span id and
`service.name` of its answer, so your tracing tool can show it beside that span.

`gen_ai.evaluation.name` | Sent for | `gen_ai.evaluation.score.value` | `gen_ai.evaluation.explanation`
- `checks` | Each checked answer | 0 if it was flagged, or else 1 | The checks that flagged it
- `check.NAME` | Each failed check | 0, or 1 for a pass with `events.passed_checks` | The evidence
- A criterion, such as `accuracy` | Each verdict | 1 to 5 | The judge's reason

`gen_ai.evaluation.score.label` is `pass` or `fail`. An event has `gen_ai.response.id` if the trace had one, and a
verdict has `llm_quality.judge.version`. Do not average these scores: the sample prefers bad answers, so that mean is
too low.

Events never delay the checks, and can be lost. Those that cannot be delivered within 10 seconds, or are still waiting
at a stop, are counted in `outbound_failures_total`. The variables `OTEL_EXPORTER_OTLP_ENDPOINT` and
`OTEL_EXPORTER_OTLP_HEADERS` are not used for events, but the SDK's variables for certificates are.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from urllib.parse import urlsplit

import requests
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.logs import LogRecord, SeverityNumber
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.sdk.logs.export import LogRecordExportResult
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import NonRecordingSpan, SpanContext, TraceFlags, set_span_in_context

from sidecar.model.interaction import OWN_TRAFFIC
from sidecar.model.verdict import Evaluation

EVENT = "gen_ai.evaluation.result"
_SCOPE = InstrumentationScope("llm-quality-sidecar")
_TIMEOUT_SECONDS = 10
_PROTOCOL_HEADERS = ("content-type", "content-encoding", "content-length", "user-agent")

_Result = tuple[str, float, bool, str]  # name, value, failed, explanation


class _OnlyOurHeaders(requests.auth.AuthBase):
    """The SDK adds OTEL_EXPORTER_OTLP_HEADERS, which beside an app holds its key for some other receiver."""

    def __init__(self, headers: Mapping[str, str]) -> None:
        self._headers = headers

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        for name in [name for name in request.headers if name.lower() not in _PROTOCOL_HEADERS]:
            del request.headers[name]
        request.headers.update(self._headers)
        return request


@lru_cache(maxsize=256)
def _resource(service: str) -> Resource:
    """Back ends find a span's logs by its service's name."""
    return Resource({"service.name": service, OWN_TRAFFIC: True})


class Events:
    def __init__(self, endpoint: str, headers: Mapping[str, str], *, passed_checks: bool, explanations: bool) -> None:
        """`endpoint` is an OTLP/HTTP base address, or the full one that ends in /v1/logs."""
        self._passed_checks = passed_checks
        self._explanations = explanations
        session = requests.Session()
        session.auth = _OnlyOurHeaders(headers)
        parts = urlsplit(endpoint)
        url = parts._replace(path=parts.path.rstrip("/").removesuffix("/v1/logs") + "/v1/logs").geturl()
        self._exporter = OTLPLogExporter(url, timeout=_TIMEOUT_SECONDS, compression=Compression.Gzip, session=session)

    def emit(self, evaluations: Sequence[Evaluation]) -> None:
        """Blocks while the SDK sends and retries, and raises ConnectionError if it gives up."""
        records = [record for evaluation in evaluations for record in self._records(evaluation)]
        if records and self._exporter.export(records) is not LogRecordExportResult.SUCCESS:
            raise ConnectionError("the receiver did not accept them")

    def _results(self, evaluation: Evaluation) -> Iterator[_Result]:
        if evaluation.verdict:
            for criterion, score in evaluation.verdict.scores.items():
                yield criterion, score.value, score.failed, score.reason
            return
        flagged = sorted({failure.check for failure in evaluation.failures if failure.flags})
        if evaluation.passed or evaluation.failures:
            yield "checks", not flagged, bool(flagged), ", ".join(flagged)
        for failure in evaluation.failures:
            yield f"check.{failure.check}", 0, True, failure.detail
        if self._passed_checks:
            for check in evaluation.passed:
                yield f"check.{check}", 1, False, ""

    def _records(self, evaluation: Evaluation) -> Iterator[ReadableLogRecord]:
        ids = int(evaluation.trace_id, 16), int(evaluation.span_id or "0", 16)
        span = NonRecordingSpan(SpanContext(*ids, is_remote=True, trace_flags=TraceFlags(TraceFlags.SAMPLED)))
        context = set_span_in_context(span)
        for name, value, failed, explanation in self._results(evaluation):
            attributes: dict[str, str | float] = {
                "gen_ai.evaluation.name": name,
                "gen_ai.evaluation.score.value": float(value),
                "gen_ai.evaluation.score.label": "fail" if failed else "pass",
            }
            if explanation and self._explanations:
                attributes["gen_ai.evaluation.explanation"] = explanation
            if evaluation.response_id:
                attributes["gen_ai.response.id"] = evaluation.response_id
            if evaluation.verdict:
                attributes["llm_quality.judge.version"] = evaluation.verdict.version
            record = LogRecord(
                timestamp=int(evaluation.at * 1e9),
                context=context,
                severity_number=SeverityNumber.INFO,
                attributes=attributes,
                event_name=EVENT,
            )
            yield ReadableLogRecord(record, _resource(evaluation.service), _SCOPE)
