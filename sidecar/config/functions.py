"""Loads a function that the user names as `path/to/file.py:function` or `package.module:function`."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any


def load_function(target: str, *, as_program: bool = False) -> Callable[..., Any]:
    """Raises ValueError. A program can import the files around it, even where they hide an installed module."""
    source, _, attribute = target.rpartition(":")
    if not source or not attribute:
        raise ValueError("write it as file.py:function or module:function")
    if source.endswith(".py") and not Path(source).is_file():
        raise ValueError(f"cannot load {source}: there is no such file")
    file = Path(source).resolve() if source.endswith(".py") else None
    if as_program:
        sys.path[:0] = [str(file.parent if file else Path.cwd()), str(Path.cwd())]
    try:
        module: Any = _run(file, "" if as_program else "custom_") if file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot load {source}: {type(error).__name__}: {error}") from None
    function: object = reduce(lambda holder, name: getattr(holder, name, None), attribute.split("."), module)
    if not callable(function):
        raise ValueError(f"{source} has no function named {attribute}")
    return function


def _run(file: Path, prefix: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(prefix + file.stem, file)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(spec.name, module)
    spec.loader.exec_module(module)
    return module
