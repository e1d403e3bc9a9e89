"""Which model calls belong to one user turn."""

import re
from bisect import bisect_right

from msgspec import Struct

from sidecar.read import jobs
from sidecar.read.dialects.functions import questions, returned_text
from sidecar.read.dialects.words import OBSERVATION
from sidecar.read.jobs import form, role
from sidecar.read.steps import OTHER, RUN, TOOL, Call, Step
from sidecar.read.values import occurs

Called = tuple[Step, Call]

_TEMPLATE = re.compile(r'[\n:"\uff1a]')  # what sets pasted text apart from instructions
_MAX_OPENING = 4  # calls
_QUESTION_MARKS = ("?", "\uff1f")


class Turn(Struct):
    calls: list[Called]
    wrapper: Step | None  # the outermost run or chain that is known to serve this turn alone
    roles: dict[str, Call] = {}
    steps: list[Step] = []
    is_last: bool = True  # of its request
    is_only: bool = True
    has_inner_calls: bool = False

    @property
    def opening(self) -> Call:
        """The first call that had the user's message by itself. One before it may have had it in a template."""
        call = self.calls[0][1]
        for _, later in self.calls[1:_MAX_OPENING]:
            if later.prompt and (not call.prompt or (later.prompt != call.prompt and _is_within(later, call))):
                call = later
        return call


def _is_within(later: Call, call: Call) -> bool:
    # A query that the first call took from the question is not the question.
    is_templated = _TEMPLATE.search(call.prompt or "") and not jobs.holds(call.answer or "", later.prompt)
    return bool(is_templated) and occurs(later.prompt or "", call.prompt or "")


def split(steps: list[Step], calls: list[Called]) -> list[Turn]:
    main = calls if len(calls) == 1 else [called for called in calls if not called[0].nested] or calls
    if len(main) == 1:
        return [Turn(main, _wrapper(*main[0]), steps=steps, has_inner_calls=len(calls) > 1)]
    by_request: dict[Step | None, list[Turn]] = {}
    for step, call in main:
        turns = by_request.setdefault(step.request, [])
        if turns and _is_within_a_missing_tool(turns[-1], step, call):
            continue
        if turns and (run := turns[-1].wrapper) and _is_a_session(run, turns[-1], call):
            run.kind, turns[-1].wrapper = OTHER, None
        if _gathers(turns, step, call):
            turns[:] = [Turn([called for turn in turns for called in turn.calls], turns[0].wrapper)]
        elif not turns or _starts_a_turn(turns[-1], step, call):
            if turns:
                turns[-1].is_last = turns[-1].is_only = False
            turns.append(Turn([], _wrapper(step, call), is_only=not turns))
        turns[-1].calls.append((step, call))
        turns[-1].roles[role(call)] = call
    _share_out(steps, by_request)
    return [turn for turns in by_request.values() for turn in turns]


def asked_of(wrapper: Step) -> tuple[list[str], list[str]]:
    if wrapper.questions is None:
        wrapper.questions = questions(wrapper.input)
    return wrapper.questions


def returned_by(wrapper: Step) -> tuple[str | None, bool]:
    if wrapper.returned is None:
        wrapper.returned = returned_text(wrapper.output)
    return wrapper.returned


def _wrapper(step: Step, call: Call) -> Step | None:
    for wrapper in step.wrappers:
        if is_asked(wrapper, call):
            return wrapper
    return None


def is_asked(wrapper: Step, call: Call) -> bool:
    """Whether a run or a function was given the question that this call works on."""
    if wrapper.kind is RUN or wrapper.input is None:
        return wrapper.kind is RUN
    named, others = asked_of(wrapper)
    return any(text in call.prompt for text in named + others) if call.prompt is not None else bool(named)


def wrapper_of_answer(turn: Turn, step: Step, call: Call) -> Step | None:
    is_inside = turn.wrapper in step.wrappers or step is turn.calls[0][0]
    return turn.wrapper if is_inside else _wrapper(step, call)


def _is_within_a_missing_tool(turn: Turn, step: Step, call: Call) -> bool:
    """A sub-agent's calls come before the span of the tool that runs it, and so hang from nothing."""
    before, earlier = turn.calls[-1]
    is_adrift = step.top_id != before.top_id and step.request is None
    return earlier.open and is_adrift and role(call) != role(earlier) and not jobs.has_results(call, earlier)


def _is_a_session(run: Step, turn: Turn, call: Call) -> bool:
    """Whether a run that does not say what it was asked is seen to take a second question."""
    if run.kind is not RUN or run.input is not None or not (call.prompt or "").endswith(_QUESTION_MARKS):
        return False
    earlier = turn.calls[-1][1]
    return not earlier.open and _are_typed(call, earlier) and not _builds_on(call, turn)


