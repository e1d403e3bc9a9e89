"""Which library sent a model call that has no text, and how to make that library send it."""

from sidecar.read.steps import Step

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
# By name: how one of its attributes begins, and the advice. The first that fits counts.
_LIBRARIES: dict[str, tuple[str | tuple[str, ...], str]] = {
    "OpenInference": (
        "openinference.",
        "Unset `OPENINFERENCE_HIDE_INPUTS`, `OPENINFERENCE_HIDE_OUTPUTS` and the other `OPENINFERENCE_HIDE_` "
        "variables, or the same options of its `TraceConfig`.",
    ),
    "the Vercel AI SDK": ("ai.", "Remove `recordInputs: false` and `recordOutputs: false` from its telemetry options."),
    "Haystack": ("haystack.", "Set `HAYSTACK_CONTENT_TRACING_ENABLED=true` before Haystack is imported."),
    "Google ADK": (
        "gcp.vertex.agent.",
        f"Set `OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental` and `{_CAPTURE}=SPAN_ONLY`. With ADK 1.x, "
        "also unset `ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS`.",
    ),
    "Langfuse": (
        "langfuse.",
        "Remove `capture_input=False` and `capture_output=False`, and let the generation record the reply's text, "
        "not a stream or a raw response.",
    ),
    "LangSmith": ("langsmith.", "Unset `LANGSMITH_HIDE_INPUTS` and `LANGSMITH_HIDE_OUTPUTS`."),
    "MLflow": ("mlflow.", "Let the model's span record its inputs and outputs, as `mlflow.openai.autolog()` does."),
    "LiteLLM": ("litellm.", f"Set `{_CAPTURE}=SPAN_ONLY`, and leave `turn_off_message_logging` off."),
    "Pydantic AI": ("model_request_parameters", "Remove `include_content=False` from its `InstrumentationSettings`."),
    "OpenLLMetry": (("traceloop.", "llm.request.type", "gen_ai.is_streaming"), "Set `TRACELOOP_TRACE_CONTENT=true`."),
    "an OpenTelemetry GenAI instrumentation": ("gen_ai.provider.name", f"Set `{_CAPTURE}=SPAN_ONLY`."),
    "a library that follows the older GenAI conventions": (
        "gen_ai.system",
        "For `opentelemetry-instrumentation-openai-v2`, set `OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental` "
        f"as well as `{_CAPTURE}=SPAN_ONLY`. Others, such as `-botocore`, need `{_CAPTURE}=true` and send the text "
        "as log records, so export logs here too.",
    ),
}
_INFERRED = "a library with attributes of its own"
_MAP_IT = (
    "Turn on its recording of messages. If the spans hold the text already, name the attributes in `mapping.input` "
    "and `mapping.output`."
)
_UNKNOWN = f"Set `{_CAPTURE}=SPAN_ONLY`, or the library's own switch for message content."


def library_of(step: Step) -> str:
    keys = [key for one in (step, *step.copies) for key in one.attributes]
    if step.span.name.startswith("haystack."):
        return "Haystack"
    if step.call is not None and step.call.is_inferred:
        return _INFERRED
    return next((name for name, (start, _) in _LIBRARIES.items() if any(key.startswith(start) for key in keys)), "")


def advice(library: str) -> str:
    return _LIBRARIES[library][1] if library in _LIBRARIES else _MAP_IT if library == _INFERRED else _UNKNOWN
