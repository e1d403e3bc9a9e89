"""Asks an OpenAI-compatible server for one JSON object."""

import os
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec.structs import replace

from sidecar.config.judge import JudgeSettings
from sidecar.judge import reply
from sidecar.judge.calls import CallError, JudgeCall, Meter, UnreachableError
from sidecar.judge.endpoint import TOO_LONG, Endpoint
from sidecar.model.interaction import OWN_PROMPT, Record

if TYPE_CHECKING:
    from httpx2 import Response
    from openai import OpenAI


T = TypeVar("T")


class _Abilities(Record, frozen=True):
    """What a model accepts, as learned from its refusals."""

    temperature: bool = True
    cap: str = "max_tokens"
    json_mode: str | None = "json_schema"

    def after(self, refusal: "Response", *, proven: bool) -> "_Abilities | None":
        """What to try next, or None if the refusal is not about the manner."""
        text = refusal.text[:4000].lower()
        if refusal.status_code not in (400, 422, 500, 501) or TOO_LONG.search(text):
            return None
        if self.temperature and "temperature" in text:
            return replace(self, temperature=False)
        if self.cap == "max_tokens" and "max_tokens" in text:
            return replace(self, cap="max_completion_tokens")
        named = any(word in text for word in ("response_format", "json_schema", "json_object", "json mode"))
        if self.json_mode and (named or (not proven and refusal.status_code < 500)):
            return replace(self, json_mode="json_object" if self.json_mode == "json_schema" else None)
        return None


class _ContentPart(Record, frozen=True):
    type: str = "text"
    text: str = ""


class _ReplyMessage(Record, frozen=True):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None


class _Choice(Record, frozen=True):
    message: _ReplyMessage | None = None
    finish_reason: str | None = None


class _Usage(Record, frozen=True):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None


class _Completion(Record, frozen=True):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None

    def text(self) -> str:
        if not self.choices:
            raise CallError("unreadable", "the reply is not a chat completion")
        choice = self.choices[0]
        message = choice.message or _ReplyMessage()
        if message.refusal or choice.finish_reason == "content_filter":
            raise CallError("refused", "the judge refused the case")
        if choice.finish_reason == "length":
            raise CallError("cut_off", "the reply reached judge.max_output_tokens or the end of the model's context")
        if isinstance(message.content, list):
            return "".join(part.text for part in message.content if part.type == "text")
        return message.content or ""


def _completion(response: "Response") -> _Completion:
    try:
        return msgspec.convert(response.json(strict=False), _Completion, strict=False)
    except (ValueError, RecursionError):
        return _Completion()


def _tokens(text: bytes) -> int:
    return len(text) // 3 + 1  # on the high side for most languages


