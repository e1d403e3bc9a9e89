"""The probes, the scrape, the status, and what is held on one trace."""

from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import PlainTextResponse
from msgspec.structs import asdict

from exporters import prometheus
from sidecar.model.errors import NotFoundError
from sidecar.review.reviewing import Reviewing
from sidecar.service.erasing import Erased, Eraser
from sidecar.service.health import Health, Status
from sidecar.store import interactions, verdicts
from sidecar.web import shapes
from sidecar.web.replies import described, reply

TraceId = Annotated[str, Path(pattern="^[0-9a-fA-F]{32}$", description="Names the trace, in 32 hexadecimal digits.")]
ConversationId = Annotated[
    str, Query(alias="id", pattern=r"^[^\x00]+$", description="Names the conversation, as your app sent it.")
]
UserId = Annotated[
    str, Query(alias="id", pattern=r"^[^\x00]+$", description="Names the user, as your app sent the id.")
]
_TEXT = ("text/plain",)


def router(health: Health, reviewing: Reviewing, eraser: Eraser) -> APIRouter:
    routes = APIRouter(tags=["Health and data"])
    pipeline = health.pipeline
    own_threads = CapacityLimiter(4)  # so that requests which wait for the store cannot hold up a scrape

    @routes.get("/healthz")
    @described(_TEXT, {503: "The sidecar's own code has been stuck on one trace for two minutes."})
    async def healthz() -> Response:
        """Say whether the process is alive."""
        return PlainTextResponse("A trace holds up the checks.\n", 503) if pipeline.stuck else PlainTextResponse("ok\n")

    @routes.get("/readyz")
    @described(_TEXT, {503: "It does not, and the text says why."})
    async def readyz() -> Response:
        """Say whether this instance accepts traces."""
        obstacle = health.intake.obstacle()
        return PlainTextResponse(obstacle.message + "\n", 503) if obstacle else PlainTextResponse("ok\n")

    def scrape() -> bytes:
        samples, services = health.scrape()
        return prometheus.render(samples, services, pipeline.checker.names)

    @routes.get("/metrics")
    @described(_TEXT)
    async def metrics() -> Response:
        """Give the metrics, in the text format of Prometheus.

        It answers even while the store is down.
        """
        return Response(await to_thread.run_sync(scrape, limiter=own_threads), media_type=prometheus.CONTENT_TYPE)

    @routes.get("/api/status")
    @described(Status)
    async def status() -> Response:
        """Show how far traffic gets, why some is lost, and what to do about it.

        The counts run from the first start, over all replicas. It answers even while the store is down.
        """
        return reply(await to_thread.run_sync(health.status, limiter=own_threads))

    @routes.get("/api/responses/{trace_id}")
    @described(shapes.HeldTrace, {404: "Nothing is held: the trace has not been read yet, has expired, or was erased."})
    def responses(trace_id: TraceId) -> Response:
        """Show all that is held on a trace: its answers, their checks and verdicts, its feedback and its reviews."""
        trace_id = trace_id.lower()
        with pipeline.db.read() as tx:
            held = interactions.of_trace(tx, trace_id)
            results = verdicts.of_interactions(tx, [stored.id for stored in held])
            review = reviewing.about(tx, trace_id)
        if not (held or review.cases or review.feedback):
            raise NotFoundError("Nothing is held on this trace: it is not read yet, has expired, or was erased.")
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
    @described(Erased)
    def erase_trace(trace_id: TraceId) -> Response:
        """Erase a trace, with its verdicts, feedback, reviews and golden cases.

        Whatever arrives under its id later is dropped. `wiped` is false while the database's free pages may still hold
        the text, and `note` then says why. With PostgreSQL it is always false. `examples` counts the judge's
        examples that were erased with it. If there were any, the judge has a new version.
        """
        return reply(eraser.erase(trace_id.lower(), None))

    @routes.delete("/api/conversations")
    @described(Erased)
    def erase_conversation(conversation_id: ConversationId) -> Response:
        """Erase every trace of a conversation.

        Whatever arrives under its id later is dropped, so the id cannot be used again. The reply is the same as for one
        trace.
        """
        return reply(eraser.erase(None, conversation_id))

    @routes.delete("/api/users")
    @described(Erased)
    def erase_user(user_id: UserId) -> Response:
        """Erase every stored answer and case of a user.

        Traces that the sidecar has not read yet, and the user's later traces, are stored as usual. The reply is the
        same as for one trace.
        """
        return reply(eraser.erase(None, None, user_id))

    return routes
