"""Which of a turn's model calls gave the answer.

`_RULES` lists the evidence, strongest first. Each rule keeps some of the calls that are left, so weak evidence can
never overrule strong. If several calls are left at the end, the choice is a guess, and says so.
"""

from collections.abc import Callable
from itertools import pairwise

from msgspec import Struct

from sidecar.model.lockstep import Phases
from sidecar.read import jobs
from sidecar.read.dialects.functions import is_transcript, texts_in
from sidecar.read.dialects.words import HAND_OFF
from sidecar.read.steps import RETRIEVAL, RUN, Call, Step
from sidecar.read.turns import Called, Turn, returned_by
from sidecar.read.values import as_text

_MAX_COMPARED = 24  # calls; the rules on content compare each with each
_SMALL_REPLY = 16  # tokens


class AnswerChoice(Struct):
    at: int  # among the turn's calls
    why: str  # a key of CHOSEN
    passed_over: dict[Step, str] = {}  # to keys of PASSED_OVER
    candidates: list[Called] = []  # of a guess


def choose(turn: Turn, picked: list[Called] | None = None) -> Phases[AnswerChoice]:
    """`picked` are the calls that the settings leave, if they say anything on this turn."""
    if len(turn.calls) == 1:
        return AnswerChoice(0, "kinds" if turn.has_inner_calls else "only")
    left, why = picked or turn.calls, "settings"
    reasons = dict.fromkeys([step for step, _ in turn.calls], "unpicked")
    for rule, reason, chosen in _RULES:
        if len(left) == 1:
            break
        yield
        if 0 < len(kept := rule(turn, left)) < len(left):
            reasons |= dict.fromkeys([step for step, _ in left], reason)
            left, why = kept, chosen
    step = _likeliest(left)
    at = [one for one, _ in turn.calls].index(step)
    # Calls that said the same, or whose text was not captured, leave nothing to get wrong.
    if len({call.answer for _, call in left}) == 1:
        reasons |= {one: "step" for one, _ in left}
        return AnswerChoice(at, why if len(left) == 1 else "last", reasons)
    return AnswerChoice(at, "guess", reasons | {one: "rival" for one, _ in left}, left)


def _likeliest(calls: list[Called]) -> Step:
    """The last prose, unless there is a sign that it only follows the answer."""
    best, *rest = [called for called in calls if jobs.form(called[1]) == "prose"] or calls[-1:]
    for called in rest:
        if jobs.may_reword(called[1], best[1]) or not _may_be_an_aside(called, best, calls):
            best = called
    return best[0]


def _may_be_an_aside(later: Called, earlier: Called, calls: list[Called]) -> bool:
    """Signs, in any language, that a call works for the app once the earlier one has answered. None is proof."""
    (step, call), (before, said) = later, earlier
    if before.error or said.open:
        return False
    is_late = step.request is not None and before.end <= step.request.end < step.start
    return is_late or jobs.is_smaller(call, said) or (_has_history(said, calls) and not _has_history(call, calls))


def _has_history(call: Call, calls: list[Called]) -> bool:
    replies = [said.text for said in call.inputs[: call.asked_at] if said.role == "assistant"]
    return any(all(reply != other.answer for _, other in calls) for reply in replies)


def _is_a_writer(later: Called, earlier: Call) -> bool:
    """To be shown a text is no sign of building on it: a guard, a grader and a note-taker are shown it too."""
    return not jobs.may_only_remark(*later) and (jobs.is_smaller(earlier, later[1]) or jobs.is_told_to_answer(*later))


def _returned(_: Turn, calls: list[Called]) -> list[Called]:
    """Each run or function speaks for the calls within it, the outermost first."""
    within: dict[Step, list[Called]] = {}
    for called in calls:
        for wrapper in called[0].wrappers:
            within.setdefault(wrapper, []).append(called)
    out: set[Step] = set()
    for wrapper in sorted(within, key=lambda one: len(one.wrappers)):
        mine = [called for called in within[wrapper] if called[0] not in out]
        if len(mine) > 1 and wrapper.output is not None and (kept := _sources_of(wrapper, mine)):
            out |= {step for step, _ in mine} - {step for step, _ in kept}
    return [called for called in calls if called[0] not in out]


def _sources_of(wrapper: Step, calls: list[Called]) -> list[Called]:
    output, text = wrapper.output, (returned_by(wrapper)[0] or "").strip()
    same = [called for called in calls if text and (called[1].answer or "").strip() == text]
    # A whole conversation may end on a reviewer's word, which says nothing of who answered.
    if same and not (is_transcript(output) and _is_a_remark(same[-1], calls)):
        return same[-1:]
    calls = calls[-_MAX_COMPARED:]
    if not same and " " in text and (wrote := [one for one in calls if jobs.holds(_written(one[1]), text)]):
        return wrote[-1:]
    # Else it may be a state, or a printed object, that holds the answer somewhere. One that holds only a category, or
    # was cut short, does not show that the rest are no answers; and notes that it holds may have been built on.
    whole = "\n".join(texts_in(output))
    held = [
        call for _, call in calls if jobs.holds(whole, call.answer) and not call.open and jobs.form(call) == "prose"
    ]
    if not held or whole.endswith("..."):
        return []
    return [
        (step, call)
        for step, call in calls
        if jobs.holds(whole, call.answer)
        or call.open
        or jobs.form(call) == "data"
        or jobs.was_given(call, held[-1].answer)
    ]


