"""Stores checked interactions once each, and counts them."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from sidecar.model.interaction import Checked, Interaction, Stored
from sidecar.model.metrics import OTHER
from sidecar.service.hints import HintKeeper
from sidecar.store import interactions
from sidecar.store.database import Tx
from sidecar.store.labels import Labels

# A call that the app makes by itself follows the answer at once. A person takes longer to ask again.
_NEXT_TURN_SECONDS = 1.0
_QUOTE = 12  # characters; a shorter text turns up by chance


def _quotes(text: str | None, part: str | None) -> bool:
    return text is not None and part is not None and _QUOTE <= len(part) < len(text) and part in text


def _is_next_turn(new: Interaction, last: Interaction | None, pause: float) -> bool:
    """Or else it is more of the request before, such as a title for its answer. `last` may have been pruned."""
    if pause < 0 or new.history or last is None:
        return pause > _NEXT_TURN_SECONDS or (pause >= 0 and bool(new.history))
    same_role = new.system_prompt == last.system_prompt
    about_it = _quotes(new.input, last.input) or _quotes(last.input, new.input)
    if _quotes(new.input, last.output) or (about_it and not same_role):
        return False
    return pause > _NEXT_TURN_SECONDS or (same_role and not about_it and new.input not in (None, last.input))


def _repeat(tx: Tx, new: Interaction, seen: Sequence[interactions.Seen]) -> str | None:
    """Why this is not a new turn of a trace that was closed before, if it is not."""
    if any(earlier.span_id == new.span_id for earlier in seen):
        return "duplicate"
    latest = max(seen, key=lambda earlier: (earlier.ended_at, earlier.id))
    last = next((stored.checked.interaction for stored in interactions.get(tx, [latest.id])), None)
    if latest.ended_at:
        return None if _is_next_turn(new, last, new.started_at - latest.ended_at) else "late"
    # The last turn was left open, or the sender gives no times.
    return None if last is None or last.gap == "open_tool_call" or _is_next_turn(new, last, 0) else "late"


class Recorder:
    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self._hints = HintKeeper()

    def record(self, tx: Tx, batch: Sequence[Checked], ends: Mapping[str, float], now: float) -> list[Stored]:
        """Returns those that are new and not left out. `ends` has the end of each trace's last model call."""
        seen = interactions.seen(tx, {checked.interaction.trace_id for checked in batch})
        names = dict.fromkeys(checked.interaction.service for checked in batch)
        services = {name: self._labels.cap(tx, "service", name) for name in names}
        fresh = []
        for checked in batch:
            interaction = checked.interaction
            service = services[interaction.service]
            if (earlier := seen.get(interaction.trace_id)) and (reason := _repeat(tx, interaction, earlier)):
                tx.count("interactions_dropped_total", service, reason)
                continue
            if service != interaction.service:
                attributes = (interaction.attributes or {}) | {"service": interaction.service}
                checked = replace(checked, interaction=replace(interaction, service=OTHER, attributes=attributes))
            fresh.append(checked)
        complete = []
        added = interactions.add(tx, fresh, now, ends)
        self._hints.note(tx, added, now)
        for stored in added:
            if reason := stored.checked.interaction.left_out:
                tx.count("interactions_dropped_total", stored.checked.interaction.service, reason)
            else:
                complete.append(stored)
        self._count(tx, [stored.checked for stored in complete])
        return complete

    def _count(self, tx: Tx, batch: Sequence[Checked]) -> None:
        for (service, model), number in Counter((c.interaction.service, c.interaction.model) for c in batch).items():
            tx.count("responses_total", service, self._labels.cap(tx, "model", model), by=number)
        for (service, passed), number in Counter((c.interaction.service, c.passed) for c in batch).items():
            for name in passed:
                tx.count("checks_total", service, name, by=number)
        for checked in batch:
            interaction = checked.interaction
            service = interaction.service
            if checked.failures:
                tx.count("flagged_total", service, by=checked.flagged)
                for name in {failure.check for failure in checked.failures}:
                    tx.count("checks_total", service, name)
                    tx.count("check_failures_total", service, name)
            for name in checked.raised:
                tx.count("check_errors_total", service, name)
            if interaction.output is None and interaction.error is None:
                tx.count("no_content_total", service, interaction.gap or "not_captured")
