"""Tables by slice and comparisons over HTTP."""

import time

import msgspec
from fastapi import APIRouter, Request, Response

from sidecar.explore.questions import SliceQuestions
from sidecar.store.database import Database


def router(db: Database, questions: SliceQuestions) -> APIRouter:
    api = APIRouter(prefix="/api")

    @api.get("/slices")
    def table(request: Request) -> Response:
        with db.read() as tx:
            found = questions.table(tx, request.query_params, time.time())
        return Response(msgspec.json.encode(found), media_type="application/json")

    @api.get("/compare")
    def comparison(request: Request) -> Response:
        with db.read() as tx:
            found = questions.comparison(tx, request.query_params, time.time())
        return Response(msgspec.json.encode(found), media_type="application/json")

    return api
