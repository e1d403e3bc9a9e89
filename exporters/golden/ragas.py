"""Ragas samples, for `EvaluationDataset.from_jsonl`.

Load it with `EvaluationDataset.from_jsonl(path)`. The history is in `metadata`, which Ragas ignores.
"""

from collections.abc import Sequence

from exporters.golden.common import json_lines, metadata
from sidecar.model.golden import GoldenCase


def _sample(case: GoldenCase) -> dict[str, object]:
    """Always single-turn: the first row decides for the whole file, and multi-turn samples have no contexts."""
    seen = case.interaction
    history = {"history": seen.history} if seen.history else {}
    return {
        "user_input": seen.input,
        "response": seen.output,
        "reference": case.expected_answer,
        "retrieved_contexts": seen.contexts,
        "metadata": {**metadata(case), **history},
    }


def write(cases: Sequence[GoldenCase]) -> bytes:
    return json_lines(map(_sample, cases))
