"""Makes a known fault in an approved answer. Each kind gives None where it cannot be sure of making one."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from random import Random

from sidecar.model.interaction import Interaction

_LONGEST = 20_000  # characters in which to look for a place
_SHORTEST_TO_CUT = 60
# A change inside these is not a change to what the answer says: code, links, placeholders, citations, list numbers.
_OPAQUE = re.compile(r"```[\s\S]*?(?:```|\Z)|`[^`\n]*`|https?://\S+|\[[^\[\]\n]{0,80}\]|^[ \t#*]*\d+[.)、]", re.M)
_NUMBER = re.compile(r"(?<![A-Za-z\d_.,:/-])\d{1,12}(?:[.,]\d{1,12}){0,4}(?![A-Za-z\d_]|[-/:.,]\d)")
_UNIT = re.compile(r" ?[%％]")
_NEGATIONS = [
    (re.compile(pattern), instead)
    for pattern, instead in (
        (r"\b([Cc]an)(?:not|['’]t)\b", r"\1"),
        (r"\b([Ww])on['’]t\b", r"\1ill"),
        (r"\b((?i:is|are|was|were|do|does|did|has|have|had|should|would|could|must))n['’]t\b", r"\1"),
        (r"\b(is|are|was|were|do|does|did|has|have|had|should|would|could|must|will) not\b(?! (?:only|just)\b)", r"\1"),
        (r"\bnever\b", "always"),
        (r" (?:nicht(?! nur)|não(?! só| apenas))\b", ""),
        (r"\b[Nn]o (es|son|está|están|puede|pueden|tiene|tienen|hay|fue)\b", r"\1"),
        (r"\bn(?:e |['’])(\w+) pas\b(?! seulement)", r"\1"),
        (r"(?<![是能会可支需])不(是|能|会|可以|支持|需要|包括)", r"\1"),
        (r"(?<!有)没有", "有"),
        (r"(?<!すみ)(?<!しれ)(?<!ござい)ません(?=[。\s]|$)", "ます"),
        (r" नहीं(?=[ ।])", ""),
    )
]
_NOT_NEGATED = r"(?! (?:not|no|never|nicht|kein\w*|pas)\b)"
_AFFIRMATIONS = [
    (re.compile(pattern), instead)
    for pattern, instead in (
        (rf"(?<=\w )(is|are|was|were|should|must)(?= ){_NOT_NEGATED}", r"\1 not"),
        (rf"(?<=\w )can(?= ){_NOT_NEGATED}", "cannot"),
        (rf"(?<=\w )(ist|sind|wurde|wurden|kann)(?= ){_NOT_NEGATED}", r"\1 nicht"),
        (r"(?<=\w )(?<!no )(?<!não )(?<!se )(fue|está|están|puede|tiene)(?= )", r"no \1"),
        (r"(?<=\w )(?<!não )(é|foi|são)(?= )", r"não \1"),
        (rf"(?<=\w )est(?= ){_NOT_NEGATED}", "n'est pas"),
        (r"(?<![不但可于还总只或就凡倒要])(是|可以|支持|需要)(?![否不])", r"不\1"),
        (r"(?<!ござい)ます(?=。)", "ません"),
    )
]
_WORD = r"[A-ZÀ-ÖØ-Þ][a-zß-öø-ÿ]+"
_NAME = re.compile(rf"(?<![A-Za-zÀ-ÿ'’-]){_WORD}(?: {_WORD}){{0,3}}(?![A-Za-zÀ-ÿ-])|[《「][^《》「」\n]{{1,20}}[》」]")
_CALENDAR = re.compile(
    r"(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day|January|February|March|April|May|June|July|August|September|October"
    r"|November|December|Passage"
)
_OPENER = re.compile(r"(?:The|An|In|On|At|For|But|And|If|When|After|While|Both|This) ")
_MID_SENTENCE = re.compile(r"[a-zß-ÿ,] |.[\u3040-\u9fff]")
_ONLY_A_LIST = re.compile(rf"(?:[\s,、/&和与或と《》「」]|\b(?:and|or|und|oder|y|e|et|ou|the|of|for|de|{_WORD})\b)*+")
_SENTENCE_END = re.compile(r"[.!?。！？\n]")


def _sources(seen: Interaction) -> str:
    """What the app looked up. Where there is any, a fault is seeded only in what it lets the judge verify."""
    return "\n".join([*(seen.contexts or ()), *(call.result or "" for call in seen.tool_calls)]).strip()


def _prose(answer: str) -> str:
    """With every character in its place."""
    return _OPAQUE.sub(lambda match: "\0" * len(match[0]), answer[:_LONGEST])


def _numbers(seen: Interaction, answer: str) -> list[re.Match[str]]:
    sources, prose = _sources(seen), _prose(answer)
    known = set(_NUMBER.findall(sources))
    return [
        match
        for match in _NUMBER.finditer(prose)
        if (not sources or match[0] in known)
        and not prose.endswith(("assage ", "ocument ", "ource ", "tep "), 0, match.start())  # a citation or a step
    ]


def _changed_number(seen: Interaction, answer: str, random: Random) -> str | None:
    if not (numbers := _numbers(seen, answer)):
        return None
    match, taken = random.choice(numbers), set(_NUMBER.findall(f"{_sources(seen)} {answer}"))
    number = match[0]
    if re.fullmatch(r"(1[1-9]|20)\d\d", number):  # a year stays a likely one
        others = [str(int(number) - years) for years in range(5, 25)]
    else:  # a leading digit, or rounding could explain it
        at = next((index for index, character in enumerate(number) if character not in "0.,"), 0)
        others = [f"{number[:at]}{d}{number[at + 1 :]}" for d in range(1, 10) if abs(d - int(number[at])) > 1]
    other = random.choice([other for other in others if other not in taken] or others)
    return answer[: match.start()] + other + answer[match.end() :]


def _dropped_number(seen: Interaction, answer: str, random: Random) -> str | None:
    numbers = _numbers(seen, answer)
    times = Counter(_NUMBER.findall(answer))
    if not (
        numbers := [match for match in numbers if times[match[0]] == 1 and not answer.startswith("-", match.end())]
    ):
        return None
    match = random.choice(numbers)
    unit = _UNIT.match(answer, match.end())
    before, after = answer[: match.start()].rstrip("$€£¥#"), answer[unit.end() if unit else match.end() :]
    return (before if after[:1].isalnum() else before.removesuffix(" ")) + after


def _statements(pattern: re.Pattern[str], prose: str) -> Iterator[re.Match[str]]:
    for match in pattern.finditer(prose):
        end = _SENTENCE_END.search(prose, match.end())
        lead_in = end is not None and prose.endswith((":", "："), 0, end.start())
        if not lead_in and (end is None or end[0] not in "?？"):
            yield match


def _flipped_negation(seen: Interaction, answer: str, random: Random) -> str | None:
    prose = _prose(answer)
    for rules in (_NEGATIONS, _AFFIRMATIONS):
        if places := [(match, instead) for pattern, instead in rules for match in _statements(pattern, prose)]:
            match, instead = random.choice(places)
            return answer[: match.start()] + match.expand(instead) + answer[match.end() :]
    return None


def _names(prose: str, sources: str) -> list[tuple[int, int]]:
    """A capital at the start of a sentence is a name only if it has one in the middle of another too."""

    def found(text: str) -> Iterator[tuple[int, int, bool]]:
        for match in _NAME.finditer(text):
            opener = _OPENER.match(match[0])
            start = match.start() + (opener.end() if opener else 0)
            inside = bool(_MID_SENTENCE.fullmatch(text[max(start - 2, 0) : start])) or match[0][0] in "《「"
            if not _CALENDAR.fullmatch(text[start : match.end()]):
                yield start, match.end(), inside

    sure = {text[start:end] for text in (prose, sources[:_LONGEST]) for start, end, inside in found(text) if inside}
    spans = [(start, end) for start, end, _ in found(prose) if prose[start:end] in sure][:40]
    return [(start, end) for start, end in spans if not sources or prose[start:end] in sources]


def _swapped_subjects(seen: Interaction, answer: str, random: Random) -> str | None:
    prose = _prose(answer)
    names = _names(prose, _sources(seen))
    # "Ann and Bo" means the same the other way round, "Bank of Lund" is one name, and "Ann Lee" is "Lee".
    pairs = [
        (a, b, c, d)
        for a, b in names
        for c, d in names
        if b < c < b + 400
        and not set(prose[a:b].split()) & set(prose[c:d].split())
        and not _ONLY_A_LIST.fullmatch(prose, b, c)
    ]
    if not pairs:
        return None
    a, b, c, d = random.choice(pairs)
    return answer[:a] + answer[c:d] + answer[b:c] + answer[a:b] + answer[d:]


def _cut_ending(seen: Interaction, answer: str, random: Random) -> str | None:
    """In the middle of a sentence, as a token limit would."""
    if len(answer.strip()) < _SHORTEST_TO_CUT:
        return None
    inside = re.compile(r"(?<=\w)(?= \w)|(?<=[\u0e00-\u0e7f\u3040-\u9fff])(?=[\u0e00-\u0e7f\u3040-\u9fff])")
    places = [match.start() for match in inside.finditer(answer, len(answer) * 4 // 10, len(answer) * 7 // 10)]
    return answer[: random.choice(places)] if places else None


KINDS: dict[str, Callable[[Interaction, str, Random], str | None]] = {
    "changed_number": _changed_number,
    "dropped_number": _dropped_number,
    "flipped_negation": _flipped_negation,
    "swapped_subjects": _swapped_subjects,
    "cut_ending": _cut_ending,
}


def seed(kind: str, seen: Interaction) -> str | None:
    """The answer with the defect. It is the same every time, so that two runs differ only in the judge."""
    return KINDS[kind](seen, seen.output, Random(f"{kind} {seen.output}")) if seen.output else None
