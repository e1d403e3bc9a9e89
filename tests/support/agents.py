"""Traces of apps with several model calls, written with the real SDK."""

import json
from contextlib import contextmanager
from itertools import count

from opentelemetry.trace import SpanKind, StatusCode

from sidecar.receive.otlp import decode
from tests.support import spans
from tests.support.traces import App

SUPPORT = "You are the assistant of a town library. Be brief."


class Agents(App):
    """Each span starts and ends a tick after the last thing that happened, so the order is certain."""

    def __init__(self):
        super().__init__()
        self._ticks = count(spans.EPOCH * 10**9, 10**7)

    @contextmanager
    def span(self, name, attributes=None, error=None, kind=SpanKind.INTERNAL):
        with self.tracer.start_as_current_span(
            name, kind=kind, attributes=attributes, start_time=next(self._ticks), end_on_exit=False
        ) as span:
            yield span
        if error:
            span.set_status(StatusCode.ERROR, error)
        span.end(next(self._ticks))

    def request(self, route="/ask", error=None):
        return self.span(f"POST {route}", {"http.route": route}, error, SpanKind.SERVER)

    def agent(self, name, attributes=None):
        named = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        return self.span(f"invoke_agent {name}", named | (attributes or {}))

    def function(self, name, given=None, returned=None, kind="CHAIN", error=None):
        values = {"input.value": given, "output.value": returned}
        written = {key: one if isinstance(one, str) else json.dumps(one) for key, one in values.items() if one}
        return self.span(name, {"openinference.span.kind": kind, **written}, error)

    def tool(self, name, call_id="c1", result="done"):
        return self.span(f"execute_tool {name}", spans.tool(name, call_id, result))

    def step(self, span):
        with span:
            pass

    def call(self, question, answer, system=SUPPORT, tools=None, error=None, **more):
        attributes = spans.chat(question, answer or "", system, **more)
        if answer is None:
            del attributes["gen_ai.output.messages"], attributes["gen_ai.response.finish_reasons"]
        if tools:
            declared = [{"name": name, "parameters": {"required": needs}} for name, needs in tools.items()]
            attributes["gen_ai.tool.definitions"] = json.dumps(declared)
        self.step(self.span("chat", attributes, error))

    def sent(self):
        """The spans of the one trace so far, as the sidecar receives them."""
        (trace,) = decode(self.body(), "traces", False).traces.values()
        return trace

    def only(self, **settings):
        return spans.only(*self.sent(), **settings)
