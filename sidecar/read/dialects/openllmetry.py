"""OpenLLMetry (Traceloop): its decorators, and the flattened messages of its older releases, as in older LiteLLM."""

from sidecar.model.spans import Attributes
from sidecar.read.dialects import genai
from sidecar.read.dialects.messages import message
from sidecar.read.dialects.payloads import mark_drops
from sidecar.read.steps import ASIDE, CHAIN, MODEL, OTHER, RETRIEVAL, TOOL, Call, ChatMessage, Step
from sidecar.read.values import as_label, first, indexed

_INPUTS = "gen_ai.prompt."


def read(step: Step) -> None:
    attributes = step.attributes
    genai.read(step)
    entity, request_type = attributes.get("traceloop.span.kind"), attributes.get("llm.request.type")
    if type(request_type) is str and any(word in request_type for word in ("embed", "rerank", "image", "moderation")):
        step.kind, step.call = ASIDE, None
    elif step.kind is MODEL or entity is None:
        step.kind, step.call = MODEL, step.call or Call()
        read_messages(step, step.call)
    else:
        if entity == "tool" and step.kind is not RETRIEVAL:
            step.kind, step.name = TOOL, step.name or as_label(attributes.get("traceloop.entity.name"))
        elif step.span.name.endswith("Retriever.task"):
            step.kind = RETRIEVAL
        elif step.kind is OTHER:
            step.kind = CHAIN
        step.input = attributes.get("traceloop.entity.input", step.input)
        step.output = attributes.get("traceloop.entity.output", step.output)


def read_messages(step: Step, call: Call) -> None:
    attributes = step.attributes
    outputs = [_message(item, "assistant") for item in indexed(attributes, "gen_ai.completion.")]
    if not any(said.text or said.requests for said in call.outputs):
        call.outputs = outputs or call.outputs
    if not call.inputs:
        call.inputs = [_message(item, "user") for item in indexed(attributes, _INPUTS)]
        mark_drops(step, call, _INPUTS)
    if "llm.request.functions.0.name" in attributes and not step.span.dropped:
        call.tools = indexed(attributes, "llm.request.functions.")
    call.finish = as_label(first(attributes, "llm.response.finish_reason", "llm.response.stop_reason")) or call.finish


def _message(item: Attributes, role: str) -> ChatMessage:
    if len(item) > 2 or "content" not in item:
        calls = indexed(item, "tool_calls.")
        lone = {"name": item.get("function_call.name"), "arguments": item.get("function_call.arguments")}
        item = {"content": item.get("user"), **item, "tool_calls": calls or lone}
    return message({"role": role, **item}, role)
