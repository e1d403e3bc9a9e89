"""One user request, and what the checks made of it.

These records are stored by field name: a new field needs a default, and a renamed one needs a migration.
"""

import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import astuple

from sidecar.model.explanation import Explanation

# The span or resource attribute that marks our own model calls, so that judging cannot loop.
OWN_TRAFFIC = "llm_quality.own_traffic"
# Our own system prompts start with this, since a proxy such as LiteLLM may trace our calls without that attribute.
OWN_PROMPT = "[llm-quality-sidecar]"
# How the trace ids that the release gate hands to an app begin. An app may well export those traces to production.
OWN_TRACE_PREFIX = "9a7ec4ec"

# What a change in quality can be put down to, and the field of an Interaction that holds each. Stored drift baselines
# and the sampler's memory of releases go by this order, so a new one goes last.
DIMENSIONS = {"model": "model", "route": "route", "prompt_version": "prompt_version", "release": "service_version"}
dimensions_of = attrgetter(*DIMENSIONS.values())

# The numbers that an answer has with no judge, and the direction in which each is worse.
SIGNALS = {"unsupported": 1, "retrieval_match": -1, "latency": 1, "tokens": 1, "tool_calls": 1}

# Why an answer is absent, or stops short, although the request did not fail.
Gap = Literal["not_captured", "cut_telemetry", "open_tool_call", "hung_up", "blocked"]


class Record(Struct, frozen=True, omit_defaults=True, gc=False):
    """Base of the frozen records. They hold no cycles, so the collector need not track them."""


def complete(value: object) -> object:
    """Records leave out their defaults to keep the store small, but a client should see every field."""
    if isinstance(value, Struct):
        value = dict(zip(value.__struct_encode_fields__, astuple(value), strict=True))
    if isinstance(value, dict):
        return {key: complete(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [complete(item) for item in value]
    return value


class Message(Record, frozen=True):
    role: str  # user, assistant or tool
    content: str
    # Of a tool's result: the call that it answers.
    tool: str | None = None
    arguments: Any = None


class ToolCall(Record, frozen=True):
    name: str
    arguments: Any = None  # parsed JSON; the raw text if it is not JSON; None if not captured
    result: str | None = None
    error: bool = False


class ToolSpec(Record, frozen=True):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None  # a JSON Schema


class Interaction(Record, frozen=True):
    """Content that was not captured is None; an answer that was empty is "". They never mix."""

    trace_id: str
    span_id: str  # of the answering span
    service: str
    input: str | None = None  # the user's own words
    output: str | None = None  # the answer that the user saw
    prompt: str | None = None  # the user message as the model got it, where a template makes it differ from `input`
    system_prompt: str | None = None
    history: tuple[Message, ...] = ()  # earlier turns, oldest first, without `input`
    contexts: tuple[str, ...] | None = None  # () is a retrieval that found nothing; None is none seen
    tool_calls: tuple[ToolCall, ...] = ()
    tools: tuple[ToolSpec, ...] | None = None  # those declared to the model
    expects_json: bool = False
    output_schema: dict[str, Any] | None = None
    model: str | None = None
    route: str | None = None
    prompt_version: str | None = None
    service_version: str | None = None
    conversation_id: str | None = None
    user_id: str | None = None
    response_id: str | None = None
    attributes: dict[str, str] | None = None  # the extra attributes that the settings name to slice by
    finish_reason: str | None = None  # stop, length, tool_calls, content_filter, or the provider's own word
    error: str | None = None  # set, and never "", when the request failed
    gap: Gap | None = None
    partial: bool = False  # some of what the model read was cut or dropped, so absence from it proves nothing
    latency_seconds: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    # Unix seconds on the sender's clock, 0 if missing. They order the turns of a trace and move no window.
    started_at: float = 0.0
    ended_at: float = 0.0
    cost: float | None = None  # of all its model calls, in US dollars
    unsure: bool = False  # the trace does not settle which call answered, so `output` is a guess
    how_read: Explanation | None = None  # only of one that was read from a trace; no part of a golden case

    @property
    def key(self) -> str:
        return f"{self.trace_id}-{self.span_id}"

    @property
    def answered(self) -> bool:
        """It has a whole answer to check, though that may be empty."""
        return self.output is not None and self.error is None and self.gap is None

    @property
    def judgeable(self) -> bool:
        """Refusals and empty answers are judgeable, or an app that stopped answering would keep its score."""
        return self.output is not None and self.error is None and not self.left_out

    @property
    def left_out(self) -> str | None:
        """Why it is kept and shown, but moves no quality figure."""
        return "unsure" if self.unsure else self.gap if self.gap in ("open_tool_call", "hung_up", "blocked") else None

    @property
    def slices(self) -> dict[str, str]:
        return _named(dimensions_of(self)) | (self.attributes or {})

    def value_of(self, dimension: str) -> str | None:
        if field := DIMENSIONS.get(dimension):
            return getattr(self, field) or None
        return self.attributes.get(dimension) if self.attributes else None

    @property
    def question_hash(self) -> int:
        """Equal for repeats of one question, which are not independent evidence; 0 if it was not captured."""
        return zlib.crc32(self.input.encode()) if self.input else 0


@lru_cache(maxsize=1024)
def _named(values: tuple[str | None, ...]) -> dict[str, str]:
    return {name: value for name, value in zip(DIMENSIONS, values, strict=True) if value}


def values_by_dimension(batch: Sequence[Interaction], dimensions: Iterable[str]) -> dict[str, dict[str, int]]:
    """How many of the batch have each value. A dimension that none of them has is left out."""
    found = {}
    for name in dimensions if batch else ():
        if name in DIMENSIONS:
            values = list(map(attrgetter(DIMENSIONS[name]), batch))
        else:
            values = [one.attributes.get(name) for one in batch if one.attributes]
        counts: dict[str, int] = {}
        for value in filter(None, values):
            counts[value] = counts.get(value, 0) + 1
        if counts:
            found[name] = counts
    return found


class Failure(Record, frozen=True):
    """A failed check. `start` and `end` place the evidence in the answer, in characters."""

    check: str
    detail: str
    flags: bool = True  # False for a noisy check, which only raises the risk
    start: int | None = None
    end: int | None = None


class Checked(Record, frozen=True):
    """An interaction with its check results. A check that is named in none of the three was skipped."""

    interaction: Interaction
    passed: tuple[str, ...] = ()
    failures: tuple[Failure, ...] = ()
    raised: tuple[str, ...] = ()
    risk: float = 0.0  # 0 to 1
    # From 0 to 1, or None where nothing was fetched or retrieved to compare with.
    unsupported: float | None = None
    retrieval_match: float | None = None
    fingerprints: dict[int, str] | None = None  # of its masked values, with their placeholders

    @property
    def signals(self) -> tuple[float | None, ...]:
        """In the order of SIGNALS. None is one that this answer does not have."""
        i = self.interaction
        tokens = None if i.input_tokens is i.output_tokens is None else (i.input_tokens or 0) + (i.output_tokens or 0)
        return self.unsupported, self.retrieval_match, i.latency_seconds, tokens, len(i.tool_calls)

    @property
    def flagged(self) -> bool:
        return any(failure.flags for failure in self.failures)


class Stored(Record, frozen=True):
    """A checked and masked interaction in the store. Ids grow in the order of commits."""

    id: int
    received_at: float  # Unix seconds on our clock
    checked: Checked


QUOTE_CHARS = 160


def quoted_end(start: int, end: int) -> int:
    return min(end, start + QUOTE_CHARS)


def quote(evidence: str) -> str:
    return f": “{evidence}”"
