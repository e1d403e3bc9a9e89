"""Bound the memory that a protobuf body will take, before it is parsed.

Two bytes on the wire can be a message of over a hundred in memory, so a limit on bytes is no limit on memory.
"""

from typing import Any

from google.protobuf.message import DecodeError

from sidecar.receive.otlp.batch import MAX_RECORDS, MAX_VALUES, too_many

_LIGHT = 400_000  # this many messages are harmless, whatever they are
# Every message opens with one of these bytes: a length-delimited field of a number that OTLP uses for messages.
_TAGS = bytes(number << 3 | 2 | more for number in (1, 2, 3, 5, 6, 9, 11, 13, 15) for more in (0, 0x80))
_NOT_TAGS = bytes(set(range(256)) - set(_TAGS))
# A value is two fields on the wire. These messages are much larger than a value once parsed.
_FIELDS = 2 * MAX_VALUES
_WEIGHTS = dict.fromkeys(("Span", "LogRecord"), _FIELDS // MAX_RECORDS // 4) | dict.fromkeys(
    ("ResourceSpans", "ScopeSpans", "ResourceLogs", "ScopeLogs", "Event", "Link", "EntityRef"), 8
)


def refuse_if_heavy(body: bytes, descriptor: Any) -> None:
    if len(body) > 2 * _LIGHT and len(body.translate(None, _NOT_TAGS)) > _LIGHT:
        try:
            _walk(body, 0, len(body), descriptor, _FIELDS)
        except (IndexError, RecursionError):
            raise DecodeError from None


def _walk(body: bytes, at: int, end: int, descriptor: Any, room: int) -> int:
    """Step over the fields of one message and of those within it, and return what is left of `room`."""
    fields = descriptor.fields_by_number
    room -= _WEIGHTS.get(descriptor.name, 0)
    while at < end:
        if (room := room - 1) < 0:
            raise too_many()
        tag, at = _varint(body, at)
        wire_type = tag & 7
        if wire_type == 2:
            size, at = _varint(body, at)
            field = fields.get(tag >> 3) if tag < 256 else None
            if field is not None and field.message_type is not None:
                room = _walk(body, at, at + size, field.message_type, room)
            at += size
        elif wire_type == 0:
            at = _varint(body, at)[1]
        elif wire_type in (1, 5):
            at += 8 if wire_type == 1 else 4
        else:
            raise DecodeError
    return room


def _varint(body: bytes, at: int) -> tuple[int, int]:
    number = body[at]
    if number < 0x80:
        return number, at + 1
    number = 0
    for index in range(10):
        byte = body[at + index]
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, at + index + 1
    raise DecodeError
