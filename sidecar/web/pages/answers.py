"""The list of answers. `/cases` is the same list, with the filter `cases=1`."""

import re
import time
from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter, Request, Response

from sidecar.explore.search import search
from sidecar.explore.search_filter import FilterReader, given, whole_number
from sidecar.model.errors import UserError
from sidecar.model.interaction import SIGNALS, Record
from sidecar.model.review import Case, Evidence, State
from sidecar.model.search import MAX_EXPORTED, MAX_SELECTED, AnswerFilter, FoundAnswer, search_terms, signals_of
from sidecar.model.times import utc
from sidecar.review.views import withheld
from sidecar.store import cases, labels
from sidecar.store.database import Database
from sidecar.web.pages.render import PAGE_SIZE, PageRoute, Viewer, page

_PAGING = ("cursor", "offset", "limit")
_TURNS = 200  # of a conversation on one page
# The page comes quickly with what has been found. Its script then asks for the rest, and says how many with `limit`.
_FIRST_SECONDS, _FURTHER_SECONDS = 0.2, 0.5
_EXCERPT, _LEAD = 300, 30  # characters: in all, and before the first word that was found


class ListedAnswer(Record, frozen=True):
    """One row, with as much as its viewer may see."""

    evidence: Evidence
    liked: bool | None
    case: Case | None  # None also for one that no list may show
    state: State | None
    shows_findings: bool


def _listed(one: FoundAnswer, hidden: set[str], asked: bool) -> ListedAnswer:
    case = one.case
    if case is None:
        return ListedAnswer(one.evidence, one.liked, None, None, True)
    if not case.listed(time.time()):  # an open audit looks like any case that somebody holds
        return ListedAnswer(one.evidence, one.liked, None, "in_review", False)
    state = "second_opinion" if case.state == "done" and case.id in hidden else case.state
    return ListedAnswer(one.evidence, one.liked, case, state, asked or case.id not in hidden)


def excerpt(text: str, terms: Sequence[str]) -> list[str]:
    """The part with the first of the terms, in pieces of which every second is one of them."""
    if not terms:
        return [text[:_EXCERPT]]
    either = "|".join(re.escape(term).replace("'", "['’]") for term in sorted(terms, key=len, reverse=True))
    pattern = re.compile(f"({either})", re.IGNORECASE)
    first = pattern.search(text)
    start = first.start() - _LEAD if first and first.start() > 2 * _LEAD else 0
    return pattern.split("…" * bool(start) + text[start : start + _EXCERPT])


def without(query: dict[str, str], name: str) -> dict[str, str]:
    """The bounds of a signal mean nothing without it."""
    gone = ("signal", "min_signal", "max_signal") if name == "signal" else (name,)
    return {key: value for key, value in query.items() if key not in gone}


def _for_the_form(query: dict[str, str], wanted: AnswerFilter) -> dict[str, str]:
    """Links give their times in Unix seconds, which nobody can read."""
    times = {"from": wanted.scope.since, "to": wanted.scope.until}
    numeric = {name: at for name, at in times.items() if at and re.fullmatch(r"[\d.]{9,}", query[name])}
    return query | {name: utc(at, "%Y-%m-%d %H:%M:%S") for name, at in numeric.items()}


def router(db: Database, filters: FilterReader) -> APIRouter:
    routes = APIRouter(route_class=PageRoute)

    def find(query: dict[str, str], viewer: str | None) -> dict[str, Any]:
        wanted = filters.read(query, time.time())
        whole = bool(wanted.conversations) and not wanted.cases
        rest = whole_number(query, "limit", 1, _TURNS)
        cursor = whole_number(query, "cursor" if "cursor" in query or not wanted.cases else "offset")
        limit = rest or (_TURNS if whole else PAGE_SIZE)
        found = search(db, wanted, cursor, limit, _FURTHER_SECONDS if rest or whole else _FIRST_SECONDS)
        with db.read() as tx:
            hidden = withheld(tx, [one.case.id for one in found.answers if one.case], viewer)
        answers = list(found.answers)
        if query.get("label") in ("good", "bad"):  # or the filter would tell a label that the viewer must not know
            answers = [one for one in answers if one.case and one.case.id not in hidden]
        if whole:
            answers.sort(key=lambda one: (one.evidence.interaction.started_at, one.evidence.stored.id))
        return {
            "wanted": wanted,
            "form": _for_the_form(query, wanted),
            "found": found,
            "rows": [_listed(one, hidden, "reasons" in query or wanted.tells_findings) for one in answers],
            "whole": whole,
            "terms": search_terms(query.get("q", "")),
            "still_wanted": 0 if found.next is None or whole else limit - len(found.answers),
        }

    @routes.get("/answers")
    @routes.get("/cases")
    def answers(request: Request, viewer: Viewer) -> Response:
        preset = {"cases": "1"} if request.scope["path"] == "/cases" else {}
        query = {name: value for name, value in request.query_params.items() if value}
        try:
            query = given(request.query_params.multi_items(), (*_PAGING, "reasons"))
            shown = find(query | preset, viewer) | {"error": None}
        except UserError as error:  # the form stays, so that the filter can be corrected
            shown = {"form": query | preset, "error": str(error)}
        with db.read() as tx:
            choices = {"services": labels.values(tx, "service"), "kinds": cases.kinds(tx), "signals": list(SIGNALS)}
        return page(
            request,
            "answers",
            400 if shown["error"] else 200,
            asked={name: value for name, value in query.items() if name not in _PAGING},
            preset=preset,
            filters=filters,
            excerpt=excerpt,
            without=without,
            signals_of=signals_of,
            most={"selected": MAX_SELECTED, "exported": MAX_EXPORTED},
            **choices,
            **shown,
        )

    return routes
