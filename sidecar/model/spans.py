"""A span or a log record, free of its wire format."""

from typing import Any, Literal

from msgspec import Struct

Attributes = dict[str, Any]

SERVER = 2
CLIENT = 3
CONSUMER = 5


# How far a trace has got: answered and with its root; answered or rooted, so perhaps nearly whole; or still at work.
TraceProgress = Literal["whole", "nearly_whole", "running"]


class Event(Struct, frozen=True, array_like=True, gc=False):
    name: str
    attributes: Attributes


class Span(Struct, frozen=True, array_like=True, gc=False):
    """The spool stores these by position: a new field goes last, with a default.

    A log record has the id of the span that it was written in, its event name as `name`, its time as `start` and
    `end`, and the fields of its body among its attributes.
    """

    span_id: str
    parent_id: str  # "" for a root
    name: str
    start: int  # Unix nanoseconds on the sender's clock; 0 if missing
    end: int
    attributes: Attributes
    resource: Attributes
    kind: int = 0
    error: str | None = None
    events: tuple[Event, ...] = ()
    remote_parent: bool = False
    dropped: bool = False  # the sender's SDK, or our own limit, left attributes out
    is_log: bool = False
