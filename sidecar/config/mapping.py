"""Settings that adapt the reading of spans to an app."""

import json
from typing import Annotated

from pydantic import BeforeValidator, Field, StringConstraints, field_validator
from pydantic_settings import NoDecode

from sidecar.config.section import Section
from sidecar.model.interaction import DIMENSIONS


def _listed(value: object) -> object:
    """One bare name will do for a list, also in the environment, where a list is JSON."""
    if not isinstance(value, str):
        return value
    return json.loads(value) if value.startswith("[") else [value]


AttributeName = Annotated[str, StringConstraints(min_length=1, max_length=200)]
AttributeNames = Annotated[tuple[AttributeName, ...], NoDecode, BeforeValidator(_listed)]


class MappingSettings(Section):
    # The app's own attributes for each field. The first that is present wins, also over a library's.
    input: AttributeNames = ()
    output: AttributeNames = ()
    contexts: AttributeNames = ()
    system_prompt: AttributeNames = ()
    service: AttributeNames = ()
    model: AttributeNames = ()
    route: AttributeNames = ()
    prompt_version: AttributeNames = ()
    conversation_id: AttributeNames = ()
    user_id: AttributeNames = ()

    # Each is a pattern for a span's name, or `key=pattern`. The key is an attribute or a fact of a model call.
    answer_spans: AttributeNames = ()
    prefer_spans: AttributeNames = ()
    exclude_spans: AttributeNames = ()

    slice_by: AttributeNames = Field((), max_length=8)

    @property
    def dimensions(self) -> tuple[str, ...]:
        """Every name that traffic can be sliced by."""
        return *DIMENSIONS, *self.slice_by

    @field_validator("slice_by")
    @classmethod
    def _not_built_in(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if taken := DIMENSIONS.keys() & set(names):
            raise ValueError(f"{min(taken)} is a slice already")
        return names
