"""How a record becomes a column: MessagePack by field name, in a Zstandard frame."""

import threading
from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar

import msgspec
import zstandard

T = TypeVar("T")


class _Coders(threading.local):
    def __init__(self) -> None:
        self.encode = msgspec.msgpack.Encoder().encode
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_coders = _Coders()


@cache
def _decoder(kind: Any) -> "msgspec.msgpack.Decoder[Any]":
    return msgspec.msgpack.Decoder(kind)


def pack(record: object) -> bytes:
    return _coders.compress(_coders.encode(record))


def has_field(data: bytes, name: str, values: Iterable[str]) -> bool:
    """Whether a record of any kind has, at any depth, a field of this name with one of these values."""
    plain = _coders.decompress(data)
    return any(_coders.encode(name) + _coders.encode(value) in plain for value in values)


def unpack(data: bytes, kind: type[T]) -> T:
    record: T = _decoder(kind).decode(_coders.decompress(data))  # type: ignore[arg-type]
    return record
