"""Which dialect reads a span. Each has a `read` that fills in a step."""

import re
from collections.abc import Callable

from sidecar.read.dialects import (
    genai,
    haystack,
    langfuse,
    langsmith,
    litellm,
    mlflow,
    openinference,
    openllmetry,
    unknown,
    vercel,
)
from sidecar.read.steps import MODEL, OTHER, Call, Step
from sidecar.read.values import remembered

# By the attribute that marks a dialect's spans. Many also set `gen_ai.*`, so those come last.
_DIALECTS: dict[str, Callable[[Step], None]] = {
    "openinference.span.kind": openinference.read,
    "ai.operationId": vercel.read,
    "langfuse.observation.type": langfuse.read,
    "langsmith.span.kind": langsmith.read,
    "mlflow.spanType": mlflow.read,
    "traceloop.span.kind": openllmetry.read,
    "llm.request.type": openllmetry.read,
    "gen_ai.operation.name": genai.read,
    "gen_ai.request.model": genai.read,
    "gen_ai.input.messages": genai.read,
    "gen_ai.output.messages": genai.read,
    "gen_ai.tool.name": genai.read,
    "gen_ai.system": genai.read,
    # A span that was made by hand, or lost its marker at the attribute limit.
    "gen_ai.prompt": genai.read,
    "gen_ai.completion": genai.read,
    genai.DOCUMENTS: genai.read,
    "llm.output_messages.0.message.role": openinference.read,
    "llm.input_messages.0.message.role": openinference.read,
    "retrieval.documents.0.document.content": openinference.read,
    "gen_ai.completion.0.role": openllmetry.read,
    "gen_ai.completion.0.content": openllmetry.read,
    "gen_ai.prompt.0.role": openllmetry.read,
    "input.value": openinference.read,
}
_MARKERS = frozenset(_DIALECTS)
_OWN_MARKERS = frozenset(marker for marker, read in _DIALECTS.items() if read is not genai.read)
_MESSAGES: dict[re.Pattern[str], Callable[[Step, Call], None]] = {
    re.compile(r"\ngen_ai\.((in|out)put\.messages|(prompt|completion)$)", re.MULTILINE): genai.read_messages,
    re.compile(r"\ngen_ai\.(prompt|completion)\.\d"): openllmetry.read_messages,
    re.compile(r"\nllm\.(in|out)put_messages\.\d"): openinference.read_messages,
}


def interpret(step: Step) -> bool:
    """Returns False for a span that is left to `interpret_unknown`. A call that it finds must then be settled."""
    attributes, is_known = step.attributes, True
    if not _MARKERS.isdisjoint(attributes):
        for marker, read in _DIALECTS.items():
            if marker in attributes:
                read(step)
                break
    elif step.span.name == litellm.RAW_SPAN:
        litellm.read(step)
    elif step.span.name.startswith(haystack.PREFIX):
        haystack.read(step)
    else:
        is_known = not step.events and unknown.says_nothing(attributes)
        if step.events:
            genai.read(step)
    call = step.call
    if call is None:
        may_be_a_call = (step.span.dropped or "gen_ai.system" in attributes) and step.kind is OTHER
        if may_be_a_call and "gen_ai.operation.name" not in attributes:
            _look_for_messages(step, Call())
    elif not (call.inputs or call.outputs or call.input_cut or call.output_cut):
        _look_for_messages(step, call)
    if (call := step.call) is None:
        return is_known
    if not (call.outputs or call.output_cut or step.span.dropped) and _OWN_MARKERS.isdisjoint(attributes):
        unknown.read_messages(step, call)
    return True


def interpret_unknown(steps: list[Step], by_id: dict[str, Step], has_calls: bool) -> None:
    for step in unknown.read(steps, by_id, has_calls):
        if step.call is not None:
            settle(step, step.call)


def settle(step: Step, call: Call) -> None:
    genai.read_facts(call, step.attributes)
    call.settle(step.span.dropped)
    if "moderation" in (call.model or call.request_model or "") or step.span.name.startswith("Moderation"):
        step.nested = step.guards = True


def _look_for_messages(step: Step, call: Call) -> None:
    """A span may be marked as one dialect's, or as none's, and hold its messages in another's attributes."""
    for read_messages in _readers_of_messages.of("", tuple(step.attributes))[:1]:
        step.kind, step.call = MODEL, call
        read_messages(step, call)


@remembered
def _readers_of_messages(_: str, keys: tuple[str, ...]) -> list[Callable[[Step, Call], None]]:
    lines = "\n".join(["", *keys])
    return [read_messages for pattern, read_messages in _MESSAGES.items() if pattern.search(lines)]


def is_moment(step: Step) -> bool:
    """Whether it is a note made when a call ended, and no measure of the call itself."""
    return step.span.is_log or step.attributes.get("logfire.span_type") == "log"


def is_disconnect(step: Step) -> bool:
    """Whether the web server noted that its client had gone."""
    get = step.attributes.get
    return get("asgi.event.type") == "http.disconnect" or 499 in (
        get("http.response.status_code"),
        get("http.status_code"),
    )


def is_marked_root(step: Step) -> bool:
    """Langfuse never sends the real root, and marks the top span that it does send."""
    return "langfuse.internal.is_app_root" in step.attributes
