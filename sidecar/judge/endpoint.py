"""Where the judge is, which key it gets, and what its refusals mean."""

import os
import re
import time
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from sidecar.config.judge import JudgeSettings
from sidecar.judge.calls import CallError, UnreachableError

if TYPE_CHECKING:
    from httpx2 import Response

_OPENAI = "https://api.openai.com/v1"
_MAX_RETRY_AFTER = 3600.0
_BAD_KEY = re.compile(r"api[ _-]?key", re.IGNORECASE)
_BAD_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|no such) model|not a valid model"
    r"|model \S+ (is |was )?(not found|does not exist)",
    re.IGNORECASE,
)
TOO_LONG = re.compile(r"context[ _](length|size|window)|too (long|large)|too many tokens", re.IGNORECASE)


class Endpoint:
    def __init__(self, settings: JudgeSettings) -> None:
        self.url = (settings.base_url or _OPENAI).rstrip("/")
        parts = urlsplit(self.url)
        self.host = parts.netloc
        self.key = settings.api_key.get_secret_value() if settings.api_key else None
        self.fault: CallError | None = None  # set if nothing may be sent
        if (parts.scheme, self.host) != ("https", "api.openai.com"):
            return
        # OPENAI_API_KEY belongs to the server in OPENAI_BASE_URL, whose owner may not want text to go to OpenAI.
        elsewhere = os.environ.get("OPENAI_BASE_URL", "").rstrip("/") not in ("", _OPENAI)
        if not elsewhere:
            self.key = self.key or os.environ.get("OPENAI_API_KEY", "").strip() or None
        if elsewhere and not settings.base_url:
            self.fault = CallError("model", "OPENAI_BASE_URL is set but not used, and judge.base_url is not set")
        elif not self.key:
            self.fault = CallError("auth", f"there is no key for {self.host}")

    def error(self, response: "Response", model: str) -> CallError:
        status, text = response.status_code, response.text[:4000]
        said = f"{self.host} answered {status}"
        wait = _retry_after(response)
        if status == 402 or "insufficient_quota" in text:
            return CallError("auth", f"{said}: the account has no credit left", wait)
        if status == 429:
            return CallError("rate_limit", f"{said}: too many requests", wait)
        if status in (408, 504):
            return CallError("timeout", f"{said}: timed out", wait)
        if status >= 500 or status == 409:
            return CallError("unavailable", said, wait)
        if status in (404, 405) or status < 400 or _BAD_MODEL.search(text):
            return CallError("model", f"{said}: it has no model {model!r} at this address")
        if status in (401, 403) or _BAD_KEY.search(text):
            return CallError("auth", f"{said}: it does not accept the key")
        if status == 413 or TOO_LONG.search(text):
            return CallError("rejected", f"{said}: the input is too long for {model!r}")
        if "content_filter" in text or "content_policy" in text:
            return CallError("refused", f"{said}: its content filter blocked the case")
        return CallError("rejected", f"{said}: it rejects the request")

    def probe(self, model: str) -> CallError | None:
        """Try the key and the name on the list of models, which is free. A server need not have that list."""
        if self.fault:
            return self.fault
        import httpx2  # far lighter than openai, which an idle sidecar should not load

        try:
            headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
            response = httpx2.get(f"{self.url}/models", headers=headers, timeout=10)
            if response.status_code == 401 and "scope" not in response.text:
                return self.error(response, model)
            names = [str(entry["id"]) for entry in response.json()["data"]]
        except httpx2.ConnectError:
            return UnreachableError(self.host)
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError):
            return None
        # A server with one model often answers to any name, and lists add prefixes and tags.
        if len(names) > 1 and not any(f"/{model}:" in f"/{name}:" for name in names):
            return CallError("model", f"{self.host} does not list the model {model!r}")
        return None


def _retry_after(response: "Response") -> float:
    value = response.headers.get("retry-after", "0")
    try:
        seconds = float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return 0.0
    return min(max(0.0, seconds), _MAX_RETRY_AFTER)
