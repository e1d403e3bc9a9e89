"""The API of the golden set."""

import io
import time
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from exporters.golden import FORMATS, Format
from sidecar.golden import batches
from sidecar.golden.edits import ChangedMeanwhileError
from sidecar.golden.files import content_version
from sidecar.golden.golden_set import GoldenSet, unreviewed_case
from sidecar.golden.importing import masking_notice
from sidecar.model.errors import ConflictError, UserError
from sidecar.model.golden import Balance, CaseFields, Difficulty, GoldenCase, GoldenImport, Label, Selection, flatten
from sidecar.model.golden_history import CaseBatch, StoredCase
from sidecar.model.text import clean
from sidecar.model.times import DAY
from sidecar.read.cells import moment
from sidecar.review import inputs
from sidecar.review.reviewing import Reviewing
from sidecar.store import golden
from sidecar.store.database import Database, Tx
from sidecar.web import shapes
from sidecar.web.replies import described, reply
from sidecar.web.review_api import Body, Filter, OfService

Unreviewed = Annotated[
    Literal["no", "also", "only"], Query(description="Says whether to export the flagged cases that wait for review.")
]
GoldenId = Annotated[str, Path(description="Names the golden case, by its `id`.")]
Revision = Annotated[
    int | None,
    Query(
        description="Give the `revision` that you read. You then get status 409 if someone has saved one of the "
        "same fields since."
    ),
]
_NO_CASE = {404: "The golden set has no such case."}
_CONFLICT = {
    409: "Someone has saved the same field since your `revision`. Each of the reply's `conflicts` has the `field`, the "
    "values `theirs` and `yours`, `who` and `at`. Send the reply's `revision` to save yours anyway."
}


class BulkBody(BaseModel):
    model_config = ConfigDict(extra="forbid")

    action: Literal["retire", "restore", "move", "delete"] = Field(
        description="Says what to do. Only `delete` cannot be undone."
    )
    ids: list[str] | None = Field(None, description="Lists the cases. Give either this or `matching`.")
    matching: int | None = Field(
        None, description="Takes all the cases that the filters find. Give their number, as you last saw it."
    )
    service: str = Field("", description="Names the service to move them to.")


def _time(name: str, text: str | None) -> float | None:
    try:
        return moment(text).timestamp() if text else None
    except ValueError as error:
        raise UserError(f"{name}: {error}.") from None


def _selection(
    service: Annotated[str | None, Query(description="Selects the cases of this service.")] = None,
    category: Annotated[str | None, Query(description="Selects the cases of this category.")] = None,
    label: Annotated[Literal["good", "bad", "none", ""], Query(description="Selects the cases with this label.")] = "",
    difficulty: Annotated[Difficulty | Literal[""], Query(description="Selects the cases of this difficulty.")] = "",
    since: Annotated[str | None, Query(description="Selects the cases added from this day or time on.")] = None,
    until: Annotated[
        str | None, Query(description="Selects the cases added up to this time, or the end of this day.")
    ] = None,
    search: Annotated[
        str | None,
        Query(
            max_length=200,
            description="Selects the cases with all these words in their ids, question, answers, category or notes.",
        ),
    ] = None,
    retired: Annotated[Literal["no", "also", "only"], Query(description="Says whether to take retired cases.")] = "no",
    expected: Annotated[
        Literal["yes", "no", ""],
        Query(description="Selects the cases that have an expected answer, or those that lack one."),
    ] = "",
) -> Selection:
    """A blank value is no filter, since that is what a form sends."""
    end = _time("until", until)
    if end is not None and until is not None and len(until.strip()) <= len("2026-03-31"):
        end += DAY  # a day is meant to its end
    return Selection(
        service=service or None,
        category=category or None,
        label=label or None,
        difficulty=difficulty or None,
        since=_time("since", since),
        until=end,
        search=search,
        retired={"no": False, "also": None, "only": True}[retired],
        has_expected=expected == "yes" if expected else None,
    )


