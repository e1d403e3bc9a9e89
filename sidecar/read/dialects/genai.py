"""The official GenAI conventions, old and new, in attributes, span events and log records.

Pydantic AI, Logfire, OpenLIT, Strands, Vercel AI SDK 7 and newer OpenLLMetry, LiteLLM and MLflow follow them too.
"""

import re
import sys
from typing import Any

from sidecar.model.memo import Memo
from sidecar.model.spans import CLIENT, Attributes, Event
from sidecar.model.text import by_word
from sidecar.read.dialects.messages import message, messages
from sidecar.read.dialects.payloads import read_request, read_response, system_text
from sidecar.read.steps import (
    ASIDE,
    CHAIN,
    GUARD,
    MODEL,
    OTHER,
    RETRIEVAL,
    RUN,
    TOOL,
    Call,
    ChatMessage,
    Step,
    StepKind,
)
from sidecar.read.values import as_count, as_dict, as_label, as_list, first, is_cut, parsed, remembered, structure

_KINDS: dict[str, StepKind] = by_word(
    {
        MODEL: "chat text_completion generate_content completion completions responses response acompletion "
        "chat.completions chat.streaming_completions text.completions text.streaming_completions",
        TOOL: "execute_tool",
        RETRIEVAL: "retrieval retrieve vector_db_retrieve",
        RUN: "invoke_agent",
        CHAIN: "invoke_workflow workflow execute_task chain",
        GUARD: "moderation guardrail",
        ASIDE: "embeddings embedding rerank image audio",
    }
)
DOCUMENTS = "gen_ai.retrieval.documents"
OUTPUT_TOOL = "final_result"  # Pydantic AI's tool for a structured answer, with a suffix if there are several
_CONTENT = frozenset(("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.prompt", "gen_ai.completion"))
_CONVERSATION = tuple(f".{name}{joint}id" for name in ("session", "conversation") for joint in "._")
_UNSET = (None, "", "null")
_VARIABLE = "gen_ai.prompt.variable."
_PARTS = re.compile(r'\[\]$|\[\{"(text|toolUse|toolResult|reasoningContent|image|document|video|cachePoint)":')
_REPLY = re.compile(r'\{"role": ?"assistant"')
_ROLE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_NO_DETAILS = frozenset((*_ROLE_EVENTS, "gen_ai.choice", "exception", "gen_ai.evaluation.result"))


def read(step: Step) -> None:
    if step.events:
        step.attributes = _with_details(step.attributes, step.events)
    attributes = step.attributes
    step.kind = kind = _kind(step)
    if kind is MODEL:
        step.call = Call()
        read_messages(step, step.call)
    elif kind is TOOL:
        _read_tool(step)
    elif kind is RETRIEVAL:
        step.input = first(attributes, "gen_ai.retrieval.query.text", "gen_ai.retrieval.query")
        step.output = attributes.get(DOCUMENTS)
    elif kind is RUN or kind is CHAIN:
        step.input = first(attributes, "gen_ai.input.messages", "pydantic_ai.all_messages")
        step.output = first(attributes, "final_result", "gen_ai.output.messages")
        for event in reversed(step.events):
            if event.name == "gen_ai.user.message" and step.input is None:
                step.input = {"role": "user", "content": _content(event.attributes.get("content"))}
            elif event.name == "gen_ai.choice" and step.output is None:
                step.output = {"role": "assistant", "content": _content(event.attributes.get("message"))}
        if kind is RUN:
            step.agent = as_label(attributes.get("gen_ai.agent.name"))
        _read_own_names(step)
    elif kind is OTHER:
        _read_own_names(step)


def _read_own_names(step: Step) -> None:
    """A framework may record what a run took and returned under names of its own, as in `x.agent_run.output`."""
    attributes = step.attributes
    inputs, outputs, conversations = _own_names.of("", tuple(attributes))
    if inputs and step.input is None:
        step.input = first(attributes, *inputs)
    if outputs and step.output is None:
        step.output = first(attributes, *outputs)
    for key in conversations:
        if attributes[key]:
            step.attributes = {"conversation_id": attributes[key]} | step.attributes
    if step.kind is OTHER and type(step.input) is str and type(step.output) is str:
        step.kind = CHAIN


