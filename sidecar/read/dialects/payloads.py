"""What many dialects share: the whole bodies of requests to model APIs and of their responses, and flattened lists."""

import re
from typing import Any

from msgspec import msgpack

from sidecar.model.interaction import ToolSpec
from sidecar.model.memo import Memo
from sidecar.model.spans import Attributes
from sidecar.read.dialects import printed
from sidecar.read.dialects.messages import messages, text_of
from sidecar.read.steps import Call, Step
from sidecar.read.values import as_count, as_dict, as_label, as_list, first, is_cut, parsed, storable, structure

MAX_TOOLS = 512
_INPUT_TOKENS = ("input_tokens", "prompt_tokens", "input", "inputTokens", "prompt_token_count")
_OUTPUT_TOKENS = ("output_tokens", "completion_tokens", "output", "outputTokens", "candidates_token_count")
_RESPONSES = ("response", "chat.completion")
_PRINTED_REPLY = re.compile(r'"?\w{0,40}(Response|Completion|Message|Result|Output)\((\s|\\n)*\w+=')

_FACT_KEYS = frozenset(("usage", "token_usage", "tokenUsage", "usage_metadata", "usageMetadata", "choices", "object"))
_FACT_KEYS |= {"stop_reason", "stopReason", "done_reason", "finish_reason", "model_name", "candidates"}


def read_request(call: Call, value: Any) -> None:
    value = structure(value)
    if is_cut(value):
        call.input_cut = True
        return
    if type(value) is dict and "role" not in value and "lc" not in value:
        body = value | kwargs if type(kwargs := value.get("kwargs")) is dict else value
        read_parameters(call, body)
        value = first(body, "messages", "input", "contents", "prompt", "prompts", "message", "inputText", "args")
    if printed.is_object(value) and "messages" in (request := printed.fields(value) or {}):
        read_request(call, request | {"messages": as_list(request["messages"])})
    else:
        call.inputs = messages(value, "user")


def parameters(value: Any) -> Attributes:
    """A call's settings without its messages, which are the same in call after call. The result must not be changed."""
    return _known_parameters.of(value)[0] if type(value) is str else as_dict(value)


_known_parameters = Memo(lambda text: (as_dict(text), len(text)), lambda known: 5 * known[1])


def read_parameters(call: Call, body: Attributes) -> None:
    if type(config := first(body, "config", "generationConfig", "generation_config")) is dict:
        body = body | config
    call.request_model = call.request_model or as_label(first(body, "model", "model_name", "modelId"))
    if call.system is None:
        call.system = system_text(first(body, "system", "instructions", "system_instruction", "systemInstruction"))
    call.tools = call.tools or first(body, "tools", "functions") or as_dict(body.get("toolConfig")).get("tools")
    # The provider keeps the earlier messages, and we do not see them.
    call.input_cut |= bool(body.get("previous_response_id"))
    choice = body.get("tool_choice")
    call.forced = call.forced or (type(choice) is dict and ("function" in choice or "name" in choice))
    call.response_format = call.response_format or _response_format(body)


def system_text(value: Any) -> str | None:
    if value is None:
        return None
    text = text_of(messages(structure(value), "system"))
    return text or (value if type(value) is str and value.startswith("{") else None)


def _response_format(body: Attributes) -> Any:
    if schema := first(body, "response_json_schema", "responseJsonSchema"):
        return {"type": "json_schema", "schema": schema}
    if first(body, "response_mime_type", "responseMimeType") == "application/json":
        return "json"
    holder = first(body, "text", "output_config")
    return first(body, "response_format", "output_format") or (holder.get("format") if type(holder) is dict else None)


def read_response(call: Call, value: Any) -> None:
    body = structure(value)
    if type(body) is str and _PRINTED_REPLY.match(body):
        value = body = _printed_reply(body)
        call.output_cut |= body is None
    if is_cut(body):
        call.output_cut = True
        return
    if type(body) is list and len(body) == 1 and type(body[0]) is dict and body[0].get("object") in _RESPONSES:
        body = body[0]
    if type(body) is list and not all(type(item) is dict and _is_reply(item) for item in body):
        body = value if type(value) is str else None
    elif type(body) is dict:
        _read_facts(call, body)
        if history := body.get("automatic_function_calling_history"):
            # Google's SDK runs the tools itself, between requests that it does not record.
            ran = [said for said in messages(history, "user") if said.requests or said.results]
            call.inputs += ran[sum(bool(said.requests or said.results) for said in call.inputs) :]
            call.ran_tools = True
        replies = first(body, "choices", "generations", "candidates", "output")
        if type(replies) is list and replies and "output" not in body:
            body = replies[0][:1] if type(replies[0]) is list else replies[:1]
        elif type(replies) in (list, dict) and (
            body.keys() & {"usage", "id", "object", "stopReason"} or _are_output_items(replies)
        ):
            body = replies or {"role": "assistant"}
        elif not _is_reply(body):
            # An answer that is itself JSON, recorded bare.
            body = None if "usage" in body or "error" in body or replies == [] else value
            body = body if type(body) is str else None
    call.outputs = messages(body, "assistant")