def _starts_a_turn(turn: Turn, step: Step, call: Call) -> bool:
    before, earlier = turn.calls[-1]
    if turn.wrapper is not None and turn.wrapper in step.wrappers:
        return False
    if call.prompt is None or earlier.prompt is None:
        # With no text to go by, a request is one turn, and elsewhere each finished reply ends one.
        return not earlier.open and before.error is None and step.request is None
    if _is_the_apps(call.prompt, turn, step, call):
        return False
    if _is_a_helper(turn, step, call):
        return False
    alike = turn.roles.get(role(call))
    if _follows_an_answer(call, turn):
        is_new = step.request is None or (call.prompt.endswith(_QUESTION_MARKS) and call.prompt != earlier.prompt)
        is_one_model = call.any_model == earlier.any_model
        return alike is not None or (is_new and is_one_model and not jobs.states_a_side_job(call.system))
    if alike is not None and alike.prompt is not None:
        if call.prompt == alike.prompt:
            # A retry or the next step, unless it is another run of the whole chain.
            is_again = call.system == alike.system and len(call.inputs) <= len(alike.inputs)
            return is_again and bool(turn.wrapper and step.wrappers) and not earlier.open and before.error is None
        if call.system or jobs.is_from_one_template(call.prompt, alike.prompt):
            return not (alike.open and jobs.has_results(call, alike)) and not _is_a_loop(turn, step, call, alike)
    return not earlier.open and (step.request is None or _are_typed(call, earlier)) and not _builds_on(call, turn)


def _is_a_helper(turn: Turn, step: Step, call: Call) -> bool:
    """A model that is new to the turn works on it, if one span holds both. A user's next message goes the same way."""
    before, earlier = turn.calls[-1]
    if not (call.any_model and earlier.any_model) or step.parent is None or step.top_id != before.top_id:
        return False
    if any(call.any_model == one.any_model for _, one in turn.calls[-_MAX_OPENING:]):
        return False
    if _follows_an_answer(call, turn):
        is_asked_for = not (call.system or (call.prompt or "").endswith(_QUESTION_MARKS))
        return step.request is not None and is_asked_for and jobs.is_smaller(call, earlier)
    is_templated = any(_TEMPLATE.search(one.prompt or "") for one in (call, earlier))
    if call.system != earlier.system:
        return role(call) not in turn.roles
    return is_templated and not call.system and not jobs.is_from_one_template(call.prompt or "", earlier.prompt or "")


def _is_the_apps(prompt: str, turn: Turn, step: Step, call: Call) -> bool:
    """Whether a user message is no person's: another agent's words, a tool's result, or an order for a side job."""
    earlier = turn.calls[-1][1]
    if (role(call) != role(earlier) and jobs.is_relayed(call, earlier)) or prompt.startswith(OBSERVATION):
        return True
    if _follows_an_answer(call, turn):
        if not jobs.follows(call, earlier) and jobs.passes_on_remarks(call, earlier):
            return True
        return jobs.states_a_side_job(prompt) or (not prompt.endswith(_QUESTION_MARKS) and form(call) == "questions")
    plan = turn.calls[0][1]
    return step.request is not None and role(call) != role(plan) and jobs.holds(plan.answer or "", prompt)


def _is_a_loop(turn: Turn, step: Step, call: Call, alike: Call) -> bool:
    """Whether an agent is called again within a request to go on with the same question."""
    earlier = turn.calls[-1][1]
    if step.request is None or alike is earlier:
        return step.request is not None and jobs.states_a_side_job(call.system or call.prompt)
    # The next turn may open with a call that rewrites its question, or that has the chat so far in its prompt.
    if jobs.is_a_question(call) or jobs.is_a_question(earlier) or jobs.was_shown_a_transcript(call, alike.answer):
        return False
    return jobs.was_given(call, earlier.answer) or jobs.holds(call.prompt or "", turn.opening.prompt)


def _gathers(turns: list[Turn], step: Step, call: Call) -> bool:
    """Whether a call of a new kind puts together what the last two turns wrote, which were then only its parts."""
    if len(turns) < 2 or step.request is None or role(call) in turns[-1].roles:
        return False
    pasted = f"{call.system}\n{call.prompt}"
    parts = [turn.calls[-1][1].answer for turn in turns[-2:]]
    is_handed = all(jobs.holds(pasted, part) and not jobs.was_shown_a_transcript(call, part) for part in parts)
    return is_handed and not jobs.states_a_side_job(call.system or call.prompt)


def _are_typed(call: Call, earlier: Call) -> bool:
    """Whether one model, under the same instructions, got two messages that show no sign of a template."""
    is_alike = call.system == earlier.system and call.request_model == earlier.request_model
    return is_alike and all(one.prompt and not _TEMPLATE.search(one.prompt) for one in (call, earlier))


def _builds_on(call: Call, turn: Turn) -> bool:
    """Whether it was handed the turn's question or its latest reply, other than as the chat so far."""
    opening, latest = turn.calls[0][1].prompt or "", turn.calls[-1][1].answer
    is_handed = jobs.was_given(call, opening) or jobs.was_given(call, latest) or occurs(call.prompt or "", opening)
    return is_handed and not _follows_an_answer(call, turn)


def _follows_an_answer(call: Call, turn: Turn) -> bool:
    return any(jobs.follows(call, earlier) for _, earlier in turn.calls[-3:])


def _share_out(steps: list[Step], by_request: dict[Step | None, list[Turn]]) -> None:
    ends = {request: [turn.calls[-1][0].end for turn in turns] for request, turns in by_request.items()}
    for step in steps:
        if turns := by_request.get(step.request):
            at = bisect_right(ends[step.request], (step.start + step.end) // 2)
            # What comes after a turn's last call prepares the next turn, unless that call asked for it.
            if at == len(turns) or (at and step.kind is TOOL and turns[at - 1].calls[-1][1].open):
                at -= 1
            turns[at].steps.append(step)
