"""The check for numbers that are in none of the sources. Sums and conversions trip it, so it flags no case."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import repeat

from sidecar.checks.finding import CheckResult, Finding
from sidecar.checks.options import CheckSetup
from sidecar.checks.subject import Subject
from sidecar.masking.patterns import PatternSet, utf8

_SCALES = {
    **dict.fromkeys(("k", "thousand", "tausend", "mil", "mille", "千", "हज़ार", "हजार"), 1e3),
    **dict.fromkeys(("万", "萬"), 1e4),
    **dict.fromkeys(("lakh", "लाख"), 1e5),
    **dict.fromkeys(
        ("m", "mn", "mio", "million", "millions", "millionen", "millón", "millones", "milhões", "百万"), 1e6
    ),
    **dict.fromkeys(("crore", "करोड़", "千万"), 1e7),
    **dict.fromkeys(("亿", "億"), 1e8),
    **dict.fromkeys(("b", "bn", "billion", "mrd", "milliard", "milliards", "milliarden", "bilhões"), 1e9),
    **dict.fromkeys(("trillion", "万亿", "兆"), 1e12),
    **dict.fromkeys(("%", "％", "percent", "prozent", "cents"), 0.01),
}
_DIGIT = "[0-9０-９०-९٠-٩۰-۹]"
_NUMBER = re.compile(
    rf"({_DIGIT}{_DIGIT}*(?:[.,]{_DIGIT}+|[ '’\xa0\u202f]{_DIGIT}{{3}}(?!{_DIGIT}))*)"
    rf"(?: ?({'|'.join(sorted(_SCALES, key=len, reverse=True))})(?![a-z]))?"
)
_GROUP_MARKS = re.compile(r"[.,'’ \xa0\u202f]")
_NOT_NUMERIC = bytes(byte if chr(byte) in "0123456789.," else 32 for byte in range(256))
_OTHER_DIGITS = re.compile("[０-９०-९٠-٩۰-۹]")
_UNITS = "one two three four five six seven eight nine"
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SMALL = 10  # counts up to this are mostly the model's own: "3 steps", "passage 2"
_NEVER_DOUBTED = {str(number).encode() for number in range(_SMALL + 1)}
_SMALL_WITH_SCALE = PatternSet([rf"\b(?:\d|10) ?(?:{'|'.join(_SCALES)})(?:[^a-z]|$)"])
_NOT_A_CLAIM_BEFORE = re.compile(r"(?:[a-z_\[]|(?:step|passage|document|source|item|option) )\Z")
_NOT_A_CLAIM_AFTER = re.compile(r"[ -]words?\b|个字")


def ungrounded_number(subject: Subject, options: CheckSetup) -> CheckResult:
    """Raises the risk of an answer with a number that is in none of its sources.

    It is skipped if the app retrieved nothing and has no tool results.
    """
    if not subject.sources:
        return None
    lower = subject.lower
    doubted = set(_written(lower))
    if not doubted.isdisjoint(_NEVER_DOUBTED) and not _SMALL_WITH_SCALE.hits(utf8(lower)):
        doubted -= _NEVER_DOUBTED
    for text in (subject.retrieved, subject.other_evidence, subject.interaction.input):
        if doubted and text:
            doubted.difference_update(_written(text))
    if not doubted and (subject.script == "Latin" or not _OTHER_DIGITS.search(lower)):
        return True
    known: list[float] | None = None
    cleared: set[str] = set()
    for match in _NUMBER.finditer(lower):
        if match[0] in cleared or (match[1].isascii() and " " not in match[1] and match[1].encode() not in doubted):
            continue
        if not _is_a_claim(match, subject):
            continue
        known = known or _known(subject)
        if not _grounded(match, known) and not _spelt_out(match[1], subject.sources):
            return Finding("a number that is in none of the sources", *match.span(), flags=False)
        cleared.add(match[0])
    return True


def _written(text: str) -> Iterator[bytes]:
    """The numbers as they are written. Most answers copy theirs, so no more is needed."""
    return filter(None, map(bytes.strip, set(utf8(text).translate(_NOT_NUMERIC).split()), repeat(b".,")))


def _is_a_claim(match: re.Match[str], subject: Subject) -> bool:
    text, (start, end) = subject.lower, match.span(1)
    if len(match[1]) > 30 or (match[1].isdecimal() and int(match[1]) <= _SMALL and not match[2]):
        return False
    before = text[max(0, start - 200) : start]
    starts_line = not before.rpartition("\n")[2].strip(" #*-(")
    numbering = starts_line and (text[end : end + 1] in (".", ")", "、") or "#" in before[-4:]) and len(match[1]) <= 3
    in_link = "://" in before.rpartition(" ")[2]
    named = _NOT_A_CLAIM_BEFORE.search(before[-10:]) or _NOT_A_CLAIM_AFTER.match(text, end)
    return not (numbering or in_link or named or subject.in_code(start))


def _readings(written: str) -> Iterator[tuple[float, float]]:
    """Each value that the digits may mean (1.234 has two), with the unit of its last significant digit."""
    *groups, last = _GROUP_MARKS.split(written)
    if not groups or len(last) == 3:
        whole = "".join(groups) + last
        yield float(whole), 10.0 ** (len(whole) - len(whole.rstrip("0") or "0"))
    if groups and written[-len(last) - 1] in ".,":
        yield float(f"{''.join(groups)}.{last}"), 10.0 ** -len(last)


def _known(subject: Subject) -> list[float]:
    values = [-1.0]
    arguments = [str(call.arguments) for call in subject.interaction.tool_calls]
    for written, scale in set(_NUMBER.findall("\n".join([subject.sources, *arguments]))):
        if len(written) > 30:
            continue
        if written.isdecimal():
            found = [float(written)]
        else:  # also its parts: a date such as 12.03.2024, or a list such as 100,200
            found = [value for value, _ in _readings(written)]
            values += map(float, _GROUP_MARKS.split(written)) if len(written) > 6 else ()
        values += found
        if scale:
            values += [value * _SCALES[scale] for value in found]
    return sorted(values)


def _grounded(match: re.Match[str], known: list[float]) -> bool:
    def near(value: float, slack: float) -> bool:
        at = bisect_left(known, value - slack - value * 1e-12)
        return at < len(known) and known[at] <= value + slack + value * 1e-12

    written = match[1]
    for value, unit in _readings(written):
        if len(written) == 4 and written.isdecimal() and 1000 < value < 2100 and value % 100:
            # A year is never rounded, but a range may shorten it: 2007-08.
            return near(value, 0) or (near(value - 1, 0) and near(value % 100, 0))
        slack = min(unit / 2, value / 10)
        if near(value, slack) or (match[2] and near(value * _SCALES[match[2]], slack * _SCALES[match[2]])):
            return True
        if match.string[match.end(1) : match.end(1) + 1] == ":" and (near(value + 12, 0) or near(value - 12, 0)):
            return True  # an hour on the other clock
    parts = _GROUP_MARKS.split(written)
    return (len(parts) > 2 or " " in written) and len(written) < 12 and all(near(float(part), 0) for part in parts)


def _spelt_out(written: str, sources: str) -> bool:
    """Numbers under a hundred, in English or Chinese words."""
    if len(written) != 2:
        return False
    tens, units = divmod(int(written), 10)
    if not tens:
        return False
    chinese = f"{' 一二三四五六七八九'[tens] if tens > 1 else ''}十{' 一二三四五六七八九'[units]}".strip()
    if tens == 1:
        return chinese in sources or _TEENS.split()[units] in sources
    english = [_TENS.split()[tens - 2], *_UNITS.split()[units - 1 : units]]
    return chinese in sources or "-".join(english) in sources or " ".join(english) in sources
