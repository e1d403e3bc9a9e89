"""Puts one request to the app, and joins its reply with its trace."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from sidecar.config import Settings
from sidecar.gate import receivers
from sidecar.gate.apps import App, AppError, AppRequest, PythonApp
from sidecar.gate.capture import Capture, traceparent
from sidecar.gate.options import Options
from sidecar.gate.records import TIMED_OUT
from sidecar.model.interaction import Interaction
from sidecar.model.text import clean
from sidecar.read.columns import with_mapping
from sidecar.read.replies import Reply, ReplyError, read_reply


class Observed(NamedTuple):
    """Not masked."""

    seen: Interaction
    traced: bool = False
    shows_tools: bool = False


class StoppedError(Exception):
    """The run was ended before this request's turn came."""


def _within(seconds: float, call: Callable[[], Reply]) -> Reply:
    """Python cannot end a thread, so one that hangs is left behind."""
    done: Future[Reply] = Future()
    deadline = time.monotonic() + seconds

    def work() -> None:
        try:
            done.set_result(call())
        except BaseException as error:
            # A timeout of the app's own comes sooner than ours.
            ours = isinstance(error, AppError | ReplyError) or (
                isinstance(error, TimeoutError) and time.monotonic() >= deadline
            )
            done.set_exception(error if ours else AppError(f"{type(error).__name__}: {error}"))

    threading.Thread(target=work, name="app-call", daemon=True).start()
    return done.result(seconds)


class Driver:
    def __init__(self, app: App, settings: Settings, options: Options, stopped: threading.Event) -> None:
        """Once `stopped` is set, the app's tools are not run for answers that nobody will score."""
        with_mapping(options.columns)  # refuses a field that there is not
        self.app = app
        self.stopped = stopped
        self._options = options
        self._capture = Capture(settings)
        self._slots = threading.Semaphore(options.concurrency)

    @contextmanager
    def listening(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(self.stopped.set)
            if self._options.capture:
                stack.enter_context(receivers.on_port(self._capture, self._options.capture))
            if isinstance(self.app, PythonApp):
                stack.enter_context(receivers.in_process(self._capture))
            yield

    def ask(self, request: AppRequest, recorded: Interaction) -> Observed:
        """`recorded` gives the service, the slices and the format that the checks go by."""
        options = self._options
        known = Interaction(
            "", "", recorded.service, route=recorded.route, user_id=recorded.user_id, attributes=recorded.attributes
        )
        with self._capture.trace() as trace_id:
            asked = replace(known, trace_id=trace_id, input=request.input, history=request.history)
            parent = traceparent(trace_id)
            with self._slots:
                if self.stopped.is_set():
                    raise StoppedError
                began = time.monotonic()
                try:
                    reply = _within(
                        options.timeout,
                        lambda: read_reply(self.app.send(request, parent, options.timeout), options.columns),
                    )
                except TimeoutError:
                    return Observed(replace(asked, error=f"{TIMED_OUT} (--timeout is {options.timeout:g} s)"))
                except (AppError, ReplyError) as error:
                    return Observed(replace(asked, error=clean(str(error)) or "no answer"))
                seconds = time.monotonic() - began
            traced = self._capture.read(trace_id, options.capture_wait if options.capture else 0)
        untraced = replace(
            asked,
            contexts=request.contexts,
            prompt=request.prompt,
            system_prompt=getattr(self.app, "system_prompt", None) or request.system_prompt,
            expects_json=recorded.expects_json,
            output_schema=recorded.output_schema,
        )
        seen = _joined(_with_trace(untraced, traced, reply.said.output), reply, seconds)
        # A trace without content does not show that no tool was asked for.
        shows_tools = reply.lists_tools or any(turn.tool_calls or turn.gap is None for turn in traced)
        return Observed(seen, bool(traced), shows_tools)


def _with_trace(asked: Interaction, traced: Sequence[Interaction], answer: str | None) -> Interaction:
    if not traced:
        return asked
    turn = next((turn for turn in reversed(traced) if turn.output == answer), traced[-1])
    # The format that the model was held to says nothing of an answer that the app made out of it.
    format_of = turn if turn.output == answer and turn.expects_json else asked
    return replace(
        turn,
        service=turn.service if asked.service == "default" else asked.service,
        route=asked.route or turn.route,
        user_id=asked.user_id or turn.user_id,
        attributes=(turn.attributes or {}) | (asked.attributes or {}) or None,
        input=asked.input,
        history=asked.history,
        contexts=asked.contexts if turn.contexts is None else turn.contexts,
        tool_calls=tuple(call for each in traced for call in each.tool_calls),
        expects_json=format_of.expects_json,
        output_schema=format_of.output_schema,
    )


def _joined(seen: Interaction, reply: Reply, seconds: float) -> Interaction:
    """What the app says of itself wins over its trace."""
    said = reply.said
    names = ("contexts", "tools", "system_prompt", "model", "finish_reason", "input_tokens", "output_tokens")
    given = {name: getattr(said, name) for name in (*names, "service_version", "prompt_version")}
    return replace(
        seen,
        **{name: value for name, value in given.items() if value is not None},
        output=said.output,
        tool_calls=said.tool_calls or seen.tool_calls,
        error=None,
        unsure=False,
        how_read=None,
        gap="open_tool_call" if said.output is None else None,
        latency_seconds=round(seconds, 3),
    )
