"""Replaces secrets and personal data with placeholders such as [EMAIL_1]."""

import hashlib
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from sidecar.config.checks import MaskingSettings
from sidecar.masking.finder import PLACEHOLDER, Finder, Found, identity, merged
from sidecar.masking.patterns import utf8
from sidecar.model.golden import GoldenCase
from sidecar.model.interaction import Checked, Failure, Interaction, Message, ToolCall, ToolSpec, quote, quoted_end

_DETAIL_CHARS = 400
_MAX_DEPTH = 50
_MAX_ECHOES = 100
_MAX_PASSES = 4
_HASHED = re.compile(r"id_[0-9a-f]{24}")
_TEXT_FIELDS = ("input", "prompt", "system_prompt", "output", "error", "route", "response_id", "prompt_version")
_encode = msgspec.json.Encoder().encode

# Takes a text and its label, the key that it stands under in JSON: that is how "hunter2" is known for a password.
Rewrite = Callable[[str, str], str]


class Masker:
    def __init__(self, settings: MaskingSettings) -> None:
        self._enabled = settings.enabled
        self._finder = Finder(settings.keep, settings.patterns)

    def mask(self, checked: Checked) -> Checked:
        # Replacing a value can lay bare another that was written hard against it, hence the further passes.
        for _ in range(_MAX_PASSES):
            if not self._may_hold(checked) or (masked := self._mask_once(checked)) is checked:
                break
            checked = masked
        if checked.failures and any(len(failure.detail) > _DETAIL_CHARS for failure in checked.failures):
            return replace(checked, failures=tuple(map(_shortened, checked.failures)))
        return checked

    def case(self, case: GoldenCase) -> GoldenCase:
        """All of its text is masked as one, so that a value has the same placeholder in the reference."""
        for _ in range(_MAX_PASSES if self._may_hold(case) else 0):
            values = _Values(self._finder)
            _rewritten_case(case, values.learn)
            masked = _rewritten_case(case, values.hide) if values.any else case
            case = replace(masked, interaction=replace(masked.interaction, **self._hashed_ids(case.interaction)))
            if not values.any:
                break
        return case

    def text(self, text: str) -> str:
        for _ in range(_MAX_PASSES if self._enabled else 0):
            values = _Values(self._finder)
            values.learn(text, "")
            if not values.any:
                break
            text = values.hide(text, "")
        return text

    def identifier(self, value: str) -> str:
        """A hash for an id that holds a masked value, since a placeholder would make all such users one."""
        if not self._enabled or not self._finder.find(value) or _HASHED.fullmatch(value):
            return value
        return f"id_{hashlib.sha256(utf8(value)).hexdigest()[:24]}"

    def _may_hold(self, record: Checked | GoldenCase) -> bool:
        try:
            return self._enabled and self._finder.may_hold(_encode(record))
        except (UnicodeError, RecursionError, TypeError):
            return True

    def _hashed_ids(self, seen: Interaction) -> dict[str, Any]:
        ids = {"conversation_id": seen.conversation_id, "user_id": seen.user_id}
        return {field: hashed for field, value in ids.items() if value and (hashed := self.identifier(value)) != value}

    def _mask_once(self, checked: Checked) -> Checked:
        seen, values = checked.interaction, _Values(self._finder)
        _changed_fields(seen, values.learn)
        details = [_split_detail(failure, seen.output) for failure in checked.failures]
        for reason, _ in details:
            values.learn(reason, "")
        ids = self._hashed_ids(seen)
        if not values.any and not ids:
            return checked
        masked = replace(seen, **_changed_fields(seen, values.hide), **ids)
        failures = []
        for failure, (reason, quoted) in zip(checked.failures, details, strict=True):
            detail, start, end = values.hide(reason, ""), failure.start, failure.end
            if seen.output and masked.output and start is not None and end is not None:
                # The quote is taken anew from the masked answer, because its edges may cut through a value.
                if quoted:
                    detail += quote(masked.output[slice(*values.move(seen.output, start, quoted))])
                start, end = values.move(seen.output, start, end)
            failures.append(replace(failure, detail=detail, start=start, end=end))
        return replace(checked, interaction=masked, failures=tuple(failures))