def _printed_reply(text: str) -> Attributes | None:
    reply = printed.fields(str(parsed(text)))
    if reply and (said := first(reply, "text", "content")) is not None:
        return {"role": "assistant"} | reply | {"content": said}
    return reply


def _are_output_items(items: Any) -> bool:
    """A library may trim a reply to its list of messages and calls, which no answer in JSON looks like."""
    return any(type(item) is dict and (item.get("role") == "assistant" or "call_id" in item) for item in items)


def _is_reply(item: Attributes) -> bool:
    if item.keys() & {"role", "parts", "lc", "tool_calls", "finish_reason", "additional_kwargs"}:
        return True
    kinds = ("ai", "text", "message", "reasoning", "thinking", "function_call", "tool_use")
    is_gemini = type(content := item.get("content")) is dict and "parts" in content
    return item.get("type") in kinds or type(item.get("message")) is dict or is_gemini


def _read_facts(call: Call, body: Attributes) -> None:
    if type(inner := first(body, "llm_output", "llmOutput", "response_metadata", "raw")) is dict:
        body = body | inner
    if _FACT_KEYS.isdisjoint(body):
        return
    call.model = call.model or as_label(first(body, "model", "model_name", "model_version", "modelVersion"))
    call.response_id = call.response_id or as_label(first(body, "id", "response_id", "responseId"))
    finish = first(body, "stop_reason", "stopReason", "done_reason", "finish_reason")
    if finish is None and body.get("object") == "response":
        finish = as_dict(body.get("incomplete_details")).get("reason") or body.get("status")
    call.finish = call.finish or as_label(finish)
    read_usage(call, first(body, "usage", "token_usage", "tokenUsage", "usage_metadata", "usageMetadata"))


def read_usage(call: Call, value: Any) -> None:
    if value is not None and call.input_tokens is None and (usage := as_dict(value)):
        call.input_tokens = as_count(first(usage, *_INPUT_TOKENS, "promptTokenCount"))
        call.output_tokens = as_count(first(usage, *_OUTPUT_TOKENS, "candidatesTokenCount"))


def tool_specs(value: Any) -> tuple[ToolSpec, ...] | None:
    """None unless every tool could be read, or a call of an unread one would look made up."""
    if type(value) is str:
        return _known_tools.of(value) or None
    try:
        return _known_tools.of("", msgpack.encode(value)) or None
    except (ValueError, OverflowError, RecursionError):  # such as a number of any size
        return _specs(value)


# An app declares the same tools in call after call: as a text, or as a structure, which is known by its bytes.
_known_tools: Memo[tuple[ToolSpec, ...]] = Memo(
    lambda text, packed=None: _specs(msgpack.decode(packed) if packed else text) or (),
    lambda specs: 5 * len(msgpack.encode(specs)),
    megabytes=8,
)


def _specs(value: Any) -> tuple[ToolSpec, ...] | None:
    specs = []
    for item in as_list(value):
        tool = parsed(item)
        if type(tool) is not dict:
            return None
        for declared in as_list(first(tool, "function_declarations", "functionDeclarations") or tool):
            declared = as_dict(declared)
            body = as_dict(first(declared, "function", "toolSpec", "custom")) or declared
            schema = as_dict(first(body, "parameters", "input_schema", "inputSchema", "parameters_json_schema"))
            if schema.keys() == {"json"}:
                schema = as_dict(schema["json"])
            if name := as_label(first(body, "name", "type")):
                description = body.get("description")
                description = storable(description) if type(description) is str else None
                specs.append(ToolSpec(name, description, storable(schema) or None))
    return tuple(specs) if 0 < len(specs) <= MAX_TOOLS else None


def output_schema(response_format: Any) -> tuple[bool, dict[str, Any] | None]:
    """Whether JSON was asked for, and its schema."""
    wanted = structure(response_format)
    if type(wanted) is not dict:
        return wanted in ("json", "json_object", "json_schema"), None
    if "properties" in wanted:
        return True, storable(wanted)
    schema = as_dict((as_dict(wanted.get("json_schema")) or wanted).get("schema"))
    return bool(schema) or wanted.get("type") in ("json", "json_object", "json_schema"), storable(schema) or None


def mark_drops(step: Step, call: Call, input_prefix: str) -> None:
    """At its limit of attributes, an SDK drops either the first or the last ones."""
    if not step.span.dropped:
        return
    call.input_cut = True
    call.output_cut = call.output_cut or not any(said.text or said.requests for said in call.outputs)
    if call.outputs and not next(reversed(step.attributes)).startswith(input_prefix):
        return
    listed = [key for key in step.attributes if key.startswith(input_prefix)]
    if 2 * len(listed) > len(step.attributes) and any(key.startswith(f"{input_prefix}0.") for key in listed):
        # The list itself was cut short, so its last user message is an old one.
        call.inputs = [said for said in call.inputs if said.role == "system"]
