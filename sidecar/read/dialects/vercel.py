"""The `ai.*` attributes of the Vercel AI SDK up to 6, and of its legacy mode in 7."""

from sidecar.read.dialects.messages import message, requests
from sidecar.read.dialects.payloads import read_request
from sidecar.read.steps import ASIDE, MODEL, RUN, TOOL, Call, Step
from sidecar.read.values import as_count, as_dict, as_label, first, is_cut, structure

SCHEMA = "ai.schema"  # of a structured answer, on the span above the call


def read(step: Step) -> None:
    attributes = step.attributes
    operation = str(attributes["ai.operationId"])
    if operation == "ai.toolCall":
        step.kind = TOOL
        step.name, step.call_id = (
            as_label(attributes.get("ai.toolCall.name")),
            as_label(attributes.get("ai.toolCall.id")),
        )
        step.input = first(attributes, "ai.toolCall.args", "ai.toolCall.input")
        step.output = first(attributes, "ai.toolCall.result", "ai.toolCall.output")
    elif not operation.startswith(("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")):
        step.kind = ASIDE
    elif operation.endswith((".doGenerate", ".doStream")):
        step.kind, step.call = MODEL, _call(step)
    else:
        step.kind, step.input = RUN, attributes.get("ai.prompt")


def _call(step: Step) -> Call:
    attributes = step.attributes
    get = attributes.get
    call = Call(
        model=as_label(get("ai.response.model")),
        request_model=as_label(get("ai.model.id")),
        response_id=as_label(get("ai.response.id")),
        finish=as_label(first(attributes, "ai.response.finishReason", "ai.finishReason")),
        input_tokens=as_count(first(attributes, "ai.usage.inputTokens", "ai.usage.promptTokens")),
        output_tokens=as_count(first(attributes, "ai.usage.outputTokens", "ai.usage.completionTokens")),
        tools=get("ai.prompt.tools"),
        forced="toolName" in as_dict(get("ai.prompt.toolChoice")),
    )
    read_request(call, get("ai.prompt.messages"))
    if "Object." in str(attributes["ai.operationId"]):
        call.response_format = "json"
    text = first(attributes, "ai.response.text", "ai.response.object", "ai.result.text", "ai.result.object")
    calls = structure(first(attributes, "ai.response.toolCalls", "ai.result.toolCalls"))
    call.output_cut = is_cut(calls)
    if text is not None or calls:
        said = message({"role": "assistant", "content": text}, "assistant")
        said.requests = requests(calls)
        call.outputs = [said]
    return call
