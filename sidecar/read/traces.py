"""From the spans of one trace to its interactions."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from msgspec import Struct

from sidecar.config.mapping import MappingSettings
from sidecar.model.interaction import OWN_PROMPT, OWN_TRAFFIC, Interaction
from sidecar.model.lockstep import Phases, alone, together
from sidecar.model.spans import Span, TraceProgress
from sidecar.read import jobs, outcomes, tree, turns
from sidecar.read.answers import AnswerChoice, choose
from sidecar.read.compose import compose
from sidecar.read.labels import ancestors
from sidecar.read.mapping import SpanMapping
from sidecar.read.steps import RUN, Call, Step
from sidecar.read.turns import Called, Turn
from sidecar.read.values import as_text


class Reading(Struct, frozen=True):
    interactions: list[Interaction]  # one for each user turn, in order
    rooted: bool  # the root has come, or a span that is known to be the top one of its process
    skipped: Literal["no_model_call", "own_traffic", "excluded"] | None = None
    calls_ended_at: float = 0.0  # of the last model call, a side call too, on the sender's clock
    may_go_on: bool = False  # what looks like its answer may be only a step on the way

    @property
    def progress(self) -> TraceProgress:
        answered = bool(self.interactions) and all(i.gap != "open_tool_call" for i in self.interactions)
        if (answered and not self.may_go_on) or self.skipped == "own_traffic":
            return "whole" if self.rooted else "nearly_whole"
        # A streamed answer can outlast its root.
        return "nearly_whole" if self.rooted and not self.interactions else "running"


class TraceReader:
    def __init__(self, mapping: MappingSettings) -> None:
        self._mapping = SpanMapping(mapping)

    def read(self, trace_id: str, spans: Iterable[Span]) -> Reading:
        return alone(self.phases(trace_id, spans))

    def read_all(self, traces: Mapping[str, Iterable[Span]]) -> Iterator[Reading]:
        """Quicker than one by one."""
        readings = together({trace_id: self.phases(trace_id, spans) for trace_id, spans in traces.items()})
        for trace_id in traces:
            if isinstance(reading := readings[trace_id], Exception):
                raise reading
            yield reading

    def phases(self, trace_id: str, spans: Iterable[Span]) -> Phases[Reading]:
        """Pure. Neither the order of `spans` nor repeats among them make a difference."""
        mapping, spans = self._mapping, list(spans)
        steps = yield from tree.build(spans)
        rooted = tree.is_rooted(steps)
        for span in spans:
            if OWN_TRAFFIC in span.attributes or OWN_TRAFFIC in span.resource:
                return Reading([], rooted, "own_traffic")
        if mapping.content_keys:
            self._promote(steps)
        everything = steps
        if mapping.is_excluded:
            steps = tree.without(steps, mapping.is_excluded)
        yield
        recorded = tree.model_calls(steps)
        if not recorded:
            return Reading([], rooted, "excluded" if any(step.call for step in everything) else "no_model_call")
        calls = [(step, call) for step, call in recorded if not (call.system and call.system.startswith(OWN_PROMPT))]
        if not calls:
            return Reading([], rooted, "own_traffic")
        outcomes.complete(steps, calls)
        yield
        found = []
        for turn, picked in self._turns(steps, calls):
            found.append((turn, (yield from choose(turn, picked))))
        # The root would say whether this was only a first step, such as a rewritten question.
        may_go_on = not rooted and any(_may_go_on(turn, choice) for turn, choice in found[-1:])
        interactions = []
        for turn, choice in found:
            interactions.append((yield from compose(trace_id, turn, choice, mapping)))
        if len(interactions) > 1:
            # Log records that stand in for calls can share the id of the span that they were written in.
            interactions = sorted({one.span_id: one for one in interactions}.values(), key=lambda one: one.started_at)
        ended_at = max([step.end for step, _ in calls]) / 1e9
        for step in everything:
            step.request = None  # a request is its own, which would leave it to the cycle collector
        return Reading(interactions, rooted, None if interactions else "excluded", ended_at, may_go_on)

    def _turns(self, steps: list[Step], calls: list[Called]) -> list[tuple[Turn, list[Called] | None]]:
        """Each with the calls that the settings pick. Only `answer_spans` leaves out a turn that it picks none of."""
        mapping = self._mapping
        if not (mapping.is_answer or mapping.preferred or mapping.output_keys):
            return [(turn, None) for turn in turns.split(steps, calls)]
        selectors = [mapping.is_answer] if mapping.is_answer else []
        picks = [{step for step, _ in calls if one.covers(step)} for one in (*selectors, *mapping.preferred)]
        for step in picks[0] if selectors else ():
            step.nested = step.guards = False
        found = []
        for turn in turns.split(steps, calls):
            left = [called for called in turn.calls if not selectors or called[0] in picks[0]]
            if not left:
                continue
            shown = {as_text(one.attributes.get(key)) for one in turn.steps for key in mapping.output_keys}
            left = [called for called in left if called[1].answer and called[1].answer in shown] or left
            for pick in picks:
                left = [called for called in left if called[0] in pick] or left
            found.append((turn, left if len(left) < len(turn.calls) else None))
        return found

    def _promote(self, steps: list[Step]) -> None:
        """A span with the app's own question or answer is one turn, and is the call too if no model span is."""
        mapping = self._mapping
        marked = {step for step in steps if not mapping.content_keys.isdisjoint(step.attributes)}
        if not any(step.call for step in steps):
            answers = {step for step in marked if not mapping.output_keys.isdisjoint(step.attributes)} or marked
            for step in answers:
                if answers.isdisjoint(ancestors(step)):
                    step.call = Call()
        for step in steps:
            if step.call and (run := next((one for one in ancestors(step) if one in marked and not one.call), None)):
                run.kind, step.wrappers = RUN, (run, *step.wrappers)
                run.input = run.input or ""  # a run with no input at all may turn out to be a whole session


def _may_go_on(turn: Turn, choice: AnswerChoice) -> bool:
    step, call = turn.calls[choice.at]
    return bool(choice.candidates) or step.nested or (bool(call.answer) and jobs.may_lead_on(call))
