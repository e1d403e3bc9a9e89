"""The tool calls of a turn, from what the model asked for, the tools' own spans and the results sent back."""

from collections import deque
from itertools import pairwise
from typing import Generic, TypeVar

from sidecar.model.interaction import ToolCall
from sidecar.read.dialects.functions import arguments, tool_result
from sidecar.read.steps import TOOL, Call, ChatMessage, Step, ToolRequest, ToolResult
from sidecar.read.turns import Called
from sidecar.read.values import as_label, is_cut, parsed, storable

T = TypeVar("T")


def tool_calls(calls: list[Called], steps: list[Step]) -> tuple[ToolCall, ...]:
    """`calls` end with the answering one."""
    last = calls[-1][1]
    replayed = last.inputs[last.asked_at + 1 :]
    spans = [] if calls[-1][0].nested else [step for step in steps if step.kind is TOOL and not step.nested]
    found = []
    rest = spans
    if replayed or len(calls) > 1 or last.requests:
        ran = _Pool([(span.call_id, _name(span), span) for span in spans])
        found = _requested(calls, replayed, ran)
        rest = [span for span in ran.rest() if span.call_id is None or span.call_id not in ran.taken_ids]
    twins = {later for earlier, later in pairwise(spans) if _is_twin(earlier, later)} if rest and spans[1:] else ()
    for span in rest:
        if span not in twins:
            found.append(_tool_call(ToolRequest(span.call_id, _name(span), None), span, None))
    return tuple(found)


def _requested(calls: list[Called], replayed: list[ChatMessage], ran: "_Pool[Step]") -> list[ToolCall]:
    last = calls[-1][1]
    asked = [request for _, call in calls[:-1] for request in call.requests]
    # The earlier steps of a turn may be in other traces, but the last call was told of them all.
    told = [request for said in replayed for request in said.requests]
    requests = (told if len(told) > len(asked) else asked) + last.requests
    told_of = [last] if last.asked_at >= 0 or told else [call for _, call in calls]
    results = _Pool([(result.id, "", result) for call in told_of for result in _results(call)])
    return [_tool_call(one, ran.take(one.id, one.name), results.take(one.id, "")) for one in requests]


def _is_twin(earlier: Step, later: Step) -> bool:
    """Whether two instrumentors recorded one run of a tool, side by side."""
    is_inside = earlier.start < later.start and later.end <= earlier.end and earlier.parent is not later.parent
    return is_inside and _name(earlier) == _name(later) and arguments(earlier.input) == arguments(later.input)


def _results(call: Call) -> list[ToolResult]:
    return [result for said in call.inputs[call.asked_at + 1 :] + call.outputs for result in said.results]


def _name(span: Step) -> str:
    return span.name or as_label(span.span.name.removeprefix("execute_tool ")) or "tool"


def _tool_call(request: ToolRequest, span: Step | None, result: ToolResult | None) -> ToolCall:
    given = parsed(request.arguments) if request.arguments != "" else {}
    error = result is not None and result.error
    text = None if result is None else result.text
    if span is not None:
        if given is None or (is_cut(given) and span.input != request.arguments):
            given = arguments(span.input) or given
        own = tool_result(span.output)
        error = error or own.error or span.error is not None
        text = text if text is not None else own.text if own.text is not None else span.error
    return ToolCall(request.name, storable(given), storable(text), error)


class _Pool(Generic[T]):
    """Things to be paired off, each once: by id where both sides have one, and otherwise by name, in order."""

    def __init__(self, items: list[tuple[str | None, str, T]]) -> None:
        self.taken_ids: set[str | None] = set()
        self._left = dict(enumerate(items))
        self._queues: dict[tuple[str, str | None], deque[int]] = {}
        for at, (call_id, name, _) in enumerate(items):
            for key in (("id", call_id) if call_id else ("no id", name), ("name", name)):
                self._queues.setdefault(key, deque()).append(at)

    def take(self, call_id: str | None, name: str) -> T | None:
        for key in (("id", call_id), ("no id", name)) if call_id else (("name", name),):
            queue = self._queues.get(key)
            while queue:
                if item := self._left.pop(queue.popleft(), None):
                    self.taken_ids.add(item[0])
                    return item[2]
        return None

    def rest(self) -> list[T]:
        return [item for _, _, item in self._left.values()]
