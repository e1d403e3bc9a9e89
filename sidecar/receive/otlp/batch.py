"""What both encodings share: the limits, what is worth keeping, and the count of what was not kept."""

from typing import Literal

from msgspec import Struct, field

from sidecar.model.errors import UserError
from sidecar.model.interaction import OWN_TRAFFIC
from sidecar.model.spans import Attributes, Event, Span

OtlpSignal = Literal["traces", "logs"]

MAX_RECORDS = 100_000
MAX_VALUES = 2_000_000
MAX_ITEMS = 10_000  # attributes of one span, or items of one list
MAX_DEPTH = 24
# A resource is stored again with each of its spans, so its size would be multiplied.
MAX_RESOURCE_CHARS = 2048
REMOTE_PARENT = 0x200
STATUS_ERROR = 2

VECTORS = ("embedding.vector", "ai.embedding", "ai.embeddings", "db.query.embeddings.vector")
_DULL_RESOURCE = ("telemetry.", "process.", "os.")
_EVENTS = ("gen_ai.", "exception", "db.query.result", "db.search.result")
_NO_TRACE = "0" * 32
_NO_SPAN = "0" * 16


class Decoded(Struct):
    traces: dict[str, list[Span]] = field(default_factory=dict)  # by lower-case hex trace id
    rejected: int = 0
    reason: str = ""  # why the first was rejected
    ignored: int = 0  # log records that are not GenAI events
    untraced: int = 0  # GenAI events that belong to no trace

    def add(self, trace_id: str, span: Span) -> None:
        if span.is_log and trace_id in ("", _NO_TRACE):
            self.untraced += 1
        elif len(trace_id) != 32 or trace_id == _NO_TRACE:
            self.reject("A trace id is not 16 bytes, or is all zeros. Were logs sent to /v1/traces?")
        elif not span.is_log and (len(span.span_id) != 16 or span.span_id == _NO_SPAN):
            self.reject("A span id is not 8 bytes, or is all zeros.")
        elif len(span.span_id) not in (0, 16):
            self.reject("A log record's span id is not 8 bytes.")
        elif trace_id in self.traces:
            self.traces[trace_id].append(span)
        else:
            self.traces[trace_id] = [span]

    def reject(self, reason: str) -> None:
        self.rejected += 1
        self.reason = self.reason or reason

    def add_log(
        self, trace_id: str, span_id: str, name: str, time: int, attributes: Attributes, body: object, of: Attributes
    ) -> None:
        name = name or str(attributes.get("event.name", ""))
        is_genai = name.startswith("gen_ai.") or "gen_ai.input.messages" in attributes
        # Our own results come back through a Collector in the trace of the app, which they must not mark as ours.
        if not is_genai or name == "gen_ai.evaluation.result":
            self.ignored += 1
            return
        if isinstance(body, dict):
            attributes |= body
        elif body:
            attributes["gen_ai.event.content"] = body
        self.add(trace_id, Span(span_id, "", name, time, time, attributes, of, is_log=True))


def too_many() -> UserError:
    return UserError(
        f"The request holds more than {MAX_RECORDS:,} spans or log records, or {MAX_VALUES:,} values: "
        "send smaller batches."
    )


def is_read(event_name: str) -> bool:
    return event_name.startswith(_EVENTS) and "chunk" not in event_name


def event(name: str, attributes: Attributes) -> Event:
    attributes.pop("exception.stacktrace", None)
    return Event(name, attributes)


def parent(span_id: str) -> str:
    return "" if span_id == _NO_SPAN else span_id


def slim_resource(attributes: Attributes) -> Attributes:
    kept: Attributes = {}
    room = MAX_RESOURCE_CHARS
    for key, value in attributes.items():
        if key in ("service.name", "service.version", OWN_TRAFFIC):
            kept[key] = str(value or "")[:256]
        elif not key.startswith(_DULL_RESOURCE) and isinstance(value, str | int | float):
            size = len(key) + len(str(value)) + 8
            if size <= room:
                room -= size
                kept[key] = value
    return kept


def own(resource: Attributes) -> Attributes:
    """The resource of a scope that is ours."""
    return resource | {OWN_TRAFFIC: "true"}