@remembered
def _own_names(_: str, keys: tuple[str, ...]) -> list[list[str]]:
    endings = (".input", ".invocation_input"), (".output", ".invocation_output"), _CONVERSATION
    return [[key for key in keys if key.endswith(ending)] for ending in endings]


def _kind(step: Step) -> StepKind:
    attributes = step.attributes
    operation = attributes.get("gen_ai.operation.name")
    if type(operation) is str:
        kind = _KINDS.get(operation)
        if kind is RUN and step.span.kind == CLIENT and "server.address" in attributes:
            return MODEL  # a provider runs the agent, so its own calls will never be seen
        if kind is not None:
            return kind
        if operation.startswith("invoke_") and "gen_ai.request.model" not in attributes:
            return RUN  # of a graph or a team of agents
        return MODEL if "gen_ai.output.messages" in attributes and "gen_ai.request.model" in attributes else OTHER
    if "gen_ai.request.model" in attributes:
        return ASIDE if "embed" in step.span.name.lower() else MODEL
    if "gen_ai.tool.name" in attributes or "tool.name" in attributes:
        return TOOL
    if not _CONTENT.isdisjoint(attributes):
        return MODEL
    if DOCUMENTS in attributes:
        return RETRIEVAL
    return MODEL if any(event.name in _ROLE_EVENTS or event.name == "gen_ai.choice" for event in step.events) else OTHER


def _with_details(attributes: Attributes, events: tuple[Event, ...]) -> Attributes:
    """Events that carry the same keys as a span would. The span's own value wins, unless it was cut."""
    details: Attributes = {}
    for event in events:
        if event.name not in _NO_DETAILS:
            details |= event.attributes
    if not details:
        return attributes
    whole = {key: value for key, value in details.items() if type(value) is list}
    return details | attributes | whole


def read_messages(step: Step, call: Call) -> None:
    attributes = step.attributes
    if (value := attributes.get("gen_ai.input.messages")) not in _UNSET:
        if type(listed := _listed(value)) is list:
            call.inputs = messages(listed, "user")
        else:
            read_request(call, listed)
    elif (value := first(attributes, "gen_ai.prompt", "gcp.vertex.agent.llm_request", "request_data")) is not None:
        read_request(call, value)
    if (value := attributes.get("gen_ai.output.messages")) not in _UNSET:
        if type(listed := _listed(value)) is list:
            call.outputs = messages(listed, "assistant")
        else:
            read_response(call, value)
    elif (value := first(attributes, "gen_ai.completion", "response_data")) is not None:
        read_response(call, value)
    elif (value := attributes.get("gcp.vertex.agent.llm_response")) is not None:
        read_response(call, structure(value))  # always a whole reply, and `{}` where the text is hidden
    if step.events:
        _read_events(call, step.events)
    elif "events" in attributes:  # older Pydantic AI and Logfire
        listed = [as_dict(item) for item in as_list(attributes["events"])]
        _read_events(call, tuple(Event(str(item.get("event.name")), item) for item in listed))
    if "model_request_parameters" in attributes:
        _read_pydantic_output(call, attributes["model_request_parameters"])


def _listed(value: Any) -> Any:
    """A list of messages comes as a structure, as JSON, or as a list with the JSON of each."""
    if type(value) is list:
        return [structure(item) if type(item) is str and '"role"' in item else item for item in value]
    return parsed(value) if type(value) is str and value[:1] == "[" else structure(value)


def _read_events(call: Call, events: tuple[Event, ...]) -> None:
    """The older form, with an event for each message."""
    inputs: list[ChatMessage] = []
    outputs: list[ChatMessage] = []
    for event in events:
        fields = event.attributes
        if "gen_ai.event.content" in fields:
            content = fields["gen_ai.event.content"]
            fields = as_dict(content) or {"content": content}
        if role := _ROLE_EVENTS.get(event.name):
            content = _content(fields.get("content"))
            call.input_cut |= type(content) is str and content.startswith('[{"text"')
            if call.inputs:  # the attributes had them too
                continue
            holds_message = type(content) is dict and "parts" in content
            inputs.append(message(content if holds_message else {"role": role, **fields, "content": content}, role))
        elif event.name == "gen_ai.choice" and not fields.get("index"):
            body = _content(first(fields, "message", "content", "message.content"))
            if type(body) is str and body.startswith('[{"text"'):
                call.output_cut = True
            elif not call.outputs:
                body = body if type(body) is dict else {"content": body}
                said = message({"role": "assistant", "tool_calls": fields.get("tool_calls"), **body}, "assistant")
                said.finish_reason = as_label(fields.get("finish_reason"))
                outputs.append(said)
    call.inputs = call.inputs or inputs
    call.outputs = call.outputs or outputs


