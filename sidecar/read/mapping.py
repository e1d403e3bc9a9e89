"""The user's own settings for reading spans."""

import fnmatch
import re
from collections.abc import Sequence
from typing import Any

from sidecar.config.mapping import MappingSettings
from sidecar.model.spans import Attributes
from sidecar.read.steps import Step
from sidecar.read.values import as_label, first

_TEXTS = ("input", "output", "contexts", "system_prompt")
_LABELS = ("service", "model", "route", "prompt_version", "conversation_id", "user_id")


class Selector:
    """Patterns for a span's name, or of the form `attribute=pattern`, with the wildcards of a shell."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._tests = []
        for pattern in patterns:
            key, equals, value = pattern.partition("=")
            self._tests.append(
                (key.strip() if equals else None, re.compile(fnmatch.translate(value.strip() if equals else key)))
            )

    def __call__(self, step: Step) -> bool:
        for key, pattern in self._tests:
            value = step.span.name if key is None else step.attributes.get(key, step.span.resource.get(key))
            if value is not None and pattern.match(_written(value)):
                return True
        return False


def _written(value: Any) -> str:
    return str(value).lower() if type(value) is bool else str(value)[:1000]


class SpanMapping:
    def __init__(self, settings: MappingSettings) -> None:
        self.is_answer = Selector(settings.answer_spans) if settings.answer_spans else None
        self.is_excluded = Selector(settings.exclude_spans) if settings.exclude_spans else None
        self.content_keys = frozenset(settings.input + settings.output)
        self.output_keys = frozenset(settings.output)
        self._texts = [(name, keys) for name in _TEXTS if (keys := getattr(settings, name))]
        self._labels = [(name, keys) for name in _LABELS if (keys := getattr(settings, name))]
        self._slices = settings.slice_by

    def fields(self, attributes: Attributes) -> Attributes:
        """Those that the app's own attributes give: texts as they were sent, and labels ready to store."""
        found = {}
        for name, keys in self._texts:
            if (value := first(attributes, *keys)) is not None:
                found[name] = value
        for name, keys in self._labels:
            if label := as_label(first(attributes, *keys)):
                found[name] = label
        return found

    def slices(self, attributes: Attributes) -> dict[str, str] | None:
        if not self._slices:
            return None
        found = {key: attributes.get(key) for key in self._slices}
        labels = {key: as_label(_written(value)) for key, value in found.items() if value is not None}
        return {key: label for key, label in labels.items() if label} or None
