"""An answer with the forms of it that several checks need, each worked out once."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence

from sidecar.checks.words import main_script
from sidecar.masking.rules import Found
from sidecar.masking.view import unescaped
from sidecar.model.interaction import Interaction
from sidecar.model.text import lowered

_CODE = re.compile(r"```(?s:.*?)(?:```|\Z)|`[^`\n]+`")
_SAMPLE_CHARS = 1000


class Subject:
    # `signals.compare` fills these in, for a whole batch at once.
    word_count: int
    common_in_question: int  # a bit for each of `language.COMMON_WORDS`
    common_in_answer: int
    novelty: float | None
    retrieval_match: float | None

    def __init__(self, interaction: Interaction) -> None:
        self.interaction = interaction
        self.answered = interaction.answered
        self.answer = answer = (interaction.output or "") if self.answered else ""
        self.lower = lowered(answer)
        self.script = main_script(answer[:_SAMPLE_CHARS])
        self.sensitive: Sequence[Found] = ()
        self._code: list[int] | None = None
        contexts, results = interaction.contexts or (), [call.result for call in interaction.tool_calls if call.result]
        # All in lower case. The answer should rest on what was `retrieved` and on the `other_evidence`, and `sources`
        # is all that the model read. The last two are empty if nothing was fetched, or some of it is missing.
        self.retrieved = _lower(contexts)
        self.other_evidence = self.sources = ""
        if self.answered and (results or any(contexts)) and not interaction.partial:
            turns = [turn.content for turn in interaction.history]
            prompts = filter(None, (interaction.system_prompt, interaction.prompt))
            self.other_evidence = _lower([*results, *turns, *prompts])
            self.sources = f"{self.retrieved}\n{self.other_evidence}\n{(interaction.input or '').lower()}"

    def evidence(self) -> str:
        return f"{self.retrieved}\n{self.other_evidence}" if self.sources else ""

    def in_code(self, place: int) -> bool:
        if self._code is None:
            self._code = [edge for match in _CODE.finditer(self.answer) for edge in match.span()]
        return bisect_right(self._code, place) % 2 == 1

    def prose(self) -> str:
        return _CODE.sub(" ", self.answer) if "`" in self.answer else self.answer

    def user_text(self) -> str:
        turns = [turn.content for turn in self.interaction.history if turn.role == "user"]
        return "\n".join([*turns, self.interaction.input or ""])


def _lower(texts: Iterable[str]) -> str:
    """JSON still writes a line break as \\n, and a prompt may quote JSON that nobody has decoded."""
    return unescaped("\n".join(texts)).lower()
