"""The user's own words, the answer that they saw and the texts that were retrieved for it."""

from typing import Any

from sidecar.read import jobs
from sidecar.read.dialects import langchain
from sidecar.read.dialects.functions import documents, only_field, printed_questions, questions, texts_in
from sidecar.read.dialects.genai import DOCUMENTS, variables
from sidecar.read.dialects.words import ANSWER_TOOL, REACT
from sidecar.read.steps import CHAIN, GUARD, RETRIEVAL, RUN, TOOL, Call, Step
from sidecar.read.turns import Turn, asked_of, returned_by
from sidecar.read.values import as_dict, as_text, is_cut, occurs, parsed, structure

_MAX_CANDIDATES = 16
_QUOTE = 200


def question(turn: Turn, step: Step, call: Call, contexts: list[str] | None) -> str | None:
    """The last user message, or the part of it that the app is seen to have put into a template."""
    first = turn.opening
    prompt = call.prompt
    if turn.wrapper is not None:
        named, others = asked_of(turn.wrapper)
        if prompt is None and first.prompt is None:
            return named[0] if named else None
        if found := _best(named, others, first.prompt or prompt or "", contexts):
            return found
    if prompt is None:
        return first.prompt if first.asked_at >= call.asked_at else None
    if first.prompt and first.prompt != prompt:
        if occurs(first.prompt, prompt):
            return first.prompt
        # The model was given a rewritten question or another agent's work, or was told to try again.
        is_one_run = turn.wrapper is not None and turn.wrapper.kind is RUN and first.system == call.system
        is_in_the_chat = any(said.role == "user" and said.text == first.prompt for said in call.inputs)
        if (
            is_one_run
            or is_in_the_chat
            or any(_is_handed_on(earlier, call) for _, earlier in turn.calls[:_MAX_CANDIDATES])
        ):
            return first.prompt
    if "\n" not in prompt and not contexts and call.variables is None:
        return prompt
    return _variable(step, call, prompt, contexts) or _query(turn, prompt, contexts) or _before(turn, prompt) or prompt


def _before(turn: Turn, prompt: str) -> str | None:
    """A step before the first call may have had the message by itself, which then ends a template."""
    began = turn.calls[0][0].start
    for one in turn.steps[:_MAX_CANDIDATES]:
        if one.kind is CHAIN and one.end <= began and one.input is not None:
            for text in asked_of(one)[0] + printed_questions(one.input):
                template = prompt.rstrip().removesuffix(text.rstrip())
                if template != prompt.rstrip() and "\n" in template and template.rstrip().endswith(":"):
                    return text
    return None


def _is_handed_on(earlier: Call, call: Call) -> bool:
    if earlier is call or jobs.is_relayed(call, earlier):
        return earlier is not call
    return not jobs.may_lead_on(earlier) and jobs.holds(call.prompt or "", earlier.answer)


def _variable(step: Step, call: Call, prompt: str, contexts: list[str] | None) -> str | None:
    if call.variables and (found := _best(*questions(call.variables), prompt, contexts)):
        return found
    for one in (step, *step.wrappers):
        if (values := variables(one.attributes)) and (found := _best(*questions(values), prompt, contexts)):
            return found
    return None


def _query(turn: Turn, prompt: str, contexts: list[str] | None) -> str | None:
    for query in [one.input for one in turn.steps if one.kind is RETRIEVAL and one.input][:_MAX_CANDIDATES]:
        for text in questions(query)[0]:
            if text == prompt or text not in prompt:
                continue
            # A few keywords taken from the question are not the question, so the prompt must be a filled template.
            if contexts is None:
                is_template = "\n" in prompt and prompt.rstrip().endswith(text)
            else:
                is_template = any(found[:_QUOTE] in prompt for found in contexts[:_MAX_CANDIDATES])
            if is_template:
                return text
    return None


def _best(named: list[str], others: list[str], prompt: str, contexts: list[str] | None) -> str | None:
    if prompt in named or prompt in others:
        return prompt
    for text in named[:_MAX_CANDIDATES]:
        if text in prompt:
            return text
    # An argument of any other name may be an id or a setting, so it has to read like a sentence.
    pasted = contexts[0][:_QUOTE] if contexts else None
    sentences = [
        text
        for text in others[:_MAX_CANDIDATES]
        if (text.count(" ") > 1 or not text.isascii()) and text in prompt and not (pasted and pasted in text)
    ]
    return sentences[0] if len(sentences) == 1 else None


