"""The review queue, users' feedback and the miss rate over HTTP."""

import io
import time
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from exporters.cells import csv_bytes
from sidecar.model.errors import NotFoundError
from sidecar.model.filters import ANSWER_FILTERS
from sidecar.model.golden import Label
from sidecar.model.review import (
    Agreement,
    Assignment,
    CaseFilter,
    CasePage,
    CaseView,
    QueueSummary,
    SheetImport,
    Stage,
    State,
)
from sidecar.model.text import clean
from sidecar.review import spreadsheet
from sidecar.review.reviewing import Reviewing
from sidecar.store.database import Database
from sidecar.web import shapes
from sidecar.web.replies import described, reply

# A blank field of a form means no filter.
Filter = Annotated[str | None, AfterValidator(lambda text: clean(text) if text else None)]
OfService = Annotated[Filter, Query(description="Selects only this service.")]
CaseId = Annotated[str, Path(description="Names the case, by the `case_id` that the queue or a list gave.")]
OpenedBy = Annotated[
    str | None,
    Query(description="Records that this reviewer has opened the case, so their label on it is no longer blind."),
]
SheetName = Annotated[str, Query(description="Names the file. Its ending gives the format.")]
SheetReviewer = Annotated[str | None, Query(description="Gives this reviewer to the rows that name none.")]
ListedStage = Annotated[
    Stage | None, Query(description="Lists the mistakes of this stage. The default is the last stage.")
]
_NO_CASE = {404: "There is no such case. It may have been erased, or dropped from a full queue."}


class FeedbackBody(BaseModel):
    trace_id: str = Field(description="Names the trace that the user means, in 32 hexadecimal digits.")
    positive: bool = Field(description="Is true if the user liked the answer, and false for a complaint.")
    comment: str | None = Field(
        None, description="Holds the user's words, up to 10,000 characters. They are masked before they are stored."
    )


class ReviewerBody(BaseModel):
    reviewer: str = Field(description="Names the reviewer, in up to 100 characters. Letter case does not matter.")


class NextBody(ReviewerBody):
    service: Filter = Field(None, description="Takes a case of this service only.")


class ReviewBody(ReviewerBody):
    # A misspelt field would lose what the reviewer wrote.
    model_config = ConfigDict(extra="forbid")

    bad: bool = Field(description="Is true if the answer is bad.")
    scores: dict[str, float | None] | None = Field(None, description="Gives scores from 1 to 5, by criterion.")
    category: str | None = Field(None, description="Names the kind of failure or question, in up to 100 characters.")
    reference_answer: str | None = Field(
        None, description="Says what the app should have answered, in up to 100,000 characters."
    )
    notes: str | None = Field(None, description="Holds free text, up to 10,000 characters.")

    def answer(self) -> Label:
        scores = {name: score for name, score in (self.scores or {}).items() if score is not None}
        return Label(self.bad, (), scores, self.category, self.reference_answer, self.notes)


class CaseReviewBody(ReviewBody):
    again: bool = Field(True, description="With false, a second review by the same person is refused.")


class PickBody(ReviewBody):
    trace_id: str = Field(description="Names the trace of the answer.")
    span_id: str | None = Field(None, description="Names the answer's span, if the trace has several answers.")


class SheetBody(BaseModel):
    reviewer: str | None = Field(
        None, description="Holds the cases for this reviewer. Leave it out for a shared sheet."
    )
    service: Filter = Field(None, description="Takes the cases of this service only.")
    count: int = Field(50, description="Exports at most this many cases, up to 1,000.")


class CaseQuery(BaseModel):
    service: Filter = Field(None, description="Selects only this service.")
    state: State | Literal[""] = Field("", description=ANSWER_FILTERS["state"])
    kind: Filter = Field(None, description=ANSWER_FILTERS["kind"])
    label: Literal["good", "bad", "none", ""] = Field("", description=ANSWER_FILTERS["label"])
    q: Filter = Field(None, description="Selects the cases that have these words.")
    offset: int = Field(0, description="Skips this many cases.")
    limit: int = Field(50, description="A page has at most this many cases, up to 200.")


async def _body(request: Request) -> bytes:
    return await request.body()


Body = Annotated[bytes, Depends(_body)]


