"""Chat messages in a file, which hold the earlier turns and may end with the question and its answer."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from sidecar.model.interaction import ToolCall
from sidecar.read.dialects.messages import message, messages
from sidecar.read.steps import ChatMessage, ToolResult, history_of
from sidecar.read.values import occurs, storable, structure


def split_transcript(turns: Sequence[Any], question: str | None, answer: str | None) -> dict[str, Any]:
    """Fields of an Interaction. `question` and `answer` are those that the row gives apart from the messages."""
    said = [each for turn in turns for each in _read(turn)]
    system = "\n".join(each.text for each in said if each.role == "system" and each.text)
    fields: dict[str, Any] = {"system_prompt": system, "tool_calls": ()}
    asked = max((at for at, each in enumerate(said) if each.role == "user"), default=None)
    reply = said[-1].text if said and said[-1].role == "assistant" and not said[-1].requests else None
    prompt = None if asked is None else said[asked].text or ""
    if not question:
        is_this_turn = asked is not None or (reply is not None and answer in (None, "", reply))
    elif prompt == question:
        is_this_turn = reply is None or answer in (None, reply)  # or else the user has asked the same again
    else:
        is_this_turn = prompt is not None and occurs(question, prompt) and reply in (None, answer)
    if is_this_turn:
        start = len(said) - 1 if asked is None else asked
        fields |= {"input": prompt, "output": reply, "tool_calls": calls_of(said[start:])}
        fields["prompt"] = prompt if question and prompt != question else None
        said = said[:start]
    return fields | {"history": tuple(history_of(said))}


def _read(turn: Any) -> list[ChatMessage]:
    if isinstance(turn, dict) and isinstance(role := turn.get("role"), str):
        return [message(turn, role.lower() or "user")]  # a role that we do not know is kept, and not guessed at
    return messages(turn, "user")


def calls_of(said: Sequence[ChatMessage]) -> tuple[ToolCall, ...]:
    """Results that name no call are taken in order."""
    results = [result for each in said for result in each.results]
    by_id, in_order = {one.id: one for one in results if one.id}, deque(one for one in results if not one.id)
    calls = []
    for request in (request for each in said for request in each.requests):
        result = by_id.get(request.id or "") or (in_order.popleft() if in_order else ToolResult(None, None))
        calls.append(ToolCall(request.name, storable(structure(request.arguments)), result.text, result.error))
    return tuple(calls)
