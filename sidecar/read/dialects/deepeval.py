"""The files that DeepEval saves."""

from collections.abc import Container
from typing import Any

_ITS_COLUMNS = ("actual_output", "retrieval_context")


def contexts(cell: Any, columns: Container[str]) -> Any:
    """It joins contexts with bars. A Markdown table is left whole."""
    is_joined = isinstance(cell, str) and "|" in cell and any(column in columns for column in _ITS_COLUMNS)
    if not is_joined or cell.lstrip().startswith(("|", '["', "['", "[{")) or "\n|" in cell:
        return cell
    return cell.split("|")
