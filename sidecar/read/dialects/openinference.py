"""OpenInference (Arize Phoenix)."""

import re
from typing import Any

from sidecar.model.spans import Attributes
from sidecar.read.dialects.messages import message
from sidecar.read.dialects.payloads import mark_drops, parameters, read_parameters, read_request, read_response
from sidecar.read.dialects.words import is_hidden
from sidecar.read.steps import ASIDE, CHAIN, GUARD, MODEL, RETRIEVAL, TOOL, Call, ChatMessage, Step
from sidecar.read.values import as_count, as_label, as_list, first, indexed, is_cut, structure

_KINDS = {"LLM": MODEL, "TOOL": TOOL, "RETRIEVER": RETRIEVAL, "RERANKER": RETRIEVAL}
_KINDS |= {"EMBEDDING": ASIDE, "GUARDRAIL": GUARD, "EVALUATOR": GUARD}
_INPUTS = "llm.input_messages."
_OUTPUTS = "llm.output_messages."
_LLAMA_MESSAGE = "ChatMessage(role="
_LLAMA_ROLE = re.compile(r"MessageRole\.(\w+)")
_LLAMA_TEXT = re.compile(r"""block_type='text', text=('(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")""")


def read(step: Step) -> None:
    attributes = step.attributes
    named = attributes.get("openinference.span.kind")
    if named is None and any(key.startswith((_INPUTS, _OUTPUTS)) for key in attributes):
        named = "LLM"
    elif named is None and "retrieval.documents.0.document.content" in attributes:
        named = "RETRIEVER"
    step.kind = kind = _KINDS.get(str(named).upper(), CHAIN)
    step.input, step.output = attributes.get("input.value"), attributes.get("output.value")
    if kind is MODEL:
        step.call = _call(step)
    elif named == "AGENT":
        step.agent = as_label(first(attributes, "agent.name", "graph.node.id") or step.span.name)
    elif kind is TOOL:
        step.name = as_label(attributes.get("tool.name") or step.span.name.removesuffix(".__call__"))
        step.call_id = as_label(first(attributes, "tool.id", "tool_call.id", "gen_ai.tool.call.id"))
    elif kind is RETRIEVAL:
        found = indexed(attributes, "retrieval.documents.") or indexed(attributes, "reranker.output_documents.")
        step.output = found or step.output


def _call(step: Step) -> Call:
    attributes = step.attributes
    get = attributes.get
    call = Call(
        model=as_label(get("llm.response.model_name") or get("llm.model_name")),
        finish=as_label(get("llm.finish_reason")),
        input_tokens=as_count(get("llm.token_count.prompt")),
        output_tokens=as_count(get("llm.token_count.completion")),
        variables=get("llm.prompt_template.variables"),
    )
    if "llm.invocation_parameters" in attributes:
        read_parameters(call, parameters(attributes["llm.invocation_parameters"]))
    if not call.tools and "llm.tools.0.tool.json_schema" in attributes and not step.span.dropped:
        call.tools = [item.get("tool.json_schema") for item in indexed(attributes, "llm.tools.")]
    read_messages(step, call)
    if step.input is not None and (step.span.dropped or not any(said.role == "user" for said in call.inputs)):
        _read_raw_input(call, step.input, get("llm.prompts"))
    if step.output is not None:
        _read_raw_output(call, step.output)
    return call


def read_messages(step: Step, call: Call) -> None:
    call.inputs = [_message(item, "user") for item in indexed(step.attributes, _INPUTS)]
    call.outputs = [_message(item, "assistant") for item in indexed(step.attributes, _OUTPUTS)]
    mark_drops(step, call, _INPUTS)


def _read_raw_input(call: Call, value: Any, prompts: Any) -> None:
    flattened, was_cut, call.input_cut = call.inputs, call.input_cut, False
    read_request(call, prompts or value)
    if call.inputs and (call.inputs[0].text or "").startswith(_LLAMA_MESSAGE):
        call.inputs = [_llama_message(said.text or "") for said in call.inputs]
    if not call.inputs:
        call.inputs, call.input_cut = flattened, call.input_cut or was_cut


def _llama_message(printed: str) -> ChatMessage:
    """LlamaIndex's raw input is the `repr` of each message."""
    role = _LLAMA_ROLE.search(printed)
    texts = [as_list(f"['', {literal}]")[-1] for literal in _LLAMA_TEXT.findall(printed)]
    return message({"role": role[1] if role else "user", "content": texts}, "user")


def _read_raw_output(call: Call, value: Any) -> None:
    if type(value) is str and value.startswith("assistant: "):  # LlamaIndex's
        value = "" if value == "assistant: None" else value.removeprefix("assistant: ")
    flattened, body = call.outputs, structure(value)
    said_something = any(said.text or said.requests or said.hidden for said in flattened)
    if type(body) is str and is_hidden(body):
        call.outputs = flattened if said_something else [ChatMessage("assistant", hidden=True)]
    elif said_something and is_cut(body):
        # An SDK's limit on length cuts all values to one length, and only JSON shows it.
        call.input_cut |= any(said.text and len(said.text) == len(body) for said in call.inputs)
        if any(said.text and len(said.text) == len(body) and said.text != body for said in flattened):
            call.outputs, call.output_cut = [], True
    else:
        call.output_cut = False
        read_response(call, body if said_something else value)
        if said_something or not call.outputs:
            if call.outputs:
                call.finish = call.finish or call.outputs[0].finish_reason
            call.outputs = flattened


def _message(item: Attributes, role: str) -> ChatMessage:
    shaped = {"role": item.get("message.role") or role, "content": item.get("message.content")}
    if len(item) > 2 or shaped["content"] is None:
        shaped["tool_call_id"] = item.get("message.tool_call_id")
        if not shaped["content"]:
            parts = [
                {"type": part.get("message_content.type", "text"), "text": part.get("message_content.text")}
                for part in indexed(item, "message.contents.")
            ]
            shaped["content"] = parts or shaped["content"]
        shaped["tool_calls"] = [
            {
                "id": call.get("tool_call.id"),
                "name": call.get("tool_call.function.name"),
                "arguments": call.get("tool_call.function.arguments"),
            }
            for call in indexed(item, "message.tool_calls.")
        ] or {"name": item.get("message.function_call_name"), "args": item.get("message.function_call_arguments_json")}
        if shaped["tool_call_id"] and shaped["role"] == "user":
            shaped["role"] = "tool"
    return message(shaped, role)
