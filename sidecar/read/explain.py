"""The steps of a turn as people are shown them."""

import re
from collections.abc import Sequence
from itertools import islice, takewhile

from sidecar.model.explanation import TraceStep
from sidecar.read.answers import AnswerChoice
from sidecar.read.steps import ASIDE, CHAIN, GUARD, MODEL, OTHER, RETRIEVAL, RUN, TOOL, Step
from sidecar.read.turns import Turn

MAX_STEPS = 100
_MAX_NAME = 80
_WORD = re.compile(r"\s*(?:[!-~]+|\S)")  # other scripts may have no spaces
_PART_OF_A_VALUE = re.compile(r"[\d@]")
_KINDS = {MODEL: "model", TOOL: "tool", RETRIEVAL: "retrieval", RUN: "agent", CHAIN: "function"}
_KINDS |= {GUARD: "guardrail", ASIDE: "other"}


def listed(turn: Turn, choice: AnswerChoice, unspanned: Sequence[Step]) -> tuple[list[Step], int]:
    """Those worth showing, and how many more there were. A framework's inner functions are left out."""
    steps = []
    outer: set[Step | None] = set()
    for step in turn.steps:
        if step.kind is CHAIN and not step.agent and not step.call:
            outer = outer or {turn.wrapper, *(one for call, _ in turn.calls for one in call.wrappers[:2])}
            if step in outer:
                steps.append(step)
        elif (step.kind is not OTHER or step.call) and not (step.is_copy or (step.nested and step.kind is ASIDE)):
            steps.append(step)
    if unspanned:
        steps = sorted([*steps, *unspanned], key=lambda step: (step.start, step.end >= 0))
    if len(steps) <= MAX_STEPS:
        return steps, 0
    kept = {*steps[: MAX_STEPS // 2], *steps[-MAX_STEPS // 2 :], turn.calls[choice.at][0]}
    kept.update(step for step, _ in choice.candidates)
    return [step for step in steps if step in kept], len(steps) - len(kept)


def trace_steps(steps: list[Step], answer: Step, choice: AnswerChoice) -> tuple[TraceStep, ...]:
    depths: dict[Step | None, int] = {None: 0}
    began, found = steps[0].start if steps else 0, []
    for step in steps:
        above, passed = step.parent, []
        while above not in depths and above is not None:
            passed.append(above)
            above = above.parent
        depth = depths[above]
        for above in passed:
            depths[above] = depth
        depths[step] = depth + 1
        start = (step.start - began) // 1_000_000
        took = (step.end - step.start) // 1_000_000 if step.end >= step.start else None
        read = written = None
        why = ""
        if (call := step.call) is not None:
            kind, name = "model", call.model or call.request_model or step.span.name
            read, written = call.input_tokens, call.output_tokens
            why = choice.why if step is answer else choice.passed_over.get(step) or ("inner" if step.nested else "step")
        else:
            kind = "hand-off" if step.hands_off else "agent" if step.agent else _KINDS[step.kind]
            name = step.agent or step.name or step.span.name
        if len(name) > _MAX_NAME or "\0" in name:
            name = whole_words(name, _MAX_NAME)
        found.append(TraceStep(kind, name, depth, start, took, read, written, why, step.error is not None))
    return tuple(found)


def whole_words(text: str, most: int) -> str:
    """Its start, up to any word with a digit or an @ in it, since the masking would not know a part of a value."""
    words = _WORD.findall(re.sub(r"\s+", " ", text[: most + 1]))
    kept = takewhile(lambda word: word.isprintable() and not _PART_OF_A_VALUE.search(word), words)
    return "".join(islice(kept, max(len(words) - (len(text) > most), 0))).strip()
