"""Chat messages in every shape that libraries record, as one type.

The shapes are those of the GenAI conventions, OpenAI (Chat Completions and Responses), Anthropic, Gemini, Bedrock,
LangChain, LlamaIndex and the Vercel AI SDK. They differ in names and hardly clash, so one parser reads them all.
"""

import re
from typing import Any

from sidecar.model.spans import Attributes
from sidecar.model.text import by_word
from sidecar.read.dialects.printed import is_handle
from sidecar.read.dialects.words import MARKS, is_hidden
from sidecar.read.steps import ChatMessage, ToolRequest, ToolResult
from sidecar.read.values import as_dict, as_label, as_list, as_text, first, structure

_ROLES = by_word(
    {
        "user": "user human HumanMessage",
        "assistant": "assistant ai model bot chatbot AIMessage AIMessageChunk",
        "system": "system developer SystemMessage",
        "tool": "tool function ToolMessage FunctionMessage",
        "reasoning": "reasoning thinking redacted_thinking",
    }
)
_SPEAKERS = ("user", "assistant", "system")
_UNPLAIN = MARKS | {"[", "{", "<"}


def _spellings(kinds: str) -> frozenset[str]:
    """Each kind of part in snake case, with hyphens, in camel case, and as the name of its class in an SDK."""
    camel = re.sub(r"_(.)", lambda found: found[1].upper(), kinds).split()
    return frozenset([*kinds.split(), *kinds.replace("_", "-").split(), *camel, *(f"{kind}Block" for kind in camel)])


_TEXTS = _spellings("text input_text output_text refusal")
_CALLS = _spellings("tool_call tool_use function_call custom_tool_call server_tool_call server_tool_use")
_RESULTS = _spellings(
    "tool_call_response tool_result function_call_output custom_tool_call_output server_tool_call_response "
    "web_search_tool_result"
)
_SURE_PARTS = (*_spellings("image_url input_text output_text tool_use tool_result"), "textBlock")
_RESULT_KEYS = ("toolResult", "functionResponse", "function_response", "tool_call_result", "toolResponse")
_EXTRAS = frozenset(("additional_kwargs", "refusal", "tool_calls", "function_call", "audio"))
_FINISH_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason")
_TEXT_KEYS = frozenset(("type", "text", "cache_control", "citations", "annotations"))
# OpenLLMetry writes Bedrock's reasoning block as JSON, in front of the answer.
_REASONING = re.compile(r'(?:\{"reasoningContent"(?:[^"}]++|"(?:[^"\\]++|\\.)*+")*+\}{2,3})++')
MAX_MESSAGES = 10_000
_MAX_WRAPPING = 6


def messages(value: Any, role: str, depth: int = 0) -> list[ChatMessage]:
    """Read a message, a list of them or bare text. `role` is for those that name none."""
    if type(value) is not list:
        value = () if value is None else (value,)
    elif len(value) == 2 and type(value[0]) is str and value[0] in _ROLES:
        value = ({"role": value[0], "content": value[1]},)
    found = []
    for item in value if len(value) <= MAX_MESSAGES else value[:1] + value[1 - MAX_MESSAGES :]:
        if type(item) is dict:
            found.append(message(item, role))
        elif type(item) is str:
            found.append(message({"content": item}, role))
        elif type(item) is list and depth < _MAX_WRAPPING and len(found) < MAX_MESSAGES:
            found += messages(item, role, depth + 1)
    return found


