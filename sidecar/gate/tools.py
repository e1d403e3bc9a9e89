"""Compares an app's tool calls with those that a case expects.

**Tool calls** are compared as `--tools` says. A call that failed does not count as an extra call. Each expected
argument must have its value, and the app may add others. So remove from a case the arguments that vary. If neither a
trace nor the reply shows the calls, they are not compared, and the report says so. With `--capture`, that makes the run
inconclusive.
"""

import json
import re
from collections.abc import Collection, Sequence
from typing import Any, Literal

from sidecar.masking.view import PLACEHOLDER
from sidecar.model.interaction import Record, ToolCall

Order = Literal["exact", "in-order", "any-order", "ignore"]


class ToolRule(Record, frozen=True):
    order: Order = "exact"
    arguments: bool = True

    def fault(
        self, expected: Sequence[ToolCall], made: Sequence[ToolCall], unknown: Collection[str] = ()
    ) -> str | None:
        """`unknown` are the placeholders whose values we lack. Each stands for any value."""
        # A call that failed and was made again is not an extra one.
        worked = [call for call in made if not call.error]
        if self._met(expected, worked, unknown) or self._met(expected, made, unknown):
            return None
        if not ToolRule(self.order, arguments=False)._met(expected, worked, unknown):
            return f"expected {_names(expected)}, but it called {_names(made)}"
        left = list(worked)
        for want in expected:
            named = [call for call in left if call.name == want.name]
            if fitting := next((call for call in named if self._fits(want, call, unknown)), None):
                left.remove(fitting)
            elif named:
                return f"expected {want.name} with {_json(want.arguments)}, but it got {_json(named[0].arguments)}"
        return f"the calls of {_names(expected)} came in another order"

    def _met(self, expected: Sequence[ToolCall], made: Sequence[ToolCall], unknown: Collection[str]) -> bool:
        if not expected:
            return not made
        if self.order == "in-order":
            rest = iter(made)
            return all(any(self._fits(want, call, unknown) for call in rest) for want in expected)
        if len(expected) != len(made):
            return False
        if self.order == "exact":
            return all(self._fits(want, call, unknown) for want, call in zip(expected, made, strict=True))
        from scipy.optimize import linear_sum_assignment

        # One call may fit several expectations, so taking the first that fits will not do.
        fits = [[self._fits(want, call, unknown) for call in made] for want in expected]
        return all(fits[row][column] for row, column in zip(*linear_sum_assignment(fits, maximize=True), strict=True))

    def _fits(self, want: ToolCall, call: ToolCall, unknown: Collection[str]) -> bool:
        compared = self.arguments and want.arguments is not None and call.arguments is not None
        return want.name == call.name and (not compared or _holds(want.arguments, call.arguments, unknown))


def _holds(want: Any, got: Any, unknown: Collection[str]) -> bool:
    """An object may have more keys than are expected."""
    if isinstance(want, dict):
        return isinstance(got, dict) and all(_holds(value, got.get(key), unknown) for key, value in want.items())
    if isinstance(want, list | tuple):
        alike = isinstance(got, list | tuple) and len(want) == len(got)
        return alike and all(_holds(one, other, unknown) for one, other in zip(want, got, strict=True))
    if isinstance(want, str) and any(name in want for name in unknown):
        parts = re.split(f"({PLACEHOLDER.pattern})", want)
        pattern = "".join(PLACEHOLDER.pattern if part in unknown else re.escape(part) for part in parts)
        return got is not None and (want in unknown or re.fullmatch(pattern, str(got)) is not None)
    return bool(want == got) and isinstance(want, bool) == isinstance(got, bool)


def _names(calls: Sequence[ToolCall]) -> str:
    return ", ".join(call.name for call in calls) or "no tool"


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
