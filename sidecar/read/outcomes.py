"""What a model call really replied, where its own span leaves that out or records it as a request for a tool."""

from sidecar.read.dialects.genai import OUTPUT_TOOL
from sidecar.read.dialects.messages import requests
from sidecar.read.steps import CHAIN, MODEL, OTHER, RUN, TOOL, Call, Step
from sidecar.read.turns import Called, is_asked, returned_by
from sidecar.read.values import as_dict, first, parsed, structure

_MAX_CLIMB = 4  # spans


def complete(steps: list[Step], calls: list[Called]) -> None:
    if len(calls) == 1 and calls[0][1].answer and not calls[0][1].requests:
        return
    if silent := [called for called in calls if _is_silent(*called)]:
        _borrow(steps, calls, silent)
    if asking := [(step, call) for step, call in calls if len(call.requests) == 1 and call.open]:
        _deliver(steps, calls, asking)


def _is_silent(step: Step, call: Call) -> bool:
    """A reply that was hidden or cut must stay missing."""
    return not (call.outputs or call.answer or call.requests or call.output_cut or step.error or step.span.dropped)


def _borrow(steps: list[Step], calls: list[Called], silent: list[Called]) -> None:
    """The reply may stand on the span around the call, if no other call there can have written it, or just below."""
    holders = {step: _holder(step) for step, _ in calls if step.error is None}
    within: dict[Step | None, list[Call]] = {}
    for step, call in calls:
        if step in holders:
            within.setdefault(holders[step], []).append(call)
    below: dict[Step | None, list[Step]] = {}
    for step in steps:
        if step.kind is OTHER and step.output is not None and step.input is None:
            below.setdefault(step.parent, []).append(step)
    for step, call in silent:
        holder = holders[step]
        if holder is not None and within[holder][-1] is call and is_asked(holder, call):
            *earlier, _ = within[holder]
            if call.open and not earlier:
                call.requests = requests(first(as_dict(holder.output), "toolCalls", "tool_calls"))
            elif not call.open and all(one.open for one in earlier):
                call.answer = returned_by(holder)[0] or call.answer
        if not call.answer and not call.open and len(below.get(step, ())) == 1:
            call.answer = returned_by(below[step][0])[0] or call.answer


def _holder(step: Step) -> Step | None:
    """The nearest function or run above it that says what it returned."""
    above = step.parent
    for _ in range(_MAX_CLIMB):
        if above is None or above.kind not in (CHAIN, RUN, MODEL, OTHER):
            break
        if above.kind in (CHAIN, RUN) and above.output is not None:
            return above
        above = above.parent
    return None


def _deliver(steps: list[Step], calls: list[Called], asking: list[Called]) -> None:
    """A structured reply is often asked for as the arguments of a tool that nothing runs."""
    ran = {step.name for step in steps if step.kind is TOOL}
    answered: set[str | None] | None = None
    for step, call in asking:
        request = call.requests[0]
        if request.arguments is None:
            continue
        if request.name.startswith(OUTPUT_TOOL):
            call.deliver()
        elif len(calls) > 1 and request.name not in ran:
            if answered is None:
                answered = {result.id for _, one in calls for said in one.inputs for result in said.results}
            is_passed = call.forced and step is not calls[-1][0]
            if request.id not in answered and (is_passed or _is_returned(step, request.arguments)):
                call.deliver()


def _is_returned(step: Step, arguments: object) -> bool:
    given = parsed(arguments)
    return bool(given) and any(structure(wrapper.output) == given for wrapper in step.wrappers[-2:])
