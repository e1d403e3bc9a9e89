"""Checks that users write: a function of an Interaction, named in the settings.

A check is a function that takes an [`Interaction`](../sidecar/model/interaction.py), which is not masked yet. Name it
in `checks.custom`. It is called only when there is an answer.

It returns | Result
- `True` | The answer passes.
- `None` | The check is skipped.
- A reason as text, or `False` | The answer fails, and is flagged.
- `sidecar.checks.finding.Finding(reason, start, end, flags=True)` | The answer fails, and `output[start:end]` is shown
  as the evidence. With `flags=False`, only its risk rises.

Do not shorten text that you put in a reason, because half of a key cannot be recognised and masked.

Your checks run one at a time in a second process, so a slow check slows down all answers. Load models when the file is
imported, and not at the first call. A check that raises an error, ends its process or takes over 10 seconds is skipped
and counted. If it hangs or ends its process three times in five minutes, it is left out for the rest of those minutes.
"""

import logging
import pickle
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from sidecar.checks.finding import CheckResult, Finding
from sidecar.checks.process import UserProcess, function_of_interaction
from sidecar.model.errors import UserError, where
from sidecar.model.interaction import Interaction
from sidecar.model.metrics import Notice

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10
# A check that hangs or dies this often in this time is left out for the rest of it, so that answers keep moving.
_STRIKES = 3
_STRIKE_SECONDS = 300


class CustomCheckError(Exception):
    """A custom check gave no result. The message holds none of the interaction's text."""


_Call = tuple[str, Interaction]
_CallResult = CheckResult | CustomCheckError


class CustomChecks:
    """`targets` has `path/to/file.py:function` or `package.module:function` for each name."""

    def __init__(self, targets: Mapping[str, str]) -> None:
        load = partial(_load, dict(targets))
        self._start = partial(UserProcess, "checks.custom", load, Path.cwd(), TIMEOUT_SECONDS) if targets else None
        self._process = self._start and self._start()
        self._lock = threading.Lock()
        self._strikes: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_STRIKES))
        self._ready: dict[tuple[str, int], tuple[Interaction, _CallResult]] = {}
        self.checks = [(name, partial(self._result, name)) for name in targets]

    def run_ahead(self, calls: Sequence[_Call]) -> None:
        """One message for a whole batch costs far less than one for each answer. `checks` then has the results."""
        results = zip(calls, self._run(calls), strict=True)
        self._ready = {(name, id(interaction)): (interaction, result) for (name, interaction), result in results}

    def _result(self, name: str, interaction: Interaction, _: object) -> CheckResult:
        ready = self._ready.pop((name, id(interaction)), None)
        result = ready[1] if ready else self._run([(name, interaction)])[0]
        if isinstance(result, CustomCheckError):
            raise result
        return result

    def _run(self, calls: Sequence[_Call]) -> list[_CallResult]:
        results: dict[int, _CallResult] = {}
        with self._lock:
            while True:
                resting = {name for name in self._strikes if self._recent_strikes(name) == _STRIKES}
                left = [place for place, (name, _) in enumerate(calls) if place not in results and name not in resting]
                if not left:
                    break
                place = left[0]
                try:
                    assert self._start
                    process = self._process = self._process or self._start()
                    process.send([calls[place] for place in left])
                    for place in left:
                        results[place] = process.receive()
                except (OSError, EOFError, RecursionError, pickle.PickleError, UserError) as error:
                    results[place] = self._strike(calls[place][0], error)
        return [
            results[place] if place in results else CustomCheckError("too many timeouts") for place in range(len(calls))
        ]

    def _strike(self, name: str, error: Exception) -> CustomCheckError:
        if self._process:
            self._process.end()
        self._process = None
        self._strikes[name].append(time.monotonic())
        why = f"no result within {TIMEOUT_SECONDS} seconds" if isinstance(error, TimeoutError) else "its process ended"
        log.error("The check %s was skipped: %s", name, error if isinstance(error, UserError) else f"{why}.")
        return CustomCheckError(f"an error: {why}")

    def _recent_strikes(self, name: str) -> int:
        return sum(time.monotonic() - at < _STRIKE_SECONDS for at in list(self._strikes[name]))

    def notices(self) -> Iterator[Notice]:
        for name in list(self._strikes):
            if strikes := self._recent_strikes(name):
                scope = "is left out for a few minutes" if strikes == _STRIKES else "was skipped for an answer"
                text = f"The custom check {name} {scope}, because it hung or ended its process."
                yield Notice("warning", text, f"Make it return within {TIMEOUT_SECONDS} seconds, whatever the answer.")


def _load(targets: dict[str, str]) -> tuple[Callable[[_Call], _CallResult], None]:
    """In the other process."""
    functions = {name: function_of_interaction(f"checks.custom.{name}", target) for name, target in targets.items()}

    def answer(call: _Call) -> _CallResult:
        try:
            return _checked(functions[call[0]](call[1]))
        except (Exception, SystemExit) as error:
            return CustomCheckError(where(error))

    return answer, None


def _checked(returned: object) -> CheckResult:
    match returned:
        case None:
            return None
        case True:
            return True
        case False:
            return Finding("the check returned False")
        case str(reason) if reason:
            return Finding(str.__str__(reason))  # a subclass of the user's could not be read by the sidecar
        case Finding(str(reason), int() | None as start, int() | None as end, flags):
            return Finding(str.__str__(reason), start, end, bool(flags))
        case other:
            raise TypeError(f"a check returns True, False, None, a reason or a Finding, not {type(other).__name__}")