def answer_in_a_tool_call(turn: Turn, step: Step, call: Call) -> tuple[str | None, bool]:
    """An answer is often asked for as the arguments of a tool that does nothing. Also says whether it is JSON."""
    if len(call.requests) != 1 or (request := call.requests[0]).arguments is None:
        return None, False
    given = parsed(request.arguments)
    output = turn.wrapper.output if turn.wrapper else None
    text = returned_by(turn.wrapper)[0] if turn.wrapper else None
    ran = [one for one in turn.steps if one.kind is TOOL and one.start >= step.start]
    field = only_field(given)
    is_echoed = turn.wrapper is not None and text is None and any(texts_in(one.output) == [field] for one in ran)
    if field and (field == text or request.name == ANSWER_TOOL or (is_echoed and " " in field)):
        return field, False
    returned = structure(text or output)
    is_returned = bool(given) and (returned == given or (type(returned) is dict and given in returned.values()))
    if not is_returned and (ran or not call.forced or step.request is None):
        return None, False
    return as_text(request.arguments), True


def shown(turn: Turn, answer: str | None) -> str | None:
    """What the app's own function returned, where that is text: it may have edited or replaced the model's."""
    if turn.wrapper is not None and turn.wrapper.output == answer:
        return answer
    if answer and "Thought:" in answer[:16] and (thought := REACT.match(answer)):
        answer = answer[thought.end() :]
    if turn.wrapper is None or turn.wrapper.output is None:
        return answer
    returned, bare = returned_by(turn.wrapper)
    if not bare and (replaced := _in_its_place(turn, turn.wrapper.output, returned, answer)):
        return replaced
    if answer is None:
        return returned if returned and (bare or turn.wrapper.kind is CHAIN) else None
    # A framework may ask for the answer within markup of its own, and take it out again.
    if (part := returned or only_field(turn.wrapper.output)) and _is_marked_off(part, answer):
        return part
    if not returned or not bare or turn.wrapper.kind is RUN:
        return answer
    is_shortened = answer.startswith(returned.rstrip(".…"))
    is_status = returned.count(" ") < 2 and returned.isascii() and returned not in answer
    is_same = returned.removeprefix("assistant: ").strip() == answer.strip()
    return answer if is_shortened or is_status or is_same else returned


def _in_its_place(turn: Turn, output: Any, returned: str | None, answer: str | None) -> str | None:
    """After a guardrail, a result that has a sentence and nothing of the model's holds the app's own reply."""
    if not any(one.kind is GUARD for one in turn.steps):
        return None
    if returned is None and len(fields := as_dict(output)) == 1 and "error" not in fields:
        returned = only_field(fields)
    if not returned or (returned.count(" ") < 2 and returned.isascii()):
        return None
    return None if jobs.holds("\n".join(texts_in(output)), answer) or jobs.holds(answer or "", returned) else returned


def _is_marked_off(part: str, answer: str) -> bool:
    before, found, after = answer.partition(part)
    is_closed = not after.strip() or after.lstrip().startswith(("<", "[["))
    return bool(found) and is_closed and before.rstrip().endswith((">", "]]", "Answer:"))


def contexts(turn: Turn, step: Step, call: Call) -> tuple[list[str] | None, bool]:
    """The retrieved texts, and whether some of them were lost."""
    found: dict[str, None] | None = None
    lost = False
    for one in turn.steps:
        if one.kind is RETRIEVAL and (one.start <= step.end or not step.end):
            texts = documents(one.output)
            lost = lost or one.span.dropped or (texts is None and is_cut(parsed(one.output)))
            if texts is not None:
                found = found or {}
                found.update(dict.fromkeys(texts))
    if found is not None:
        return list(found), lost
    if DOCUMENTS in step.attributes:
        return documents(step.attributes[DOCUMENTS]), lost
    for one in [one for one in turn.steps if one.kind is CHAIN and one.end <= step.start][-_MAX_CANDIDATES:]:
        if texts := _pasted(one.output, call):
            return texts, lost
    return None, lost


def _pasted(output: Any, call: Call) -> list[str] | None:
    """A plain function is a retrieval if it returned a list of texts that then stand in the prompt."""
    listed = structure(output)
    if type(listed) is not list or any(map(langchain.is_message, listed)):
        return None
    texts = documents(listed)
    read = (call.system or "") + (call.prompt or "")
    return texts if texts and all(text[:_QUOTE] in read for text in texts[:_MAX_CANDIDATES]) else None
