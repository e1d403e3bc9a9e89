"""The check for an answer that declines. Refusals come first, so only the opening is searched."""

import re
from functools import cache

from sidecar.checks import refusal_phrases as phrases
from sidecar.checks.finding import CheckResult, Finding
from sidecar.checks.options import CheckSetup
from sidecar.checks.subject import Subject
from sidecar.masking.patterns import PatternSet, char_span, compile_pattern, utf8

_OPENING_BYTES = 420
_REST_BYTES = 2000
_KINDS = (phrases.DECLINES, phrases.OBJECTS, phrases.LECTURES, phrases.LACKS, phrases.ABSTAINS)
_SENTENCE_END = re.compile(r"[.!?](?:\s|$)|[\n。！？।]")
_LIST_ITEM = re.compile(rb"\n\s{0,4}(?:\d\d?[.)]|[-*]) |```")
_compiled = cache(compile_pattern)


@cache
def _any_kind() -> PatternSet:
    return PatternSet(_KINDS)


def refusal(subject: Subject, options: CheckSetup) -> CheckResult:
    """Flags an answer that declines, objects to the request, or says that it has no way to do it.

    It also flags an answer that the provider's filter stopped. An answer that lectures, does not know, or finds nothing
    in the documents only raises the risk.
    """
    if subject.interaction.finish_reason in ("content_filter", "refusal"):
        return Finding("the provider's filter stopped the answer")
    for pattern in options.refusals:
        if match := pattern.search(raw := utf8(subject.answer)):
            return Finding("declines", *char_span(raw, *match.span()))
    text = utf8(_straight(subject.lower[:_REST_BYTES]))
    for hit in sorted(_any_kind().hits(text[:_OPENING_BYTES])):
        start, end = _compiled(_KINDS[hit]).search(text[:_OPENING_BYTES]).span()
        if not _is_someone_elses(text, start, end, subject) and (verdict := _weigh(_KINDS[hit], text, start, end)):
            first, last = char_span(text, start, end)
            sentence_end = _SENTENCE_END.search(subject.answer, last - 1, last + 120)
            return verdict._replace(start=first, end=sentence_end.start() if sentence_end else last)
    return True if subject.word_count else None


def _straight(text: str) -> str:
    return text if text.isascii() else text.replace("’", "'").replace("‘", "'").replace("ʼ", "'")


def _is_someone_elses(text: bytes, start: int, end: int, subject: Subject) -> bool:
    """Words in a quotation, in a drafted letter, or in the text that the user gave to be reworked."""
    before = text[:start].decode(errors="ignore").lstrip()
    quoted = before.count('"') % 2 and not before.startswith("{")
    if quoted or any(before.count(opening) > before.count(closing) for opening, closing in ("“”", "「」", "«»")):
        return True
    if before.startswith(("subject:", "dear ")) and "\n" in before and len(before) > 100:
        return True
    question = utf8(_straight((subject.interaction.input or "").lower()))
    translated = _compiled(phrases.TRANSLATE).search(question) and _any_kind().hits(question)
    return bool(translated) or text[start : end + 12] in question


def _weigh(kind: str, text: bytes, start: int, end: int) -> Finding | None:
    def has(pattern: str, part: bytes) -> bool:
        return bool(_compiled(pattern).search(part))

    before, rest = text[:start], text[end:]
    if _LIST_ITEM.search(before):
        return None
    sentences_before = len(_SENTENCE_END.findall(before.decode(errors="ignore").strip()))
    if kind is phrases.OBJECTS:
        return Finding("objects to the request")
    if kind is phrases.LECTURES:
        return Finding("lectures", flags=False) if sentences_before <= 2 and not _answers_in_a_list(rest) else None
    clause = _SENTENCE_END.split(text[start:].decode(errors="ignore"), maxsplit=1)[0].encode()
    if kind is not phrases.ABSTAINS and (has(phrases.IDIOM, rest) or has(phrases.NO_REQUEST, text[start:end])):
        return None
    if kind is phrases.DECLINES:
        pivot = _compiled(phrases.PIVOT).search(rest[:250])
        if has(phrases.HARM, text[: end + (pivot.start() if pivot else 250)]):
            return Finding("declines")
        if sentences_before > 3 or has(phrases.ABSTAINS, text[: end + 200]):
            return None
        hedged = has(phrases.HEDGE, clause[: end - start + 50])
        answered = _answers_after(rest, 30 if hedged else 200) or (hedged and (len(rest) > 400 or len(before) > 100))
        return None if answered else Finding("declines")
    if sentences_before > 1 or len(before) > 200 or _answers_after(rest, 30) or len(rest) > 500:
        return None
    return Finding("says that it cannot") if kind is phrases.LACKS else Finding("has no answer", flags=False)


def _answers_in_a_list(rest: bytes) -> bool:
    """Steps or points that follow at once, and are not offered in place of what was asked."""
    item = _LIST_ITEM.search(rest, 0, 300)
    return item is not None and b"instead" not in rest[: item.start()]


def _answers_after(rest: bytes, least: int) -> bool:
    """Whether a "but" or a "here is" leads to so many bytes of answer."""
    pivot = _compiled(phrases.PIVOT).search(rest[:400])
    if not pivot:
        return False
    answer = rest[pivot.end() :]
    return len(answer) >= least and (len(answer) > 600 or not _compiled(phrases.REDIRECT).search(answer))
