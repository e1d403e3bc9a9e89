"""How a trace was read: its steps, and why one text was taken as the question and another as the answer.

Every interaction has one, so these records are stored by position. A new field goes last, with a default.
One that holds the app's text must be listed in `masking/passages.py`.
"""

import json
import re
from collections.abc import Sequence

from msgspec import Struct

# Why a model call is the answer.
CHOSEN = {
    "only": "It is the only model call.",
    "settings": "The [mapping] settings pick it.",
    "returned": "The agent or function around it returned this text.",
    "kinds": "Every other model call is part of a tool, a retrieval or a guardrail.",
    "last": "This is the last model call. The earlier calls only prepared the answer.",
    "rest": "The other calls do side jobs.",
    "chat": "It is the only call that was given the conversation so far.",
    "guess": "This is a guess: nothing in the trace says which of the candidates the user saw.",
}
# Why a model call is not.
PASSED_OVER = {
    "unpicked": "The [mapping] settings pick another call.",
    "unreturned": "The agent or function around it returned another text.",
    "inner": "It is part of a tool, a retrieval or a guardrail.",
    "step": "It is not the answer, because a later call continued its work.",
    "job": "Its name or its instructions give it a side job.",
    "form": "It wrote a label, a verdict, data or a list of questions.",
    "comment": "It was shown the answer in a finished conversation, or was asked about it.",
    "failed": "It failed, and another call answered.",
    "no_chat": "It was not given the conversation so far.",
    "rival": "It may be the answer instead.",
}
# Where the question was found.
ASKED = {
    "": "It is the last user message of this call.",
    "settings": "It is in the attribute that mapping.input names.",
    "input": "It was the input of this step.",
    "part": "It is the part of this call's user message that the app put into a template.",
}


class TraceStep(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    kind: str  # agent, function, model, retrieval, tool, hand-off, guardrail or other
    name: str
    depth: int
    start_ms: int  # from the start of the turn
    duration_ms: int | None  # None for a tool that has no span, or where the times are wrong
    input_tokens: int | None = None
    output_tokens: int | None = None
    why: str = ""  # a key of CHOSEN or PASSED_OVER
    failed: bool = False

    @property
    def measures(self) -> str:
        counts = ((self.input_tokens, "tokens in"), (self.output_tokens, "tokens out"))
        tokens = [f"{count:,} {unit}" for count, unit in counts if count is not None]
        took = "not timed" if self.duration_ms is None else f"took {self.duration_ms:,} ms"
        return ", ".join([f"at {self.start_ms:,} ms", took, *tokens])


class AnswerCandidate(Struct, frozen=True, array_like=True, gc=False):
    """A call that may have given the answer."""

    step: int
    pattern: str  # for mapping.prefer_spans; "" if nothing tells it from the others
    opening: str  # the first words of what it wrote

    @property
    def usable_pattern(self) -> str:
        """A wildcard stands for each masked value."""
        return re.sub(r"\[\w+\]", "*", self.pattern)


class Explanation(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    steps: tuple[TraceStep, ...]
    asked_in: int = -1  # the place in `steps` of the one that had the question
    asked: str = ""  # a key of ASKED
    pasted_sources: bool = False  # the contexts were taken from the prompt
    steps_cut: int = 0
    history_cut: int = 0  # earlier messages that were not kept
    library: str = ""  # where the text is missing: the library that sent the spans, if known
    candidates: tuple[AnswerCandidate, ...] = ()  # of an unsure interaction

    def is_settled_by(self, preferred: Sequence[str]) -> bool:
        return any(one.usable_pattern in preferred for one in self.candidates)

    def remedies(self, preferred: Sequence[str] | None) -> list[str]:
        """For each candidate, the line of settings that makes it the answer. `preferred` is None if not known."""
        found = []
        for one in self.candidates:
            which = f"step {one.step + 1}" + (f", which begins “{one.opening}”" if one.opening else "")
            if one.pattern and preferred is None:
                pattern = json.dumps(one.usable_pattern, ensure_ascii=False)
                found.append(f"If the answer is {which}, put `{pattern}` first in `mapping.prefer_spans`.")
            elif one.pattern and preferred is not None:
                line = json.dumps(list(dict.fromkeys([one.usable_pattern, *preferred])), ensure_ascii=False)
                found.append(f"If the answer is {which}, put `prefer_spans = {line}` under `[mapping]`.")
            else:
                found.append(f"No setting can single out {which}.")
        if not all(one.pattern for one in self.candidates):
            found.append("Record the answer that the user saw in an attribute, and name that in `mapping.output`.")
        return found

    def notes(self, at: int) -> list[tuple[str, str]]:
        """What to say beside a step: its marks, each with its reason."""
        why = self.steps[at].why
        found = [("Question", ASKED[self.asked])] if at == self.asked_in else []
        if why in CHOSEN:
            return [*found, ("Answer", CHOSEN[why])]
        return [*found, ("Candidate" if why == "rival" else "", PASSED_OVER[why])] if why else found
