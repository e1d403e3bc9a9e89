"""Handing cases to reviewers, and taking their answers."""

from collections.abc import Iterable, Iterator
from itertools import islice
from random import Random
from typing import Any, Literal

from msgspec.structs import replace

from sidecar.config.quality import ReviewSettings
from sidecar.model.errors import ConflictError
from sidecar.model.golden import Label
from sidecar.model.review import Case, Review, ReviewOutcome
from sidecar.model.times import DAY
from sidecar.review import arbitration, blinding, to_golden
from sidecar.review.audit import AuditLane
from sidecar.store import audit, cases, reviews
from sidecar.store.database import Tx

NOBODY = "spreadsheet"  # the reviewer of a sheet, or of its rows, that names none
UNDO_SECONDS = 15 * 60
_TEAM_DAYS = 30  # someone who has reviewed within this time is on the team
_SHEET = "Sheet "  # a spreadsheet holds its cases apart from its owner's page, and no name has a capital letter

Way = Literal["queue", "sheet", "picked"]  # by which an answer comes


class Queue:
    def __init__(self, settings: ReviewSettings, lane: AuditLane, random: Random):
        self._settings = settings
        self._lane = lane
        self._random = random.random

    def assign(self, tx: Tx, reviewer: str, service: str | None, count: int, now: float, *, sheet: bool) -> list[Case]:
        """What the reviewer holds already, and new cases up to `count`."""
        holder = _SHEET + reviewer if sheet else reviewer
        until = now + (self._settings.sheet_lease_days * DAY if sheet else self._settings.lease_minutes * 60)
        held = []
        for case in cases.held_by(tx, holder):
            if service in (None, case.service):
                held.append(cases.change(tx, case, held_until=until))
            elif not sheet:
                cases.change(tx, case, holder=None, held_until=0.0)
        for case in islice(self._offers(tx, reviewer, service, now), max(0, count - len(held))):
            held.append(cases.change(tx, case, holder=holder, held_until=until, in_sheet=case.in_sheet | sheet))
            reviews.start(tx, case.id, Review(reviewer, now, blind=True))
        return held

    def _offers(self, tx: Tx, reviewer: str, service: str | None, now: float) -> Iterator[Case]:
        """The caller takes hold of each case before it asks for the next."""
        asking = (reviewer, service, now)
        since = float(self._lane.first_day(now) * DAY)

        def second() -> Case | None:
            case = cases.next_answered(tx, "second_opinion", *asking)
            # A sheet with no name would take a lone reviewer's answers back to that same person.
            return case if case or reviewer == NOBODY else cases.next_unconfirmed(tx, since, *asking)

        disputes = iter(lambda: cases.next_answered(tx, "disputed", *asking), None)
        seconds = iter(second, None)
        triage = iter(
            lambda: cases.next_in_triage(tx, "waiting", *asking) or cases.next_in_triage(tx, "skipped", *asking), None
        )
        audits = self._audits(tx, reviewer, service, since, now)
        while True:
            # By chance and not by turns, which would tell the lane.
            sources = [audits, triage] if self._random() < self._settings.audit_share else [triage, audits]
            # Where second reviews are the exception, most are of apparent misses, so they are mixed in as well.
            sources.insert(0 if self._settings.reviewers_per_case > 1 or self._random() < 0.5 else 2, seconds)
            case = next((case for source in (disputes, *sources) for case in source), None)
            if case is None:
                return
            yield case

    def _audits(self, tx: Tx, reviewer: str, service: str | None, since: float, now: float) -> Iterator[Case]:
        """Whatever the reviewer has opened, or labelled by choice. A drawn case that has a verdict keeps it."""
        draws = self._lane.draw(tx, service, now)
        while True:
            yield from iter(lambda: cases.next_owed_audit(tx, since, reviewer, service, now), None)
            if (case := next(draws, None)) is None:
                return
            case = cases.change(tx, case, audited=1)
            if known := reviews.of_case(tx, case.id):
                self._settle(tx, case, known, None, now)

    def answer(
        self,
        tx: Tx,
        case: Case,
        reviewer: str,
        answer: Label | None,
        now: float,
        way: Way = "queue",
        refused: Iterable[str] = (),
    ) -> Case:
        """None is a skip. A further answer from one person amends their label, and leaves their verdict.

        `refused` are the texts of the answer that must not reach the golden set.
        """
        known = reviews.of_case(tx, case.id)
        sheet = way == "sheet" and bool(case.in_sheet)  # anyone may fill in a row, not only the sheet's owner
        holds = case.holder in (reviewer, _SHEET + reviewer)
        old = known.get(reviewer) or Review(reviewer, now, blind=False)
        if answer:
            review = blinding.answered(
                old,
                arbitration.amended(old.answer, answer),
                asked=way != "picked" and (holds or sheet or old.blind),
                opened=reviews.has_opened(tx, reviewer, case.id),
                alone=not any(one.answer for one in known.values() if one is not old),
            )
        elif old.answer and (old.verdict or not holds):
            raise ConflictError("You have labelled this case. Undo that first.")
        else:
            review = old
        stands = old.answer and answer and bool(old.verdict) == bool(review.verdict)
        review = replace(review, outcome=_outcome(answer), undone=None, at=old.at if stands else now)
        if old.outcome is None or (old.outcome == "skipped" and answer):
            tx.count("reviews_total", case.service, _outcome(answer))
        changes: dict[str, Any] = {}
        if holds or (sheet and reviewer not in known and (case.holder or "").startswith(_SHEET)):
            changes = {"holder": None, "held_until": 0.0}
        if review.verdict and not case.planned:
            changes["planned"] = self._planned(tx, reviewer, now)
        sent = answer and replace(answer, **dict.fromkeys(refused))
        return self._settle(tx, case, known, review, now, sent=sent, **changes)

    def undo(self, tx: Tx, case: Case, reviewer: str, now: float) -> Case:
        """Take back an answer or a skip, and hold the case again if it came from the queue."""
        known = reviews.of_case(tx, case.id)
        old = known.get(reviewer)
        if old is None or old.outcome is None:
            raise ConflictError("You have no label on this case to undo.")
        if old.verdict and now - old.at > UNDO_SECONDS:
            # Or reading the misses would invite taking back just those.
            raise ConflictError("It is too late to undo this label. You can still change it on the case's page.")
        changes: dict[str, Any] = {}
        if not case.kind and not case.audited:
            changes = {"kind": "picked", "reason": "Picked by hand."}  # or it would wait in neither lane
        elif old.verdict or old.outcome == "skipped":
            if case.held(now) and case.holder != reviewer:
                raise ConflictError("Somebody else is reviewing this case now. You can still label it on its page.")
            for other in cases.held_by(tx, reviewer):
                if other.id != case.id:
                    cases.change(tx, other, holder=None, held_until=0.0)
            changes = {"holder": reviewer, "held_until": now + self._settings.lease_minutes * 60}
        if old.outcome == "skipped":
            review = replace(old, outcome=old.answer and _outcome(old.answer))
        else:
            review = Review(reviewer, now, old.blind, first_answer=old.verdict, undone=old.answer)
        return self._settle(tx, case, known, review, now, **changes)

    def _planned(self, tx: Tx, reviewer: str, now: float) -> int:
        lot = self._random() < self._settings.second_review_share
        return max(self._settings.reviewers_per_case, 1 + (lot and _has_company(tx, reviewer, now)))

    def _settle(
        self,
        tx: Tx,
        case: Case,
        known: dict[str, Review],
        new: Review | None,
        now: float,
        sent: Label | None = None,
        **changes: Any,
    ) -> Case:
        """Store a new review, and bring the case, the estimates and the golden set in line with all of them.

        `sent` is the answer as it just came in, without what its reviewer wrote before and others may have changed.
        """
        had_answered = new is not None and new.reviewer in known and known[new.reviewer].answer
        if new:
            reviews.put(tx, case.id, new)
            known = known | {new.reviewer: new}
        evidence = cases.evidence(tx, case.id)
        ordered = sorted(known.values(), key=lambda review: review.at)
        label = arbitration.label(ordered)
        planned = changes.get("planned", case.planned)
        ruling = arbitration.rule(ordered, planned=planned, audited=bool(case.audited), machine_passed=evidence.passed)
        wants_second = ruling.state == "second_opinion" and planned < 2
        if unconfirmed := bool(wants_second and label and not _has_company(tx, label.reviewers[0], now)):
            ruling = ruling._replace(state="done")
        if ruling.state == "done" and case.state != "done":
            changes = {"holder": None, "held_until": 0.0} | changes
        if case.audited:
            audit.revise(tx, case.service)
        # A later draw or skip must not bring back a golden case that was deleted.
        if new and (sent or (had_answered and not new.answer)):
            source = case.lane if ruling.blind_bad is not None else "picked"
            suspected = evidence.checked.flagged or not evidence.passed or case.kind not in (None, "picked")
            to_golden.settle(tx, evidence.interaction, new.reviewer, sent, label, source, now, suspected=suspected)
        return cases.change(tx, case, **changes, **ruling._asdict(), unconfirmed=int(unconfirmed))


def _outcome(answer: Label | None) -> ReviewOutcome:
    return "skipped" if answer is None else "bad" if answer.bad else "good"


def _has_company(tx: Tx, reviewer: str, now: float) -> bool:
    return reviews.anyone_else(tx, reviewer, now - _TEAM_DAYS * DAY)
