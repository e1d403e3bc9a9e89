"""LangSmith's OpenTelemetry export."""

from sidecar.read.dialects.payloads import read_request, read_response
from sidecar.read.steps import ASIDE, CHAIN, GUARD, MODEL, RETRIEVAL, TOOL, Call, Step
from sidecar.read.values import as_label

_KINDS = {"llm": MODEL, "tool": TOOL, "retriever": RETRIEVAL, "embedding": ASIDE}


def read(step: Step) -> None:
    get = step.attributes.get
    step.kind = _KINDS.get(str(get("langsmith.span.kind")).lower(), CHAIN)
    if step.kind is TOOL and get("langsmith.metadata.triggered") is not None:
        step.kind = GUARD  # it has no kind for those
    step.input, step.output = get("gen_ai.prompt"), get("gen_ai.completion")
    if step.kind is MODEL:
        step.call = Call()
        read_request(step.call, step.input)
        read_response(step.call, step.output)
    elif step.kind is TOOL:
        step.name, step.call_id = as_label(get("gen_ai.tool.name")), as_label(get("gen_ai.tool.call.id"))
