"""Checks that users write: a function of an Interaction, named in the settings."""

import inspect
from collections.abc import Callable
from typing import Any

from sidecar.checks.finding import CheckResult, Finding
from sidecar.checks.options import CheckSetup
from sidecar.config.functions import load_function
from sidecar.model.errors import UserError
from sidecar.model.interaction import Interaction


def load_check(name: str, target: str) -> Callable[[Interaction, CheckSetup], CheckResult]:
    """`target` is `path/to/file.py:function` or `package.module:function`."""
    function = _load(f"checks.custom.{name}", target)

    def run(interaction: Interaction, options: CheckSetup) -> CheckResult:
        match function(interaction):
            case None:
                return None
            case True:
                return True
            case False:
                return Finding("the check returned False")
            case str(reason) if reason:
                return Finding(reason)
            case Finding(str(), int() | None, int() | None) as finding:
                return finding
            case other:
                raise TypeError(f"a check returns True, False, None, a reason or a Finding, not {type(other).__name__}")

    return run


def _load(setting: str, target: str) -> Callable[[Interaction], Any]:
    try:
        function = load_function(target)
    except ValueError as error:
        raise UserError(f"Bad setting {setting}: {error}.") from None
    if inspect.iscoroutinefunction(function):
        raise UserError(f"Bad setting {setting}: {target} must be a plain function, and not an async one.")
    try:
        inspect.signature(function).bind(None)
    except (TypeError, ValueError):
        raise UserError(f"Bad setting {setting}: {target} must take one argument, the interaction.") from None
    return function
