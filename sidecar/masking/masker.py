"""Replaces secrets and personal data with placeholders such as [EMAIL_1]."""

import hashlib
import hmac
import re
import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from sidecar.config.checks import MaskingSettings
from sidecar.masking import passages
from sidecar.masking.echoes import EarlierTurns
from sidecar.masking.finder import Finder, merged
from sidecar.masking.labelled import asked_for
from sidecar.masking.passages import as_json, prose, rewritten
from sidecar.masking.patterns import utf8
from sidecar.masking.placeholders import Fingerprints, Placeholders
from sidecar.masking.view import PLACEHOLDER
from sidecar.model.golden import GoldenCase
from sidecar.model.interaction import Checked, Failure, Interaction, quote, quoted_end
from sidecar.store.masking import MaskingKey

_DETAIL_CHARS = 400
_MAX_PASSES = 4  # replacing a value can lay bare another that was written hard against it
HASHED_ID = re.compile(r"id_[0-9a-f]{24}")


class Masker:
    def __init__(self, settings: MaskingSettings, key: MaskingKey | None = None) -> None:
        """A command that has no store has no `key`, and gets one that ends with it."""
        self._enabled = settings.enabled
        self._finder = Finder(settings.keep, settings.patterns)
        self._stored_key, self._own_key = key, secrets.token_bytes(32)
        self._earlier = EarlierTurns()

    def load_key(self) -> None:
        """Call it outside a transaction. Until it has worked, what needs the key raises StoreUnavailableError."""
        if self._stored_key:
            self._stored_key.load()

    def mask(self, checked: Checked) -> Checked:
        for _ in range(_MAX_PASSES if self._enabled else 0):
            checked, may_hold_more = self._mask_once(checked)
            if not may_hold_more:
                break
        if checked.failures and any(len(failure.detail) > _DETAIL_CHARS for failure in checked.failures):
            return replace(checked, failures=tuple(map(_shortened, checked.failures)))
        return checked

    def case(self, case: GoldenCase, known: Fingerprints | None = None) -> GoldenCase:
        """All of its text is masked as one, so that a value has the same placeholder in the reference.

        `known` has the values that were masked in the case before, and the new ones join it.
        """
        known = {} if known is None else known
        for done in range(_MAX_PASSES if self._enabled else 0):
            values = self._placeholders(case.interaction.trace_id, known)
            for reply, asked in _replies(case.interaction):
                values.learn(reply, asked=asked)
            texts = passages.of_case(case)
            for text, source, by_model, _, _ in texts:
                (values.recall if known and not done else values.learn)(text, source, by_model)
            masked = _without_blanks(rewritten(case, values.hidden(texts))) if values.any else case
            case = replace(masked, interaction=replace(masked.interaction, **self._hashed_ids(case.interaction)))
            if not values.any:
                break
            known |= values.fingerprints
        return case

    def added(self, texts: Sequence[tuple[str, bool]], trace_id: str, known: Fingerprints, case: object) -> list[str]:
        """Masks what someone adds to a case: each text, with whether it stands for the model's words.

        A value in `known` keeps its placeholder. A new one joins `known`, with one that is nowhere in `case`.
        """
        for done in range(_MAX_PASSES if self._enabled and texts else 0):
            values = self._placeholders(trace_id, known)
            values.reserve(as_json(case))
            for text, by_model in texts:
                (values.recall if known and not done else values.learn)(text, "", by_model)
            if not values.any:
                break
            texts = [(values.hide(text, "", by_model), by_model) for text, by_model in texts]
            known |= values.fingerprints
        return [text for text, _ in texts]

    def renumbered(self, text: str, own: Fingerprints, known: Fingerprints, case: object) -> str:
        """As `added`, for a text that came before its case, and was masked with the fingerprints `own`."""
        values = self._placeholders("", known)
        values.reserve(as_json(case))
        text = values.renumbered(text, own)
        known |= values.fingerprints
        return text

    def text(self, text: str) -> str:
        return self.added([(text, False)], "", {}, None)[0]

    def identifier(self, value: str) -> str:
        """A keyed hash for an id that holds a masked value, since a placeholder would make all such users one."""
        return self._keyed(value) if self._is_private(value) else value

    def stored_forms(self, value: str) -> tuple[str, ...]:
        """Every form in which this id may be in the store, under any release or settings. Today's comes first."""
        return tuple(dict.fromkeys((self.identifier(value), self._keyed(value), _unkeyed(value), value)))

    def slice_value(self, name: str, value: str) -> str:
        """As it is stored, so that a filter may give a tenant as the app sent it."""
        masked = self.mask(Checked(Interaction("", "", "", attributes={name: value})))
        return (masked.interaction.attributes or {}).get(name, value)

    def case_id(self, value: str) -> str:
        """For the gate, which has no store: runs that were saved on different machines must still pair."""
        return _unkeyed(value) if self._is_private(value) else value

    def _is_private(self, value: str) -> bool:
        return self._enabled and bool(self._finder.find(value)) and not HASHED_ID.fullmatch(value)

    def _key(self) -> bytes:
        return self._stored_key.value if self._stored_key else self._own_key

    def _keyed(self, value: str) -> str:
        return f"id_{hmac.digest(self._key(), utf8(value), 'sha256').hex()[:24]}"

    def _placeholders(self, trace_id: str, known: Fingerprints) -> Placeholders:
        return Placeholders(self._finder, self._key, trace_id, known)

    def _hashed_ids(self, seen: Interaction) -> dict[str, Any]:
        ids = {field: getattr(seen, field) for field in passages.IDS}
        return {field: self._keyed(value) for field, value in ids.items() if value and self._is_private(value)}

    def _mask_once(self, checked: Checked) -> tuple[Checked, bool]:
        seen = checked.interaction
        texts = own = passages.of_interaction(seen)
        if details := [_split_detail(each, seen.output) for each in checked.failures] if checked.failures else []:
            texts = own + [prose(reason) for reason, _ in details]
        if not (found := self._finder.find_all(texts)) and not seen.history:
            return checked, False
        replies, earlier = list(_replies(seen)), list(self._earlier.values(seen.history))
        if not (found or replies or earlier):
            return checked, False
        values = self._placeholders(seen.trace_id, checked.fingerprints or {})
        for reply, asked in replies:
            values.learn(reply, asked=asked)
        for kind, value in earlier:
            values.expect(kind, value)
        values.learn_all(texts, found)
        ids = self._hashed_ids(seen)
        if not values.any and not ids:
            return checked, False
        masked = rewritten(seen, values.hidden(own))
        if seen.attributes and masked.attributes and masked.attributes is not seen.attributes:
            # A placeholder would make all such tenants one slice.
            pairs = zip(seen.attributes.values(), masked.attributes.items(), strict=False)
            ids["attributes"] = {name: new if new == old else self._keyed(old) for old, (name, new) in pairs}
        masked = replace(masked, **ids)
        for text in (seen.input, seen.output, *(turn.content for turn in seen.history)):
            if text and (echoes := values.echoed.get(text)):
                self._earlier.remember(text, merged(echoes))
        failures = []
        for failure, (reason, quoted) in zip(checked.failures, details, strict=True):
            detail, start, end = values.hide(reason), failure.start, failure.end
            if seen.output and masked.output and start is not None and end is not None:
                # The quote is taken anew from the masked answer, because its edges may cut through a value.
                if quoted:
                    detail += quote(masked.output[slice(*values.move(seen.output, start, quoted))])
                start, end = values.move(seen.output, start, end)
            failures.append(replace(failure, detail=detail, start=start, end=end))
        known = values.fingerprints or None
        done = replace(checked, interaction=masked, failures=tuple(failures), fingerprints=known)
        return done, values.lays_bare_more()