def message(item: Attributes, role: str) -> ChatMessage:
    # Most messages are one plain text, which need not go the long way.
    if (named := item.get("role")) in _SPEAKERS and len(item) == 2 + ("finish_reason" in item):
        text = item.get("content")
        if type(parts := item.get("parts")) is list and len(parts) == 1 and type(part := parts[0]) is dict:
            text = part.get("content") if part.get("type") == "text" else None
        if type(text) is str and text and text[0] not in _UNPLAIN:
            finish = item.get("finish_reason")
            return ChatMessage(named, text, finish_reason=None if finish is None else as_label(finish))
    elif len(item) == 2 and item.get("type") == "text":  # a part alone, as in the system instructions
        text = item.get("content")
        if type(text) is str and text and text[0] not in _UNPLAIN:
            return ChatMessage(role, text)
    if has_role := "role" in item:
        finish = item.get("finish_reason")
    else:
        item, finish = _unwrapped(item)
        has_role = "role" in item
    named = item.get("role") or item.get("type")
    if type(named) is str:
        role = _ROLES.get(named) or _ROLES.get(named.lower().removeprefix("messagerole.")) or role
    said = ChatMessage(role)
    if (content := item.get("parts")) is None and (content := item.get("content")) is None:
        content = first(item, "contents", "blocks")
    if not has_role and (content is None or (type(named) is str and named not in _ROLES and named != "message")):
        # The Responses API lists calls and results beside messages, and Gemini takes bare parts.
        _add_part(said, item)
        if said.requests:
            said.role = "assistant"
        elif said.text is None and not said.results and not said.media and (named or "object" in item):
            said.role = "reasoning"
    elif role == "tool" and not _holds_results(content):
        call_id = as_label(first(item, "tool_call_id", "id"))
        said.results.append(ToolResult(call_id, result_text(content), item.get("status") == "error"))
    else:
        _add_content(said, content)
        if not _EXTRAS.isdisjoint(item):
            _add_extras(said, item)
    if said.more:
        # A model's text comes in pieces of one sentence, around citations; a user's parts are separate.
        said.text = ("" if said.role == "assistant" else "\n").join([said.text or "", *said.more])
    if said.results and not said.text and said.role == "user":
        said.role = "tool"
    if finish is not None:
        said.finish_reason = as_label(finish)
    return said


def _unwrapped(item: Attributes) -> tuple[Attributes, Any]:
    """The message within a choice, a candidate, a generation or one of LangChain's envelopes."""
    finish = None
    for _ in range(_MAX_WRAPPING):
        finish = finish or first(item, *_FINISH_KEYS)
        if not finish and (info := first(item, "generation_info", "generationInfo", "response_metadata")):
            finish = first(as_dict(info), *_FINISH_KEYS)
        inner: Any = first(item, "message", "delta", "kwargs", "data", "content")
        if "role" in item or not isinstance(inner, dict) or ("parts" not in inner and inner is item.get("content")):
            break
        if "lc" in item and type(path := item.get("id")) is list and path:
            inner = {"type": path[-1]} | inner
        item = inner
    return item, finish


def _add_extras(said: ChatMessage, item: Attributes) -> None:
    extra = item.get("additional_kwargs")
    for holder in (item, extra) if type(extra) is dict else (item,):
        if not said.text and type(refusal := holder.get("refusal")) is str and refusal:
            said.text = refusal
        # Anthropic's calls are in LangChain's messages twice: as content, and here.
        if not said.requests and (calls := holder.get("tool_calls") or holder.get("function_call")):
            said.requests = requests(calls)
    if type(audio := item.get("audio")) is dict:
        said.media = True
        _add_text(said, audio.get("transcript"))


def _add_content(said: ChatMessage, content: Any) -> None:
    if type(content) is list:
        for part in content:
            if type(part) is dict:
                _add_part(said, part)
            else:
                _add_text(said, part)
    elif type(content) is dict:
        if content.keys() & {"type", "text"}:
            _add_part(said, content)
        if said.text is None and not said.requests and not said.results:
            said.text, said.media = as_text(content), False
    else:
        _add_text(said, content)


def _add_text(said: ChatMessage, text: Any) -> None:
    if type(text) is not str:
        return
    opening = text[:3]
    if opening in ('[{"', "[{'") and _is_parts(parts := structure(text)):
        _add_content(said, parts)
    elif is_hidden(text) or (opening[:1] == "<" and said.role == "assistant" and is_handle(text)):
        said.hidden = True
    elif opening == '{"r' and (block := _REASONING.match(text)):
        said.text = text[block.end() :]
    elif not said.text:
        said.text = text
    elif text:
        said.more.append(text)