def _who(reviewer: Annotated[str | None, Query(description="Records this name in the history.")] = None) -> str | None:
    return inputs.reviewer_name(reviewer) if reviewer else None


def _format(
    format: Annotated[str, Query(description=f"Chooses the format: {', '.join(FORMATS)}.")] = "jsonl",
) -> Format:
    if (form := FORMATS.get(format.lower().replace("_", "-"))) is None:
        raise UserError(f"There is no format {format[:40]!r}. The formats are {', '.join(FORMATS)}.")
    return form


def _changes(body: Body) -> CaseFields:
    try:
        return msgspec.json.decode(body, type=dict[str, Any])
    except (ValueError, RecursionError):
        raise UserError('Send a JSON object of the fields to change, such as {"retired": true}.') from None


Chosen = Annotated[Selection, Depends(_selection)]
Who = Annotated[str | None, Depends(_who)]
Form = Annotated[Format, Depends(_format)]
Changes = Annotated[CaseFields, Depends(_changes)]


async def changed_meanwhile(_: Request, error: ChangedMeanwhileError) -> Response:
    return reply({"detail": str(error), "conflicts": error.conflicts, "revision": error.revision}, 409)


def _shown(case: GoldenCase) -> CaseFields:
    always = {"notes": None, "known_failure": False, "retired": False, "expected_answer": case.expected_answer}
    row = flatten(case)
    return row | always | row


def _one(kept: StoredCase, changes: CaseFields) -> Response:
    """With a notice where the case is not as `changes` had it."""
    notices = [masking_notice(changes, kept.case)]
    if changes.get("reference_answer") and kept.case.label_word == "bad" and not kept.case.reference_answer:
        notices.append("The reference answer is the bad answer itself, so the case has none.")
    if kept.withdrawn:
        notices.append("Reviewers disagree on it, so it joins the golden set after a further review.")
    return reply(_shown(kept.case) | {"revision": kept.revision, "notice": " ".join(filter(None, notices)) or None})


def _unreviewed(tx: Tx, reviewing: Reviewing, selection: Selection) -> list[GoldenCase]:
    cases = {case.id: case for case in map(unreviewed_case, reviewing.unreviewed(tx)) if selection.admits(case)}
    return [cases[id_] for id_ in cases.keys() - golden.digests(tx, cases).keys()]


