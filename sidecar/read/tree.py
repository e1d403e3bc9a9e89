"""A trace's spans as a tree of steps, with one step for each call of a model however often it was recorded."""

from collections.abc import Callable, Sequence
from operator import attrgetter

import msgspec

from sidecar.model.lockstep import Phases
from sidecar.model.spans import CONSUMER, SERVER, Event, Span
from sidecar.model.text import clean
from sidecar.read.dialects.registry import interpret, interpret_unknown, is_marked_root, is_moment, settle
from sidecar.read.steps import CHAIN, GUARD, MODEL, OTHER, RUN, TOOL, Call, Step
from sidecar.read.values import as_count, first

# Each call of an agent repeats the messages before it. Past this many, only the latest calls keep all of theirs.
_MAX_MESSAGES = 200_000
_MAX_WRAPPERS = 6
_NEIGHBOURS = 4  # how far apart in order of start two records of one call can be
_ROLE_ORDER = {"gen_ai.system.message": 0, "gen_ai.choice": 2}
_encode = msgspec.msgpack.Encoder().encode
_order = attrgetter("start", "end", "span.span_id")


def build(spans: Sequence[Span]) -> Phases[list[Step]]:
    """The steps in order of start. Neither the order of `spans` nor repeats among them make a difference."""
    steps: dict[str, Step] = {}
    logs: list[Span] = []
    for span in spans:
        if span.is_log:
            logs.append(span)
        elif (held := steps.get(span.span_id)) is None or _fullness(span) > _fullness(held.span):
            steps[span.span_id] = _step(span)
    if logs:
        _attach(logs, steps)
    ordered = sorted(steps.values(), key=_order)
    room, unknown, calls = _MAX_MESSAGES, [], []
    for step in reversed(ordered):
        yield
        if not interpret(step):
            unknown.append(step)
        elif step.call is not None:
            yield
            settle(step, step.call)
            calls.append(step)
            if (room := room - len(step.call.inputs) - len(step.call.outputs)) < 0:
                step.call.shorten(8)
    yield
    if unknown:
        interpret_unknown(unknown, steps, bool(calls))
    _link_all(ordered, steps)
    if calls and calls[0].nested and (functions := _unasked_tools(ordered, calls)):
        for step in functions:
            step.kind = CHAIN
        for step in ordered:
            step.top_id, step.nested = "", step.guards
        _link_all(ordered, steps)
    return ordered


def _unasked_tools(ordered: list[Step], calls: list[Step]) -> list[Step]:
    """With no model call outside them, no model asked for these tools: the app ran them, as its own functions."""
    if not all(step.nested for step in calls):
        return []
    outer: set[Step] = set()
    for step in calls:
        above = step.parent
        while above is not None and above not in outer:
            outer.add(above)
            above = above.parent
    is_whole = is_rooted(ordered)
    return [step for step in outer if is_whole and step.kind is TOOL and not step.nested]


def _link_all(ordered: list[Step], steps: dict[str, Step]) -> None:
    for step in ordered:
        above = steps.get(step.span.parent_id)
        if step.top_id:
            continue
        if above is None or above.top_id:
            _link(step, above)
        else:
            _link_with_ancestors(step, steps)


def _fullness(span: Span) -> tuple[int, int, bytes]:
    return span.end, len(span.attributes), _encode(span)


def _step(span: Span) -> Step:
    error, attributes = span.error, span.attributes
    if error is not None or "error.type" in attributes:
        error = _describe(span)
    elif span.kind == SERVER:
        status = as_count(attributes.get("http.response.status_code") or attributes.get("http.status_code"))
        error = f"HTTP {status}" if status and status >= 500 else None
    return Step(span, attributes, span.events, span.start, span.end, error)


def _describe(span: Span) -> str:
    facts = span.attributes
    for event in span.events:
        if event.name == "exception":
            facts = facts | event.attributes
    words = span.error or first(facts, "exception.message", "error.message", "exception.type", "error.type")
    return clean(str(words or "").partition("Traceback (most recent")[0].strip()[:1000]) or "error"


