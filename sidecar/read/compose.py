"""One user turn as an Interaction."""

from sidecar.model.interaction import Gap, Interaction, Message
from sidecar.model.text import clean
from sidecar.model.times import DAY
from sidecar.read import content, labels
from sidecar.read.dialects import langchain, vercel
from sidecar.read.dialects.facts import facts_of
from sidecar.read.dialects.functions import documents
from sidecar.read.dialects.payloads import output_schema, tool_specs
from sidecar.read.mapping import SpanMapping
from sidecar.read.steps import RETRIEVAL, Call, Step, history_of
from sidecar.read.tools import tool_calls
from sidecar.read.turns import Turn, wrapper_of_answer
from sidecar.read.values import MAX_TEXT, as_label, as_text, decoded

MAX_HISTORY = 200
MAX_CONTEXTS = 1000
_MAX_LATENCY_SECONDS = 7 * DAY


class _Texts:
    """Makes texts safe to store, and remembers whether any had to be cut."""

    cut = False

    def safe(self, text: str) -> str:
        if len(text) > MAX_TEXT:
            text, self.cut = text[:MAX_TEXT], True
        return clean(text) if "\0" in text else text


def compose(trace_id: str, turn: Turn, at: int, mapping: SpanMapping) -> Interaction:
    """`at` is the place of the answering call among the turn's calls."""
    step, call = turn.calls[at]
    above = labels.ancestors(step)
    attributes = labels.attributes_of(step, above, turn.steps)
    facts, own = facts_of(attributes), mapping.fields(attributes)
    texts, resource = _Texts(), step.span.resource

    contexts, lost = content.contexts(turn, step, call)
    if "contexts" in own:
        contexts, lost = documents(own["contexts"]), False
    question = as_text(own["input"]) if "input" in own else content.question(turn, step, call, contexts)

    turn.wrapper = wrapper_of_answer(turn, step, call)

    steps, expects_json, schema = turn.steps, False, None
    if call.response_format is not None:
        expects_json, schema = output_schema(call.response_format)
        if schema is None and vercel.SCHEMA in attributes:
            schema = output_schema(attributes[vercel.SCHEMA])[1]
    if call.open and (structured := content.answer_in_a_tool_call(turn, step, call)) is not None:
        steps = [one for one in steps if one.name != call.requests[0].name]
        call.answer, call.requests, call.finish, expects_json = structured, [], "stop", True
    is_open = call.open
    said = None if is_open else call.answer
    answer = as_text(own["output"]) if "output" in own else content.shown(turn, said)
    if is_open and answer == call.answer:
        answer = None
    if said is not None and answer != said:
        expects_json, schema = False, None
    error = _error(turn, step, above, answer is not None)
    gap: Gap | None = None
    if error is not None:
        answer = None
    elif answer is None or len(answer) > MAX_TEXT:
        # Log records of a call's input come before its span does.
        is_running = step.span.is_log and not call.outputs and call.finish is None
        is_cut = answer is not None or call.output_cut or step.span.dropped
        answer, gap = None, "open_tool_call" if is_open or is_running else "cut_telemetry" if is_cut else "not_captured"

    start, end = _extent(turn, step, above)
    # A call that continues a response kept by the provider repeats nothing of it.
    system = call.system if call.asked_at >= 0 else call.system or turn.calls[0][1].system
    system = as_text(own["system_prompt"]) if "system_prompt" in own else system
    input_tokens, output_tokens = _tokens(turn)
    seen = Interaction(
        trace_id=trace_id,
        span_id=step.span.span_id,
        service=own.get("service") or as_label(resource.get("service.name")) or "unknown_service",
        input=question and texts.safe(question),
        output=answer and texts.safe(answer),
        prompt=None if call.prompt == question else call.prompt and texts.safe(call.prompt),
        system_prompt=system and texts.safe(system),
        history=_history(call, texts) if call.asked_at > 0 else (),
        contexts=None if contexts is None else tuple(map(texts.safe, contexts[:MAX_CONTEXTS])),
        tool_calls=tool_calls(turn.calls[: at + 1], steps),
        tools=tool_specs(call.tools) if call.tools else None,
        expects_json=expects_json,
        output_schema=schema,
        model=own.get("model") or call.model or call.request_model,
        route=own.get("route") or labels.route(step, above, facts.get("agent")),
        prompt_version=own.get("prompt_version") or facts.get("prompt_version"),
        service_version=as_label(resource.get("service.version")) or facts.get("release"),
        conversation_id=own.get("conversation_id") or facts.get("conversation_id"),
        user_id=own.get("user_id") or facts.get("user_id"),
        response_id=call.response_id,
        attributes=mapping.slices(attributes),
        finish_reason=call.finish or (langchain.finish_nearby(turn.steps, step) if answer is not None else None),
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
    )
    return decoded(seen)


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


def _history(call: Call, texts: _Texts) -> tuple[Message, ...]:
    history = list(history_of(call.inputs[: call.asked_at]))
    texts.cut |= len(history) > MAX_HISTORY
    return tuple([Message(turn.role, texts.safe(turn.content)) for turn in history[-MAX_HISTORY:]])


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
