"""Which model calls belong to one user turn, and which of them gave the answer."""

import re
from bisect import bisect_right

from msgspec import Struct

from sidecar.read.dialects.functions import questions, returned_text
from sidecar.read.steps import OTHER, RETRIEVAL, RUN, TOOL, Call, Step
from sidecar.read.values import occurs

Called = tuple[Step, Call]

_OPENING = 48  # prompts that begin alike come from one template, whatever was pasted in further down
_QUOTE = 80  # this much of a text is enough to tell that it was quoted
_LABEL_LENGTH = 80  # a title, a category or a verdict is shorter than this
_TEMPLATE = re.compile(r'[\n:"\uff1a]')  # what sets pasted text apart from instructions
_SPEAKER = re.compile(r"\b(assistant|ai|bot)\W{1,16}(content\W{1,8})?$", re.IGNORECASE)


class Turn(Struct):
    calls: list[Called]
    wrapper: Step | None  # the outermost run or chain that is known to serve this turn alone
    roles: dict[str, Call] = {}
    steps: list[Step] = []
    is_last: bool = True  # of its request
    is_only: bool = True


def split(steps: list[Step], calls: list[Called]) -> list[Turn]:
    main = calls if len(calls) == 1 else [called for called in calls if not called[0].nested] or calls
    if len(main) == 1:
        return [Turn(main, _wrapper(*main[0]), steps=steps)]
    by_request: dict[Step | None, list[Turn]] = {}
    for step, call in main:
        turns = by_request.setdefault(step.request, [])
        if turns and _is_within_a_missing_tool(turns[-1], step, call):
            continue
        if turns and (run := turns[-1].wrapper) and _is_a_session(run, turns[-1], call):
            run.kind, turns[-1].wrapper = OTHER, None
        if not turns or _starts_a_turn(turns[-1], step, call):
            if turns:
                turns[-1].is_last = turns[-1].is_only = False
            turns.append(Turn([], _wrapper(step, call), is_only=not turns))
        turns[-1].calls.append((step, call))
        turns[-1].roles[_role(call)] = call
    _share_out(steps, by_request)
    return [turn for turns in by_request.values() for turn in turns]


def _role(call: Call) -> str:
    return (call.system or "")[:_OPENING]


def asked_of(wrapper: Step) -> tuple[list[str], list[str]]:
    if wrapper.questions is None:
        wrapper.questions = questions(wrapper.input)
    return wrapper.questions


def _wrapper(step: Step, call: Call) -> Step | None:
    for wrapper in step.wrappers:
        if wrapper.kind is RUN:
            return wrapper
        if wrapper.input is not None:
            named, others = asked_of(wrapper)
            if any(text in call.prompt for text in named + others) if call.prompt is not None else named:
                return wrapper
    return None


def wrapper_of_answer(turn: Turn, step: Step, call: Call) -> Step | None:
    is_inside = turn.wrapper in step.wrappers or step is turn.calls[0][0]
    return turn.wrapper if is_inside else _wrapper(step, call)


def _is_within_a_missing_tool(turn: Turn, step: Step, call: Call) -> bool:
    """A sub-agent's calls come before the span of the tool that runs it, and so hang from nothing."""
    before, earlier = turn.calls[-1]
    is_adrift = step.top_id != before.top_id and step.request is None
    return earlier.open and is_adrift and _role(call) != _role(earlier) and not _has_results(call, earlier)


def _has_results(call: Call, earlier: Call) -> bool:
    asked = {request.id for request in earlier.requests}
    return any(result.id in asked for said in call.inputs for result in said.results)


def _is_a_session(run: Step, turn: Turn, call: Call) -> bool:
    """Whether a run that does not say what it was asked is seen to take a second question."""
    if run.kind is not RUN or run.input is not None or not (call.prompt or "").endswith(("?", "\uff1f")):
        return False
    earlier = turn.calls[-1][1]
    return not earlier.open and _are_typed(call, earlier) and not _builds_on(call, turn)


def _starts_a_turn(turn: Turn, step: Step, call: Call) -> bool:
    before, earlier = turn.calls[-1]
    if turn.wrapper is not None and turn.wrapper in step.wrappers:
        return False
    if call.prompt is None or earlier.prompt is None:
        if earlier.open or before.error is not None:
            return False
        # With no text to go by, a request is one turn, and elsewhere each finished reply ends one.
        return step.request is None
    alike = turn.roles.get(_role(call))
    if _follows_an_answer(call, turn):
        return alike is not None or (call.request_model or call.model) == (earlier.request_model or earlier.model)
    if alike is not None and alike.prompt is not None:
        if call.prompt == alike.prompt:
            # A retry or the next step, unless it is another run of the whole chain.
            return turn.wrapper is not None and not earlier.open and before.error is None and bool(step.wrappers)
        if alike.open and _has_results(call, alike):
            return False
        if call.system or call.prompt[:_OPENING] == alike.prompt[:_OPENING]:
            return True
    return not earlier.open and (step.request is None or _are_typed(call, earlier)) and not _builds_on(call, turn)


