"""Spans of no known dialect, read by the words in their attributes' names and by the shape of the values.

Frameworks that invent their own attributes still call them much the same: `x:input`, `x.span.type`, `llm.model`.
"""

import re
from functools import lru_cache
from typing import Any

from sidecar.model.spans import Attributes
from sidecar.model.text import by_word
from sidecar.read.dialects import printed
from sidecar.read.dialects.payloads import read_request, read_response
from sidecar.read.steps import ASIDE, CHAIN, GUARD, MODEL, OTHER, RETRIEVAL, RUN, TOOL, Call, Step, StepKind
from sidecar.read.values import as_count, as_dict, as_label, first, parsed, remembered

_FORM = r"(?: (?:value|json|text|content|body|data|messages?))*"
# What an attribute holds, by the first of these that ends its name. Earlier ones rank higher, then shorter names.
_FIELDS = [
    (field, re.compile(rf"(?:^| )(?:{ending})$"))
    for field, ending in (
        ("input_tokens", "(?:prompt|input) tokens"),
        ("output_tokens", "(?:completion|output) tokens"),
        ("", r"(?:usage|tokens?|count|system|error|exception|template)(?: \w+)*"),
        ("finish", "(?:finish|stop) reason"),
        ("type", "sub ?type|(?:span|run|step|observation) (?:type|kind)"),
        ("type", r"^\w+ (?:type|kind)"),
        ("model", "model(?: name| id)?"),
        ("status", "state|status|level"),
        ("call_id", "call id"),
        ("conversation", "(?:conversation|session|thread|chat) id"),
        ("name", "(?:tool|function) name"),
        ("input", f"inputs?{_FORM}|arg(?:ument)? values"),
        ("output", f"outputs?{_FORM}"),
        ("reply", f"(?:response|completion|reply|result|answer)s?{_FORM}"),
        ("request", f"messages|(?:prompt|request|arguments|args|query|question)s?{_FORM}"),
    )
]
_KINDS: dict[str, StepKind] = by_word(
    {
        MODEL: "llm model generation inference llm_call model_call chat_model",
        TOOL: "tool tool_call",
        RETRIEVAL: "retriever retrieval reranker",
        RUN: "agent agent_run",
        GUARD: "guardrail guard evaluator scorer moderation",
        ASIDE: "embedder embedding embeddings",
    }
)
# Conventions for other things, and what the GenAI dialect has read already.
_TAKEN = (
    *("http.", "url.", "db.", "rpc.", "messaging.", "graphql.", "net.", "network.", "asgi.", "device.", "gcp."),
    *("gen_ai.input.", "gen_ai.output.", "gen_ai.prompt", "gen_ai.completion"),
)
_ENVELOPE = frozenset(("usage", "model", "toolCalls", "tool_calls", "finishReason", "finish_reason", "stop_reason"))
_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_OF_A_MODEL = re.compile(r"\b(?:llm|ai|genai|prompt|completion)\b")
_CHAT = re.compile(r"""["']role["']: ?["'](?:user|human|system)["']""")
_MAX_REMEMBERED = 2048
_MAX_KEY = 100  # characters
_MAX_SEARCHED = 10_000  # characters


@lru_cache(maxsize=_MAX_REMEMBERED)
def _field(key: str) -> tuple[int, int, str, str] | None:
    if key.startswith(_TAKEN):
        return None
    words = _BREAK.sub(" ", key).lower().strip()
    fits = ((rank, len(key), field, key) for rank, (field, ending) in enumerate(_FIELDS) if ending.search(words))
    return next((fit if fit[2] else None for fit in fits), None)


@remembered
def _named(_: str, keys: tuple[str, ...]) -> tuple[list[tuple[str, str]], bool]:
    """Fields with their keys, the best last, and whether any of those keys speaks of a model."""
    fits = sorted(filter(None, [_field(key) for key in keys if len(key) <= _MAX_KEY]), reverse=True)
    named = [(field, key) for *_, field, key in fits]
    return named, any(_OF_A_MODEL.search(_BREAK.sub(" ", key).lower()) for _, key in named)


def says_nothing(attributes: Attributes) -> bool:
    """As with an ordinary span."""
    return not _named.of("", tuple(attributes))[0]


def _fields(attributes: Attributes) -> tuple[dict[str, Any], bool]:
    """The values by what they are, and whether their names speak of a model."""
    named, of_a_model = _named.of("", tuple(attributes))
    found = {}
    for field, key in named:
        if type(value := attributes[key]) in (str, list, dict) or field.endswith("tokens"):
            found[field] = value
    return found, of_a_model


