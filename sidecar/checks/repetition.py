"""The check for a model that is stuck in a loop."""

import re
from collections import Counter

from sidecar.checks.finding import CheckResult, Finding
from sidecar.checks.options import CheckSetup
from sidecar.checks.subject import Subject
from sidecar.masking.view import PLACEHOLDER

_PROBE = 12  # characters
_REPEATS = 4
_LOOP_CHARS = 60
_SENTENCE = re.compile(r"[^\W\d_][^.!?\n。！？।]*")
_ASKED = re.compile(
    r"(?i)\b(?:repeat|\d{1,9} times|song|lyrics|chorus|chant|poem|repit|r[ée]p[èée]t|wiederhol)|重复|繰り返|歌词|歌詞"
)


def repetition(subject: Subject, options: CheckSetup) -> CheckResult:
    """Flags an answer in which one passage comes four times in a row, or half of which is repeated sentences.

    Repeats inside JSON or markup only raise the risk.
    """
    answer = subject.answer
    size = len(answer)
    if size < _LOOP_CHARS:
        return True
    # A loop is long or runs to the end, so one of a few probes falls inside it.
    probes = (size - 3 * _PROBE, size * 3 // 4, size // 2, size // 4)
    repeated = [at for at in probes if answer.count(answer[at : at + _PROBE]) >= _REPEATS]
    if not repeated:
        return True
    finding = next(filter(None, (_loop(answer, at) for at in repeated)), None) or _sentences(answer)
    if finding is None or subject.in_code(finding.start or 0):
        return True
    return None if _ASKED.search(subject.interaction.input or "") else finding


def _loop(answer: str, at: int) -> Finding | None:
    """One stretch of text many times in a row."""
    probe = answer[at : at + _PROBE]
    if (earlier := answer.rfind(probe, 0, at + _PROBE - 1)) < 0:
        return None
    unit = answer[earlier:at]
    start, end = earlier, at
    while answer.endswith(unit, 0, start):
        start -= len(unit)
    while answer.startswith(unit, end):
        end += len(unit)
    count = (end - start) // len(unit)
    # Rules, empty table cells and rows of zeros repeat too, but not for pages.
    worded = any(map(str.isalpha, unit)) and not PLACEHOLDER.search(unit * 2)
    least = _LOOP_CHARS if worded and "|" not in unit and '"' not in unit else 1000
    if unit in ("!", "?", "\ufffd"):  # what a model with broken numerics writes
        least = _LOOP_CHARS
    if count >= _REPEATS and end - start >= least:
        return Finding(f"repeats itself {count} times in a row", start, end)
    return None


def _sentences(answer: str) -> Finding | None:
    """The same sentences again and again, with numbering or other text between them."""
    counts = Counter(sentence for sentence in _SENTENCE.findall(answer) if len(sentence) >= _PROBE)
    again = sum(len(sentence) * (count - 1) for sentence, count in counts.items() if count >= _REPEATS)
    if again < len(answer) / 2:
        return None
    sentence, count = counts.most_common(1)[0]
    start = answer.find(sentence)
    structured = answer.lstrip().startswith(("{", "[", "<"))
    return Finding(f"says the same {count} times", start, start + len(sentence), flags=not structured)
