"""The three kinds of app: a Python callable, an HTTP endpoint and an OpenAI-compatible one."""

import asyncio
import inspect
import json
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from functools import cache, reduce
from typing import Any, Protocol
from urllib.parse import urlsplit

from sidecar.config.functions import load_function
from sidecar.model.errors import UserError
from sidecar.model.interaction import Message, Record
from sidecar.model.text import fits_a_header

MAX_REPLY_BYTES = 8 << 20
_MAX_ERROR_BYTES = 1000
_DEFAULT_BODY = '{"input": "$input", "history": "$history", "conversation_id": "$conversation_id"}'


class AppError(Exception):
    """The app gave no answer. The message may hold its words, which are not masked yet."""


class AppRequest(Record, frozen=True):
    input: str
    history: tuple[Message, ...] = ()
    conversation_id: str = ""
    # As recorded with the case. Only an app that asks for them gets them.
    contexts: tuple[str, ...] | None = None
    system_prompt: str | None = None
    prompt: str | None = None

    def values(self) -> dict[str, Any]:
        history = [{"role": turn.role, "content": turn.content} for turn in self.history]
        return {
            "input": self.input,
            "history": history,
            "messages": [*history, {"role": "user", "content": self.input}],
            "conversation_id": self.conversation_id,
            "contexts": list(self.contexts or ()),
            "system_prompt": self.system_prompt,
            "prompt": self.prompt or self.input,
        }


NAMES = frozenset(AppRequest("").values())


class App(Protocol):
    name: str  # safe to show
    takes: frozenset[str]  # of NAMES

    def send(self, request: AppRequest, traceparent: str, timeout: float) -> object:
        """The reply, as text or as a JSON-like value."""


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for all calls, since an app's async clients belong to the loop that first used them."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="app-loop", daemon=True).start()
    return loop


async def _awaited(result: Any) -> Any:
    result = await result if inspect.isawaitable(result) else result
    return "".join([piece async for piece in result]) if isinstance(result, AsyncIterator) else result


class PythonApp:
    """The first parameter gets the question, unless it has one of NAMES. Others are filled by name."""

    def __init__(self, function: Callable[..., object], name: str | None = None) -> None:
        self.name = name or str(getattr(function, "__qualname__", type(function).__name__))
        self._function = function
        self._loop_lock = threading.Lock()
        try:
            signature = inspect.signature(function)
            names = list(signature.parameters)
            self._named = [name for name in names if name in NAMES]
            asked = {"input", "messages", "prompt"}
            by_position = not names or names[0] not in NAMES - {"prompt"}
            self._by_position = by_position and (names[:1] == ["prompt"] or not asked & set(self._named))
            self._named = [name for name in self._named if not (self._by_position and name == names[0])]
            signature.bind(*[""] * self._by_position, **dict.fromkeys(self._named))
        except (TypeError, ValueError) as error:
            others = ", ".join(sorted(NAMES - {"input"}))
            raise UserError(f"{self.name} must take the question, and may take {others}: {error}.") from None
        self.takes = frozenset([*self._named, *["input"] * self._by_position])

    def send(self, request: AppRequest, traceparent: str, timeout: float) -> object:
        from opentelemetry import context
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        # Each call has a thread of its own, so the context ends with it.
        context.attach(TraceContextTextMapPropagator().extract({"traceparent": traceparent}))
        values = request.values()
        result = self._function(*[request.input] * self._by_position, **{name: values[name] for name in self._named})
        if inspect.isawaitable(result) or isinstance(result, AsyncIterator):
            with self._loop_lock:
                loop = _loop()
            result = asyncio.run_coroutine_threadsafe(asyncio.wait_for(_awaited(result), timeout), loop).result()
        return "".join(result) if isinstance(result, Iterator) else result


def import_app(target: str) -> PythonApp:
    try:
        return PythonApp(load_function(target, as_program=True), target)
    except ValueError as error:
        raise UserError(f"Bad --app, which is a function or a URL that starts with http: {error}.") from None