def _is_parts(value: Any) -> bool:
    """Whether a text is content parts that a library wrote as JSON, and not an answer that is JSON."""
    return type(value) is list and all(
        type(part) is dict
        and (
            (part.get("type") == "text" and "text" in part and part.keys() <= _TEXT_KEYS)
            or part.get("type") in _SURE_PARTS
            or (part.get("type") in ("image", "document") and "source" in part)
            or "toolUse" in part
            or "toolResult" in part
        )
        for part in value
    )


def _add_part(said: ChatMessage, part: Attributes) -> None:
    kind = part.get("type") or part.get("block_type")
    if type(kind) is not str:
        _add_untyped_part(said, part)
    elif kind in _TEXTS:
        _add_text(said, part.get("content") or first(part, "text", "refusal", "content"))
    elif kind in _CALLS:
        said.requests += requests(part)
    elif kind in _RESULTS:
        said.results.append(_result(part))
    elif kind.removeprefix("input_").startswith(("image", "blob", "uri", "file", "audio", "video", "doc", "binary")):
        said.media = True


def _add_untyped_part(said: ChatMessage, part: Attributes) -> None:
    """Gemini, Bedrock, Genkit and Haystack tell a part's kind by which key is set."""
    if (text := part.get("text")) is not None:
        if not part.get("thought"):
            _add_text(said, text)
    elif call := first(part, "toolUse", "toolRequest", "functionCall", "function_call", "tool_calls", "tool_call"):
        said.requests += requests(call)
    elif type(result := first(part, *_RESULT_KEYS)) is dict:
        said.results.append(_result(result))
    elif first(part, "image", "document", "video", "inlineData", "inline_data", "fileData", "file_data", "media"):
        said.media = True


def requests(value: Any) -> list[ToolRequest]:
    found = []
    for call in as_list(value):
        if type(call) is dict:
            inner = first(call, "function", "custom", "server_tool_call")
            body = call | inner if type(inner) is dict else call
            if name := as_label(first(body, "name", "toolName", "tool_name")):
                call_id = as_label(first(call, "call_id", "toolCallId", "toolUseId", "tool_call_id", "id", "ref"))
                hosted = call.get("type") in ("server_tool_call", "server_tool_use") or "providerExecuted" in call
                found.append(
                    ToolRequest(
                        call_id,
                        name,
                        first(body, "arguments", "args", "input", "tool_kwargs", "input_parameters"),
                        hosted,
                    )
                )
    return found


def _holds_results(content: Any) -> bool:
    if type(content) is not list or not content or type(part := content[0]) is not dict:
        return False
    kind = part.get("type")
    return kind in _RESULTS if type(kind) is str else bool(first(part, *_RESULT_KEYS))


def _result(part: Attributes) -> ToolResult:
    call_id = as_label(first(part, "call_id", "toolCallId", "toolUseId", "tool_use_id", "tool_call_id", "id", "ref"))
    call_id = call_id or as_label(as_dict(part.get("origin")).get("id"))
    value = first(part, "response", "result", "output", "content")
    error = first(part, "is_error", "error") is True or part.get("status") == "error"
    if type(value) is dict and value.keys() == {"type", "value"}:
        error, value = error or value["type"] in ("error-text", "error-json"), value["value"]
    return ToolResult(call_id, result_text(value), error)


def result_text(value: Any) -> str | None:
    if type(value) is list and value and all(type(part) is dict and _is_text_part(part) for part in value):
        value = "\n".join(as_text(first(part, "text", "content", "json")) or "" for part in value)
    text = as_text(value)
    return None if text is None or is_hidden(text) else text


def _is_text_part(part: Attributes) -> bool:
    return part.get("type") in ("text", "input_text") or part.keys() == {"text"} or part.keys() == {"json"}


def text_of(found: list[ChatMessage]) -> str | None:
    texts = [said.text for said in found if said.text]
    return "\n".join(texts) if texts else None
