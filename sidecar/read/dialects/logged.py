"""Providers' whole requests and replies, where a file or an app has one in place of the question or the answer."""

from typing import Any

from sidecar.read.dialects.messages import messages, text_of
from sidecar.read.dialects.payloads import read_parameters, read_response
from sidecar.read.steps import Call
from sidecar.read.values import first, structure


def _body(value: Any) -> Any:
    """Out of the envelope of OpenAI's batches or of Bedrock's logs."""
    match value := structure(value):
        case {"status_code": _, "body": dict(body)} | {"inputBodyJson": dict(body)} | {"outputBodyJson": dict(body)}:
            return body
    return value


def _is_chat(turns: Any) -> bool:
    """Calls and their results may stand among the messages, with a type and no role."""
    if type(turns) is not list or not all(type(turn) is dict and turn.keys() & {"role", "type"} for turn in turns):
        return False
    return any("role" in turn or turn["type"] == "human" for turn in turns)


def whole_request(value: Any) -> tuple[list[Any], Call] | None:
    """The messages as they are written, and what else the request says. A list of messages will do."""
    body, call = _body(value), Call()
    turns = first(body, "messages", "contents", "input") if type(body) is dict else body
    if type(body) is dict and type(turns) is str and "model" in body:
        turns = [{"role": "user", "content": turns}]
    if not _is_chat(turns):
        return None
    if type(body) is dict:
        read_parameters(call, body)
    return turns, call


def failure(value: Any) -> str | None:
    """What a provider's error reply says."""
    match body := _body(value):
        case {"error": {"message": str(said), **more}} if more and body.keys() <= {"error", "type", "request_id"}:
            return said or "error"
    return None


def whole_reply(value: Any) -> Call | None:
    """An answer that is merely JSON is not one."""
    match body := _body(value):
        case {"promptFeedback": {"blockReason": str()}}:
            return Call(answer="", finish="content_filter")
        case [dict(), *_, {"role": "assistant"}] if _is_chat(body):  # every step of an agent
            said = messages(body, "assistant")
            return Call(outputs=said, answer=None if said[-1].requests else said[-1].text or "")
        case (
            {"choices": [{"message": dict()}, *_]}
            | {"candidates": [{"content": {"parts": _}}, *_]}
            | {"object": "response", "output": list()}
            | {"output": {"message": {"role": "assistant"}}, "stopReason": _}
            | {"message": {"role": "assistant", "content": _}}
            | {"role": "assistant", "content": _}
            | [{"role": "assistant", "content": _}]
            | [{"type": "text", "text": str()} | {"type": "thinking", "thinking": _}, *_]
            | [{"type": "reasoning", "summary": _}, *_]
        ):
            read_response(call := Call(), body)
            call.settle(dropped=False)
            # A turn that only calls tools is not an empty answer.
            call.answer = text_of([said for said in call.outputs if said.role == "assistant"])
            call.answer = call.answer or (None if call.requests else "")
            return call
    return None