class _Values:
    """The values of one interaction. Every text is shown to `learn` before any is given to `hide`."""

    def __init__(self, finder: Finder) -> None:
        self.any = False
        self._finder = finder
        self._found: dict[tuple[str, str], list[Found]] = {}
        self._labelled: dict[str, str] = {}
        self._taken: set[str] = set()
        self._placeholders: dict[tuple[str, str], str] = {}
        self._counts: Counter[str] = Counter()

    def learn(self, text: str, label: str) -> str:
        if "[" in text:
            self._taken.update(PLACEHOLDER.findall(text))
        if label:
            shift = len(label) + 3
            found = [
                each._replace(start=max(0, each.start - shift), end=min(len(text), each.end - shift))
                for each in self._finder.find(f'{label}: "{text}"')
                if each.end > shift
            ]
        else:
            found = self._finder.find(text)
        if found:
            self.any = True
            self._found[text, label] = found
            self._labelled |= {text[f.start : f.end]: f.kind for f in found if f.labelled and f.end - f.start >= 6}
        return text

    def hide(self, text: str, label: str) -> str:
        parts: list[str] = []
        at = 0
        for each in self._places(text, label):
            parts += text[at : each.start], self._placeholder(text, each)
            at = each.end
        return "".join(parts) + text[at:]

    def move(self, text: str, start: int, end: int) -> tuple[int, int]:
        """Where a span of the text is after hiding. It grows to hold each placeholder that it touches."""
        new_start, new_end, shift = start, end, 0
        for each in self._places(text, ""):
            growth = len(self._placeholder(text, each)) - (each.end - each.start)
            if each.start <= start:
                new_start = each.start + shift if start < each.end else start + shift + growth
            shift += growth
            if each.start < end:
                new_end = max(end, each.end) + shift
        return new_start, max(new_start, new_end)

    def _places(self, text: str, label: str) -> list[Found]:
        found = self._found.get((text, label), [])
        return merged([*found, *self._echoes(text)]) if self._labelled else found

    def _echoes(self, text: str) -> Iterator[Found]:
        """A value that a label gave away in one place is the same value wherever else it stands."""
        values = [each for each in islice(self._labelled.items(), _MAX_ECHOES) if each[0] in text]
        edges = [edge for match in PLACEHOLDER.finditer(text) for edge in match.span()] if values else []
        for value, kind in values:
            end = 0
            while (start := text.find(value, end)) >= 0:
                end = start + len(value)
                longer = kind != "secret" and (text[start - 1 : start].isdigit() or text[end : end + 1].isdigit())
                if not longer and bisect_right(edges, start) % 2 == 0:
                    yield Found(start, end, kind)

    def _placeholder(self, text: str, found: Found) -> str:
        key = found.kind, identity(found.kind, text[found.start : found.end])
        while key not in self._placeholders:
            self._counts[found.kind] += 1
            if (placeholder := f"[{found.kind.upper()}_{self._counts[found.kind]}]") not in self._taken:
                self._placeholders[key] = placeholder
        return self._placeholders[key]


def _changed_fields(seen: Interaction, change: Rewrite) -> dict[str, Any]:
    fields: dict[str, Any] = {name: change(text, "") for name in _TEXT_FIELDS if (text := getattr(seen, name))}
    if seen.history:
        fields["history"] = tuple(
            Message(turn.role, change(turn.content, ""), _changed(turn.tool, change), _changed(turn.arguments, change))
            for turn in seen.history
        )
    if seen.how_read:
        fields["how_read"] = seen.how_read.with_texts(lambda text: change(text, ""))
    if seen.contexts:
        fields["contexts"] = tuple(change(text, "") for text in seen.contexts)
    if seen.tool_calls:
        fields["tool_calls"] = _changed_calls(seen.tool_calls, change)
    if seen.tools:
        fields["tools"] = tuple(
            ToolSpec(t.name, _changed(t.description, change), _changed(t.parameters, change)) for t in seen.tools
        )
    for name in ("attributes", "output_schema"):
        if value := getattr(seen, name):
            fields[name] = _changed(value, change)
    return fields


def _changed_calls(calls: tuple[ToolCall, ...], change: Rewrite) -> tuple[ToolCall, ...]:
    return tuple(
        ToolCall(change(c.name, ""), _changed(c.arguments, change), _changed(c.result, change), c.error) for c in calls
    )


def _rewritten_case(case: GoldenCase, change: Rewrite) -> GoldenCase:
    seen = replace(case.interaction, **_changed_fields(case.interaction, change))
    texts = {name: _changed(getattr(case, name), change) or None for name in ("reference_answer", "category", "notes")}
    expected = case.expected_tools and _changed_calls(case.expected_tools, change)
    return replace(case, interaction=seen, expected_tools=expected, **texts)


def _changed(value: Any, change: Rewrite, label: str = "", depth: int = 0) -> Any:
    """A JSON value with its keys, strings and whole numbers changed."""
    if isinstance(value, str):
        return change(value, label)
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        digits = str(int(value))
        return value if (changed := change(digits, label)) == digits else changed
    if not isinstance(value, dict | list | tuple):
        return value
    if depth == _MAX_DEPTH:
        return "[nested too deeply]"
    if isinstance(value, dict):
        return {change(str(key), ""): _changed(item, change, str(key)[-40:], depth + 1) for key, item in value.items()}
    return [_changed(item, change, label, depth + 1) for item in value]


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