class ChatClient:
    """Safe to share between threads."""

    def __init__(self, settings: JudgeSettings, model: str) -> None:
        self.model = model
        self.endpoint = Endpoint(settings)
        self._settings = settings
        self._abilities: dict[str, _Abilities] = {}
        self._lock = threading.Lock()
        self._openai: OpenAI | None = None

    def read(
        self,
        system: str,
        user: str,
        schema: dict[str, Any],
        parse: Callable[[dict[str, Any]], T],
        meter: Meter,
        *,
        model: str | None = None,
        vary: bool = False,
    ) -> T:
        """Never waits to retry, but asks once more after an unreadable reply. `vary` leaves the temperature alone."""
        messages = [{"role": "system", "content": f"{OWN_PROMPT} {system}"}, {"role": "user", "content": user}]

        def once(vary: bool) -> T:
            completion, call = self._complete(model or self.model, messages, schema, meter, vary)
            try:
                try:
                    return parse(reply.only(reply.json_objects(completion.text()), schema.get("required", ())))
                except reply.UnreadableError as error:
                    raise CallError("unreadable", str(error)) from None
            except CallError as error:
                if error.reason == "cut_off" and call.short:  # no fault of the case, which waits for a fuller budget
                    raise CallError("budget", "the judge's budget has too little left for a whole reply") from None
                call = replace(call, error=error.reason)
                raise
            finally:
                meter.record(call)

        try:
            return once(vary)
        except CallError as error:
            if error.reason != "unreadable":
                raise
        return once(vary=True)

    def _complete(
        self, model: str, messages: list[dict[str, str]], schema: dict[str, Any], meter: Meter, vary: bool
    ) -> tuple[_Completion, JudgeCall]:
        """Records every request but the one that it returns."""
        if fault := self.endpoint.fault:
            raise CallError(fault.reason, fault.detail)
        most = self._settings.max_output_tokens
        abilities = self._abilities.get(model, _Abilities())
        client = self._client()
        while True:
            body: dict[str, Any] = {"model": model, "messages": messages}
            if abilities.temperature and not vary:
                body["temperature"] = 0
            if abilities.json_mode:
                body["response_format"] = {"type": abilities.json_mode}
            if abilities.json_mode == "json_schema":
                body["response_format"]["json_schema"] = {"name": "reply", "strict": True, "schema": schema}
            sent = _tokens(msgspec.json.encode(body))
            cap = body[abilities.cap] = meter.pay(sent, most)
            began = time.monotonic()
            try:
                response = self._post(client, body)
            except CallError as error:
                billed = (sent, cap) if error.reason == "timeout" else (0, 0)  # the server may have carried on
                connected = not isinstance(error, UnreachableError)
                meter.record(JudgeCall(time.monotonic() - began, *billed, error.reason, connected=connected))
                raise
            seconds = time.monotonic() - began
            if response.is_success:
                break
            failure = self.endpoint.error(response, model)
            adaptable = failure.reason in ("rejected", "unavailable")
            following = abilities.after(response, proven=model in self._abilities) if adaptable else None
            meter.record(
                JudgeCall(seconds, error=None if following else failure.reason, retry_after=failure.retry_after)
            )
            if following is None:
                raise failure
            abilities = following
        self._abilities[model] = abilities  # only now, so that one odd refusal teaches nothing
        completion = _completion(response)
        usage = completion.usage or _Usage()
        read = max(usage.prompt_tokens or 0, 0) or sent
        # Some servers count reasoning only in the total.
        written = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - read, 0) or _tokens(response.content)
        return completion, JudgeCall(seconds, read, written, short=cap < most)

    def _client(self) -> "OpenAI":
        with self._lock:
            if self._openai is None:
                import openai

                self._openai = openai.OpenAI(
                    api_key=self.endpoint.key or "none",  # given none, it would take OPENAI_API_KEY
                    base_url=self.endpoint.url,
                    timeout=self._settings.timeout_seconds,
                    max_retries=0,
                    http_client=openai.DefaultHttpxClient(follow_redirects=False),
                )
            return self._openai

    def _post(self, client: "OpenAI", body: dict[str, Any]) -> "Response":
        import httpx2
        import openai
        from opentelemetry import context

        key = self.endpoint.key
        headers: dict[str, Any] = {}
        if self.endpoint.host != "api.openai.com":  # what the environment holds for OpenAI goes to no one else
            names = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
            headers = dict.fromkeys(filter(None, [*names, "OpenAI-Organization", "OpenAI-Project"]), openai.omit)
        headers["Authorization"] = f"Bearer {key}" if key else openai.omit
        # GenAI instrumentations wrap `chat.completions.create`, which `post` goes around; HTTP ones obey this key.
        token = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        try:
            return client.post("/chat/completions", body=body, cast_to=httpx2.Response, options={"headers": headers})
        except openai.APIStatusError as error:
            return error.response
        except openai.APIConnectionError as error:
            host = self.endpoint.host
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise UnreachableError(host) from None
            if isinstance(error, openai.APITimeoutError):
                raise CallError("timeout", f"{host} gave no reply within judge.timeout_seconds") from None
            raise CallError("unavailable", f"the connection to {host} broke") from None
        finally:
            context.detach(token)
