"""Searching the answers over HTTP, and what can be done with a selection of them."""

import time
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from exporters.cells import csv_bytes
from sidecar.explore.search import by_key, search
from sidecar.explore.search_filter import FilterReader, given, whole_number
from sidecar.model.errors import UserError
from sidecar.model.filters import ANSWER_FILTERS
from sidecar.model.interaction import DIMENSIONS, SIGNALS
from sidecar.model.search import MAX_EXPORTED, MAX_LIMIT, FoundAnswer, SelectionResult, signals_of, verdict_word
from sidecar.model.times import utc
from sidecar.model.verdict import values_of
from sidecar.review import selection
from sidecar.review.reviewing import Reviewing
from sidecar.store.database import Database
from sidecar.web import shapes
from sidecar.web.replies import described, reply

_SECONDS = 2.0  # that one request searches for
_EXPORT_STEP = 100
# An export has these too, so that `sidecar check` finds in it what the checks read.
_SOURCES = (
    *DIMENSIONS.values(),
    *("attributes", "system_prompt", "prompt", "history", "contexts", "tool_calls", "tools"),
    *("expects_json", "output_schema", "finish_reason"),
)
_FIRST_COLUMNS = ("id", "trace_id", "received_at", "service", "input", "output", "error", "user_id", "conversation_id")
_PAGING = {
    "limit": f"A page has at most this many answers, from 1 to {MAX_LIMIT:,}. The default is 50.",
    "cursor": "Give the `next` of the page before, with the same filters.",
}
_FINDINGS = ("flagged", "failed_checks", "judge_verdict", "feedback")


class SelectedBody(BaseModel):
    model_config = ConfigDict(extra="forbid")

    ids: list[Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}-[0-9a-f]{0,64}$")]] = Field(
        description="Lists the answers, each by the `id` that the search gave."
    )


class SelectedGoldenBody(SelectedBody):
    bad: bool | None = Field(
        None, description="Labels all of them bad (true) or good (false). By default they get no label."
    )
    reviewer: str | None = Field(None, description="Names who gives the label. A label needs it.")


class SelectedExportBody(SelectedBody):
    format: Literal["csv", "jsonl"] = Field("jsonl", description="Chooses the format of the file.")


def _row(one: FoundAnswer, now: float) -> dict[str, Any]:
    stored, verdict, case = one.evidence.stored, one.evidence.result, one.case
    seen = stored.checked.interaction
    return {
        "id": seen.key,
        "trace_id": seen.trace_id,
        "span_id": seen.span_id,
        "received_at": stored.received_at,
        "service": seen.service,
        "input": seen.input,
        "output": seen.output,
        "error": seen.error,
        "left_out": seen.left_out,
        "user_id": seen.user_id,
        "conversation_id": seen.conversation_id,
        "slices": seen.slices,
        "flagged": stored.checked.flagged,
        "failed_checks": list(dict.fromkeys(failure.check for failure in stored.checked.failures)),
        "verdict": verdict_word(verdict),
        "scores": values_of(verdict.scores) if verdict else {},
        "signals": signals_of(stored),
        "feedback": None if one.liked is None else "positive" if one.liked else "negative",
        "case": case and {"case_id": case.id, "state": case.shown_state(now), "bad": case.label},
    }


def _export_row(one: FoundAnswer, now: float) -> dict[str, Any]:
    row = _row(one, now) | {name: getattr(one.evidence.interaction, name) for name in _SOURCES}
    # Under their plain names, an import into the golden set would take them for a person's.
    row["judge_verdict"], row["judge_scores"] = row.pop("verdict"), row.pop("scores")
    return row


def _exported(db: Database, keys: Sequence[str]) -> Iterator[list[dict[str, Any]]]:
    for start in range(0, len(keys), _EXPORT_STEP):
        with db.read() as tx:
            found = by_key(tx, keys[start : start + _EXPORT_STEP])
        yield [_export_row(one, time.time()) for one in found]


