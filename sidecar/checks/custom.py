"""Checks that users write: a function of an Interaction, named in the settings."""

import importlib
import inspect
import runpy
from collections.abc import Callable
from typing import Any

from sidecar.checks.finding import CheckResult, Finding
from sidecar.checks.options import CheckSetup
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
    source, _, attribute = target.rpartition(":")
    if not source:
        raise UserError(f"Bad setting {setting}: write it as file.py:function or module:function.")
    try:
        names = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
    except (Exception, SystemExit) as error:
        raise UserError(f"Bad setting {setting}: cannot load {source}: {type(error).__name__}: {error}") from None
    function: Callable[[Interaction], Any] | None = names.get(attribute)
    if function is None or not callable(function) or inspect.iscoroutinefunction(function):
        raise UserError(f"Bad setting {setting}: {source} has no plain function named {attribute}.")
    try:
        inspect.signature(function).bind(None)
    except (TypeError, ValueError):
        raise UserError(f"Bad setting {setting}: {attribute} must take one argument, the interaction.") from None
    return function
