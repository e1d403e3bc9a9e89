"""From the body of an OTLP export request to spans, by trace."""

from sidecar.receive.otlp.batch import Decoded, OtlpSignal
from sidecar.receive.otlp.from_json import decode_json
from sidecar.receive.otlp.from_protobuf import decode_protobuf

__all__ = ["Decoded", "OtlpSignal", "decode"]


def decode(body: bytes, signal: OtlpSignal | None, is_json: bool) -> Decoded:
    """Raise UserError if the body as a whole cannot be read. With no `signal`, JSON's top-level key tells."""
    return decode_json(body, signal) if is_json else decode_protobuf(body, signal or "traces")