def read(steps: list[Step], by_id: dict[str, Step], has_calls: bool) -> list[Step]:
    """Give these spans their kinds, and return the model calls. None is looked for if a known dialect `has_calls`."""
    possible: dict[Step, Call] = {}
    for step in steps:
        found, of_a_model = _fields(step.attributes)
        if not found:
            continue
        kind = _KINDS.get(str(found.get("type")).lower(), OTHER)
        if str(found.get("status")).lower() in ("error", "failed") and "input" in found:
            step.error = step.error or "error"
        given, returned = found.get("input"), found.get("output")
        if kind in (TOOL, RETRIEVAL, GUARD, ASIDE):
            given, returned = given or found.get("request"), returned or found.get("reply")
            if given is None and returned is None:
                continue
            step.kind, step.name, step.call_id = kind, as_label(found.get("name")), as_label(found.get("call_id"))
        elif given is not None and (returned is not None or step.error):
            step.kind = CHAIN
        step.input, step.output = given or step.input, returned or step.output
        if kind is RUN and step.kind is CHAIN:
            step.agent = as_label(step.span.name)
        if not has_calls and kind in (MODEL, RUN, OTHER) and (call := _call(step, found, of_a_model, kind is MODEL)):
            possible[step] = call
        if "conversation" in found and (step.kind is not OTHER or given or returned or step in possible):
            step.attributes = {"conversation_id": found["conversation"]} | step.attributes
    return _innermost(possible, by_id) if possible else []


def _call(step: Step, found: dict[str, Any], of_a_model: bool, is_declared: bool) -> Call | None:
    """It takes two signs, since a `model` may be a car's and a list of messages may be on its way to a database."""
    call = Call(request_model=as_label(parsed(found.get("model"))), is_inferred=True)
    if "embed" in f"{call.request_model} {step.span.name}".lower():
        return None
    given = [str(found[field])[:_MAX_SEARCHED] for field in ("input", "request") if field in found]
    is_a_chat = any(map(_CHAT.search, given))
    if not (is_declared or is_a_chat or call.request_model):
        return None
    call.finish = as_label(found.get("finish"))
    call.input_tokens, call.output_tokens = as_count(found.get("input_tokens")), as_count(found.get("output_tokens"))
    _read_messages(call, found)
    is_measured = call.finish is not None or call.output_tokens is not None
    is_named_so = bool(given) and of_a_model
    signs = (is_declared, is_a_chat or is_named_so, call.any_model is not None, is_measured)
    return call if sum(signs) > 1 else None


def _innermost(possible: dict[Step, Call], by_id: dict[str, Step]) -> list[Step]:
    """An agent's span repeats the messages of the calls below it, and is no call itself."""
    outer: set[str] = set()
    for step in possible:
        above = step.span.parent_id
        while above and above not in outer:
            outer.add(above)
            above = by_id[above].span.parent_id if above in by_id else ""
    calls = [step for step in possible if step.span.span_id not in outer]
    for step in calls:
        step.kind, step.call = MODEL, possible[step]
    return calls


def read_messages(step: Step, call: Call) -> None:
    """For a call that a known dialect marks, but whose text stands under names of the framework's own."""
    _read_messages(call, _fields(step.attributes)[0])


def _read_messages(call: Call, found: dict[str, Any]) -> None:
    given = [found[field] for field in ("input", "request") if field in found]
    if given and not call.inputs:
        read_request(call, next((one for one in given if _CHAT.search(str(one)[:_MAX_SEARCHED])), given[0]))
    if not call.outputs and (returned := found.get("output") or found.get("reply")):
        read_response(call, _reply(returned))


def _reply(value: Any) -> Any:
    """A framework's own envelope around the text must not be taken for an answer in JSON."""
    if printed.is_object(value):
        value = printed.fields(value) or {}
    elif type(value) is str and value.startswith('"'):
        value = parsed(value)
    body = as_dict(value)
    said, calls = first(body, "text", "content"), first(body, "toolCalls", "tool_calls")
    if "role" in body or not (calls or type(said) in (str, list)) or (len(body) > 1 and _ENVELOPE.isdisjoint(body)):
        return value
    finish = first(body, "finishReason", "finish_reason")
    return body | {"role": "assistant", "content": said, "tool_calls": calls, "finish_reason": finish}
