"""Vendors' words for a text that they hid, and for why a reply ended."""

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
_PLACEHOLDERS = frozenset(("__REDACTED__", "redacted-by-litellm", "[REDACTED]", "<redacted>"))


def is_hidden(text: str) -> bool:
    """Whether a library put a placeholder where the text was."""
    return len(text) < 80 and (text in _PLACEHOLDERS or (text[:1] == "[" and text.startswith("[Scrubbed due to")))


@lru_cache(maxsize=64)
def finish_reason(word: str | None) -> str | None:
    if word is None:
        return None
    word = word.lower().removeprefix("finishreason.")
    return None if word in ("unknown", "none", "null", "in_progress") else _FINISH_REASONS.get(word, word)