def _attach(logs: list[Span], steps: dict[str, Step]) -> None:
    """Make log records events of their span. Those whose span is missing, or is no model call, stand in for one."""
    by_span: dict[str, list[Span]] = {}
    unique = {_encode(log): log for log in logs}
    for _, _, encoded in sorted([(log.start, _ROLE_ORDER.get(log.name, 1), key) for key, log in unique.items()]):
        log = unique[encoded]
        by_span.setdefault(log.span_id, []).append(log)
    for span_id, records in by_span.items():
        step = steps.get(span_id)
        if step is not None and "gen_ai.request.model" in step.attributes:
            step.events += tuple([Event(log.name, log.attributes) for log in records])
            continue
        for group in _by_call(records):
            last = group[-1]
            events = tuple([Event(log.name, log.attributes) for log in group])
            stand_in = Span(span_id or "0" * 16, span_id, "", group[0].start, last.end, {}, last.resource, is_log=True)
            steps[f"{span_id} {len(steps)}"] = Step(stand_in, {}, events, stand_in.start, stand_in.end, None)


def _by_call(records: list[Span]) -> list[list[Span]]:
    groups: list[list[Span]] = [[]]
    for log in records:
        groups[-1].append(log)
        if log.name == "gen_ai.choice" or "gen_ai.output.messages" in log.attributes:
            groups.append([])
    return [group for group in groups if group]


def _link_with_ancestors(step: Step, steps: dict[str, Step]) -> None:
    """For a step that seems to start before its parent. A loop of parents is cut where it closes."""
    path: dict[Step, None] = {}
    above: Step | None = step
    while above is not None and not above.top_id and above not in path:
        path[above] = None
        above = steps.get(above.span.parent_id)
    if above in path:
        above = None
    for below in reversed(path):
        _link(below, above)
        above = below


def _link(step: Step, above: Step | None) -> None:
    if above is None:
        step.top_id = step.span.parent_id or step.span.span_id
    else:
        kind = above.kind
        step.parent, step.top_id, step.request = above, above.top_id, above.request
        step.wrappers, step.within = above.wrappers, above.within
        if above.nested:
            step.nested, step.guards = True, step.guards or above.guards
        if kind is MODEL:
            step.within = above
        elif kind is RUN or kind is CHAIN:
            step.wrappers = (*above.wrappers[: _MAX_WRAPPERS - 1], above)
            if kind is RUN:
                step.within = None  # an agent that was handed the user may run within the span of the call before
        elif kind is not OTHER:
            step.within, step.nested, step.guards = None, True, step.guards or kind is GUARD
    if step.request is None and step.span.kind in (SERVER, CONSUMER):
        step.request = step


def is_rooted(steps: list[Step]) -> bool:
    for step in steps:
        span = step.span
        if step.parent is None and not span.is_log:
            is_top = span.remote_parent and not is_moment(step)
            if not span.parent_id or is_top or step.request or is_marked_root(step):
                return True
    return False


def without(steps: list[Step], unwanted: Callable[[Step], bool]) -> list[Step]:
    """Leave out some steps, and everything below them."""
    gone: dict[Step | None, bool] = {None: False}
    for step in steps:
        path = []
        above: Step | None = step
        while above is not None and above not in gone:
            path.append(above)
            above = above.parent
        for below in reversed(path):
            gone[below] = gone[below.parent] or unwanted(below)
    return [step for step in steps if not gone[step]]


def model_calls(steps: list[Step]) -> list[tuple[Step, Call]]:
    calls = [(step, step.call) for step in steps if step.call is not None]
    return _merge_neighbours(_merge_nested(sorted(calls, key=_sequence))) if len(calls) > 1 else calls


def _sequence(called: tuple[Step, Call]) -> tuple[int, int, int, bool, bool]:
    """Where times are missing or equal, a later call has read more, and an answer follows a failure or a tool."""
    step, call = called
    return step.start, step.end, len(call.inputs), step.error is None, not call.open


