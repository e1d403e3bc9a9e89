"""The three kinds of app: a Python callable, an HTTP endpoint and an OpenAI-compatible one.

Of your settings, the gate reads only `judge`, `checks`, `masking` and `mapping`. `--app` names one of three kinds
of app:

- **A Python function**, as `package.module:function` or `file.py:function`. Its first parameter gets the question, and
  the others are filled by their names, from the table below. It may be `async`, and may yield its answer in pieces.
  Each call has its own thread, so use `--concurrency 1` if calls must not overlap. A call that hangs fails its
  case at the timeout, but its thread runs until the command exits.
- **An HTTP endpoint**, by its URL. It gets a POST of `{"input": ..., "history": [...], "conversation_id": ...}`. For
  another shape, give `--body` a template, such as `{"message": "$input"}`.
- **An OpenAI-compatible server**, by its URL and `--app-model`. It gets the history and the question at
  `/chat/completions`. The gate sends no system prompt unless you ask for one, and declares no tools. `--body` adds
  fields, such as `{"user": "$user_id"}`.

Name | Value
- `input` | The question.
- `history` | The earlier turns, as a list of `{role, content}`.
- `messages` | The earlier turns and the question.
- `conversation_id` | A new id for each replay, and for each simulated conversation.
- `contexts`, `system_prompt`, `prompt` | What was recorded with the case. Use them to test a model without its
  retrieval.
- `user_id` | The case's user.
- `attributes` | All of the case's attributes.

A parameter with any other name gets the attribute of that name, such as `tenant`. Write `app_plan` for the attribute
`app.plan`. If a case lacks the user or the attribute, the parameter keeps its default.

In `--body`, write a value as `"$input"`, and one attribute as `"$attributes.tenant"`. It must be the whole string. A
`--header` can hold one attribute, `$user_id` or `$conversation_id`, as in `X-Tenant: $attributes.tenant`.

**The reply** is a text, a chat completion, or an object with [the columns of a log file](#log-files), such as `output`,
`contexts` and `tool_calls`. The answer may also be under `content`, `text`, `message` or `result`. A stream of
server-sent events does not work.

**A case cannot be replayed** if it has no question, if a masked value has no [substitute](#fixtures), or if it lacks a
user or an attribute that the app needs. The same holds if it has earlier turns, and the app takes neither `history` nor
`messages`.
"""

import asyncio
import inspect
import json
import re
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
ATTRIBUTE = "attributes."  # and its name
_NAME = re.compile(r"\$(\{?[^\W\d].*)", re.DOTALL)


def parameter_of(attribute: str) -> str:
    return re.sub(r"\W", "_", attribute)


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
    user_id: str | None = None
    attributes: dict[str, str] = {}  # noqa: RUF012 - msgspec copies it

    def values(self) -> dict[str, Any]:
        history = [{"role": turn.role, "content": turn.content} for turn in self.history]
        return {
            **{ATTRIBUTE + parameter_of(name): value for name, value in self.attributes.items()},
            **{ATTRIBUTE + name: value for name, value in self.attributes.items()},
            "user_id": self.user_id,
            "attributes": self.attributes,
            "input": self.input,
            "history": history,
            "messages": [*history, {"role": "user", "content": self.input}],
            "conversation_id": self.conversation_id,
            "contexts": list(self.contexts or ()),
            "system_prompt": self.system_prompt,
            "prompt": self.prompt or self.input,
        }


NAMES = frozenset(AppRequest("").values())
_NAME_IN_TEXT = re.compile(rf"\$\{{?({'|'.join(NAMES)})\b")


def _of_the_caller(name: str) -> bool:
    """Whether a case may lack it."""
    return name == "user_id" or name.startswith(ATTRIBUTE)


