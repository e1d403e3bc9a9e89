"""Conversations. One is drawn if its last turn is, so it needs no sampler of its own."""

from hashlib import blake2b

from msgspec.structs import replace

from sidecar.model.interaction import Interaction, Message, Stored
from sidecar.store import interactions
from sidecar.store.database import Tx

_MAX_TURNS = 100


def _hash(*parts: str | None) -> int:
    text = "\0".join([(part or "").strip() for part in parts])
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), signed=True)


def thread(turn: Interaction) -> int | None:
    """What `continued` gives for the next turn. None for a first turn with no id, which is no conversation yet."""
    if turn.conversation_id:
        return _hash(turn.service, turn.conversation_id)
    return _hash(turn.service, turn.user_id, turn.output) if turn.history else None


def continued(turn: Interaction) -> int | None:
    """With no id, a turn is known to follow another by that one's answer in its history."""
    if turn.conversation_id:
        return thread(turn)
    answer = next((message.content for message in reversed(turn.history) if message.role == "assistant"), None)
    return None if answer is None else _hash(turn.service, turn.user_id, answer)


def whole(tx: Tx, last: Stored) -> Stored | None:
    """The last turn with all that led to it, or None if there was only one."""
    turn = last.checked.interaction
    stored = interactions.of_conversation(tx, turn.conversation_id, _MAX_TURNS) if turn.conversation_id else []
    earlier = [
        other
        for each in stored
        if (other := each.checked.interaction).service == turn.service
        and (other.started_at, each.id) < (turn.started_at, last.id)
    ]
    said = [
        Message(role, content)
        for other in earlier
        for role, content in (("user", other.input), ("assistant", other.output))
        if content is not None
    ]
    history = max(turn.history, (*(earlier[0].history if earlier else ()), *said), key=len)
    if not history:
        return None
    calls = tuple(call for other in (*earlier, turn) for call in other.tool_calls)
    return replace(last, checked=replace(last.checked, interaction=replace(turn, history=history, tool_calls=calls)))
