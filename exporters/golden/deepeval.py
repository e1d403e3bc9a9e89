"""DeepEval goldens, for `EvaluationDataset.add_goldens_from_json_file`.

Load it with `EvaluationDataset().add_goldens_from_json_file(path)`. The sources are in both `context` and
`retrieval_context`, and the history is in `additional_metadata`. The text `[DEEPEVAL:` gets a space, or DeepEval would
load the file that it names.
"""

from collections.abc import Sequence

from exporters.golden.common import json_array, metadata
from sidecar.model.golden import GoldenCase
from sidecar.model.interaction import ToolCall


def _call(call: ToolCall) -> dict[str, object]:
    takes = call.arguments is None or isinstance(call.arguments, dict)  # DeepEval refuses any other kind
    parameters = call.arguments if takes else {"input": call.arguments}
    return {"name": call.name, "input_parameters": parameters, "output": call.result}


def _golden(case: GoldenCase) -> dict[str, object]:
    seen = case.interaction
    # With a `scenario` and `turns` it would be a conversation to simulate, which has no expected answer.
    history = {"history": seen.history} if seen.history else {}
    return {
        "input": seen.input,
        "actual_output": seen.output,
        "expected_output": case.expected_answer,
        "context": seen.contexts,
        "retrieval_context": seen.contexts,
        "tools_called": [_call(call) for call in seen.tool_calls],
        "expected_tools": None if case.expected_tools is None else [_call(call) for call in case.expected_tools],
        "comments": case.notes,
        "additional_metadata": {**metadata(case), **history},
    }


def write(cases: Sequence[GoldenCase]) -> bytes:
    # DeepEval reads [DEEPEVAL:IMAGE:path] in any text as a file or an address to load.
    return json_array(map(_golden, cases)).replace(b"[DEEPEVAL:", b"[DEEPEVAL :")
