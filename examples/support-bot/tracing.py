"""Sends an app's traces to the sidecar. Copy this file, and call `send_traces("my-app")` once when your app starts.

It needs: pip install opentelemetry-sdk opentelemetry-exporter-otlp-proto-http
"""

import os

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

SIDECAR_URL = os.getenv("SIDECAR_URL", "http://127.0.0.1:4318")
TOKEN = os.getenv("SIDECAR_SERVER__INGEST_TOKEN")  # not needed on loopback
HEADERS = {"authorization": f"Bearer {TOKEN}"} if TOKEN else {}

# Without this, OpenTelemetry's libraries record no questions and no answers.
os.environ.setdefault("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")


def send_traces(service: str, release: str = "1.0") -> TracerProvider:
    """An app that has set up tracing before keeps its own provider, name and release."""
    provider = trace.get_tracer_provider()
    if not isinstance(provider, TracerProvider):
        provider = TracerProvider(resource=Resource.create({"service.name": service, "service.version": release}))
        trace.set_tracer_provider(provider)
    exporter = OTLPSpanExporter(f"{SIDECAR_URL}/v1/traces", headers=HEADERS)
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=200))
    return provider
