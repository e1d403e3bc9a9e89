"""The table by slice, and the comparison of two slices."""

import time
from collections.abc import Mapping, Sequence

from fastapi import APIRouter, Request, Response

from sidecar.explore.questions import SliceQuestions
from sidecar.model.interaction import SIGNALS
from sidecar.model.scope import NO_VALUE, TrafficScope
from sidecar.model.slices import OTHER_VALUES, SliceTable, written
from sidecar.store import labels
from sidecar.store.database import Database, Tx
from sidecar.web.pages import charts
from sidecar.web.pages.charts import Axis, Chart
from sidecar.web.pages.render import PAGE_SIZE, PageRoute, link, page

_CHOICES = 1000


def answers_link(
    service: str, since: float | None, until: float | None, slices: Mapping[str, str], **filters: object
) -> str | None:
    """None for the rare values that were counted together, which no filter finds."""
    if OTHER_VALUES in slices.values():
        return None
    # An address has milliseconds, and must not leave out the answers at either end.
    scope = TrafficScope(service, since and since * 1000 // 1 / 1000, until, dict(slices))
    return link("/answers", {**scope.query(), **filters})


def behind_figure(kind: str, name: str) -> dict[str, object]:
    """The filter of `/answers` that finds the answers behind a figure."""
    if kind in ("flagged", "complaints"):
        return {"flagged": 1} if kind == "flagged" else {"feedback": "negative"}
    if kind == "signal":
        return {"signal": name} if name in SIGNALS else {}
    return {"criterion": name} if kind == "score" else {"check": name.removeprefix("check.")}


TEMPLATE_HELPERS = {"answers_link": answers_link, "behind_figure": behind_figure, "written": written}


def _trends(table: SliceTable, scored: bool) -> list[Chart | None]:
    """Of the mean score, or else of the flags. All rows share their axes, so that they can be compared."""
    lines = [
        {step.at: value for step in row.trend if (value := step.score if scored else step.flagged_ratio) is not None}
        for row in table.rows
    ]
    starts = [start for line in lines for start in line] or [0]
    return charts.side_by_side(lines, Axis(min(starts), max(starts), table.trend_step), scored)


def _query(request: Request, tx: Tx, own: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The parameters that this page knows, with a service chosen, and all services."""
    known = ("service", "from", "to", *own)
    query = {k: v for k, v in request.query_params.items() if v and (k in known or k.startswith("slice."))}
    services = labels.values(tx, "service")
    return ({"service": services[0]} if services else {}) | query, services


def router(db: Database, questions: SliceQuestions) -> APIRouter:
    routes = APIRouter(route_class=PageRoute)
    shared = {"dimensions": questions.dimensions, "NONE": NO_VALUE, **TEMPLATE_HELPERS}

    @routes.get("/slices")
    def table(request: Request) -> Response:
        now = time.time()
        with db.read() as tx:
            query, services = _query(request, tx, ("sort", "offset"))
            # The form sends a pair as two parameters.
            query["by"] = ",".join(filter(None, request.query_params.getlist("by"))) or questions.usual_dimension
            found = questions.table(tx, query | {"limit": str(PAGE_SIZE), "trend": "1"}, now)
        criteria = list(found.all.scores) if found.all else []
        return page(
            request,
            "slices",
            200,
            **shared,
            query=query,
            services=services,
            criteria=criteria,
            table=found,
            trends=_trends(found, bool(criteria)),
        )

    @routes.get("/compare")
    def comparison(request: Request) -> Response:
        now = time.time()
        with db.read() as tx:
            query, services = _query(request, tx, ("by", "a", "b", "min_change", "together"))
            found = questions.comparison(tx, query, now) if {"a", "b"} <= query.keys() else None
            choices = questions.choices(tx, query.get("service"), query.get("by"), _CHOICES, now)
        return page(request, "compare", 200, **shared, query=query, services=services, found=found, choices=choices)

    return routes
