"""Reviewing, and the page of one case or trace."""

import time
from collections.abc import Sequence

from fastapi import APIRouter, Request, Response

from sidecar.judge.rubrics import Rubric, Standards
from sidecar.model.errors import NotFoundError
from sidecar.model.interaction import Record
from sidecar.model.review import Evidence, Feedback, Findings
from sidecar.model.times import HOUR
from sidecar.review import evidence, inputs, views
from sidecar.review.queue import UNDO_SECONDS
from sidecar.review.reviewing import Reviewing
from sidecar.store import cases, feedback, labels, reviews
from sidecar.store.database import Database, Tx
from sidecar.web.pages.golden import CaseEditor, categories, editor
from sidecar.web.pages.render import PageRoute, note_opened, page, visitor
from sidecar.web.review_api import Filter, NextBody

_SITTING = 8 * HOUR  # over which the page counts what a person has reviewed


class ShownAnswer(Record, frozen=True):
    evidence: Evidence
    editor: CaseEditor
    feedback: Feedback | None
    case_id: str | None  # None if it is in no case
    findings: Findings | None


def router(db: Database, reviewing: Reviewing, standards: Standards) -> APIRouter:
    routes = APIRouter(route_class=PageRoute)

    def applicable(found: Evidence) -> tuple[Rubric, ...]:
        return tuple(
            rubric for rubric in standards.of(found.interaction).rubrics.values() if rubric.applies(found.interaction)
        )

    def turn(tx: Tx, found: Evidence) -> ShownAnswer:
        seen = found.interaction
        case = cases.get(tx, cases.id_of(seen))
        findings = views.in_full(tx, case, time.time()).findings if case else None
        form = editor(tx, seen, applicable(found))
        return ShownAnswer(found, form, feedback.get(tx, seen.trace_id), case.id if case else None, findings)

    @routes.get("/review")
    def review(request: Request, service: Filter = None) -> Response:
        with db.read() as tx:
            services, known = labels.values(tx, "service"), categories(tx)
        return page(request, "review", service=service, services=services, categories=known)

    @routes.post("/review/next")
    def next_case(request: Request, body: NextBody) -> Response:
        """The case to review, of which the page gets only the conversation, and the one before with its findings."""
        name, now = inputs.reviewer_name(body.reviewer), time.time()
        shown: dict[str, object] = {"case": None, "previous": None, "view": None}
        with db.write() as tx:
            reviews.name_visitor(tx, visitor(request), name)
            if case := reviewing.next(tx, name, now, body.service):
                found, mine = cases.evidence(tx, case.case_id), reviews.of_case(tx, case.case_id)[name]
                shown |= {"case": case, "seen": found.interaction, "rubrics": applicable(found), "given": mine.undone}
            if previous := reviewing.previous(tx, name, now, body.service):
                case_id, mine = previous
                shown |= {"previous": case_id, "view": mine.verdict and reviewing.case(tx, case_id, name, now)}
            tally = next(
                (one for one in reviews.tallies(tx, body.service, now - _SITTING) if one.reviewer == name), None
            )
        return page(request, "review_case", 200, viewer=name, tally=tally, **shown)

    @routes.get("/cases/{case_id}")
    def one_case(request: Request, case_id: str) -> Response:
        with db.read() as tx:
            turns = [turn(tx, cases.evidence(tx, reviewing.case(tx, case_id, None, time.time()).case_id))]
        return show(request, "Case", turns)

    @routes.get("/traces/{trace_id}")
    def one_trace(request: Request, trace_id: str) -> Response:
        with db.read() as tx:
            turns = [turn(tx, found) for found in evidence.of_trace(tx, inputs.trace_id(trace_id))]
        if not turns:
            raise NotFoundError("Nothing is held on this trace: it is not read yet, has expired, or was erased.")
        return show(request, "Trace", turns)

    def show(request: Request, title: str, turns: Sequence[ShownAnswer]) -> Response:
        note_opened(request, db, [one.evidence.interaction for one in turns])
        with db.read() as tx:
            known = categories(tx)
        return page(request, "trace", title=title, turns=turns, categories=known, undo_since=time.time() - UNDO_SECONDS)

    return routes