class _WebApp:
    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        import httpx2

        try:
            parts, self._url = urlsplit(url), httpx2.URL(url)
        except (ValueError, httpx2.InvalidURL):
            raise UserError("--app is not a valid URL.") from None
        if not parts.hostname:
            raise UserError("--app is a URL with no host.")
        if not all(fits_a_header(text) for pair in headers.items() for text in pair):
            raise UserError("A header or key holds only printable ASCII characters.")
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self._secrets = [word for value in headers.values() for word in value.split() if len(word) > 6]
        # An app's cookie would join all cases into one session, so only the connections are shared.
        self._client = httpx2.Client(headers=headers, limits=httpx2.Limits(max_connections=None))
        self._client.cookies.jar.set_cookie = lambda cookie: None  # type: ignore[method-assign]

    def post(self, body: object, traceparent: str, timeout: float) -> object:
        import httpx2

        headers, content = {"traceparent": traceparent}, bytearray()
        try:
            with self._client.stream("POST", self._url, json=body, headers=headers, timeout=timeout) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise AppError(f"its reply is over {MAX_REPLY_BYTES >> 20} MiB")
        except httpx2.TimeoutException:
            raise TimeoutError from None
        except httpx2.HTTPError as error:
            raise AppError(f"no reply from {self.name} ({type(error).__name__})") from None
        text, kind = content.decode(response.encoding or "utf-8", "replace"), response.headers.get("content-type", "")
        if not response.is_success:
            said = reduce(lambda said, secret: said.replace(secret, "***"), self._secrets, text)
            # All or nothing: a cut could leave half of a value, which masking would not know.
            raise AppError(f"HTTP {response.status_code} {said if len(content) <= _MAX_ERROR_BYTES else ''}".strip())
        if "event-stream" in kind:
            raise AppError("its reply is a stream of events. Ask for a whole one with --body, or wrap it in a function")
        return json.loads(text, strict=False) if "json" in kind else text


class HttpApp(_WebApp):
    """`body` is JSON in which a string such as "$input" stands for a value, so no text is ever spliced in."""

    def __init__(self, url: str, headers: Mapping[str, str] | None = None, body: str | None = None) -> None:
        super().__init__(url, headers or {})
        used: set[str] = set()
        try:
            self._body = json.loads(body or _DEFAULT_BODY)
        except ValueError as error:
            raise UserError(f"--body is not JSON: {error}.") from None
        _filled(self._body, used.add)
        if not used <= NAMES or not used & {"input", "messages", "prompt"}:
            others = ", ".join(f'"${name}"' for name in sorted(NAMES - {"input", "messages"}))
            raise UserError(
                f'--body needs "$input" or "$messages", in single quotes for a shell, and may use {others}.'
            )
        self.takes = frozenset(used)

    def send(self, request: AppRequest, traceparent: str, timeout: float) -> object:
        return self.post(_filled(self._body, request.values().__getitem__), traceparent, timeout)


def _filled(template: Any, value_of: Callable[[str], object]) -> object:
    if isinstance(template, dict):
        return {key: _filled(item, value_of) for key, item in template.items()}
    if isinstance(template, list):
        return [_filled(item, value_of) for item in template]
    is_name = isinstance(template, str) and template.startswith("$") and template[1:].isidentifier()
    return value_of(template[1:]) if is_name else template


class ChatApp(_WebApp):
    """Chat Completions. An app brings its own prompt; a bare model needs `system_prompt` or the `recorded` one."""

    def __init__(
        self,
        url: str,
        model: str,
        headers: Mapping[str, str] | None = None,
        system_prompt: str | None = None,
        recorded: bool = False,
    ) -> None:
        base, mark, query = url.partition("?")
        path = f"{base.rstrip('/').removesuffix('/chat/completions')}/chat/completions"
        super().__init__(path + mark + query, headers or {})
        self.name += f" ({model})"
        self.system_prompt = system_prompt
        self._model = model
        extra = ("prompt", "contexts", *["system_prompt"] * (system_prompt is None)) if recorded else ()
        self.takes = frozenset(("input", "history", *extra))

    def send(self, request: AppRequest, traceparent: str, timeout: float) -> object:
        values, system = request.values(), self.system_prompt or request.system_prompt
        # Retrieved texts that were in neither prompt reached the model some other way, such as a tool's result.
        unseen = [text for text in values["contexts"] if text not in values["prompt"] and text not in (system or "")]
        messages = [{"role": "system", "content": system}] if system else []
        messages += [*values["history"], {"role": "user", "content": "\n\n".join([*unseen, values["prompt"]])}]
        return self.post({"model": self._model, "messages": messages}, traceparent, timeout)
