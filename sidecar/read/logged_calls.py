"""Log cells that hold a model API's whole request or reply. An answer that is merely JSON is left as it is."""

from typing import Any

from sidecar.model.interaction import ToolCall
from sidecar.read.dialects.messages import ToolResult, messages, text_of
from sidecar.read.dialects.payloads import read_response
from sidecar.read.steps import Call
from sidecar.read.values import structure


def turns_of(question: Any) -> list[dict[str, Any]] | None:
    """The chat messages in an input cell, if that is what it holds."""
    value = structure(question)
    turns = value.get("messages") if isinstance(value, dict) else value
    is_chat = turns and isinstance(turns, list) and all(isinstance(turn, dict) and "role" in turn for turn in turns)
    return turns if is_chat else None


def reply_of(answer: Any) -> tuple[str | None, str | None] | None:
    """The text and the finish reason in an output cell, if it holds a provider's reply."""
    match body := structure(answer):
        case (
            {"choices": [{"message": dict()}, *_]}
            | {"candidates": [{"content": {"parts": _}}, *_]}
            | {"object": "response", "output": list()}
            | {"role": "assistant", "content": _}
            | [{"role": "assistant", "content": _}]
            | [{"type": "text", "text": str()} | {"type": "thinking", "thinking": _}, *_]
            | [{"type": "reasoning", "summary": _}, *_]
        ):
            read_response(call := Call(), body)
            said = [each for each in call.outputs if each.role == "assistant"]
            finish = call.finish or next((each.finish_reason for each in said if each.finish_reason), None)
            # A turn that only calls tools is not an empty answer.
            return text_of(said) or (None if any(each.requests for each in said) else ""), finish
    return None


def calls_of(turns: list[Any]) -> tuple[ToolCall, ...]:
    """The tool calls that a transcript makes after its last user turn."""
    said = messages(turns, "user")
    said = said[max((at for at, each in enumerate(said) if each.role == "user"), default=0) :]
    results = {result.id: result for each in said for result in each.results if result.id}
    calls = []
    for request in (request for each in said for request in each.requests):
        result = results.get(request.id or "", ToolResult(None, None))
        calls.append(ToolCall(request.name, structure(request.arguments), result.text, result.error))
    return tuple(calls)
