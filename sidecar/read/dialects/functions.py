"""The recorded input and output of an app's own functions: chains, agents, retrievers and tools."""

import re
from typing import Any

from sidecar.read.dialects.messages import message, messages, result_text
from sidecar.read.dialects.words import is_hidden
from sidecar.read.steps import ToolResult
from sidecar.read.values import as_list, as_text, first, is_cut, parsed, structure

_QUESTION_KEYS = (
    *("question", "query", "query_str", "user_input", "user_message", "user_msg", "user_query", "user_prompt"),
    *("message", "input", "inputs", "prompt", "text", "query_bundle", "new_message", "request", "kwargs", "args"),
)
_ANSWER_KEYS = ("answer", "output", "outputs", "result", "response", "reply", "final_output", "text")
_DOCUMENT_LISTS = ("documents", "docs", "output", "outputs", "results", "matches", "nodes", "chunks", "points")
_DOCUMENT_TEXTS = ("page_content", "pageContent", "content", "document.content", "text", "document", "chunk", "body")
_NOT_QUESTIONS = re.compile(r"(^|_)(id|context|contexts|system|instructions|history|model|name)(_|$)")
_REPR = re.compile(r"<.*>$|[\w.]+\(.*(\)|\.\.\.)$|\w+=|\(['\"]", re.DOTALL)
_MAX_UNWRAPPING = 5
_MAX_ARGUMENTS = 16


def questions(value: Any) -> tuple[list[str], list[str]]:
    """The texts in a function's input that may be the user's words: those that are named so, and the others."""
    named: list[str] = []
    others: list[str] = []
    _collect(parsed(value) if type(value) is str and value.startswith(('"', "{", "[")) else value, named, others, 0)
    return named, others


def _collect(value: Any, named: list[str], others: list[str], depth: int) -> None:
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
        if type(value) is dict and "messages" not in value and "role" not in value and "lc" not in value:
            bare = bare and value.keys() <= {"output", "outputs", "kwargs"}
            value = first(value, *_ANSWER_KEYS)
        elif not value:
            break
        else:
            listed = value.get("messages", value) if type(value) is dict else value
            last = messages(listed[-1:] if type(listed) is list else listed, "assistant")
            return (last[-1].text if last and last[-1].role == "assistant" and not last[-1].requests else None), False
    return None, False


def documents(value: Any) -> list[str] | None:
    """The texts that a retrieval found. None if they were not recorded, as when there are only ids."""
    value = parsed(value)
    for _ in range(_MAX_UNWRAPPING):
        if type(value) is dict:
            inner = first(value, *_DOCUMENT_LISTS)
            value = [value] if inner is None else inner
    if value is None or is_cut(value):
        return None
    found = []
    for item in value if type(value) is list else as_list(value):
        # A vector store may list the hits of each query, or pair each hit with its score.
        for hit in item if type(item) is list else (item,):
            if text := document(hit):
                found.append(text)
    return found if found or value == [] else None


def document(hit: Any, depth: int = 0) -> str | None:
    if type(hit) is dict and depth < _MAX_UNWRAPPING:
        hit = hit.get("content") or first(hit, *_DOCUMENT_TEXTS, "kwargs", "node", "payload", "metadata")
        if type(hit) is dict:
            return document(hit, depth + 1)
    return None if type(hit) is not str or is_hidden(hit) or (hit[:1] == "<" and hit.endswith(")>")) else hit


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
    body = structure(value)
    if type(body) is dict:
        inner = body["output"] if "output" in body and body.keys() <= {"output", "kwargs"} else body
        is_message = type(inner) is dict and ("lc" in inner or "tool_call_id" in inner or inner.get("type") == "tool")
        if is_message and (results := message(inner, "tool").results):
            return results[0]
        return ToolResult(None, as_text(value if inner is body else inner))
    return ToolResult(None, result_text(parsed(body) if type(body) is str and body.startswith('"') else body))