def _merge_nested(calls: list[tuple[Step, Call]]) -> list[tuple[Step, Call]]:
    """The innermost record stands for a call: it ends first, so its id is the same before and after the rest come."""
    inner: dict[Step, list[tuple[Step, Call]]] = {}
    for step, call in calls:
        if step.within is not None:
            inner.setdefault(step.within, []).append((step, call))
    if not inner:
        return calls
    # A call that replied, though every record within it failed, holds only the attempts that it recovered from.
    attempts = set()
    for step, call in calls:
        if step.error is None and (call.answer or call.requests) and all(one.error for one, _ in inner.get(step, ())):
            attempts.update([one for one, _ in inner.pop(step, ())])
    kept = []
    retried = set()
    for step, call in calls:
        if step in inner or step in attempts:
            continue
        kept.append((step, call))
        below, outer = step, step.within
        while outer is not None and outer.call is not None:
            siblings = inner.get(outer, [])
            if len(siblings) > 1 and (call.has_content or siblings[-1][0] is not below):
                if not call.has_content and outer.call.has_content:
                    retried.add(step)
                break
            _absorb(step, call, outer, outer.call)
            below, outer = outer, outer.within
    return [(step, call) for step, call in kept if step not in retried]


def _merge_neighbours(calls: list[tuple[Step, Call]]) -> list[tuple[Step, Call]]:
    kept: list[tuple[Step, Call]] = []
    for step, call in calls:
        for at in range(len(kept) - 1, max(len(kept) - _NEIGHBOURS, 0) - 1, -1):
            earlier, earlier_call = kept[at]
            if _is_same_call(earlier, earlier_call, step, call):
                if step.span.is_log or (step.end > earlier.end and not earlier.span.is_log):
                    _absorb(earlier, earlier_call, step, call)
                else:
                    _absorb(step, call, earlier, earlier_call)
                    kept[at] = step, call
                break
        else:
            kept.append((step, call))
    return kept


def _is_same_call(earlier: Step, one: Call, later: Step, other: Call) -> bool:
    if is_moment(later):
        if one.response_id is None and one.answer is None and not one.requests:
            return earlier.error is None and one.prompt == other.prompt and len(one.inputs) == len(other.inputs)
        if one.response_id is None or other.response_id is None:
            return False
    elif later.start + later.end >= 2 * earlier.end:
        return False
    if earlier.request is not later.request or (earlier.error is None) != (later.error is None):
        return False
    if one.requests and other.requests and one.requests[0].id and one.requests[0].id == other.requests[0].id:
        return True
    pairs = [(one.answer or None, other.answer or None), (one.prompt, other.prompt)]
    if not (one.answer and other.answer and one.prompt and other.prompt):
        # Only as a last resort, since a framework may make up an id of its own.
        pairs.append((one.response_id, other.response_id))
    known = [mine == theirs for mine, theirs in pairs if mine is not None and theirs is not None]
    if not known:
        is_a_shell = other.has_content and not (one.has_content or one.inputs) and later.end <= earlier.end
        if is_a_shell and one.any_model and one.any_model == other.any_model:
            return True  # an agent's span that only names its model, beside the call that it streams
        # With no content, only the same count of tokens show it.
        return bool(one.input_tokens) and one.input_tokens == other.input_tokens
    names, other_names = ([request.name for request in call.requests] for call in (one, other))
    return all(known) and (not names or not other_names or names == other_names)


def _absorb(step: Step, call: Call, copy: Step, other: Call) -> None:
    call.fill_from(other)
    if len(step.copies) < _NEIGHBOURS:
        step.copies += (copy, *copy.copies)
    step.wrappers = step.wrappers or copy.wrappers
    step.nested, step.guards, copy.is_copy = step.nested or copy.nested, step.guards or copy.guards, True
    if copy.request is not copy:
        step.start, step.end = min(step.start, copy.start), max(step.end, copy.end)
    if call.answer is None:
        step.error = step.error or copy.error
