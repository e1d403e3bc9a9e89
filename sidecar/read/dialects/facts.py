"""The attributes in which libraries put the conversation, the user, the prompt's version and the agent's name."""

from sidecar.model.spans import Attributes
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
_MAX_METADATA = 16_384


def facts_of(attributes: Attributes) -> dict[str, str]:
    if type(metadata := attributes.get("metadata")) is str and len(metadata) < _MAX_METADATA:
        attributes = as_dict(metadata) | attributes
    found: dict[str, str] = {}
    if "agent_trace_id" in attributes and (group := as_label(attributes.get("group_id"))):
        found["conversation_id"] = group  # the OpenAI Agents SDK's word for it; elsewhere a group may be anything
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