def router(db: Database, reviewing: Reviewing) -> APIRouter:
    api = APIRouter(prefix="/api", tags=["Review"])

    @api.post("/feedback")
    @described(shapes.FeedbackReceipt)
    def feedback(body: FeedbackBody) -> Response:
        """Record what a user thought of an answer.

        A complaint sends the trace's last answer to review and to the judge, but that verdict is in no score. Feedback
        may come before its trace, or for as long as the trace is kept. `matched` says whether the trace was there. Only
        the latest feedback on a trace counts.
        """
        with db.write() as tx:
            given = reviewing.feedback(tx, body.trace_id, body.positive, body.comment, time.time())
        return reply({"trace_id": given.trace_id, "matched": given.service is not None})

    @api.post("/review/next")
    @described(Assignment, {204: "No case is waiting."})
    def next_case(body: NextBody) -> Response:
        """Give a reviewer their next case, without the checks' and the judge's findings.

        The case is held for them for `review.lease_minutes`. Asking again gives the same case.
        """
        with db.write() as tx:
            assignment = reviewing.next(tx, body.reviewer, time.time(), body.service)
        return reply(assignment) if assignment else Response(status_code=204)

    @api.post("/cases/{case_id}/reviews")
    @described(CaseView, _NO_CASE | {409: "You have reviewed it already, and `again` is false."})
    def submit(case_id: CaseId, body: CaseReviewBody) -> Response:
        """Review a case.

        The reply shows the `findings`, whose `start` and `end` place each piece of evidence in the answer. It has a
        `notice` if some of your text was masked, or if somebody else has saved the same field meanwhile. Reviewing
        again changes your label, but the miss rate keeps your first one.
        """
        with db.write() as tx:
            return reply(reviewing.submit(tx, case_id, body.reviewer, body.answer(), time.time(), again=body.again))

    @api.post("/cases/{case_id}/skip", status_code=204)
    @described(None, _NO_CASE | {409: "You have reviewed it already."})
    def skip(case_id: CaseId, body: ReviewerBody) -> None:
        """Skip a case, so that it goes to someone else."""
        with db.write() as tx:
            reviewing.skip(tx, case_id, body.reviewer, time.time())

    @api.post("/cases/{case_id}/undo")
    @described(
        Assignment, _NO_CASE | {409: "You have no review to undo, it is too late, or someone else holds the case."}
    )
    def undo(case_id: CaseId, body: ReviewerBody) -> Response:
        """Take back your review within 15 minutes, and get the case again."""
        with db.write() as tx:
            return reply(reviewing.undo(tx, case_id, body.reviewer, time.time()))

    @api.post("/cases")
    @described(CaseView, {404: "No such answer is kept."})
    def pick(body: PickBody) -> Response:
        """Review any answer that is kept, without the queue.

        The review joins the golden set, and stays out of the miss rate and of the reviewers' agreement.
        """
        with db.write() as tx:
            return reply(reviewing.pick(tx, body.trace_id, body.reviewer, body.answer(), time.time(), body.span_id))

    @api.get("/cases")
    @described(CasePage)
    def browse(query: Annotated[CaseQuery, Query()]) -> Response:
        """List the review cases, a page at a time, with their `total`."""
        wanted = CaseFilter(query.service, query.state or None, query.kind, query.label or None, query.q)
        with db.read() as tx:
            return reply(reviewing.browse(tx, wanted, time.time(), query.offset, query.limit))

    @api.get("/cases/{case_id}")
    @described(CaseView, _NO_CASE)
    def one_case(case_id: CaseId, reviewer: OpenedBy = None) -> Response:
        """Show one case with all its findings and reviews."""
        with db.write() if reviewer else db.read() as tx:
            return reply(reviewing.case(tx, case_id, reviewer, time.time()))

    @api.get("/review/queue")
    @described(QueueSummary)
    def queue(service: OfService = None) -> Response:
        """Count the cases in each state, and each reviewer's reviews and skips."""
        with db.read() as tx:
            return reply(reviewing.summary(tx, time.time(), service))

    @api.get("/review/agreement")
    @described(Agreement)
    def agreement(service: OfService = None) -> Response:
        """Show how well the reviewers agree.

        `measure` says whether `kappa` holds Cohen's kappa, for two people, or Krippendorff's alpha, for more. `people`
        compares them two by two. There is a `warning` below 0.6, and `disagreements` lists the cases.
        """
        with db.read() as tx:
            return reply(reviewing.agreement(tx, time.time(), service))

    @api.post("/reviews/export")
    @described(("text/csv",))
    def export_sheet(body: SheetBody) -> Response:
        """Export the next cases as a spreadsheet, and hold them for `review.sheet_lease_days`.

        The header `X-Review-Cases` has the number of rows.
        """
        with db.write() as tx:
            header, rows = spreadsheet.export(tx, reviewing, body.reviewer, body.service, body.count, time.time())
        headers = {"Content-Disposition": 'attachment; filename="reviews.csv"', "X-Review-Cases": str(len(rows))}
        return Response(csv_bytes(header, rows), media_type="text/csv", headers=headers)

    @api.post("/reviews/import")
    @described(SheetImport, takes=("text/csv",))
    def import_sheet(body: Body, name: SheetName = "reviews.csv", reviewer: SheetReviewer = None) -> Response:
        """Import the reviews from a spreadsheet of up to 5,000 rows.

        It takes all rows or none. The reply counts the rows that were new, changed, unchanged and blank.
        """
        sheet = spreadsheet.read(io.BytesIO(body), name, reviewer)
        with db.write() as tx:
            return reply(spreadsheet.apply(tx, reviewing, sheet, time.time()))

    @api.get("/trust")
    @described(shapes.TrustByService, {404: "No answers of that service have arrived."})
    def trust(service: OfService = None, stage: ListedStage = None) -> Response:
        """Show what the checks and the judge miss, as estimated from the audits.

        Each service has rates, intervals and a matrix for each stage, and its newest 100 misses and false alarms.
        `carry_over` says how many of the earlier audits a new judge has scored. `unanswered` counts the skipped audits,
        and `not_blind` those whose only reviewer had opened the case before.
        """
        with db.read() as tx:
            services = [name for name in reviewing.services(tx) if service in (None, name)]
            if service and not services:
                raise NotFoundError("No answers of that service have arrived.")
            return reply({"services": [reviewing.trust(tx, name, time.time(), stage) for name in services]})

    return api
