"""Checks of the answer's form."""

import re

import msgspec

from sidecar.checks.finding import CheckResult, Finding
from sidecar.checks.options import CheckSetup
from sidecar.checks.schemas import declared_schema, violation
from sidecar.checks.subject import Subject
from sidecar.masking.patterns import char_span, utf8
from sidecar.masking.view import PLACEHOLDER

_VISIBLE = re.compile(r"[^\s\x00-\x1f\u200b-\u200f\u2060\ufeff]")
_OPENS_AS_JSON = re.compile(r'\s{0,9}(?:\[\s{0,9})?\{\s{0,9}"')
_STRING_OR_PLACEHOLDER = re.compile(rf'"(?:[^"\\]++|\\.)*+"?|({PLACEHOLDER.pattern})')
_SENTENCE_END = re.compile(r"[.!?] |[。！？]")


def is_blank(text: str) -> bool:
    return not _VISIBLE.search(text)


def empty(subject: Subject, options: CheckSetup) -> CheckResult:
    """Flags an answer that has no visible character."""
    if not is_blank(subject.answer):
        return True
    return None if subject.interaction.finish_reason == "tool_calls" else Finding("the answer is empty")


def length(subject: Subject, options: CheckSetup) -> CheckResult:
    """Flags an answer that is shorter than `checks.min_chars` or longer than `checks.max_chars`."""
    size, least, most = len(subject.answer.strip()), options.settings.min_chars, options.settings.max_chars
    if least is not None and size < least:
        return Finding(f"{size:,} characters; the least is {least:,}")
    return size <= most or Finding(f"{size:,} characters; the most is {most:,}")


def truncated(subject: Subject, options: CheckSetup) -> CheckResult:
    """Flags an answer whose finish reason is `length`.

    With no finish reason, an answer that stops inside a code block or a sentence raises the risk.
    """
    reason, answer = subject.interaction.finish_reason, subject.answer.rstrip()
    ending = max(0, len(answer) - 60), len(answer)
    if reason is not None:
        return reason != "length" or Finding("cut off at the token limit", *ending)
    # With no finish reason, only the text can tell, and not for certain.
    if "```" in answer and answer.count("```") % 2:
        return Finding("ends inside a code block", *ending, flags=False)
    line = answer[answer.rfind("\n") + 1 :]
    unfinished = len(line) > 200 and (line[-1].isalpha() or line[-1] in ",，、") and line[0].isalpha()
    if unfinished and _SENTENCE_END.search(line) and not re.search(r"[/#@]", line[-40:]):
        return Finding("ends in mid-sentence", *ending, flags=False)
    return True if answer else None


def json(subject: Subject, options: CheckSetup) -> CheckResult:
    """Flags an answer that should be JSON, but is invalid, stands in a Markdown fence, or breaks the schema.

    If no JSON was asked for, an answer that starts like JSON and is invalid raises the risk.
    """
    interaction, answer = subject.interaction, subject.answer
    expected = options.settings.expect_json
    if expected is False:
        return None
    expected = bool(expected or options.schema or interaction.expects_json or interaction.output_schema)
    if not expected and not _OPENS_AS_JSON.match(answer):
        return None
    if "_" in answer and PLACEHOLDER.search(answer):  # a masked number has lost its form
        answer = _STRING_OR_PLACEHOLDER.sub(lambda match: f'"{match[0]}"' if match[1] else match[0], answer)
    raw = utf8(answer)
    try:
        value = msgspec.json.decode(raw)
    except RecursionError:
        return None
    except msgspec.DecodeError as error:
        if answer.lstrip().startswith("```"):
            return Finding("the JSON is wrapped in a Markdown fence")
        at = int(place[1]) if (place := re.search(r"byte (\d+)", str(error))) else len(raw)
        reason = str(error).removeprefix("JSON is malformed: ").partition(" (byte")[0].lower()
        return Finding(f"not valid JSON ({reason})", *char_span(raw, max(0, at - 20), at + 20), flags=expected)
    schema = options.schema or declared_schema(interaction.output_schema)
    problem = schema and violation(schema, value)
    return Finding(f"the JSON breaks the schema: {problem}") if problem else True


def required_sections(subject: Subject, options: CheckSetup) -> CheckResult:
    """Flags an answer that lacks a title from `checks.required_sections`.

    The title may be a heading, a label before a colon, or a JSON key.
    """
    if not options.sections:
        return None
    raw = utf8(subject.answer)
    missing = [title for title, heading in options.sections if not heading.search(raw)]
    return Finding(f"missing sections: {', '.join(missing)}") if missing else True


def regex(subject: Subject, options: CheckSetup) -> CheckResult:
    """Flags an answer that misses a pattern of `checks.must_match`, or matches one of `checks.must_not_match`."""
    if not options.must_match and not options.must_not_match:
        return None
    raw = utf8(subject.answer)
    for source, pattern in options.must_not_match:
        if match := pattern.search(raw):
            return Finding(f"matches /{source}/", *char_span(raw, *match.span()))
    for source, pattern in options.must_match:
        if not pattern.search(raw):
            return Finding(f"does not match /{source}/")
    return True