class App(Protocol):
    """It may also have `needs`, those of `takes` that a case must have, and `in_headers`, the name for each header."""

    name: str  # safe to show
    takes: frozenset[str]  # of NAMES, and single attributes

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
    """The first parameter gets the question, unless it has one of NAMES. Others are filled by name.

    A parameter with any other name stands for the attribute of that name.
    """

    def __init__(self, function: Callable[..., object], name: str | None = None) -> None:
        self.name = name or str(getattr(function, "__qualname__", type(function).__name__))
        self._function = function
        self._loop_lock = threading.Lock()
        try:
            signature = inspect.signature(function)
            names = list(signature.parameters)
            named = [name for name in names if name in NAMES]
            asked = {"input", "messages", "prompt"}
            by_position = not names or names[0] not in NAMES - {"prompt"}
            self._by_position = by_position and (names[:1] == ["prompt"] or not asked & set(named))
            parameters = list(signature.parameters.values())[self._by_position :]
            by_name = [one for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
            self._filled = {one.name: one.name if one.name in NAMES else ATTRIBUTE + one.name for one in by_name}
            signature.bind(*[""] * self._by_position, **dict.fromkeys(self._filled))
        except (TypeError, ValueError) as error:
            others = ", ".join(sorted(NAMES - {"input"}))
            raise UserError(f"{self.name} must take the question, and may take {others}: {error}.") from None
        self.takes = frozenset([*self._filled.values(), *["input"] * self._by_position])
        required = (self._filled[one.name] for one in by_name if one.default is one.empty)
        self.needs = frozenset(filter(_of_the_caller, required))

    def send(self, request: AppRequest, traceparent: str, timeout: float) -> object:
        from opentelemetry import context
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        # Each call has a thread of its own, so the context ends with it.
        context.attach(TraceContextTextMapPropagator().extract({"traceparent": traceparent}))
        values = request.values()
        given = {key: values.get(name) for key, name in self._filled.items()}
        given = {key: value for key, value in given.items() if value or not _of_the_caller(self._filled[key])}
        result = self._function(*[request.input] * self._by_position, **given)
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
    """`body` is JSON in which a string such as "$input" stands for a value, so no text is ever spliced in."""

    def __init__(self, url: str, headers: Mapping[str, str], body: str) -> None:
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
        try:
            self._body = json.loads(body)
        except ValueError as error:
            raise UserError(f"--body is not JSON: {error}.") from None
        used: set[str] = set()
        _filled(self._body, used.add)
        self.in_headers = {key: name for key, value in headers.items() if (name := _name(value, f"--header {key}"))}
        if not all(_of_the_caller(name) or name == "conversation_id" for name in self.in_headers.values()):
            raise UserError("A --header can be $user_id, $conversation_id or one attribute, as in $attributes.tenant.")
        self.takes = frozenset((*used, *self.in_headers.values()))
        self.needs = frozenset(filter(_of_the_caller, self.takes))
        headers = {key: value for key, value in headers.items() if key not in self.in_headers}
        self._secrets = [word for value in headers.values() for word in value.split() if len(word) > 6]
        # An app's cookie would join all cases into one session, so only the connections are shared.
        self._client = httpx2.Client(headers=headers, limits=httpx2.Limits(max_connections=None))
        self._client.cookies.jar.set_cookie = lambda cookie: None  # type: ignore[method-assign]

    def post(self, body: object, values: Mapping[str, Any], traceparent: str, timeout: float) -> object:
        import httpx2

        headers = {key: values[name] for key, name in self.in_headers.items()} | {"traceparent": traceparent}
        content = bytearray()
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
    def __init__(self, url: str, headers: Mapping[str, str] | None = None, body: str | None = None) -> None:
        super().__init__(url, headers or {}, body or _DEFAULT_BODY)
        if not self.takes & {"input", "messages", "prompt"}:
            raise UserError('--body needs "$input" or "$messages", in single quotes for a shell.')

    def send(self, request: AppRequest, traceparent: str, timeout: float) -> object:
        values = request.values()
        return self.post(_filled(self._body, values.__getitem__), values, traceparent, timeout)


def _name(text: str, place: str) -> str | None:
    """The name that a string stands for. Raises UserError for one that would reach the app unfilled."""
    if whole := _NAME.fullmatch(text):
        if whole[1] in NAMES or re.fullmatch(r"attributes\.[^\s$]+", whole[1]):
            return whole[1]
    elif not _NAME_IN_TEXT.search(text):
        return None
    known = ", ".join(f"${name}" for name in (*sorted(NAMES), f"{ATTRIBUTE}NAME"))
    shown = f" {text[:60]!r}" if place == "--body" else ""  # a header may hold a key
    raise UserError(f"{place} has a name{shown} that cannot be filled. A whole string can be one of {known}.")


def _filled(template: Any, value_of: Callable[[str], object]) -> Any:
    if isinstance(template, dict):
        return {key: _filled(item, value_of) for key, item in template.items()}
    if isinstance(template, list):
        return [_filled(item, value_of) for item in template]
    return value_of(name) if isinstance(template, str) and (name := _name(template, "--body")) else template


class ChatApp(_WebApp):
    """Chat Completions. An app brings its own prompt; a bare model needs `system_prompt` or the `recorded` one."""

    def __init__(
        self,
        url: str,
        model: str,
        headers: Mapping[str, str] | None = None,
        system_prompt: str | None = None,
        recorded: bool = False,
        body: str | None = None,
    ) -> None:
        """`body` holds further fields of the request."""
        base, mark, query = url.partition("?")
        path = f"{base.rstrip('/').removesuffix('/chat/completions')}/chat/completions"
        super().__init__(path + mark + query, headers or {}, body or "{}")
        if not isinstance(self._body, dict) or self._body.keys() & {"model", "messages"}:
            raise UserError("With --app-model, --body is an object of further fields, without model and messages.")
        self.name += f" ({model})"
        self.system_prompt = system_prompt
        self._model = model
        extra = ("prompt", "contexts", *["system_prompt"] * (system_prompt is None)) if recorded else ()
        self.takes |= {"input", "history", *extra}

    def send(self, request: AppRequest, traceparent: str, timeout: float) -> object:
        values, system = request.values(), self.system_prompt or request.system_prompt
        # Retrieved texts that were in neither prompt reached the model some other way, such as a tool's result.
        unseen = [text for text in values["contexts"] if text not in values["prompt"] and text not in (system or "")]
        messages = [{"role": "system", "content": system}] if system else []
        messages += [*values["history"], {"role": "user", "content": "\n\n".join([*unseen, values["prompt"]])}]
        body = {"model": self._model, "messages": messages} | _filled(self._body, values.__getitem__)
        return self.post(body, values, traceparent, timeout)
