"""Who may send traces, and who may read them."""

import base64
import binascii
import hmac
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from sidecar.model.hosts import is_local
from sidecar.receive.intake import Denied

Role = Literal["anyone", "ingest", "feedback", "reviewer"]


@dataclass(frozen=True)
class Access:
    ingest_token: str | None
    reviewer_token: str | None
    public_url: str | None = None

    def deny(self, role: Role, headers: Mapping[str, str]) -> Denied | None:
        """Header names are in lower case."""
        host = headers.get("host", "localhost")
        token = self.reviewer_token if role in ("reviewer", "anyone") else self.ingest_token
        if token is None and not is_local(host):
            return Denied(403, "This sidecar answers only to localhost. To use another name, set server.public_url.")
        origin = headers.get("origin")
        if origin is not None and origin != self.public_url and origin.partition("://")[2] != host:
            return Denied(403, "Requests from other web pages are refused.")
        return self.deny_token(role, headers.get("authorization", ""))

    def deny_token(self, role: Role, authorization: str) -> Denied | None:
        tokens = {
            "anyone": (None,),
            "ingest": (self.ingest_token,),
            "feedback": (self.ingest_token, self.reviewer_token) if self.reviewer_token else (self.ingest_token,),
            "reviewer": (self.reviewer_token,),
        }[role]
        if any(token is None or hmac.compare_digest(token.encode(), _secret(authorization)) for token in tokens):
            return None
        if role == "reviewer":
            return Denied(401, "Give the reviewer token: as the password in a browser, or with --token to a command.")
        return Denied(401, "Send the ingest token, as the header `Authorization: Bearer TOKEN`.")


def _secret(authorization: str) -> bytes:
    """Browsers and the Langfuse SDK send it as a Basic password."""
    scheme, _, value = authorization.encode(errors="replace").partition(b" ")
    if scheme.lower() != b"basic":
        return value.strip() if scheme.lower() == b"bearer" else b""
    try:
        return base64.b64decode(value).partition(b":")[2]
    except binascii.Error:
        return b""
