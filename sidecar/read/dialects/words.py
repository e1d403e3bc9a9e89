"""Vendors' words for a text that they hid, for why a reply ended, and for a hand-off."""

import re
from functools import lru_cache

from sidecar.model.text import by_word

_FINISH_REASONS = by_word(
    {
        "stop": "end_turn stop_sequence completed complete eos eos_token finish finished",
        "length": "max_tokens max_output_tokens incomplete model_length model_context_window_exceeded",
        "tool_calls": "tool_call tool-calls tool_use function_call",
        "content_filter": "content-filter content_filtered safety guardrail_intervened prohibited_content blocklist",
    }
)
_PLACEHOLDERS = frozenset(("__REDACTED__", "redacted-by-litellm", "[REDACTED]", "<redacted>", "<elided>"))
_NOTES = ("[Scrubbed due to", "[tool-result: ")
MARKS = frozenset(text[0] for text in _PLACEHOLDERS)  # how they begin, which is quicker to test

# In an error: the work was called off from outside, or by a guardrail.
CANCELLED = re.compile(
    r"CancelledError|GeneratorExit|ClientDisconnect|AbortError|ResponseAborted|(?:operation|[Rr]equest) was aborted"
    r"|ClientAbortException|context canceled|Cancelled via cancel scope"
)
TRIPPED = re.compile(r"(?i)tripwire")
HAND_OFF = re.compile(r"(?i)transfer_(?:back_)?to_|hand_?off|\w+[-_]transfer_to_")
OBSERVATION = "Observation:"  # how a ReAct agent hands a tool's result back as a user message
REACT = re.compile(r"\s*Thought:.*?\n(?:Final )?Answer:\s*", re.DOTALL)  # what such an agent writes before its answer
ANSWER_TOOL = "final_answer"  # its one argument is the answer


def is_hidden(text: str) -> bool:
    """Whether a library put a placeholder where the text was."""
    return len(text) < 80 and (text in _PLACEHOLDERS or (text[:1] == "[" and text.startswith(_NOTES)))


@lru_cache(maxsize=64)
def finish_reason(word: str | None) -> str | None:
    if word is None:
        return None
    word = word.lower().removeprefix("finishreason.")
    return None if word in ("unknown", "none", "null", "in_progress") else _FINISH_REASONS.get(word, word)
