"""What a check returns: True for a pass, None for a skip, or a finding."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """`start` and `end` place the evidence in the answer; the checker adds a quote of it to the reason.

    The reason must hold no cut text, since half a secret cannot be recognised. The masker shortens it.
    """

    reason: str
    start: int | None = None
    end: int | None = None
    flags: bool = True


CheckResult = Finding | Literal[True] | None
