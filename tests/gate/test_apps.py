import asyncio
import json
import threading
from dataclasses import dataclass

import pytest
from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from sidecar.gate.apps import ChatApp, HttpApp, PythonApp, import_app
from sidecar.gate.options import Options
from sidecar.gate.replay import run_gate
from sidecar.model.errors import UserError
from sidecar.model.interaction import OWN_TRACE_PREFIX, OWN_TRAFFIC
from tests.support.gate import golden, settings
from tests.support.llm import Reply, ScriptedLLM, completion, error
from tests.support.programs import free_port
from tests.support.traces import chat_attributes

HISTORY = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


def attempt(app, case=None, **options):
    return run_gate([case or golden()], app, Options(judge=False, **options), settings()).cases[0].attempts[0]


async def later(question):
    await asyncio.sleep(0)
    return "On Tuesday."


async def streamed(question):
    yield "On "
    yield "Tuesday."


@dataclass
class Answer:
    content: str


@pytest.mark.parametrize(
    "app",
    [
        later,
        streamed,
        lambda prompt: iter(["On ", "Tuesday."]),
        lambda messages: Answer("On Tuesday.") if messages[0]["role"] == "user" else None,
        lambda text, retries=2: {"Answer": "On Tuesday.", "error": None},
        lambda *, input: completion("On Tuesday.").body,
    ],
)
def test_the_shapes_of_a_function(app):
    assert attempt(app).seen.output == "On Tuesday."


@pytest.mark.parametrize(
    ("app", "message"),
    [
        (lambda question: None, "returned NoneType"),
        (lambda question: {"error": "Overloaded"}, "Overloaded"),
        (lambda question: {"answer": None}, "no answer"),
        (lambda question: {"data": 1}, "--map output=COLUMN"),
        (lambda question: {"choices": []}, "holds no answer"),
        (lambda question: exit("Bye \ud800"), "SystemExit: Bye"),
    ],
)
def test_no_answer_is_an_app_error(app, message):
    assert message in attempt(app).faults[0]


def test_a_call_that_hangs_times_out():
    async def sleeper(question):
        await asyncio.sleep(60)

    release = threading.Event()
    for app in (lambda question: release.wait(), sleeper):
        assert "timed out" in attempt(app, timeout=0.05).faults[0]
    release.set()


def test_a_function_gets_what_it_names():
    def app(question, history, contexts):
        return json.dumps([question, history, contexts])

    seen = attempt(app, golden(input="Why?", history=HISTORY, contexts=["Because."], system_prompt="Old.")).seen
    assert json.loads(seen.output) == ["Why?", HISTORY, ["Because."]]
    assert (seen.contexts, seen.system_prompt) == (("Because.",), None)


def test_a_target_that_cannot_work_is_a_usage_error(monkeypatch):
    monkeypatch.syspath_prepend(".")  # so that it is put back
    for make in (
        lambda: attempt(lambda question, user: ""),
        lambda: PythonApp(lambda: ""),
        lambda: import_app("app"),
        lambda: import_app("absent/json.py:loads"),
        lambda: import_app("json:absent"),
        lambda: HttpApp("http://"),
        lambda: HttpApp("http://127.0.0.1", body='{"q": "$question"}'),
    ):
        with pytest.raises(UserError):
            make()


def test_an_http_app_gets_text_as_text_and_no_cookie_back():
    reply = Reply({"data": {"text": "On Tuesday."}}, headers={"Set-Cookie": "session=1"})
    with ScriptedLLM(lambda request: reply) as server:
        app = HttpApp(f"{server.url}?key=hidden", {"X-Team": "qa"}, '{"q": {"text": "$input"}, "stream": false}')
        for _ in range(2):
            seen = attempt(app, golden(input='"$history" {x}'), columns={"output": "data.text"}).seen
    request = server.requests[1]
    assert request.body == {"q": {"text": '"$history" {x}'}, "stream": False}
    assert request.headers["traceparent"].startswith(f"00-{OWN_TRACE_PREFIX}")
    assert (request.headers["x-team"], "cookie" in request.headers) == ("qa", False)
    assert (seen.output, app.name) == ("On Tuesday.", server.url)


def test_an_http_error_fails_the_case_and_does_not_repeat_the_key():
    with ScriptedLLM(lambda request: error(401, "Bad key opensesame")) as server:
        [fault] = attempt(HttpApp(server.url, {"Authorization": "Bearer opensesame"})).faults
    assert "HTTP 401" in fault and "opensesame" not in fault


def test_an_openai_app_gets_the_recorded_prompt_only_on_request():
    case = golden(input="Why?", history=HISTORY, system_prompt="Old.", contexts=["Because."])
    with ScriptedLLM(lambda request: completion("It was", "length")) as server:
        assert attempt(ChatApp(server.url, "shop"), case).faults[0].startswith("truncated")
        attempt(ChatApp(server.url, "shop", recorded=True), case)
        attempt(ChatApp(server.url, "shop", system_prompt="New."), case)
    plain, recorded, new = server.requests
    assert plain.body == {"model": "shop", "messages": [*HISTORY, {"role": "user", "content": "Why?"}]}
    assert (recorded.system, recorded.user, new.system) == ("Old.", "Because.\n\nWhy?", "New.")


def work(tracer, context=None):
    documents = json.dumps([{"id": "a", "content": "Orders arrive on Tuesday."}])
    tool = {"gen_ai.tool.name": "find", "gen_ai.tool.call.arguments": '{"id": 2}'}
    with tracer.start_as_current_span("agent", context):
        for name, attributes in (
            ("retrieval", {"gen_ai.retrieval.documents": documents}),
            ("execute_tool", tool),
            ("chat", chat_attributes("When does my order arrive?", "On Tuesday.")),
        ):
            tracer.start_span(name, attributes={"gen_ai.operation.name": name} | attributes).end()
    return "On Tuesday."


def assert_the_trace_was_scored(llm, app, **options):
    case = golden(expected_tools=[{"name": "find", "arguments": {"id": 1}}])
    run = run_gate([case], app, Options(**options), settings(llm))
    assert run.cases[0].attempts[0].faults == ('tools: expected find with {"id": 1}, but it got {"id": 2}',)
    assert {"faithfulness", "context_relevance", "tool_correctness"} <= run.cases[0].means().keys()
    assert llm.requests[0].case["contexts"] == ["Orders arrive on Tuesday."]
    return run


def test_the_trace_of_a_function(llm):
    async def app(question):
        return work(trace.get_tracer("app"))

    assert_the_trace_was_scored(llm, app)


def test_the_trace_of_an_http_app(llm):
    port = free_port()
    provider = TracerProvider(resource=Resource({"service.version": "2.0", OWN_TRAFFIC: "true"}))
    exporter = OTLPSpanExporter(f"http://127.0.0.1:{port}/v1/traces", compression=Compression.Gzip)
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=50))

    def script(request):
        return Reply({"answer": work(provider.get_tracer("app"), propagate.extract(request.headers))})

    with ScriptedLLM(script) as server:
        assert assert_the_trace_was_scored(llm, HttpApp(server.url), capture=str(port)).versions.app == "2.0"
    provider.shutdown()


def test_a_trace_that_never_comes_is_no_score():
    with ScriptedLLM(lambda request: Reply({"answer": "Fine."})) as server:
        case = golden(expected_tools=[{"name": "find"}])
        result = attempt(HttpApp(server.url), case, capture=str(free_port()), capture_wait=0.05)
    assert (result.faults, "did not arrive" in result.unscored) == ((), True)
