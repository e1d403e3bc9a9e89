"""One user turn as an Interaction."""

from sidecar.model.explanation import AnswerCandidate, Explanation
from sidecar.model.interaction import Gap, Interaction, Message
from sidecar.model.lockstep import Phases
from sidecar.model.text import clean
from sidecar.model.times import DAY
from sidecar.read import content, explain, jobs, labels, sources
from sidecar.read.answers import AnswerChoice
from sidecar.read.dialects import langchain, vercel
from sidecar.read.dialects.cost import cost_of
from sidecar.read.dialects.facts import facts_of
from sidecar.read.dialects.functions import documents
from sidecar.read.dialects.libraries import library_of
from sidecar.read.dialects.payloads import output_schema
from sidecar.read.dialects.registry import is_disconnect
from sidecar.read.dialects.words import ANSWER_TOOL, CANCELLED, TRIPPED, bare_model
from sidecar.read.explain import MAX_STEPS
from sidecar.read.mapping import SpanMapping, pattern_for
from sidecar.read.steps import RETRIEVAL, Call, Step, history_of
from sidecar.read.tools import tool_use
from sidecar.read.turns import Turn, asked_of, wrapper_of_answer
from sidecar.read.values import MAX_TEXT, as_label, as_text, decoded, occurs

MAX_HISTORY = 200
MAX_CONTEXTS = 1000
_MAX_CANDIDATES = 5
_OPENING = 48  # characters
_MAX_LATENCY_SECONDS = 7 * DAY


class _Texts:
    """Makes texts safe to store, and remembers whether any had to be cut."""

    cut = False

    def safe(self, text: str) -> str:
        if len(text) > MAX_TEXT:
            text, self.cut = text[:MAX_TEXT], True
        return clean(text) if "\0" in text else text


