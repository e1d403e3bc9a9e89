"""How commands reach a running sidecar, which alone may open its data folder."""

from collections.abc import Mapping
from typing import Any

import httpx2

from sidecar.model.errors import UserError
from sidecar.model.hosts import is_local
from sidecar.model.text import fits_a_header


class NoSidecarError(UserError):
    """Nothing answers at the address."""


def call(
    url: str,
    token: str | None,
    method: str,
    path: str,
    *,
    params: Mapping[str, Any] | None = None,
    json: Any = None,
    content: bytes | None = None,
    timeout: float | None = 120,
) -> httpx2.Response:
    """Make one request, and turn any failure into a message. Parameters that are None are left out."""
    if token and not fits_a_header(token):
        raise UserError("A token holds only printable ASCII characters.")
    try:
        response = httpx2.request(
            method,
            url.rstrip("/") + path,
            params={name: value for name, value in (params or {}).items() if value is not None},
            json=json,
            content=content,
            headers={"Authorization": f"Bearer {token}"} if token else None,
            timeout=timeout,
            trust_env=not is_local(url.partition("://")[2]),  # a proxy must not see the token
        )
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise NoSidecarError(f"No sidecar answers at {url} ({error}). Start `sidecar serve`, or pass --url.") from None
    if response.is_success and "html" not in response.headers.get("content-type", ""):
        return response
    try:
        detail = response.json()["detail"]
    except (ValueError, KeyError, TypeError):
        detail = f"{url} answered {response.status_code}. Is that a sidecar?"
    raise UserError(detail)
