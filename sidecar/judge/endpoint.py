"""Where the judge is, how a request gets there in time, and what its refusals mean."""

import os
import re
import threading
import time
from concurrent.futures import Future
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import msgspec

from sidecar.config.judge import JudgeSettings
from sidecar.judge.calls import CallError, UnreachableError
from sidecar.model.interaction import Record

if TYPE_CHECKING:
    from httpx2 import Client

_OPENAI = "https://api.openai.com/v1"
_MAX_RETRY_AFTER = 3600.0
_MAX_REPLY_MB = 8
_CONNECT_SECONDS = 10

# A server's words only choose the advice. Whether a case waits or is given up is for `blame` to find out.
_NO_CREDIT = re.compile(r"insufficient[ _](quota|credit|balance)|credit balance|arrearage", re.IGNORECASE)
_BAD_KEY = re.compile(r"api[ _-]?key", re.IGNORECASE)
_BAD_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|no such) model|not a valid model"
    r"|model \S+ (is |was )?(not found|does not exist)",
    re.IGNORECASE,
)
_FILTERED = re.compile(r"content_(filter|policy)|moderation|flagged|data_?inspection", re.IGNORECASE)
TOO_LONG = re.compile(r"context[ _](length|size|window)|too (long|large)|too many tokens|input length", re.IGNORECASE)


class HttpReply(Record, frozen=True):
    status: int
    text: str
    retry_after: float = 0.0


class Endpoint:
    def __init__(self, settings: JudgeSettings) -> None:
        self.url = (settings.base_url or _OPENAI).rstrip("/")
        parts = urlsplit(self.url)
        self.host = parts.netloc
        self.fault: CallError | None = None  # set if nothing may be sent
        self._seconds = settings.timeout_seconds
        key = settings.api_key.get_secret_value() if settings.api_key else None
        own = {name.lower(): value.get_secret_value() for name, value in settings.headers.items()}
        if (parts.scheme, self.host) == ("https", "api.openai.com"):
            # OPENAI_API_KEY belongs to the server in OPENAI_BASE_URL, whose owner may not want text to go to OpenAI.
            elsewhere = os.environ.get("OPENAI_BASE_URL", "").rstrip("/") not in ("", _OPENAI)
            if not elsewhere:
                key = key or os.environ.get("OPENAI_API_KEY", "").strip()
            if elsewhere and not settings.base_url:
                self.fault = CallError("model", "OPENAI_BASE_URL is set but not used, and judge.base_url is not set")
            elif not key and "authorization" not in own:
                self.fault = CallError("auth", f"there is no key for {self.host}")
        self.headers = {"content-type": "application/json", "user-agent": "llm-quality-sidecar"}
        self.headers |= ({"authorization": f"Bearer {key}"} if key else {}) | own
        self._secrets = sorted(filter(None, [key, *own.values(), *(v.split()[-1] for v in own.values() if v)]), key=len)

    def without_secrets(self, text: str) -> str:
        for secret in reversed(self._secrets):
            text = text.replace(secret, "[hidden]")
        return text

    @cached_property
    def _http(self) -> "Client":
        import httpx2

        return httpx2.Client(
            headers=self.headers,
            timeout=httpx2.Timeout(self._seconds, connect=min(_CONNECT_SECONDS, self._seconds / 2)),
            limits=httpx2.Limits(max_connections=None),
        )

    def send(self, path: str, body: bytes | None = None) -> HttpReply:
        """Returns or raises within judge.timeout_seconds.

        An HTTP client limits only each silence, which a server that trickles never reaches. So the exchange has a
        thread of its own, which can be left behind, and which ends with its next byte or silence.
        """
        http, reply = self._http, Future[HttpReply]()
        deadline = time.monotonic() + self._seconds

        def exchange() -> None:
            try:
                reply.set_result(self._exchange(http, path, body, deadline))
            except Exception as error:
                reply.set_exception(error)

        threading.Thread(target=exchange, name="judge-call", daemon=True).start()
        try:
            return reply.result(self._seconds)
        except TimeoutError:
            raise CallError("timeout", f"{self.host} gave no whole reply within judge.timeout_seconds") from None

    def _exchange(self, http: "Client", path: str, body: bytes | None, deadline: float) -> HttpReply:
        import httpx2
        from opentelemetry import context

        # An app that runs the gate in its own process may trace every HTTP call. This lasts as long as the thread.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        content = bytearray()
        try:
            with http.stream("POST" if body else "GET", self.url + path, content=body) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if time.monotonic() > deadline:
                        raise TimeoutError
                    if len(content) > _MAX_REPLY_MB << 20:
                        raise CallError("unavailable", f"{self.host} sent a reply of over {_MAX_REPLY_MB} MB")
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.InvalidURL):
            raise UnreachableError(self.host) from None
        except httpx2.TimeoutException:
            raise TimeoutError from None
        except httpx2.HTTPError:
            raise CallError("unavailable", f"the connection to {self.host} broke") from None
        wait = _retry_after(response.headers.get("retry-after", "0"))
        return HttpReply(response.status_code, content.decode("utf-8-sig", "replace"), wait)

    def error(self, reply: HttpReply, model: str, inner_status: int | None = None) -> CallError:
        """`inner_status` is that of an error which came in the body of a success."""
        status, text = inner_status or reply.status, reply.text.lstrip()[:4000]
        said = f"{self.host} answered {reply.status}" + (f" with the error {status} inside" if inner_status else "")

        def error(reason: str, meaning: str) -> CallError:
            return CallError(reason, f"{said}: {meaning}", reply.retry_after)

        if status == 402 or _NO_CREDIT.search(text):
            return error("auth", "the account has no credit left")
        if status == 429 and "too large" in text:
            return error("rejected", "the request is larger than the account's rate limit; lower judge.max_input_chars")
        if status == 429:
            return error("rate_limit", "too many requests")
        if status in (408, 504):
            return error("timeout", "timed out")
        if status >= 500 or status == 409:
            return error("unavailable", "the server failed")
        if status in (404, 405) or status < 400 or _BAD_MODEL.search(text):
            return error("model", f"the address is wrong, or it has no model {model!r}")
        if status != 401 and _FILTERED.search(text):
            return error("refused", "its content filter blocked the case")
        if status == 401 or _BAD_KEY.search(text):
            return error("auth", "it does not accept the key")
        if status == 413 or TOO_LONG.search(text):
            return error("rejected", f"the input is too long for {model!r}; lower judge.max_input_chars")
        return error("rejected", "it forbids the request" if status == 403 else "it rejects the request")

    def probe(self, model: str) -> CallError | None:
        """Try the key and the name on the list of models, which is free. Calls may well work where it fails."""
        if self.fault:
            return self.fault
        try:
            reply = self.send("/models")
            if reply.status == 401:
                return self.error(reply, model)
            names = [str(entry["id"]) for entry in msgspec.json.decode(reply.text)["data"]]
        except CallError as error:
            return error
        except (ValueError, LookupError, TypeError, RecursionError):
            return None
        # A server with one model often answers to any name, and lists add prefixes and tags.
        if len(names) > 1 and not any(f"/{model}:" in f"/{name}:" for name in names):
            return CallError("model", f"{self.host} does not list the model {model!r}")
        return None


def _retry_after(value: str) -> float:
    try:
        seconds = float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return 0.0
    return min(max(0.0, seconds), _MAX_RETRY_AFTER)