def compose(trace_id: str, turn: Turn, choice: AnswerChoice, mapping: SpanMapping) -> Phases[Interaction]:
    yield
    step, call = turn.calls[choice.at]
    above = labels.ancestors(step)
    attributes = labels.attributes_of(step, above, turn.steps)
    facts, own = facts_of(attributes), mapping.fields(attributes)
    texts, resource = _Texts(), step.span.resource

    yield
    contexts, lost = content.contexts(turn, step, call)
    if "contexts" in own:
        contexts, lost = documents(own["contexts"]), False
    yield
    question = as_text(own["input"]) if "input" in own else content.question(turn, step, call, contexts)
    pasted = sources.pasted(call.system, call.prompt) if contexts is None and not lost else None
    if pasted:
        contexts = pasted.texts
        if question == call.prompt and "input" not in own:
            question = pasted.question or question
    asked_in, asked = (step, "settings") if "input" in own else _where_asked(turn, step, question)
    prompt, history = _as_asked(call, question)

    yield
    outermost, turn.wrapper = turn.wrapper, wrapper_of_answer(turn, step, call)

    steps, expects_json, schema = turn.steps, False, None
    if call.response_format is not None:
        expects_json, schema = output_schema(call.response_format)
        if schema is None and vercel.SCHEMA in attributes:
            schema = output_schema(attributes[vercel.SCHEMA])[1]
    if call.open and (delivered := content.answer_in_a_tool_call(turn, step, call))[0] is not None:
        steps = [one for one in steps if one.name != call.requests[0].name]
        (call.answer, expects_json), call.requests, call.finish = delivered, [], "stop"
    is_open = call.open
    # With no other call, one within a guardrail may be the very call that it guards.
    step.guards = step.guards and (jobs.form(call) != "prose" or jobs.states_a_side_job(call.system))
    said = None if is_open or step.guards else call.answer
    answer = as_text(own["output"]) if "output" in own else content.shown(turn, said)
    if said is None and answer == call.answer:
        answer = None
    if answer != said:
        if said is not None:
            expects_json, schema = False, None
        steps = [one for one in steps if one.name != ANSWER_TOOL]
        if "output" in own or turn.wrapper is outermost:
            choice = AnswerChoice(choice.at, "settings" if "output" in own else "returned", choice.passed_over)
    error, gap = _ending(turn, step, above, answer)
    if step.guards and answer is None:
        choice.why = "inner"
    if error is not None or gap == "blocked":
        answer = None
    elif gap is None and (answer is None or len(answer) > MAX_TEXT):
        # Log records of a call's input come before its span does.
        is_running = step.span.is_log and not call.outputs and call.finish is None
        is_cut = answer is not None or call.output_cut or step.span.dropped
        answer, gap = None, "open_tool_call" if is_open or is_running else "cut_telemetry" if is_cut else "not_captured"
    finish = call.finish or (langchain.finish_nearby(turn.steps, step) if answer is not None else None)
    writer = (_writer(turn, answer) if is_open and answer else None) or call

    yield
    used = tool_use(turn.calls[: choice.at + 1], steps)

    yield
    listed, steps_cut = explain.listed(turn, choice, used.unspanned)
    how_read = Explanation(
        explain.trace_steps(listed, step, choice),
        listed.index(asked_in) if question is not None and asked_in in listed else -1,
        asked,
        pasted is not None,
        steps_cut,
        max(len(history) - MAX_HISTORY, 0),
        library_of(step) if gap == "not_captured" else "",
        _candidates(turn, choice, listed) if choice.candidates else (),
    )

    yield
    cost = cost_of(turn.calls, turn.steps)
    start, end = _extent(turn, step, above)
    # A call that continues a response kept by the provider repeats nothing of it.
    system = call.system if call.asked_at >= 0 else call.system or turn.calls[0][1].system
    system = as_text(own["system_prompt"]) if "system_prompt" in own else system
    input_tokens, output_tokens = _tokens(turn)

    yield
    seen = Interaction(
        trace_id=trace_id,
        span_id=step.span.span_id,
        service=own.get("service") or as_label(resource.get("service.name")) or "unknown_service",
        input=question and texts.safe(question),
        output=answer and texts.safe(answer),
        prompt=prompt and texts.safe(prompt),
        system_prompt=system and texts.safe(system),
        history=_kept(history, texts) if history else (),
        contexts=None if contexts is None else tuple(map(texts.safe, contexts[:MAX_CONTEXTS])),
        tool_calls=used.calls,
        tools=used.declared,
        expects_json=expects_json,
        output_schema=schema,
        model=own.get("model") or bare_model(writer.model or writer.request_model, step.attributes),
        route=own.get("route") or labels.route(step, above, facts.get("agent")),
        prompt_version=own.get("prompt_version") or facts.get("prompt_version"),
        service_version=as_label(resource.get("service.version")) or facts.get("release"),
        conversation_id=own.get("conversation_id") or facts.get("conversation_id"),
        user_id=own.get("user_id") or facts.get("user_id"),
        response_id=call.response_id,
        attributes=mapping.slices(attributes),
        finish_reason="stop" if is_open and answer else finish,
        error=error,
        gap=gap,
        partial=texts.cut
        or lost
        or call.input_cut
        or (_is_unseen(call) and "input" not in own)
        or len(contexts or ()) > MAX_CONTEXTS,
        latency_seconds=(end - start) / 1e9 if start and 0 <= end - start < _MAX_LATENCY_SECONDS * 1e9 else None,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        started_at=start / 1e9,
        ended_at=end / 1e9,
        cost=cost,
        unsure=bool(choice.candidates) and error is None and gap != "open_tool_call",
        how_read=how_read,
    )
    return decoded(seen)


def _writer(turn: Turn, answer: str) -> Call | None:
    """The sub-agent's call whose text a leader returned as it was."""
    calls = (one.call for one in reversed(turn.steps) if one.call is not None and one.nested)
    return next((call for call in calls if (call.answer or "").strip() == answer.strip()), None)


def _where_asked(turn: Turn, step: Step, question: str | None) -> tuple[Step, str]:
    if turn.wrapper is not None and any(question in texts for texts in asked_of(turn.wrapper)):
        return turn.wrapper, "input"
    for one, call in turn.calls:
        if call.prompt == question:
            return one, ""
    return step, "part"


