"""The checks and the criteria."""

from collections.abc import Iterator
from typing import get_args

from docs.generate.markdown import from_docstring, meaning_of, table
from sidecar.checks.checker import CHECKS
from sidecar.config.judge import JudgeSettings
from sidecar.judge.rubrics import Need, Rubric, Standards

_NEEDS: dict[Need, str] = {
    "question": "a question",
    "retrieval": "a retrieval, even an empty one",
    "contexts": "sources",
    "tools": "a tool, called or declared",
    "tool_error": "a tool call that failed",
    "conversation": "more than one turn",
}


def checks() -> Iterator[str]:
    yield "## Checks on every answer"
    yield """### What each check does

    Checks run on every answer, and call no model. A sure failure **flags** the answer for review. A less sure one only
    raises its **risk**, so that the judge and the reviewers are more likely to see it. `checks.modes` changes that for
    each check. Text that is missing from a trace never fails a check. For the checks, an answer's sources also
    include its tool results, the system prompt, the earlier turns and the question."""
    rows = [(f"`{check.__name__}`", meaning_of(check.__doc__, check.__name__)) for check in CHECKS]
    yield table("Check|What it does", rows)
    yield "### Custom checks"
    yield from from_docstring("sidecar.checks.custom")


def _criteria() -> Iterator[str]:
    yield """### Criteria

    The judge scores each criterion in `judge.criteria` from 1 to 5. An answer fails when one score is below that
    criterion's threshold, or when the mean is below `judge.threshold`. `sidecar rubrics copy` gives the full text.
    A low `context_relevance` points to your retrieval, and a low `faithfulness` to your model."""
    usual, rows = Standards(JudgeSettings()).usual, []
    for name, rubric in sorted(usual.known.items(), key=lambda item: (item[0] not in usual.rubrics, item[0])):
        needs = " and ".join(_NEEDS[need] for need in rubric.needs) or "any answer"
        question = rubric.description.partition("?")[0] + "?"
        rows.append((f"`{name}`", "on" if name in usual.rubrics else "off", needs, f"{rubric.threshold:g}", question))
    yield table("Criterion|Default|Needs|Threshold|The judge asks", rows)


def judge() -> Iterator[str]:
    yield "## The judge"
    yield from _criteria()
    yield "### Rubric files"
    yield from from_docstring("sidecar.judge.rubrics", set(Rubric.__struct_fields__) - {"name"})
    yield table("In `needs`|The answer must have", ((f"`{need}`", _NEEDS[need]) for need in get_args(Need)))
    yield from from_docstring("sidecar.judge.examples")
    yield "### Judge functions"
    yield from from_docstring("sidecar.judge.function")
    yield "### What the judge is sent"
    yield from from_docstring("sidecar.judge.material")
