"""The golden set: its balance, its cases, and the form that edits one."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from exporters.golden import FORMATS
from sidecar.golden.golden_set import GoldenSet
from sidecar.judge.rubrics import Rubric, Standards
from sidecar.model.golden import CaseFields, GoldenCase
from sidecar.model.golden_history import CaseChange, StoredCase
from sidecar.model.interaction import Interaction, Record
from sidecar.model.text import clean
from sidecar.store import golden
from sidecar.store.database import Database, Tx
from sidecar.web.golden_api import Chosen
from sidecar.web.pages.render import PAGE_SIZE, PageRoute, note_opened, page

_USUAL_CATEGORIES = ("wrong fact", "not in the sources", "incomplete", "off topic", "needless refusal", "unsafe")
_MAX_CATEGORIES = 200
_BATCHES = 10


class CaseEditor(Record, frozen=True):
    """What the form of a case, and its history, are made from."""

    row: CaseFields
    revision: int
    in_set: bool
    history: Sequence[CaseChange]
    rubrics: tuple[Rubric, ...]


def editor(tx: Tx, seen: Interaction, rubrics: Sequence[Rubric], id_: str | None = None) -> CaseEditor:
    """Also for an answer that is not in the set yet. An imported case has an `id_` of its own."""
    id_ = id_ or seen.key
    kept = golden.get(tx, [id_]).get(id_) or StoredCase(GoldenCase(id_, seen), withdrawn=True)
    scored = tuple(rubric for rubric in rubrics if rubric.applies(seen))
    return CaseEditor(kept.row, kept.revision, not kept.withdrawn, golden.histories(tx, [id_])[id_], scored)


def categories(tx: Tx) -> list[str]:
    """To suggest, so that one kind of failure keeps one name."""
    used = golden.categories(tx)
    return [*sorted(used)[:_MAX_CATEGORIES], *(name for name in _USUAL_CATEGORIES if name not in used)]


def router(db: Database, golden_set: GoldenSet, standards: Standards) -> APIRouter:
    routes = APIRouter(route_class=PageRoute)

    @routes.get("/golden")
    def browse(request: Request, wanted: Chosen, offset: Annotated[int, Query(ge=0)] = 0) -> Response:
        with db.read() as tx:
            found, total = golden_set.page(tx, wanted, offset, PAGE_SIZE)
            return page(
                request,
                "golden",
                found=found,
                total=total,
                offset=offset,
                batches=golden.batches(tx, _BATCHES),
                balance=golden_set.balance(tx, wanted.service),
                services=sorted(golden.sizes(tx)),
                formats=FORMATS,
            )

    @routes.get("/golden/case")
    def edit(request: Request, case_id: Annotated[str, Query(alias="id")]) -> Response:
        with db.read() as tx:
            case = golden_set.kept(tx, clean(case_id)).case
            rubrics = list(standards.of(case.interaction).rubrics.values())
            form, known = editor(tx, case.interaction, rubrics, case.id), categories(tx)
        note_opened(request, db, [case.interaction])
        return page(request, "golden_case", case=case, editor=form, categories=known)

    return routes
