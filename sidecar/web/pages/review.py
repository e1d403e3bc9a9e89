"""Reviewing, and the page of one case or trace."""

import time
from collections.abc import Sequence

from fastapi import APIRouter, Request, Response

from sidecar.judge.rubrics import Rubric
from sidecar.model.errors import NotFoundError
from sidecar.model.interaction import Record
from sidecar.model.review import Evidence, Findings
from sidecar.review import evidence, inputs
from sidecar.review.reviewing import Reviewing
from sidecar.review.views import withheld
from sidecar.store import cases, golden, labels
from sidecar.store.database import Database, Tx
from sidecar.web.pages.golden import categories
from sidecar.web.pages.render import PageRoute, Viewer, page
from sidecar.web.review_api import Filter, NextBody, ReviewerBody


class ShownAnswer(Record, frozen=True):
    """One answer, with as much as its viewer may see."""

    evidence: Evidence
    rubrics: tuple[Rubric, ...]
    case_id: str | None = None  # None if it is in no case
    findings: Findings | None = None
    in_golden_set: bool = False


def router(db: Database, reviewing: Reviewing, rubrics: Sequence[Rubric]) -> APIRouter:
    routes = APIRouter(route_class=PageRoute)

    def applicable(found: Evidence) -> tuple[Rubric, ...]:
        return tuple(rubric for rubric in rubrics if rubric.applies(found.interaction))

    def turn(tx: Tx, found: Evidence, viewer: str | None, asked: bool) -> ShownAnswer:
        """While the viewer could still be given the case, its findings show only when asked for."""
        case = cases.get(tx, cases.id_of(found.interaction))
        if case is None:
            return ShownAnswer(found, applicable(found))
        findings = None
        if asked or not withheld(tx, [case.id], viewer):
            findings = reviewing.case(tx, case.id, viewer, time.time()).findings
        return ShownAnswer(
            found, applicable(found), case.id, findings, bool(golden.digests(tx, [found.interaction.key]))
        )

    @routes.get("/review")
    def review(request: Request, service: Filter = None) -> Response:
        with db.read() as tx:
            services, known = labels.values(tx, "service"), categories(tx)
        return page(request, "review", service=service, services=services, rubrics=rubrics, categories=known)

    @routes.post("/review/next")
    def next_case(request: Request, body: NextBody) -> Response:
        """Made from the assignment alone, so that the lanes cannot look different."""
        with db.write() as tx:
            case = reviewing.next(tx, body.reviewer, time.time(), body.service)
            scored = applicable(cases.evidence(tx, case.case_id)) if case else ()
        return page(request, "review_case", case=case, rubrics=scored)

    @routes.post("/review/{case_id}/findings")
    def last_case(request: Request, case_id: str, body: ReviewerBody) -> Response:
        with db.write() as tx:
            view = reviewing.case(tx, case_id, body.reviewer, time.time())
        return page(request, "review_findings", view=view)

    @routes.get("/cases/{case_id}")
    def one_case(request: Request, case_id: str, viewer: Viewer, findings: bool = False) -> Response:
        with db.write() if viewer else db.read() as tx:
            sealed = reviewing.case(tx, case_id, None, time.time())
            turns = [turn(tx, cases.evidence(tx, sealed.case_id), viewer, findings)]
        return show(request, "Case", turns, findings)

    @routes.get("/traces/{trace_id}")
    def one_trace(request: Request, trace_id: str, viewer: Viewer, findings: bool = False) -> Response:
        with db.write() if viewer else db.read() as tx:
            turns = [turn(tx, found, viewer, findings) for found in evidence.of_trace(tx, inputs.trace_id(trace_id))]
        if not turns:
            raise NotFoundError("Nothing is held on this trace: it has not closed yet, or was pruned or erased.")
        return show(request, "Trace", turns, findings)

    def show(request: Request, title: str, turns: Sequence[ShownAnswer], asked: bool) -> Response:
        with db.read() as tx:
            known = categories(tx)
        return page(request, "trace", title=title, turns=turns, asked=asked, rubrics=rubrics, categories=known)

    return routes
