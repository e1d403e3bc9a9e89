"""The Langfuse SDK."""

from sidecar.read.dialects.payloads import read_parameters, read_request, read_response, read_usage
from sidecar.read.steps import ASIDE, CHAIN, GUARD, MODEL, RETRIEVAL, TOOL, Call, ChatMessage, Step
from sidecar.read.values import as_dict, as_label

_KINDS = {"generation": MODEL, "tool": TOOL, "retriever": RETRIEVAL}
_KINDS |= {"embedding": ASIDE, "guardrail": GUARD, "evaluator": GUARD}


def read(step: Step) -> None:
    get = step.attributes.get
    step.kind = _KINDS.get(str(get("langfuse.observation.type")).lower(), CHAIN)
    step.input = get("langfuse.observation.input", get("langfuse.trace.input"))
    step.output = get("langfuse.observation.output", get("langfuse.trace.output"))
    if get("langfuse.observation.level") == "ERROR":
        step.error = step.error or as_label(get("langfuse.observation.status_message")) or "error"
    if get("langfuse.observation.type") == "agent":
        step.agent = as_label(step.span.name)
    if step.kind is MODEL:
        step.call = call = Call(model=as_label(get("langfuse.observation.model.name")))
        read_usage(call, get("langfuse.observation.usage_details"))
        read_request(call, step.input)
        read_response(call, step.output)
        parameters = as_dict(get("langfuse.observation.model.parameters"))
        read_parameters(call, {"response_format": get("langfuse.observation.metadata.response_format")} | parameters)
        # The LangChain handler lists the tools as if they were messages, after the real ones.
        while call.inputs and _is_definition(call.inputs[-1]):
            call.tools = [call.inputs.pop().results[0].text, *(call.tools if type(call.tools) is list else ())]


def _is_definition(said: ChatMessage) -> bool:
    if said.role != "tool" or not said.results or said.results[0].id is not None:
        return False
    return not as_dict(said.results[0].text).keys().isdisjoint(("function", "input_schema", "parameters"))
