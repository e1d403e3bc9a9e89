"""OpenAI Evals samples, for an eval's `samples_jsonl`.

Use it as an eval's `samples_jsonl`. `input` is a list of messages, which include the sources and the tool results.
"""

from collections.abc import Sequence

from exporters.golden.common import json_lines, metadata
from sidecar.model.golden import GoldenCase
from sidecar.model.interaction import Interaction, Message


def fits(case: GoldenCase) -> bool:
    """An eval stops at a sample with no `ideal`, and any answer matches an empty one."""
    return bool(case.interaction.input and case.expected_answer)


def _messages(seen: Interaction) -> list[Message]:
    """An eval calls a bare model, so what the app looked up has to be in the messages."""
    question, system = seen.prompt or seen.input or "", seen.system_prompt or ""
    found = (*(seen.contexts or ()), *(call.result for call in seen.tool_calls if not call.error))
    missing = [text for text in found if text and text not in question and text not in system]
    return [
        *([Message("system", system)] if system else []),
        # The API refuses a tool message that answers no call.
        *(Message("user", f"Tool result:\n{m.content}") if m.role == "tool" else m for m in seen.history),
        *([Message("user", "\n\n".join(["Context:", *missing]))] if missing else []),
        Message("user", question),
    ]


def write(cases: Sequence[GoldenCase]) -> bytes:
    return json_lines(
        {"input": _messages(case.interaction), "ideal": case.expected_answer, "metadata": metadata(case)}
        for case in cases
    )