def _as_asked(call: Call, question: str | None) -> tuple[str | None, list[Message]]:
    """The prompt, if it is more than the question, and the turns before it. Other agents' work joins the prompt."""
    at, prompt = call.asked_at, None
    if call.prompt != question:
        asked = (
            at for at in reversed(range(at)) if call.inputs[at].role == "user" and call.inputs[at].text == question
        )
        if question and not occurs(question, call.prompt or "") and (earlier := next(asked, None)) is not None:
            prompt, at = "\n\n".join(said.content for said in history_of(call.inputs[earlier : at + 1])), earlier
        prompt = prompt or call.prompt
    is_first = at < 1 or (at == 1 and call.inputs[0].role == "system")
    return prompt, [] if is_first else list(history_of(call.inputs[:at], with_calls=True))


def _candidates(turn: Turn, choice: AnswerChoice, listed: list[Step]) -> tuple[AnswerCandidate, ...]:
    found = []
    for step, call in choice.candidates[-_MAX_CANDIDATES:]:
        # An agent's earlier steps fit its pattern too, and do no harm.
        others = [one for one, other in turn.calls[-MAX_STEPS:] if one is not step and not (other.open or one.error)]
        if step in listed:
            opening = explain.whole_words((call.answer or "").replace("`", ""), _OPENING)
            found.append(AnswerCandidate(listed.index(step), pattern_for(step, call, others), opening))
    return tuple(found)


def _ending(turn: Turn, step: Step, above: list[Step], answer: str | None) -> tuple[str | None, Gap | None]:
    """The request's error, or else how it was stopped without having failed."""
    errors = [one.error for one in (step, turn.wrapper, *above) if one and one.error]
    if not errors and not step.guards:
        return None, None
    has_failed = step.request is not None and step.request.error is not None
    if not has_failed and ((step.guards and answer is None and step.error is None) or any(map(TRIPPED.search, errors))):
        return None, "blocked"
    error = _error(turn, step, above, answer is not None)
    # The app's own timeout cancels a call too, but then the request ends by itself, with nothing streamed.
    is_cancelled = error is not None and all(map(CANCELLED.search, errors))
    if is_cancelled and (answer or has_failed or any(map(is_disconnect, turn.steps))):
        return None, "hung_up"
    return error, None


def _error(turn: Turn, step: Step, above: list[Step], answered: bool) -> str | None:
    """A failure that the app recovered from is none. One above several turns is the last turn's."""
    if step.error is not None:
        return step.error
    if not answered:
        suspects = above if turn.is_last else [turn.wrapper]
        return next((one.error for one in suspects if one is not None and one.error), None)
    outermost = (step.request if turn.is_last else None) or turn.wrapper
    if outermost is None and turn.is_last and above:
        outermost = above[-1]
    return None if outermost is None else outermost.error


def _extent(turn: Turn, step: Step, above: list[Step]) -> tuple[int, int]:
    """From the start of the turn's work to its answer, so that a title made afterwards adds nothing."""
    start, end = turn.calls[0][0].start, step.end
    whole = (step.request or (above[-1] if above else None)) if turn.is_only else None
    whole = whole or turn.wrapper
    if whole is None:
        return min([start, *(one.start for one in turn.steps if one.kind is RETRIEVAL and one.start)]), end
    is_final = step is turn.calls[-1][0]
    return min(start, whole.start) or start, max(end, whole.end) if is_final else end


def _kept(history: list[Message], texts: _Texts) -> tuple[Message, ...]:
    texts.cut |= len(history) > MAX_HISTORY
    return tuple(
        [Message(one.role, texts.safe(one.content), one.tool, one.arguments) for one in history[-MAX_HISTORY:]]
    )


def _is_unseen(call: Call) -> bool:
    """Whether the model read something that we cannot: an image, a file or a hidden text."""
    for said in call.inputs:
        if said.media or said.hidden:
            return True
    return call.prompt is None


def _tokens(turn: Turn) -> tuple[int | None, int | None]:
    read = written = None
    for _, call in turn.calls:
        if call.input_tokens is not None:
            read = (read or 0) + call.input_tokens
        if call.output_tokens is not None:
            written = (written or 0) + call.output_tokens
    return read, written
