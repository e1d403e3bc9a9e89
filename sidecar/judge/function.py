"""The judge that is a Python function of the user's, such as a local detector. No text leaves the machine.

The function that you name in `judge.function` takes a masked [`Interaction`](../sidecar/model/interaction.py). If it
has a parameter `reference` with a default, the gate passes the reference answer in it.

It returns | Result
- `{"faithfulness": 4.2}` | Each criterion gets this score, from 1 to 5. Numbers of NumPy and PyTorch work too.
- `{"faithfulness": {"score": 2, "reason": "...", "quote": "..."}}` | The same, with a reason and the worst passage for
  the reviewer.
- `None` or `{}` | The answer is skipped, and counted as `no_content`.
- Anything else, or it raises an error | There is no verdict, and an error with the reason `function` is counted.

- Each key must be the name of a rubric, because reviewers read the rubrics. You may leave criteria out. A score for a
  criterion that is not in use, or does not apply, is ignored.
- The function runs in a second process, on one answer at a time. Load models when the file is imported, which may take
  five minutes. A call that takes longer than `judge.timeout_seconds` is ended, and the process starts again.
- The judge version is a hash of the function's file or package, and of your own files that it imports at the start.
  Model weights and environment variables do not count, so write the model's revision in the file.
- A function sees no rubrics or examples, and is asked only once about each answer. `sidecar simulate` and `sidecar gate
  compare --pairwise` need a chat model.
"""

import inspect
import pickle
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, cast

from msgspec.structs import replace

from sidecar.checks.process import UserProcess, function_of_interaction
from sidecar.config.judge import JudgeSettings
from sidecar.judge import reply
from sidecar.judge.calls import CallError, JudgeCall, Meter
from sidecar.judge.judge import Judge, OpenQuestion
from sidecar.judge.rubrics import Rubric
from sidecar.model.errors import UserError, where
from sidecar.model.interaction import Interaction
from sidecar.model.verdict import NoVerdict, Score, Verdict, values_of

_SETTING = "judge.function"


class _Request(NamedTuple):
    interaction: Interaction
    reference: str | None
    known: tuple[str, ...]  # the criteria that have a rubric


class _FunctionFault(NamedTuple):
    detail: str  # holds no text of the case
    trace: str = ""  # may hold some


class FunctionJudge(Judge):
    def __init__(self, settings: JudgeSettings) -> None:
        super().__init__(settings)
        self.place = "this machine"
        self._function = _Function(self.model, settings.timeout_seconds)

    @property
    def title(self) -> str:
        return f"the function {self.model}, which runs on {self.place}"

    def asked(self, rubrics: Sequence[Rubric]) -> object:
        """It is not shown the rubrics, so their words do not count."""
        return self._function.code, [(rubric.name, rubric.needs) for rubric in rubrics]

    def attempt(
        self, interaction: Interaction, criteria: Sequence[str], reference: str | None, meter: Meter
    ) -> Verdict | NoVerdict:
        plan = self.plan(interaction, criteria)
        if isinstance(plan, NoVerdict):
            return plan
        rubrics, withheld = plan
        given = self._function.call(_Request(interaction, reference, tuple(self.known)), meter)
        names = [rubric.name for rubric in rubrics if rubric.name in given]
        if not names:
            return NoVerdict("no_content", "the function scored none of the criteria that apply to it")
        scores = {name: replace(given[name], failed=given[name].value < self.threshold_of(name)) for name in names}
        withheld = tuple(name for name in withheld if name in given)
        return Verdict(scores, self.fails(values_of(scores)), self.version_with(criteria), withheld=withheld)

    def ask(self, question: OpenQuestion[Any], fields: dict[str, Any]) -> NoReturn:
        raise chat_model_needed("This")

    def probe(self) -> None:
        """It was loaded at the start."""

    def wrote(self, model: str | None) -> bool:
        return False


def chat_model_needed(what: str) -> UserError:
    return UserError(
        f"{what} needs a chat model, and the judge is a Python function, which can only give scores. "
        "For this command, use settings that have judge.model in place of judge.function."
    )


