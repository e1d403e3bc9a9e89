"""The short facts about a turn that apps and libraries put in attributes: who, which prompt, which route."""

import re

from sidecar.model.spans import Attributes
from sidecar.read.steps import Step
from sidecar.read.values import as_dict, as_label

# Where libraries put metadata that the app names itself, and the names that apps commonly choose.
_METADATA = (
    *("traceloop.association.properties.", "ai.telemetry.metadata.", "ai.settings.context.", "langsmith.metadata."),
    *("ai.settings.runtimeContext.", "langfuse.trace.metadata.", "langfuse.observation.metadata.", "metadata.", ""),
)
_NAMES = {
    "conversation_id": "conversation_id conversationId session_id sessionId thread_id threadId chat_id chatId",
    "user_id": "user_id userId",
    "prompt_version": "prompt_version promptVersion",
    "release": "",
    "agent": "",
}
_STANDARD = {
    "conversation_id": "gen_ai.conversation.id session.id langfuse.session.id conversation.id mlflow.trace.session",
    "user_id": "user.id enduser.id enduser.pseudo.id langfuse.user.id gen_ai.user.id gen_ai.request.user llm.user",
    "prompt_version": "gen_ai.prompt.version prompt.version llm.prompt_template.version traceloop.prompt.version "
    "langfuse.observation.prompt.version",
    "release": "langfuse.release",
    "agent": "ai.telemetry.functionId traceloop.workflow.name gen_ai.workflow.name gen_ai.agent.name agent.name",
}
# For each attribute, the fact that it gives and its rank among those that give it.
_KEYS = {
    key: (rank, fact)
    for fact, standard in _STANDARD.items()
    for rank, key in enumerate(standard.split() + [at + name for name in _NAMES[fact].split() for at in _METADATA])
}
_KNOWN = frozenset(_KEYS)
_PROMPT_NAMES = ("gen_ai.prompt.name", "langfuse.observation.prompt.name", "traceloop.prompt.key")
# A path, a URL, an address or an id, any of which would make every request a route of its own.
_VARIES = re.compile(r"[/?@{]|\d{3}|[0-9a-f]{12}")
_METHODS = frozenset(("GET", "POST", "PUT", "PATCH", "DELETE", "HTTP"))
_MAX_ANCESTORS = 32
_MAX_METADATA = 16_384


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


def facts(attributes: Attributes) -> dict[str, str]:
    if type(metadata := attributes.get("metadata")) is str and len(metadata) < _MAX_METADATA:
        attributes = as_dict(metadata) | attributes
    found: dict[str, str] = {}
    if not (keys := _KNOWN.intersection(attributes)):
        return found
    for key in sorted(keys, key=_KEYS.__getitem__, reverse=True):
        if label := as_label(attributes[key]):
            found[_KEYS[key][1]] = label
    if "prompt_version" in found:
        # Version 3 of one prompt has nothing to do with version 3 of another.
        for key in _PROMPT_NAMES:
            if name := as_label(attributes.get(key)):
                found["prompt_version"] = f"{name[:150]}@{found['prompt_version'][:49]}"
                break
    return found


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
