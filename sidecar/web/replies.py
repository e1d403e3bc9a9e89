"""JSON replies from records."""

import msgspec
from fastapi import Response


def _complete(value: object) -> object:
    """Records leave out their defaults to keep the store small, but a client should see every field."""
    if isinstance(value, msgspec.Struct):
        value = dict(zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True))
    if isinstance(value, dict):
        return {key: _complete(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_complete(item) for item in value]
    return value


def reply(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(_complete(value)), status, media_type="application/json")
