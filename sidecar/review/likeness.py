"""When two failures are alike: they say the same, apart from numbers, ids and what they repeat of the question."""

import re
import zlib
from typing import NamedTuple

from sidecar.model.interaction import Failure, Interaction

_HEAD = 240  # characters compared
_ALIKE = 0.6  # of the words, in common
# Scripts that are written without spaces are compared by character.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W{_UNSPACED}]+")
_ID = re.compile(r"\D*\d")
_STATUS = re.compile(r"(?i)(?:\b(?:http|status|code)\W{1,3}|^)([45]\d\d)\b")
_QUOTED = re.compile(r'"[^"]*"?|: “.*', re.DOTALL)
# These fail in one way whatever the rest of the answer says, so their detail tells one fault from another.
_BY_REASON = {"empty", "length", "truncated", "json", "required_sections", "repetition", "language", "latency"}
_BY_REASON |= {"tokens", "empty_retrieval", "tool_loop", "tool_error", "tool_schema"}
_BY_QUOTE = {"template_leak", "prompt_leak", "regex"}


def telling_text(interaction: Interaction, failure: Failure | None = None) -> tuple[str, bool]:
    """The text that tells a failure from others, and whether it is a check's own, in which every word counts."""
    if interaction.error is not None:
        return interaction.error[:_HEAD], False
    if failure is None:
        return (interaction.output or "")[:_HEAD], False
    if failure.check in _BY_REASON:
        reason = failure.detail.partition(": ")[0] if failure.check == "tool_error" else failure.detail
        return _QUOTED.sub("", reason[:_HEAD]), True
    if failure.check in _BY_QUOTE:
        return failure.detail[:_HEAD], True
    start = max(0, (failure.start or 0) - _HEAD // 3)
    return (interaction.output or "")[start : start + _HEAD], False


def status(interaction: Interaction) -> str:
    """The HTTP status of a failed request: the one number that does tell failures apart."""
    found = _STATUS.search(interaction.error, 0, _HEAD // 4) if interaction.error else None
    return found[1] if found else ""


def template(text: str) -> int:
    """Mostly equal for texts that differ only in numbers and hex ids, which spares them the comparison by words."""
    raw = text.encode()
    bare = raw.translate(None, b"0123456789")
    return zlib.crc32(bare.translate(None, b"abcdef") if len(raw) - len(bare) > 2 else bare)


def _words(text: str) -> frozenset[str]:
    found = _WORD.findall(text.lower().replace("-", "_"))
    return frozenset([word for word in found if word.isalpha() or not _ID.match(word)])


class Wording(NamedTuple):
    own: frozenset[str]
    asked: frozenset[str]  # the question's words

    @classmethod
    def of(cls, text: str, question: str | None, exact: bool) -> "Wording":
        if exact:
            return cls(frozenset(["+".join(sorted(_words(text))) or "+"]), frozenset())
        asked = _words((question or "")[:_HEAD])
        return cls(_words(text) - asked, asked)

    def like(self, other: "Wording") -> bool:
        mine, theirs = self.own - other.asked, other.own - self.asked
        shared = len(mine & theirs)
        return shared >= _ALIKE * (len(mine) + len(theirs) - shared)
