"""The risk score: how much an answer deserves a look. It ranks answers; it is not a probability.

Its weights are round numbers, fitted to no data, and the sampler's estimates stay unbiased whatever they are. It has
no terms for absent names and numbers, for support within one sentence or document, or for word pairs: each added under
0.01 to the AUROC on RAGTruth and MEMERAG, which is within the noise.
"""

from collections.abc import Sequence

from sidecar.checks.subject import Subject
from sidecar.model.interaction import Failure

_FLOOR = 0.02
_FLAG = 0.8
_NOISY = 0.15
# Saying "I don't know" invents nothing, and a missing full stop is mostly just that.
_WEIGHTS = {"refusal": 0.05, "truncated": 0.05, "tool_error": 0.3}
_UNSUPPORTED = 0.7  # the most that novel wording adds
_HALFWAY = 3.0  # the novelty at which `unsupported` is a half


def unsupported(subject: Subject, failures: Sequence[Failure]) -> float | None:
    """How much of the answer's wording is in none of its sources."""
    if (novelty := subject.novelty) is None:
        return None
    if failures and any(failure.check == "refusal" for failure in failures):
        novelty /= 4  # its words are about the documents, not from them
    return novelty / (novelty + _HALFWAY)


def risk(subject: Subject, failures: Sequence[Failure], unsupported: float | None) -> float:
    safe = 1 - _FLOOR
    for failure in failures:
        safe *= 1 - (_FLAG if failure.flags else _WEIGHTS.get(failure.check, _NOISY))
    if unsupported is not None:
        safe *= 1 - _UNSUPPORTED * unsupported
    else:
        safe *= 1 - 0.2 * len(subject.answer) / (len(subject.answer) + 1000)  # more claims, more to get wrong
    return round(1 - safe, 4)
