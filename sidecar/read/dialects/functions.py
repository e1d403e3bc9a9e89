"""The recorded input and output of an app's own functions: chains, agents, retrievers and tools."""

import re
from typing import Any

from sidecar.read.dialects import printed
from sidecar.read.dialects.messages import message, messages, result_text
from sidecar.read.dialects.words import MARKS, is_hidden
from sidecar.read.steps import ToolResult
from sidecar.read.values import as_dict, as_list, as_text, first, is_cut, parsed, structure

_QUESTION_KEYS = (
    *("question", "query", "query_str", "user_input", "user_message", "user_msg", "user_query", "user_prompt"),
    *("message", "input", "inputs", "prompt", "text", "query_bundle", "new_message", "request", "kwargs", "args"),
    *("task", "input_args", "start_event"),
)
ANSWER_KEYS = (
    *("answer", "final_answer", "output", "outputs", "result", "response", "reply", "final_output", "finalOutput"),
    *("text", "raw", "generation"),
)
_DOCUMENT_LISTS = ("documents", "docs", "output", "outputs", "results", "matches", "nodes", "chunks", "points")
_DOCUMENT_TEXTS = ("page_content", "pageContent", "content", "document.content", "text", "document", "chunk", "body")
_NOT_QUESTIONS = re.compile(r"(^|_)(id|context|contexts|system|instructions|history|model|name)(_|$)")
_REPR = re.compile(r"<.*>$|\[[\w.]+\(\w+=|[\w.]+\(.*(\)|\.\.\.)$|\w+=|\(['\"]", re.DOTALL)
_ENVELOPE = re.compile(r"""["'](?:output|lc|tool_call_id|tool)["']""")
_REASONING = re.compile("reasoning|rationale|thought")
_MAX_UNWRAPPING = 5
_MAX_ARGUMENTS = 16


def questions(value: Any) -> tuple[list[str], list[str]]:
    """The texts in a function's input that may be the user's words: those that are named so, and the others."""
    named: list[str] = []
    others: list[str] = []
    _collect(parsed(value) if type(value) is str and value.startswith(('"', "{", "[")) else value, named, others, 0)
    return named, others


def _collect(value: Any, named: list[str], others: list[str], depth: int) -> None:
    if printed.is_object(value) and (fields := printed.fields(value)) and depth < _MAX_UNWRAPPING:
        _collect(fields, named, others, depth + 1)
    if type(value) is str:
        if value.strip() and not is_hidden(value) and not is_cut(value):
            named.append(value)
    elif depth >= _MAX_UNWRAPPING:
        return
    elif type(value) is dict:
        if "messages" in value or "role" in value:
            named += _last_question(value.get("messages", value))
        for key in _QUESTION_KEYS:
            if key in value:
                _collect(value[key], named, others, depth + 1)
        rest = [item for key, item in value.items() if key not in _QUESTION_KEYS and not _NOT_QUESTIONS.search(key)]
        others += [item for item in rest[:_MAX_ARGUMENTS] if type(item) is str and item.strip()]
    elif type(value) is list:
        if len(value) == 1 and type(value[0]) is not list:
            _collect(value[0], named, others, depth + 1)
        elif asked := _last_question([item for item in value if type(item) is not str]):
            named += asked
        else:
            others += [item for item in value[:_MAX_ARGUMENTS] if type(item) is str and item.strip()]


def printed_questions(value: Any) -> list[str]:
    """Those within the printed objects among a function's arguments, such as the events of a workflow."""
    objects = [item for item in as_dict(value).values() if printed.is_object(item)]
    return [text for item in objects[:_MAX_ARGUMENTS] for text in questions(item)[0]]


def _last_question(value: Any) -> list[str]:
    texts = [said.text for said in messages(value, "user") if said.role == "user"]
    return [texts[-1]] if texts and texts[-1] else []


def returned_text(value: Any) -> tuple[str | None, bool]:
    """The text that a function returned, and whether it returned just that and not a structure that holds it."""
    if type(value) is str and value.startswith(('"', "{", "[")):
        value = parsed(value)
    bare = True
    for _ in range(_MAX_UNWRAPPING):
        if type(value) is str:
            return (None if is_hidden(value) or is_cut(value) or _REPR.match(value) else value), bare
        if type(value) is dict and "role" not in value and "lc" not in value and not is_transcript(value):
            bare = bare and value.keys() <= {"output", "outputs", "kwargs"}
            value = first(value, *ANSWER_KEYS)
        elif not value:
            break
        else:
            listed = value.get("messages", value) if type(value) is dict else value
            last = messages(listed[-1:] if type(listed) is list else listed, "assistant")
            return (last[-1].text if last and last[-1].role == "assistant" and not last[-1].requests else None), False
    return None, False