def _as_csv(steps: Iterator[list[dict[str, Any]]], filters: FilterReader) -> Iterator[bytes]:
    """A column for each slice, score and signal, as a spreadsheet wants them."""
    nested = [
        *((f"slice.{name}", "slices", name) for name in filters.dimensions if name not in DIMENSIONS),
        *((f"judge.{name}", "judge_scores", name) for name in filters.criteria),
        *((f"signal.{name}", "signals", name) for name in SIGNALS),
    ]
    header = [*_FIRST_COLUMNS, *_FINDINGS, *(column for column, _, _ in nested), *_SOURCES]
    yield (head := csv_bytes(header, []))
    for rows in steps:
        for row in rows:
            row |= {column: row[field].get(name) for column, field, name in nested}
            row["received_at"] = utc(row["received_at"], "%Y-%m-%dT%H:%M:%SZ")
        yield csv_bytes(header, ([row[column] for column in header] for row in rows)).removeprefix(head)


def router(db: Database, filters: FilterReader, reviewing: Reviewing) -> APIRouter:
    api = APIRouter(prefix="/api/answers", tags=["Answers"])

    @api.get("")
    @described(shapes.AnswerPage, query=ANSWER_FILTERS | _PAGING)
    def answers(request: Request) -> Response:
        """Search the answers that are kept, newest first.

        An answer must match all the filters, and a blank value is no filter. `flagged` and `cases` take 1 or 0. An
        unknown name or a wrong value gets status 400, with a message that says what is allowed.

        Send `next` as `cursor` until `next` is null. One request searches for about two seconds at most, so a page can
        be short or empty although more answers match. `searched` says how much has been searched so far, from 0 to 1.
        New answers do not shift the pages, but pages of cases shift when the queue changes. `left_out` says why an
        answer is in no figure: `unsure`, `hung_up`, `blocked` or `open_tool_call`.
        """
        query = given(request.query_params.multi_items(), ("limit", "cursor"))
        limit = whole_number(query, "limit", 1, MAX_LIMIT) or 50
        found = search(db, filters.read(query, time.time()), whole_number(query, "cursor"), limit, _SECONDS)
        rows = [_row(one, time.time()) for one in found.answers]
        cursor = None if found.next is None else str(found.next)
        return reply({"answers": rows, "next": cursor, "searched": round(found.searched, 4)})

    @api.post("/review")
    @described(SelectionResult)
    def to_review(body: SelectedBody) -> Response:
        """Send up to 500 answers to review.

        Each becomes a triage case of the kind `picked`, near the front of the queue. The reply counts those that were
        `added`, were `already` there or reviewed, are `in_review` now, or are `gone` because they expired or were
        erased. `dropped` counts the other cases that were dropped because the queue was full.
        """
        return reply(selection.to_review(db, reviewing, body.ids))

    @api.post("/golden")
    @described(SelectionResult)
    def to_golden_set(body: SelectedGoldenBody) -> Response:
        """Add up to 500 answers to the golden set.

        A label counts as your review, but stays out of the miss rate. An answer that was reviewed, or is in review now,
        is left out. The reply is the same as for sending answers to review.
        """
        return reply(selection.to_golden_set(db, reviewing, body.ids, body.bad, body.reviewer))

    @api.post("/export")
    @described(("application/x-ndjson", "text/csv"))
    def export(body: SelectedExportBody) -> Response:
        """Export up to 10,000 answers as a file.

        The file has the fields of the search, and also the system prompt, history, contexts and tools. The judge's
        results are named `judge_verdict` and `judge_scores`, so that an import does not take them for a person's. The
        header `X-Answers` has the number of rows.
        """
        if len(keys := list(dict.fromkeys(body.ids))) > MAX_EXPORTED:
            raise UserError(f"At most {MAX_EXPORTED:,} answers can be exported at a time.")
        held = sum(map(len, _exported(db, keys)))  # a first pass, since the file may be too large to keep in memory
        headers = {"Content-Disposition": f'attachment; filename="answers.{body.format}"', "X-Answers": str(held)}
        steps = _exported(db, keys)
        if body.format == "csv":
            return StreamingResponse(_as_csv(steps, filters), media_type="text/csv", headers=headers)
        lines = map(msgspec.json.Encoder().encode_lines, steps)
        return StreamingResponse(lines, media_type="application/x-ndjson", headers=headers)

    return api
