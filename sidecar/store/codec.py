"""How a record becomes a column: MessagePack by field name, in a Zstandard frame."""

from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar

import msgspec
import zstandard

T = TypeVar("T")


class _Coders:
    """They serve one thread at a time, and keep up to a megabyte. So there are only as many as are in use at once."""

    def __init__(self) -> None:
        self.encode = msgspec.msgpack.Encoder().encode
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_idle: list[_Coders] = []


def _borrow() -> _Coders:
    try:
        return _idle.pop()
    except IndexError:
        return _Coders()


@cache
def _decoder(kind: Any) -> "msgspec.msgpack.Decoder[Any]":
    return msgspec.msgpack.Decoder(kind)


def pack(record: object) -> bytes:
    coders = _borrow()
    data = coders.compress(coders.encode(record))
    _idle.append(coders)
    return data


def unpack(data: bytes, kind: type[T]) -> T:
    coders = _borrow()
    record: T = _decoder(kind).decode(coders.decompress(data))  # type: ignore[arg-type]
    _idle.append(coders)
    return record


def has_field(data: bytes, name: str, values: Iterable[str]) -> bool:
    """Whether a record of any kind has, at any depth, a field of this name with one of these values."""
    coders = _borrow()
    plain, sought = coders.decompress(data), [coders.encode(name) + coders.encode(value) for value in values]
    _idle.append(coders)
    return any(each in plain for each in sought)