def router(db: Database, golden_set: GoldenSet, reviewing: Reviewing) -> APIRouter:
    api = APIRouter(prefix="/api", tags=["The golden set"])

    def exported(selection: Selection, unreviewed: Unreviewed) -> tuple[list[GoldenCase], str]:
        with db.read() as tx:
            cases = [] if unreviewed == "only" else golden.select(tx, selection)
            if unreviewed == "no":
                return cases, golden.version(tx, selection)
            cases = sorted(cases + _unreviewed(tx, reviewing, selection), key=lambda case: case.id)
        return cases, content_version(cases)

    @api.get("/golden/size")
    @described(shapes.ExportSize)
    def export_size(selection: Chosen, form: Form, unreviewed: Unreviewed = "no") -> Response:
        """Count the `cases` that an export would have, and those `left_out` because they lack what its format
        `needs`."""
        cases, _ = exported(selection, unreviewed)
        fitting = sum(map(form.fits, cases))
        return reply({"cases": fitting, "left_out": len(cases) - fitting, "needs": form.needs})

    @api.get("/golden")
    @described(tuple(dict.fromkeys(form.media_type for form in FORMATS.values())))
    def export(selection: Chosen, form: Form, unreviewed: Unreviewed = "no") -> Response:
        """Export the golden set as a file, in order of id.

        The header `X-Golden-Version` has the version of these cases, and `X-Golden-Cases` has their number.
        `X-Golden-Left-Out` says how many did not fit the format.
        """
        cases, version = exported(selection, unreviewed)
        fitting = list(filter(form.fits, cases))
        headers = {
            "Content-Disposition": f'attachment; filename="{form.file_name}"',
            "X-Golden-Version": version,
            "X-Golden-Cases": str(len(fitting)),
        }
        if left_out := len(cases) - len(fitting):
            headers["X-Golden-Left-Out"] = f"{left_out}, since this format needs {form.needs}"
        return Response(form.write(fitting), media_type=form.media_type, headers=headers)

    @api.post("/golden/import")
    @described(GoldenImport, {409: "The cases have changed since the preview."}, takes=("application/octet-stream",))
    def import_file(
        body: Body,
        who: Who,
        name: Annotated[str, Query(description="Names the file. Its ending gives the format.")] = "upload.jsonl",
        service: Annotated[Filter, Query(description="Gives this service to new cases that name none.")] = None,
        overwrite: Annotated[
            bool, Query(description="Lets a row change the question of the case that has its id.")
        ] = False,
        preview: Annotated[bool, Query(description="Shows what would change, and stores nothing.")] = False,
        plan: Annotated[
            str | None, Query(description="Give the `plan` of a preview, to import only if nothing has changed since.")
        ] = None,
    ) -> Response:
        """Import a JSONL, JSON, CSV or TSV file of up to 100,000 rows.

        It takes all of the file or none of it. The reply's `batch` is the id to undo it by.
        """
        file, service = io.BytesIO(body), (service or "").strip() or None
        return reply(
            golden_set.import_file(
                file, name, time.time(), service=service, overwrite=overwrite, who=who, preview=preview, plan=plan
            )
        )

    @api.post("/golden/bulk")
    @described(
        shapes.BulkResult, {409: "The filters now find another number of cases, or one of them has just changed."}
    )
    def bulk(body: BulkBody, selection: Chosen, who: Who) -> Response:
        """Retire, restore, move or delete many cases at once."""
        if (body.ids is None) == (body.matching is None):
            raise UserError("Give either the ids of the cases, or as `matching` how many the filters find.")
        with db.read() as tx:
            ids = golden.ids(tx, selection) if body.ids is None else list(map(clean, body.ids))
        if body.matching not in (None, len(ids)):
            raise ConflictError(f"The filters find {len(ids):,} cases by now. Nothing was done: reload and try again.")
        if body.action == "delete":
            return reply({"changed": golden_set.delete(ids), "batch": None})
        if body.action != "move":
            given: CaseFields = {"retired": body.action == "retire"}
            did = f"{body.action.capitalize()}d {{}}"
        elif service := clean(body.service).strip():
            given, did = {"service": service}, f"Moved {{}} to {service[:200]}"
        else:
            raise UserError("Name the service to move them to.")
        plan = batches.change_all(db, ids, given, did, who, time.time())
        return reply({"changed": len(plan.rows), "batch": plan.batch_id if plan.rows else None})

    @api.get("/golden/batches")
    @described(list[CaseBatch])
    def latest_batches() -> Response:
        """List the latest 100 imports and bulk changes."""
        with db.read() as tx:
            return reply(golden.batches(tx, 100))

    @api.post("/golden/batches/{batch_id}/undo")
    @described(shapes.UndoResult, {404: "There is no such batch.", 409: "It has been undone already."})
    def undo(
        batch_id: Annotated[str, Path(description="Names the import or bulk change, by its `batch`.")], who: Who
    ) -> Response:
        """Undo an import or a bulk change. What people have changed since then stays."""
        return reply(batches.undo(db, batch_id, who, time.time()))

    @api.get("/golden/stats")
    @described(Balance)
    def stats(service: OfService = None) -> Response:
        """Count the golden cases by kind, and say what the set lacks."""
        with db.read() as tx:
            return reply(golden_set.balance(tx, service or None))

    @api.get("/golden/cases")
    @described(shapes.GoldenPage)
    def page(
        selection: Chosen,
        offset: Annotated[int, Query(ge=0, description="Skips this many cases.")] = 0,
        limit: Annotated[int, Query(ge=1, le=500, description="A page has at most this many cases.")] = 50,
    ) -> Response:
        """List the golden cases, newest first, with their `total`."""
        with db.read() as tx:
            cases, total = golden_set.page(tx, selection, offset, limit)
        return reply({"total": total, "cases": list(map(_shown, cases))})

    @api.get("/golden/cases/{case_id:path}")
    @described(shapes.GoldenRow, _NO_CASE)
    def one(case_id: GoldenId) -> Response:
        """Show one golden case, with its `revision`."""
        with db.read() as tx:
            return _one(golden_set.kept(tx, case_id), {})

    @api.patch("/golden/cases/{case_id:path}")
    @described(shapes.GoldenRow, _NO_CASE | _CONFLICT, takes=shapes.GoldenEdit)
    def edit(case_id: GoldenId, changes: Changes, who: Who, revision: Revision = None) -> Response:
        """Change some fields of a golden case.

        Null clears a field. A blank question is refused, and so is a criterion that has no rubric. The reply has a
        `notice` if some of your text was masked.
        """
        return _one(golden_set.edit(case_id, changes, who, revision), changes)

    @api.post("/golden/cases")
    @described(shapes.GoldenRow, {404: "No such answer is kept."} | _CONFLICT, takes=shapes.GoldenEdit)
    def add(
        trace_id: Annotated[str, Query(description="Names the trace of the answer.")],
        span_id: Annotated[str, Query(description="Names the span of the answer.")],
        changes: Changes,
        who: Who,
        revision: Revision = None,
    ) -> Response:
        """Add an answer that is kept to the golden set, and set its fields.

        It needs a `label` and a `reviewer`. The label counts as a review, but stays out of the miss rate.
        """
        if changes.get("label") not in ("good", "bad"):
            raise UserError("An answer joins the set with a label: good or bad.")
        key = f"{inputs.trace_id(trace_id)}-{span_id}"
        with db.write() as tx:
            old = golden.get(tx, [key]).get(key)
            fields = golden_set.checked_edit(tx, old, changes, revision)
            if not (old and old.case.label) or not old.case.label.reviewers or changes["label"] == old.case.label_word:
                texts = (fields.get(name) for name in ("category", "reference_answer", "notes"))
                answer = Label(fields.pop("label") == "bad", (), fields.get("scores") or {}, *texts)
                reviewing.pick(tx, trace_id, who or "", answer, time.time(), span_id)
            return _one(golden_set.save(tx, golden.get(tx, [key])[key], fields, who), changes)

    @api.delete("/golden/cases/{case_id:path}", status_code=204)
    @described(None, _NO_CASE)
    def delete(case_id: GoldenId) -> None:
        """Delete a golden case and its history for good."""
        with db.read() as tx:
            found = golden_set.kept(tx, case_id)
        golden_set.delete([found.case.id])

    @api.get("/golden/history/{case_id:path}")
    @described(list[shapes.HistoryEntry], _NO_CASE)
    def history(case_id: GoldenId) -> Response:
        """List the changes to a golden case, newest first."""
        with db.read() as tx:
            id_ = golden_set.kept(tx, case_id).case.id
            changes = golden.histories(tx, [id_])[id_]
        told = ("revision", "how", "who", "at", "batch", "added", "after")
        return reply(
            [
                {name: getattr(each, name) for name in told} | {"before": {f: each.before[f] for f in each.after}}
                for each in reversed(changes)
            ]
        )

    @api.post("/golden/history/{case_id:path}")
    @described(shapes.GoldenRow, {404: "There is no such case or revision."} | _CONFLICT)
    def restore(
        case_id: GoldenId,
        to: Annotated[int, Query(description="Names the revision to go back to.")],
        who: Who,
        revision: Revision = None,
    ) -> Response:
        """Make a golden case what it was at an earlier revision."""
        return _one(golden_set.restore(case_id, to, who, revision), {})

    return api