def is_transcript(value: Any) -> bool:
    """Whether what a function returned is a list of messages, with no field that names the answer."""
    if type(value := structure(value)) is not dict:
        return type(value) is list
    return "messages" in value and not ((named := first(value, *ANSWER_KEYS)) and type(named) is str)


def texts_in(value: Any, depth: int = 0) -> list[str]:
    """Every text in what a function returned, at any depth."""
    if type(value) is str:
        return [value] if depth or (inner := parsed(value)) is value else texts_in(inner, 1)
    if type(value) not in (dict, list) or depth > 2 * _MAX_UNWRAPPING:
        return []
    return [text for item in (value.values() if type(value) is dict else value) for text in texts_in(item, depth + 1)]


def only_field(value: Any) -> str | None:
    """The one text of a result with named fields, leaving the model's reasoning aside."""
    texts = [item for key, item in as_dict(value).items() if type(item) is str and not _REASONING.search(key)]
    return texts[0] if len(texts) == 1 else None


def documents(value: Any) -> list[str] | None:
    """The texts that a retrieval found. None if they were not recorded, as when there are only ids."""
    value = parsed(value)
    for _ in range(_MAX_UNWRAPPING):
        if type(value) is not dict:
            break
        inner = first(value, *_DOCUMENT_LISTS)
        value = [value] if inner is None else inner
    if value is None or (type(value) is str and is_cut(value)):
        return None
    found: list[str] = []
    for item in value if type(value) is list else as_list(value):
        # Most hits are one plain text, which need not go the long way.
        if type(item) is dict and type(text := item.get("content")) is str and text and text[0] not in MARKS:
            found.append(text)
        elif type(item) is list:  # a vector store may list the hits of each query, or pair each hit with its score
            found += filter(None, map(document, item))
        elif text := document(item):
            found.append(text)
    return found if found or value == [] else None


def document(hit: Any, depth: int = 0) -> str | None:
    if type(hit) is str and hit.startswith('{"node":'):  # each hit was made JSON by itself
        hit = parsed(hit)
    if type(hit) is dict and depth < _MAX_UNWRAPPING:
        hit = hit.get("content") or first(hit, *_DOCUMENT_TEXTS, "kwargs", "node", "payload", "metadata")
        if type(hit) is dict:
            return document(hit, depth + 1)
        if type(hit) is list:  # of parts, as in a message
            return message({"role": "user", "content": hit}, "user").text
    if type(hit) is not str:
        return None
    return None if hit[:1] in MARKS and (is_hidden(hit) or (hit[:1] == "<" and hit.endswith(")>"))) else hit


def arguments(value: Any) -> Any:
    """A tool's arguments, out of the envelope that a decorator or LangChain put around them."""
    value = parsed(value)
    if type(value) is dict:
        if "input_str" in value:
            return value.get("inputs") or parsed(value["input_str"])
        if "kwargs" in value and value.keys() <= {"args", "kwargs"}:
            return value["kwargs"] or value.get("args") or {}
    return None if type(value) is str and (is_hidden(value) or is_cut(value)) else value


def tool_result(value: Any) -> ToolResult:
    if type(value) is str and value[:1] == "{":
        has_the_words = "tool" in value or "output" in value or "lc" in value  # three times quicker than the pattern
        if not (has_the_words and _ENVELOPE.search(value)):
            return ToolResult(None, value)
    body = structure(value)
    if type(body) is dict:
        inner = body["output"] if "output" in body and body.keys() <= {"output", "kwargs"} else body
        is_message = type(inner) is dict and ("lc" in inner or "tool_call_id" in inner or inner.get("type") == "tool")
        if is_message and (results := message(inner, "tool").results):
            return results[0]
        return ToolResult(None, as_text(value if inner is body else inner))
    return ToolResult(None, result_text(parsed(body) if type(body) is str and body.startswith('"') else body))
