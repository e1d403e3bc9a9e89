"""LiteLLM's record of the provider's own request and response: `llm.<provider>.<field>`, as Python literals.

It is the dependable copy, since what LiteLLM writes on the app's span may be missing or an earlier call's.
"""

from sidecar.read.dialects.payloads import read_request, read_response
from sidecar.read.steps import MODEL, Call, Step
from sidecar.read.values import is_cut, structure

RAW_SPAN = "raw_gen_ai_request"
_REQUEST = ("messages", "input", "contents", "system", "system_instruction", "instructions", "response_format")
_RESPONSE = ("choices", "candidates", "output", "content", "role", "id", "model", "object", "status", "stop_reason")


def read(step: Step) -> None:
    fields = {key.split(".", 2)[-1]: value for key, value in step.attributes.items() if key.startswith("llm.")}
    if not fields.keys() & {"messages", "contents", "choices", "output"}:
        return
    step.kind = MODEL
    step.call = call = Call(tools=fields.get("tools"))
    request = {key: structure(fields[key]) for key in _REQUEST if key in fields}
    response = {key: structure(fields[key]) for key in (*_RESPONSE, "usage", "usageMetadata") if key in fields}
    call.input_cut = any(map(is_cut, request.values()))
    call.output_cut = any(map(is_cut, response.values()))
    if not call.input_cut:
        read_request(call, request)
    if not call.output_cut:
        read_response(call, response)