def _is_a_remark(called: Called, calls: list[Called]) -> bool:
    call = called[1]
    has_a_job = jobs.states_a_side_job(call.system) or _is_named_for_a_job(called, calls)
    follows = any(jobs.is_smaller(call, one) and jobs.was_given(call, one.answer) for _, one in calls[-_MAX_COMPARED:])
    return has_a_job or follows or jobs.is_a_verdict(call) or jobs.form(call) == "questions"


def _written(call: Call) -> str:
    return "\n".join([call.answer or "", *(as_text(request.arguments) or "" for request in call.requests)])


def _not_continued(_: Turn, calls: list[Called]) -> list[Called]:
    """A request for a tool, or a failure, is no answer once the same agent is called again."""
    last = {jobs.role(call): step for step, call in calls}
    kept = [(step, call) for step, call in calls if not (call.open or step.error) or last[jobs.role(call)] is step]
    return kept[-_MAX_COMPARED:]


def _is_named_for_a_job(called: Called, calls: list[Called]) -> bool:
    """A name counts only on a span that holds no other call."""
    step = called[0]
    shared = {above for one, _ in calls if one is not step for above in (one.parent, *one.wrappers)} | {step.request}
    return any(one and one not in shared and jobs.names_a_side_job(one) for one in (step, step.parent, *step.wrappers))


def _without_side_jobs(_: Turn, calls: list[Called]) -> list[Called]:
    def has_one(step: Step, call: Call) -> bool:
        others = [other for other in calls if other[0] is not step]
        if _is_named_for_a_job((step, call), calls):
            return True
        if call.system and all(call.system != other.system for _, other in others):
            return jobs.states_a_side_job(call.system)
        # The user's own words are no instructions of the app.
        is_the_users = any(jobs.was_given(other, call.prompt) for _, other in others)
        return jobs.states_a_side_job(call.system) or (not is_the_users and jobs.states_a_side_job(call.prompt))

    return [called for called in calls if not has_one(*called)]


def _not_led_on(turn: Turn, calls: list[Called]) -> list[Called]:
    """A call leads on if another follows its tool, its hand-off, its failure or a search made after it."""
    retrieved = max((step.start for step in turn.steps if step.kind is RETRIEVAL and not step.nested), default=-1)
    last, final = calls[-1]

    def led_to_a_search(step: Step, call: Call) -> bool:
        may_be_checked = jobs.is_smaller(final, call) and not jobs.may_lead_on(call)
        return step.start < retrieved < last.start and not may_be_checked

    kept = [(step, call) for step, call in calls[:-1] if not (call.open or led_to_a_search(step, call))]
    return [*[(step, call) for step, call in kept if not step.error or call.prompt != final.prompt], calls[-1]]


def _not_comments(_: Turn, calls: list[Called]) -> list[Called]:
    return [
        (step, call)
        for at, (step, call) in enumerate(calls)
        if not any(
            jobs.role(call) != jobs.role(earlier) or not call.system
            for _, earlier in calls[:at]
            if jobs.form(earlier) == "prose"
            and (jobs.was_shown_a_transcript(call, earlier.answer) or jobs.checks(call, earlier))
        )
    ]


def _in_prose(_: Turn, calls: list[Called]) -> list[Called]:
    """Data or a few words may still be the answer, if they were made from the last prose or by the largest model."""
    prose = [call for _, call in calls if jobs.form(call) == "prose" and not _is_small(call, calls)]

    def may_be_drawn_from(call: Call, earlier: Call) -> bool:
        is_brief = jobs.form(call) == "label" and not jobs.is_a_verdict(call) and not jobs.is_smaller(call, earlier)
        return earlier is prose[-1] and (is_brief or jobs.form(call) == "data") and jobs.was_given(call, earlier.answer)

    def may_answer(call: Call) -> bool:
        if any(call is other or may_be_drawn_from(call, other) for other in prose):
            return True
        is_the_largest = bool(prose) and all(jobs.is_smaller(other, call) for other in prose)
        return is_the_largest and not jobs.is_a_verdict(call) and jobs.was_given(prose[-1], call.answer)

    kept = [one for one in calls if may_answer(one[1])]
    return kept or [one for one in calls if jobs.form(one[1]) == "data"]


def _is_small(call: Call, calls: list[Called]) -> bool:
    """Where no text was captured, a label shows as a few tokens from another model."""
    if call.answer is not None or call.open or call.output_tokens is None or call.output_tokens >= _SMALL_REPLY:
        return False
    return any(
        other.any_model != call.any_model and (other.output_tokens or 0) > call.output_tokens for _, other in calls
    )


