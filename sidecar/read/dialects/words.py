"""Vendors' words for a text that they hid, for why a reply ended, for a small model and for a hand-off."""

import re
from functools import lru_cache

from sidecar.model.spans import Attributes
from sidecar.model.text import by_word

_FINISH_REASONS = by_word(
    {
        "stop": "end_turn stop_sequence completed complete eos eos_token finish finished",
        "length": "max_tokens max_output_tokens incomplete model_length model_context_window_exceeded",
        "tool_calls": "tool_call tool_calls tool_use function_call",
        "content_filter": "content_filter content_filtered safety guardrail_intervened prohibited_content blocklist",
    }
)
_FINISH_SPELLINGS = {word.replace("_", ""): reason for word, reason in _FINISH_REASONS.items()}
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

_ROUTING = re.compile(r":(?:chat|completions|responses|messages)$")
# What makers call their smallest models, and their small ones.
_SIZES = (
    re.compile(r"\b(?:nano|micro|tiny|lite|[0-4](?:\.\d)?b)\b"),
    re.compile(r"\b(?:mini|small|flash|haiku|instant|ministral|(?:\d|1[0-4])b|gpt-3\.?5)\b"),
)


@lru_cache(maxsize=64)
def model_size(name: str) -> int:
    """A rank to compare models by. One whose name says nothing is taken to be full-sized."""
    name = name.lower().replace("_", "-")
    return next((rank for rank, words in enumerate(_SIZES) if words.search(name)), len(_SIZES))


def is_hidden(text: str) -> bool:
    """Whether a library put a placeholder where the text was."""
    return len(text) < 80 and (text in _PLACEHOLDERS or (text[:1] == "[" and text.startswith(_NOTES)))


@lru_cache(maxsize=64)
def finish_reason(word: str | None) -> str | None:
    if word is None:
        return None
    word = word.lower().removeprefix("finishreason.")
    letters = re.sub(r"[\W_]", "", word)
    return None if letters in ("unknown", "none", "null", "inprogress") else _FINISH_SPELLINGS.get(letters, word)


def bare_model(name: str | None, attributes: Attributes) -> str | None:
    """Without what a library adds to route the call: the provider that the span names anyway, and the API."""
    if name is None or ("/" not in name and ":" not in name):
        return name
    provider = attributes.get("gen_ai.provider.name") or attributes.get("gen_ai.system")
    return _ROUTING.sub("", name.removeprefix(f"{provider}/").removeprefix(f"{provider}:")) or name
