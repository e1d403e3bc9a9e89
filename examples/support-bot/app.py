"""A support bot for three shops. It answers from their help articles, and can look up an order."""

import json
import logging
import os
import re
import tomllib
import zlib
from collections.abc import Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Literal

import httpx2
from fastapi import BackgroundTasks, FastAPI, Query
from openai import OpenAI
from opentelemetry import trace
from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
from pydantic import BaseModel, Field

from tracing import HEADERS, SIDECAR_URL, send_traces

HERE = Path(__file__).parent
ARTICLES = tomllib.loads((HERE / "articles.toml").read_text(encoding="utf-8"))["articles"]
PROMPTS = {path.stem: path.read_text(encoding="utf-8") for path in sorted((HERE / "prompts").glob("*.txt"))}
MODEL = os.getenv("MODEL", "stand-in-model")
ORDER_TOOL = {
    "type": "function",
    "function": {
        "name": "look_up_order",
        "description": "Get the status of an order.",
        "parameters": {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]},
    },
}

Tenant = Literal["acme", "globex", "initech"]


class Switches(BaseModel):
    prompt: list[Literal[*PROMPTS]] = os.getenv("PROMPT_VERSIONS", "v1,v2").split(",")  # users are split among these
    broken_index: Tenant | None = None  # this tenant's search returns the wrong articles


class Question(BaseModel):
    question: str
    tenant: Tenant = "acme"
    user_id: str = "anonymous"


class Feedback(BaseModel):
    trace_id: str = Field(pattern="^[0-9a-f]{32}$")
    positive: bool
    comment: str | None = None


@asynccontextmanager
async def lifespan(app: FastAPI):
    """Only the server sends traces. The gate imports this file and reads the spans itself, with no sidecar running."""
    provider = send_traces("support-bot")
    yield
    provider.shutdown()


OpenAIInstrumentor().instrument()
tracer = trace.get_tracer("support-bot")
sidecar = httpx2.Client(base_url=SIDECAR_URL, headers=HEADERS)
llm = OpenAI(
    base_url=os.getenv("OPENAI_BASE_URL", "http://127.0.0.1:8001/v1"), api_key=os.getenv("OPENAI_API_KEY", "none")
)
only_chat = {"exclude": lambda request: request["path"] != "/chat", "operation_spans": False}
app = FastAPI(title="Support bot", lifespan=lifespan, telemetry=only_chat)
app.state.switches = Switches()


def stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"[a-z]{4,}", text.lower())}


def retrieve(question: str, tenant: str) -> list[str]:
    """The tenant's article whose title shares the most words with the question, if any does."""
    with tracer.start_as_current_span("retrieval help-articles") as span:
        own = [article for article in ARTICLES if tenant in article.get("tenants", [tenant])]
        best = max(own, key=lambda article: len(stems(article["title"]) & stems(question)))
        found = [best["text"]] if stems(best["title"]) & stems(question) else []
        if tenant == app.state.switches.broken_index:
            found = [own[own.index(best) - 3]["text"]]  # as if the ids had slipped when the index was rebuilt
        span.set_attribute("gen_ai.operation.name", "retrieval")
        span.set_attribute("gen_ai.retrieval.query.text", question)
        span.set_attribute("gen_ai.retrieval.documents", json.dumps([{"content": text} for text in found]))
        return found


def look_up_order(order_id: str) -> dict:
    """A real shop would ask its database."""
    statuses = ["being packed", "with the carrier", "delivered"]
    return {"order_id": order_id, "status": statuses[zlib.crc32(order_id.encode()) % len(statuses)]}


def answer(question: str, tenant: str = "acme", user_id: str = "anonymous", history: Sequence[dict] = ()) -> str:
    """The whole bot. The server calls this, and so does the gate."""
    versions = app.state.switches.prompt
    version = versions[zlib.crc32(user_id.encode()) % len(versions)]  # a user always gets the same one
    attributes = {"tenant": tenant, "user.id": user_id, "gen_ai.prompt.version": version}

    with tracer.start_as_current_span("answer", attributes=attributes):
        system = PROMPTS[version] + "\nHelp article:\n" + "\n".join(retrieve(question, tenant))
        messages = [{"role": "system", "content": system}, *history, {"role": "user", "content": question}]
        reply = llm.chat.completions.create(model=MODEL, messages=messages, tools=[ORDER_TOOL]).choices[0].message
        if reply.tool_calls:
            messages.append(reply.to_dict())
            for call in reply.tool_calls:
                result = look_up_order(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
            reply = llm.chat.completions.create(model=MODEL, messages=messages).choices[0].message
        return reply.content or ""


@app.post("/chat")
def chat(body: Question) -> dict:
    """The client keeps the trace id, and sends it back with its feedback."""
    trace_id = trace.format_trace_id(trace.get_current_span().get_span_context().trace_id)
    return {"answer": answer(body.question, body.tenant, body.user_id), "trace_id": trace_id}


def forward(body: Feedback) -> None:
    try:
        sidecar.post("/api/feedback", json=body.model_dump(exclude_none=True)).raise_for_status()
    except httpx2.HTTPError as error:
        logging.warning("The sidecar did not take the feedback: %s", error)


@app.post("/feedback", status_code=204)
def feedback(body: Feedback, later: BackgroundTasks) -> None:
    """Thumbs up or down. It is forwarded after the reply, so the user never waits for the sidecar."""
    later.add_task(forward, body)


@app.put("/switches")
def set_switches(switches: Annotated[Switches, Query()]) -> Switches:
    """Lets you cause an incident. A switch that you leave out is reset. Do not copy this into a real app."""
    app.state.switches = switches
    return switches