def notice(given: object, stored: object) -> str | None:
    """What to tell someone whose text was stored with placeholders that they did not type."""
    before, after = (Counter(PLACEHOLDER.findall(as_json(each))) for each in (given, stored))
    if not (new := list(after - before)):
        return None
    return f"Personal data or secrets in your text were masked: {', '.join(new[:5])}{' and more' * (len(new) > 5)}."


def _unkeyed(value: str) -> str:
    return f"id_{hashlib.sha256(utf8(value)).hexdigest()[:24]}"


def _replies(seen: Interaction) -> Iterator[tuple[str, str]]:
    """What the user said where the model had asked for a value, with the label of that value."""
    turns = seen.history
    for at, turn in enumerate(turns, 1):
        if turn.role == "assistant":
            reply = seen.input if at == len(turns) else turns[at].content if turns[at].role == "user" else None
            if reply and len(reply) <= 120 and (asked := asked_for(turn.content, reply)):
                yield reply, asked


def _without_blanks(case: GoldenCase) -> GoldenCase:
    return replace(case, **{name: getattr(case, name) or None for name in ("category", "notes", "reference_answer")})


def _split_detail(failure: Failure, answer: str | None) -> tuple[str, int]:
    """The detail without its quote of the answer, and where in the answer that quote ends; 0 if there is none."""
    if answer and failure.start is not None and failure.end is not None:
        end = quoted_end(failure.start, failure.end)
        if failure.detail.endswith(ending := quote(answer[failure.start : end])):
            return failure.detail.removesuffix(ending), end
    return failure.detail, 0


def _shortened(failure: Failure) -> Failure:
    if len(failure.detail) <= _DETAIL_CHARS:
        return failure
    return replace(failure, detail=failure.detail[: _DETAIL_CHARS - 1] + "…")
