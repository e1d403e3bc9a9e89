"""LangChain, whichever library traces it."""

import re
from typing import Any

from sidecar.read.dialects.words import finish_reason
from sidecar.read.steps import CHAIN, Step

_FINISH = re.compile(r'"(?:finish_reason|stop_reason|stopReason)": ?"(\w{1,40})"')


def finish_nearby(steps: list[Step], step: Step) -> str | None:
    """The reply is handed on with its metadata, so the chain around a call may record what the call did not."""
    after = next((one for one in steps if one.parent is step.parent and one.end > step.end), None)
    for holder, value in ((after, after and after.input), (step.parent, step.parent and step.parent.output)):
        if holder and holder.kind is CHAIN and type(value) is str and (reasons := _FINISH.findall(value)):
            return finish_reason(reasons[-1])
    return None


def is_message(item: Any) -> bool:
    """Or else it may be a document, which has a type too."""
    return type(item) is dict and bool(item.keys() & {"role", "lc", "type"}) and "page_content" not in item
