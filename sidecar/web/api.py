"""The probes, the scrape, the status, and what is held on one trace."""

from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import PlainTextResponse
from msgspec.structs import asdict

from exporters import prometheus
from sidecar.model.errors import NotFoundError
from sidecar.review.reviewing import Reviewing
from sidecar.service.erasing import Eraser
from sidecar.service.health import Health
from sidecar.store import interactions, verdicts
from sidecar.web.replies import reply

TraceId = Annotated[str, Path(pattern="^[0-9a-fA-F]{32}$")]


def router(health: Health, reviewing: Reviewing, eraser: Eraser) -> APIRouter:
    routes = APIRouter()
    pipeline = health.pipeline
    own_threads = CapacityLimiter(4)  # so that requests which wait for the store cannot hold up a scrape

    @routes.get("/healthz")
    async def healthz() -> Response:
        return PlainTextResponse("A trace holds up the checks.\n", 503) if pipeline.stuck else PlainTextResponse("ok\n")

    @routes.get("/readyz")
    async def readyz() -> Response:
        obstacle = health.intake.obstacle()
        return PlainTextResponse(obstacle.message + "\n", 503) if obstacle else PlainTextResponse("ok\n")

    def scrape() -> bytes:
        samples, services = health.scrape()
        return prometheus.render(samples, services, pipeline.checker.names)

    @routes.get("/metrics")
    async def metrics() -> Response:
        return Response(await to_thread.run_sync(scrape, limiter=own_threads), media_type=prometheus.CONTENT_TYPE)

    @routes.get("/api/status")
    async def status() -> Response:
        return reply(await to_thread.run_sync(health.status, limiter=own_threads))

    @routes.get("/api/responses/{trace_id}")
    def responses(trace_id: TraceId) -> Response:
        trace_id = trace_id.lower()
        with pipeline.db.read() as tx:
            held = interactions.of_trace(tx, trace_id)
            results = verdicts.of_interactions(tx, [stored.id for stored in held])
            review = reviewing.about(tx, trace_id)
        if not (held or review.cases or review.feedback):
            raise NotFoundError("Nothing is held on this trace: it has not closed yet, or was pruned or erased.")
        found = [
            {
                **asdict(stored.checked.interaction),
                "received_at": stored.received_at,
                "flagged": stored.checked.flagged,
                "risk": stored.checked.risk,
                "passed": stored.checked.passed,
                "failures": stored.checked.failures,
                "verdict": results.get(stored.id),
            }
            for stored in held
        ]
        return reply({"trace_id": trace_id, "interactions": found, "review": review})

    @routes.delete("/api/responses/{trace_id}")
    def erase_trace(trace_id: TraceId) -> Response:
        return reply(eraser.erase(trace_id.lower(), None))

    @routes.delete("/api/conversations")
    def erase_conversation(conversation_id: Annotated[str, Query(alias="id", pattern=r"^[^\x00]+$")]) -> Response:
        return reply(eraser.erase(None, conversation_id))

    return routes