def _are_typed(call: Call, earlier: Call) -> bool:
    """Whether one model, under the same instructions, got two messages that show no sign of a template."""
    is_alike = call.system == earlier.system and call.request_model == earlier.request_model
    return is_alike and all(one.prompt and not _TEMPLATE.search(one.prompt) for one in (call, earlier))


def _builds_on(call: Call, turn: Turn) -> bool:
    """Whether it was handed the turn's question or its latest reply, other than as the chat so far."""
    opening, prompt = turn.calls[0][1].prompt or "", call.prompt or ""
    if _follows_an_answer(call, turn):
        return False
    return _quotes(call, opening) or _quotes(call, turn.calls[-1][1].answer) or occurs(prompt, opening)


def _follows_an_answer(call: Call, turn: Turn) -> bool:
    """Whether the user's message comes straight after an answer that was given in this turn."""
    if call.asked_at < 1 or (said := call.inputs[call.asked_at - 1]).role != "assistant" or not said.text:
        return False
    text = said.text.strip()
    return any(
        earlier.answer and not earlier.open and earlier.answer.strip() == text and earlier.asked_at != call.asked_at
        for _, earlier in turn.calls[-3:]
    )


def _quotes(call: Call, text: str | None) -> bool:
    if not text or not (text := text.strip()[:_QUOTE]):
        return False
    return occurs(text, call.system or "") or any(said.text and occurs(text, said.text) for said in call.inputs)


def _share_out(steps: list[Step], by_request: dict[Step | None, list[Turn]]) -> None:
    ends = {request: [turn.calls[-1][0].end for turn in turns] for request, turns in by_request.items()}
    for step in steps:
        if turns := by_request.get(step.request):
            at = bisect_right(ends[step.request], (step.start + step.end) // 2)
            # What comes after a turn's last call prepares the next turn, unless that call asked for it.
            if at == len(turns) or (at and step.kind is TOOL and turns[at - 1].calls[-1][1].open):
                at -= 1
            turns[at].steps.append(step)


def answering(turn: Turn) -> int:
    """The place among the turn's calls of the one that answered the user, or that should have."""
    calls = turn.calls
    if len(calls) == 1:
        return 0
    # A chain that ended before the last call may be only the one that rewrote the question.
    if turn.wrapper in calls[-1][0].wrappers and turn.wrapper and (returned := returned_text(turn.wrapper.output)[0]):
        returned = returned.strip()
        for at in reversed(range(len(calls))):
            if (calls[at][1].answer or "").strip() == returned:
                return at
    retrieved = max((step.start for step in turn.steps if step.kind is RETRIEVAL), default=-1)
    best = 0
    for at in range(1, len(calls)):
        step, call = calls[best]
        if call.open or step.error or step.start < retrieved < calls[at][0].start or not _is_aside(*calls[at], call):
            best = at
    return best


def _is_aside(step: Step, call: Call, answered: Call) -> bool:
    """Whether a later call is about the answer (a title, a summary, a verdict) and does not replace it."""
    if call.open or _has_results(call, answered):
        return False
    if not answered.answer or call.prompt is None:
        mine, theirs = call.output_tokens, answered.output_tokens
        other_model = (call.request_model or call.model) != (answered.request_model or answered.model)
        return other_model and mine is not None and theirs is not None and mine < min(theirs, 16)
    if call.system == answered.system and (call.system or call.prompt == answered.prompt):
        return False
    length, quote = len(call.answer or ""), answered.answer.strip()[:_QUOTE]
    if _quotes(call, quote) and quote not in (answered.prompt or ""):
        return length < len(answered.answer) or _is_in_a_transcript(call, quote)
    is_label = step.error is None and length < _LABEL_LENGTH and 2 * length < len(answered.answer)
    is_plain = (
        not answered.answer.startswith("{") and not call.tools and len(call.inputs) <= max(len(answered.inputs), 2)
    )
    return is_label and is_plain


def _is_in_a_transcript(call: Call, quote: str) -> bool:
    for said in call.inputs:
        if said.text and (at := said.text.find(quote)) >= 0:
            return said.role == "assistant" or _SPEAKER.search(said.text, max(at - 48, 0), at) is not None
    return False
