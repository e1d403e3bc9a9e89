"""From the spans of one trace to its interactions."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from sidecar.config.mapping import MappingSettings
from sidecar.model.interaction import OWN_PROMPT, OWN_TRAFFIC, Interaction
from sidecar.model.spans import Span, TraceProgress
from sidecar.read import tree, turns
from sidecar.read.compose import compose
from sidecar.read.labels import ancestors
from sidecar.read.mapping import Selector, SpanMapping
from sidecar.read.steps import RUN, Call, Step
from sidecar.read.turns import Called, Turn


class Reading(Struct, frozen=True):
    interactions: list[Interaction]  # one for each user turn, in order
    rooted: bool  # the root has come, or a span that is known to be the top one of its process
    skipped: Literal["no_model_call", "own_traffic", "excluded"] | None = None
    calls_ended_at: float = 0.0  # of the last model call, a side call too, on the sender's clock

    @property
    def progress(self) -> TraceProgress:
        answered = bool(self.interactions) and all(i.gap != "open_tool_call" for i in self.interactions)
        if answered or self.skipped == "own_traffic":
            return "whole" if self.rooted else "nearly_whole"
        # A streamed answer can outlast its root.
        return "nearly_whole" if self.rooted and not self.interactions else "running"


class TraceReader:
    def __init__(self, mapping: MappingSettings) -> None:
        self._mapping = SpanMapping(mapping)

    def read(self, trace_id: str, spans: Sequence[Span]) -> Reading:
        """Pure. Neither the order of `spans` nor repeats among them make a difference."""
        mapping = self._mapping
        steps = tree.build(spans)
        rooted = tree.is_rooted(steps)
        for span in spans:
            if OWN_TRAFFIC in span.attributes or OWN_TRAFFIC in span.resource:
                return Reading([], rooted, "own_traffic")
        if mapping.content_keys:
            self._promote(steps)
        everything = steps
        if mapping.is_excluded:
            steps = tree.without(steps, mapping.is_excluded)
        recorded = tree.model_calls(steps)
        if not recorded:
            return Reading([], rooted, "excluded" if any(step.call for step in everything) else "no_model_call")
        calls = [(step, call) for step, call in recorded if not (call.system and call.system.startswith(OWN_PROMPT))]
        if not calls:
            return Reading([], rooted, "own_traffic")
        if mapping.is_answer:
            found = _picked(steps, calls, mapping.is_answer)
        else:
            found = [(turn, turns.answering(turn)) for turn in turns.split(steps, calls)]
        interactions = [compose(trace_id, turn, at, mapping) for turn, at in found]
        if len(interactions) > 1:
            # Log records that stand in for calls can share the id of the span that they were written in.
            interactions = sorted({one.span_id: one for one in interactions}.values(), key=lambda one: one.started_at)
        ended_at = max([step.end for step, _ in calls]) / 1e9
        return Reading(interactions, rooted, None if interactions else "excluded", ended_at)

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


def _picked(steps: list[Step], calls: list[Called], is_answer: Selector) -> list[tuple[Turn, int]]:
    """Only a call at or below a span that the settings pick can be the answer."""
    others = set(tree.without(steps, is_answer))
    picked = {step for step, _ in calls if not others.issuperset((step, *step.copies))}
    for step in picked:
        step.nested = False
    found = []
    for turn in turns.split(steps, calls):
        if mine := [called for called in turn.calls if called[0] in picked]:
            step = mine[turns.answering(Turn(mine, turn.wrapper, steps=turn.steps))][0]
            found.append((turn, [one for one, _ in turn.calls].index(step)))
    return found
