"""JSON Schemas that fetch nothing, with patterns that match in linear time."""

from functools import lru_cache
from typing import Any, NoReturn

import jsonschema_rs
import msgspec

from sidecar.masking.view import PLACEHOLDER

Validator = jsonschema_rs.Validator


def _refuse(uri: str) -> NoReturn:
    raise ValueError("a schema may refer only to its own parts")


def compile_schema(schema: dict[str, Any]) -> Validator:
    """Raises ValueError for a schema that is invalid or needs another document."""
    options = jsonschema_rs.RegexOptions()
    return jsonschema_rs.validator_for(schema, retriever=_refuse, pattern_options=options, mask="the value")


def declared_schema(schema: dict[str, Any] | None) -> Validator | None:
    """The schema that a request declared. One that we cannot use is no fault of the answer."""
    return _declared(msgspec.json.encode(schema)) if schema else None


@lru_cache(maxsize=256)
def _declared(schema: bytes) -> Validator | None:
    try:
        return compile_schema(msgspec.json.decode(schema))
    except (ValueError, jsonschema_rs.ReferencingError):
        return None


def violation(validator: Validator, value: Any) -> str | None:
    if validator.is_valid(value):
        return None
    for error in validator.iter_errors(value):
        if not (isinstance(error.instance, str) and PLACEHOLDER.search(error.instance)):
            return f"at /{'/'.join(map(str, error.instance_path))}, {error.message}"
    return None