def _not_built_on(turn: Turn, calls: list[Called]) -> list[Called]:
    """Notes, drafts and rewritten questions are handed on to the call that answers."""
    question = turn.opening.prompt
    gathering = {step for step, call in calls[-1:] if sum(jobs.was_given(call, one.answer) for _, one in calls) > 1}
    asking = {(jobs.role(call), call.any_model): step.start for step, call in reversed(turn.calls) if call.open}

    def replaces(later: Step, call: Call, step: Step, earlier: Call) -> bool:
        if later.start < step.end and not jobs.was_given(call, earlier.answer):
            return False  # they ran side by side
        if _may_be_an_aside((later, call), (step, earlier), turn.calls[-_MAX_COMPARED:]):
            return False
        if call.system == earlier.system and (call.system or call.prompt == earlier.prompt):
            if _are_alternatives(turn, (step, earlier), (later, call)):
                return False
            return later.error is None or step.request is None or step.request.error is not None
        has_asked = asking.get((jobs.role(call), call.any_model), step.start) < step.start
        if has_asked and call.answer and jobs.form(call) == "prose":
            return True  # it was asked for through a tool, though its span is not below the tool's
        if not jobs.was_given(call, earlier.answer):
            return False
        if jobs.may_lead_on(earlier):
            return True
        if jobs.form(call) != "prose" or jobs.may_only_remark(later, call):
            return False
        if later in gathering or (call.prompt == question and jobs.holds(call.system or "", earlier.answer)):
            return True
        has_the_question = jobs.was_given(call, question) and not jobs.follows(call, earlier)
        return (bool(later.wrappers and step.wrappers) or has_the_question) and _is_a_writer((later, call), earlier)

    return [one for at, one in enumerate(calls) if not any(replaces(*later, *one) for later in calls[at + 1 :])]


def _are_alternatives(turn: Turn, one: Called, other: Called) -> bool:
    """Of two whole replies to the same messages the app may keep either, unless the first was checked and redone."""
    (step, first), (later, second) = one, other
    if first.prompt != second.prompt or len(first.inputs) != len(second.inputs) or first.answer == second.answer:
        return False
    if not (first.answer and second.answer) or step.error or first.finish not in (None, "stop"):
        return False
    readers = [called for called in turn.calls[-_MAX_COMPARED:] if jobs.was_given(called[1], first.answer)]
    if any(jobs.was_given(call, second.answer) for reader, call in readers if reader.start > later.start):
        return True
    is_one_run = step.wrappers[-1:] == later.wrappers[-1:] and any(run.kind is RUN for run in step.wrappers[-1:])
    return not (readers or is_one_run) and jobs.form(first) == "prose"


def _not_failed(_: Turn, calls: list[Called]) -> list[Called]:
    """A failure is the request's if the request failed too."""
    has_failed = any(above.error for step, _ in calls for above in (step.request, *step.wrappers[:1]) if above)
    return [(step, call) for step, call in calls if (step.error is not None) == has_failed]


def _last_of_a_run(turn: Turn, calls: list[Called]) -> list[Called]:
    """Of agents that one run calls in a row, the last has the last word if it is a writer or was handed the user."""
    in_a_row = all(
        one.end <= other.start and one.wrappers[:1] == other.wrappers[:1] and one.wrappers != other.wrappers
        for (one, _), (other, _) in pairwise(calls)
    )
    *before, last = calls
    was_handed_off = any(
        HAND_OFF.match(request.name)
        for step, call in turn.calls
        if step.wrappers == before[-1][0].wrappers
        for request in call.requests
    )
    writes = all(_is_a_writer(last, one[1]) and not _may_be_an_aside(last, one, calls) for one in before)
    is_an_answer = jobs.form(last[1]) == "prose" and (writes or (was_handed_off and not jobs.may_only_remark(*last)))
    return calls[-1:] if in_a_row and is_an_answer else calls


def _in_the_conversation(_: Turn, calls: list[Called]) -> list[Called]:
    is_handed_on = any(jobs.was_given(later, one.answer) for (_, one), (_, later) in pairwise(calls))
    return calls if is_handed_on else [called for called in calls if _has_history(called[1], calls)]


# Each rule, with why it passes a call over and why the last call left is the answer. Calls inside a tool, a retrieval
# or a guardrail are not among a turn's calls at all.
_RULES: list[tuple[Callable[[Turn, list[Called]], list[Called]], str, str]] = [
    (_returned, "unreturned", "returned"),
    (_not_continued, "step", "last"),
    (_without_side_jobs, "job", "rest"),
    (_not_comments, "comment", "rest"),
    (_not_led_on, "step", "last"),
    (_in_prose, "form", "rest"),
    (_not_built_on, "step", "last"),
    (_not_failed, "failed", "rest"),
    (_last_of_a_run, "step", "last"),
    (_in_the_conversation, "no_chat", "chat"),
]