def _content(value: Any) -> Any:
    """Span events hold no structures, so there the content is a list of parts written as JSON."""
    return structure(value) if type(value) is str and (_PARTS.match(value) or _REPLY.match(value)) else value


def _read_tool(step: Step) -> None:
    attributes = step.attributes
    step.name = as_label(first(attributes, "gen_ai.tool.name", "tool.name"))
    step.call_id = as_label(attributes.get("gen_ai.tool.call.id"))
    step.input = first(attributes, "gen_ai.tool.call.arguments", "tool_arguments", "gcp.vertex.agent.tool_call_args")
    step.output = first(attributes, "gen_ai.tool.call.result", "tool_response", "gcp.vertex.agent.tool_response")
    if attributes.get("gen_ai.tool.status") == "error":
        step.error = step.error or "error"
    for event in step.events:
        if event.name == "gen_ai.tool.message" and step.input is None:
            step.input = event.attributes.get("content")
        elif event.name == "gen_ai.choice" and step.output is None:
            step.output = event.attributes.get("message")


def _read_pydantic_output(call: Call, parameters: Any) -> None:
    if type(parameters) is str and '"output_object":{' in parameters.replace('": {', '":{'):
        call.response_format = {"schema": as_dict(as_dict(parameters).get("output_object")).get("json_schema")}


def variables(attributes: Attributes) -> Attributes:
    """Those of the prompt template."""
    return {key.removeprefix(_VARIABLE): attributes[key] for key in attributes if _VARIABLE in key}


def read_facts(call: Call, attributes: Attributes) -> None:
    """What every dialect may say about a model call in the official attributes."""
    get = attributes.get
    if (value := get("gen_ai.response.model")) is not None:
        call.model = as_label(value) or call.model
    call.request_model = as_label(get("gen_ai.request.model")) or call.request_model
    if call.request_model is None and "model" in attributes:  # MLflow's, of a call that failed
        call.request_model = as_label(parsed(attributes["model"]))
    if (value := get("gen_ai.response.id")) is not None:
        call.response_id = as_label(value) or call.response_id
    if reasons := get("gen_ai.response.finish_reasons") or first(attributes, *_FINISH_KEYS):
        call.finish = as_label(((reasons if type(reasons) is list else as_list(reasons)) or [None])[0]) or call.finish
    if call.input_tokens is None:
        call.input_tokens = as_count(get("gen_ai.usage.input_tokens", get("gen_ai.usage.prompt_tokens")))
    if call.output_tokens is None:
        call.output_tokens = as_count(get("gen_ai.usage.output_tokens", get("gen_ai.usage.completion_tokens")))
    call.tools = call.tools or get("gen_ai.tool.definitions")
    call.response_format = (
        call.response_format
        or get("gen_ai.request.structured_output_schema")
        or get("gen_ai.output.type")
        or get("gen_ai.openai.request.response_format")
    )
    if call.system is None and (system := get("gen_ai.system_instructions")) is not None:
        call.system, was_cut = _known_instructions.of(system) if type(system) is str else _instructions(system)
        call.input_cut |= was_cut


def _instructions(value: Any) -> tuple[str | None, bool]:
    """Their text, and whether it was lost to a limit on length."""
    return (None, True) if is_cut(value := structure(value)) else (system_text(value), False)


_known_instructions = Memo(_instructions, lambda known: sys.getsizeof(known[0]))
_FINISH_KEYS = ("gen_ai.response.finish_reason", "gen_ai.response.stop_reason", "anthropic.message.stop_reason")
