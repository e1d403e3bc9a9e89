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
    """Use these settings if the sidecar misreads your traces, or if your app records attributes of its own. Each takes
    one name or a list, with up to 200 characters in a name. The sidecar uses the first of them that a trace has, in
    place of the library's own attributes.

    To name spans, give a pattern for the span's name, or `attribute=pattern` for an attribute of the span or its
    resource. Patterns take `*` and `?`. Four more keys name a model call from any library: `agent` is the nearest agent
    above the call, `model` is the requested model, `system_prompt` is its system prompt, and `prompt` is its last user
    message. In the last two, each run of white space counts as one space.
    """

    input: AttributeNames = ()
    """These attributes hold the user's question."""
    output: AttributeNames = ()
    """These attributes hold the answer. With this and `mapping.input`, an app needs no model spans at all."""
    contexts: AttributeNames = ()
    """These attributes hold the sources, as a list, as JSON or as one text."""
    system_prompt: AttributeNames = ()
    """These attributes hold the system prompt."""
    service: AttributeNames = ()
    """These attributes name the service, such as the team behind a shared gateway."""
    model: AttributeNames = ()
    """These attributes name the model."""
    route: AttributeNames = ()
    """These attributes name the route."""
    prompt_version: AttributeNames = ()
    """These attributes hold the version of the prompt."""
    conversation_id: AttributeNames = ()
    """These attributes hold the id of the conversation."""
    user_id: AttributeNames = ()
    """These attributes hold the id of the user."""

    answer_spans: AttributeNames = ()
    """Only a model call at or below one of these spans can be the answer. A turn that has no such call is left out."""
    prefer_spans: AttributeNames = ()
    """If a turn has several model calls, the one at or below these spans is the answer. Earlier patterns count first,
    and other turns are read as usual. For a call inside a tool or a guardrail, use `mapping.answer_spans`."""
    exclude_spans: AttributeNames = ()
    """These spans, and all spans below them, are left out."""

    slice_by: AttributeNames = Field((), max_length=8)
    """You can split every figure by these attributes, such as `tenant`. You can always split by `release`,
    `prompt_version`, `model` and `route`. The values go to Prometheus, and erasing a trace does not remove them, so do
    not choose an attribute that names a person."""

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
