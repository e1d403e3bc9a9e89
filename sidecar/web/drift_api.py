"""Drift alarms, the state of each series, and new baselines."""

import time
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict

from sidecar.drift.monitor import Monitor
from sidecar.model.alarm import Signal
from sidecar.store import alarms
from sidecar.store.database import Database
from sidecar.web.replies import reply

ServiceName = Annotated[str | None, Query(pattern=r"^[^\x00]*$")]


class Reset(BaseModel):
    model_config = ConfigDict(extra="forbid")

    service: str | None = None
    signal: Signal | None = None
    name: str | None = None
    all: bool = False


def router(db: Database, monitor: Monitor) -> APIRouter:
    api = APIRouter(prefix="/api")

    @api.get("/alarms")
    def list_alarms(service: ServiceName = None, limit: Annotated[int, Query(ge=1, le=1000)] = 100) -> Response:
        with db.read() as tx:
            return reply(alarms.recent(tx, limit, service))

    @api.get("/drift")
    def list_series(service: ServiceName = None) -> Response:
        with db.read() as tx:
            return reply(monitor.series(tx, service))

    @api.post("/baseline/reset")
    def reset(body: Reset | None = None) -> Response:
        body = body or Reset()
        return reply(monitor.reset(time.time(), body.service, body.signal, body.name, everything=body.all))

    return api
