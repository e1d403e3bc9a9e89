"""Where a turn stands in its trace: the spans above it, their attributes, and its route."""

import re

from sidecar.model.spans import Attributes
from sidecar.read.steps import Step
from sidecar.read.values import as_label

# A path, a URL, an address or an id, any of which would make every request a route of its own.
_VARIES = re.compile(r"[/?@{]|\d{3}|[0-9a-f]{12}")
_METHODS = frozenset(("GET", "POST", "PUT", "PATCH", "DELETE", "HTTP"))
_MAX_ANCESTORS = 32


def attributes_of(answer: Step, above: list[Step], steps: list[Step]) -> Attributes:
    """Everything said about a turn. The answering span's word wins, then its ancestors', then that of the others."""
    merged = answer.span.resource.copy()
    nearest = [*above[::-1], *answer.copies, answer]
    for step in steps:
        if step not in nearest:
            merged |= step.attributes
    for step in nearest:
        merged |= step.attributes
    return merged


def ancestors(step: Step) -> list[Step]:
    """Nearest first, and the span of the request however far up it is."""
    found: list[Step] = []
    above = step.parent
    while above is not None and len(found) < _MAX_ANCESTORS:
        found.append(above)
        above = above.parent
    return [*found, step.request] if above is not None and step.request is not None else found


def route(answer: Step, above: list[Step], agent: str | None) -> str | None:
    for step in (*above[::-1], answer):
        # A model SDK's own span has the provider's route.
        if (step is step.request or step.call is None) and (template := as_label(step.attributes.get("http.route"))):
            return template.partition("?")[0]
    top = answer.request or (above[-1] if above else None)
    for name in (agent, None if top is None or top.call else as_label(top.span.name)):
        if name and name not in _METHODS and not _VARIES.search(name):
            return name
    return as_label(top.attributes.get("rpc.method")) if top else None