class _Function:
    """One process, so that a model is in memory once. The judges of all services share it."""

    def __init__(self, target: str, seconds: float) -> None:
        self._start = partial(UserProcess, _SETTING, partial(_load, target), Path.cwd(), seconds)
        self._process: UserProcess | None = self._start()
        self._lock = threading.Lock()
        self.code: str = self._process.loaded

    def call(self, request: _Request, meter: Meter) -> dict[str, Score]:
        with self._lock:
            process = self._process = self._process or self._restart()
            meter.pay(0, 0)
            began, reason = time.monotonic(), "function"
            try:
                process.send([request])
                result = cast("dict[str, Score] | _FunctionFault", process.receive())
            except (OSError, EOFError, RecursionError, pickle.PickleError) as error:
                process.end()
                self._process, result = None, _FunctionFault("the function's process ended")
                if isinstance(error, TimeoutError):
                    reason, result = (
                        "timeout",
                        _FunctionFault("the function gave no result within judge.timeout_seconds"),
                    )
        meter.record(JudgeCall(time.monotonic() - began, error=reason if isinstance(result, _FunctionFault) else None))
        if isinstance(result, _FunctionFault):
            meter.see_reply(result.trace)
            raise CallError(reason, result.detail)
        return result

    def _restart(self) -> UserProcess:
        try:
            process = self._start()
        except UserError:
            raise CallError("function", "the function's process ended, and its code no longer loads") from None
        if process.loaded != self.code:  # its scores would be stored under the version of the old code
            process.end()
            raise CallError("function", "the function's code has changed since the start, so restart the sidecar")
        return process


def _load(target: str) -> tuple[Callable[[_Request], object], str]:
    """In the function's process, as is all below."""
    before = set(sys.modules)
    function = function_of_interaction(_SETTING, target)
    takes_reference = "reference" in inspect.signature(function).parameters
    return partial(_answer, function, takes_reference), _code_hash(target, set(sys.modules) - before)


def _code_hash(target: str, imported: set[str]) -> str:
    """Of the named file or package, and of what it imported that is no installed library. Paths do not count."""
    source, _, name = target.rpartition(":")
    files = {Path(source).resolve()} if source.endswith(".py") else set()
    standard_library = Path(sysconfig.get_path("stdlib")).resolve()
    for module in imported:
        package, file = module.partition(".")[0], getattr(sys.modules[module], "__dict__", {}).get("__file__")
        if package != "sidecar" and isinstance(file, str) and (path := Path(file).resolve()).is_file():
            installed = {"site-packages", "dist-packages"} & set(path.parts) or path.is_relative_to(standard_library)
            if not installed or (not source.endswith(".py") and package == source.partition(".")[0]):
                files.add(path)
    hashes = sorted(sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest() for file in files)
    return sha256(" ".join([name, *hashes]).encode()).hexdigest()


def _answer(function: Callable[..., object], takes_reference: bool, request: _Request) -> object:
    try:
        returned = function(request.interaction, **({"reference": request.reference} if takes_reference else {}))
        return _scores(returned, request)
    except reply.UnreadableError as error:
        return _FunctionFault(f"the function's result is wrong: {error}")
    except (Exception, SystemExit) as error:
        return _FunctionFault(f"the function raised {where(error)}", traceback.format_exc())


def _scores(returned: object, request: _Request) -> dict[str, Score]:
    if returned is None:
        return {}
    if not isinstance(returned, Mapping):
        example = '{"faithfulness": 4}'
        raise reply.UnreadableError(f"it is of the type {type(returned).__name__}, and not a dict such as {example}")
    if any(name not in request.known for name in returned):
        raise reply.UnreadableError("a key is not the name of a rubric; `sidecar rubrics list` shows the names")
    entries = {name: _plain(returned[name]) for name in request.known if returned.get(name) is not None}
    scores = reply.scores(entries, list(entries), request.interaction.output or "")
    return {name: replace(score, value=round(score.value, 2)) for name, score in scores.items()}


def _plain(value: Any) -> Any:
    """Models give their numbers as NumPy's or PyTorch's."""
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    return value.item() if hasattr(value, "item") else value
