"""promptfoo tests, for `tests: file://golden.promptfoo.json`.

Load it with `tests: file://golden.promptfoo.json`. The variables are `input`, `context` and `history`. The assertion is
`factuality` against the expected answer, or an `llm-rubric` if there is none. Text that promptfoo would run as a
template or load as a file is escaped. A text prompt gets the original text, but a JSON prompt, a prompt function or a
provider that reads `vars` gets the escaped form.
"""

import re
from collections.abc import Sequence

import msgspec

from exporters.golden.common import json_array, metadata
from sidecar.model.golden import GoldenCase

# A brace that opens a template tag, or would once its neighbour is escaped; and the # of a stray end of comment.
_SYNTAX = re.compile(r"\{(?=[{%#])|(?<=\{)\{|#(?=\})")


def _literal(text: str) -> str:
    """A template that gives the text. promptfoo renders every value, and loads or runs one that names a file."""
    if "{" in text or "#" in text:
        text = _SYNTAX.sub(r'{{ "\g<0>" }}', text)
    return '{{ "" }}' + text if text.startswith(("file://", "package:")) else text


def _json(value: object) -> str | None:
    """As text, since a list would become many tests, and a `$ref` in an object is followed."""
    return msgspec.json.encode(value).decode() if value else None


def _assertion(case: GoldenCase) -> dict[str, str]:
    if case.expected_answer:
        return {"type": "factuality", "value": _literal(case.expected_answer)}
    # A test that asserts nothing always passes.
    rubric = "The output is a correct and helpful answer to this question: " + (case.interaction.input or "")
    if case.label_word == "bad" and (fault := ": ".join(filter(None, (case.category, case.notes)))):
        rubric += f"\nIt does not have this fault of an earlier answer: {fault}"
    return {"type": "llm-rubric", "value": _literal(rubric)}


def _literals(fields: dict[str, str | None]) -> dict[str, str]:
    return {name: _literal(value) for name, value in fields.items() if value}


def _test(case: GoldenCase) -> dict[str, object]:
    seen = case.interaction
    variables = {"input": seen.input, "context": "\n\n".join(seen.contexts or ()), "history": _json(seen.history)}
    return {
        "description": _literal(case.id),
        "vars": _literals(variables),
        "assert": [_assertion(case)],
        "metadata": _literals({**metadata(case), "output": seen.output, "expected_tools": _json(case.expected_tools)}),
    }


def write(cases: Sequence[GoldenCase]) -> bytes:
    return json_array(map(_test, cases))
