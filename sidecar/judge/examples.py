"""How a labelled case becomes an example for the judge, and the file that carries examples to CI.

The folder may also hold `examples.jsonl`, which `sidecar rubrics copy` writes. The gate and `sidecar calibrate FILE`
use those examples, and need `--service` if your cases name no service. A running sidecar uses only the examples that
were adopted on it, and `sidecar status` warns if the file differs.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from sidecar.judge.material import shorten
from sidecar.model.errors import UserError
from sidecar.model.golden import GoldenCase
from sidecar.model.teaching import JudgeExample

FILE = "examples.jsonl"
# Every verdict of a service pays for all its examples.
MAX_EXAMPLES = 20
MAX_REASON = 500
_MAX_QUESTION, _MAX_ANSWER, _MAX_SOURCES = 200, 700, 600


def example_of(case: GoldenCase, reason: str, criterion: str | None = None) -> JudgeExample:
    """Cut sources would make a good answer look invented, so long ones are left out."""
    assert case.label
    seen = case.interaction
    sources = tuple(filter(None, (*(seen.contexts or ()), *(call.result for call in seen.tool_calls))))
    return JudgeExample(
        service=seen.service,
        case_id=case.id,
        label="bad" if case.label.bad else "good",
        reason=reason,
        answer=shorten(seen.output or "", _MAX_ANSWER),
        question=seen.input and shorten(seen.input, _MAX_QUESTION),
        sources=sources if sum(map(len, sources)) <= _MAX_SOURCES else (),
        criterion=criterion,
    )


def tokens_of(examples: Sequence[JudgeExample]) -> int:
    """Roughly, in each call."""
    return len(msgspec.json.encode([example.shown for example in examples])) // 4


def as_file(examples: Iterable[JudgeExample]) -> bytes:
    return msgspec.json.Encoder().encode_lines(list(examples))


def from_file(text: str) -> list[JudgeExample]:
    return msgspec.json.Decoder(JudgeExample).decode_lines(text)


def read_examples(folder: Path | None) -> tuple[JudgeExample, ...]:
    if folder is None or not (path := folder / FILE).exists():
        return ()
    again = "Write it again with `sidecar rubrics copy`"
    try:
        examples = from_file(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise UserError(f"Bad examples {path}: save the file as UTF-8") from None
    except (OSError, msgspec.DecodeError) as error:
        raise UserError(f"Bad examples {path}: {error}. {again}.") from None
    if max(Counter(example.service for example in examples).values(), default=0) > MAX_EXAMPLES:
        raise UserError(f"Bad examples {path}: a service takes at most {MAX_EXAMPLES}. {again}.")
    return tuple(examples)
