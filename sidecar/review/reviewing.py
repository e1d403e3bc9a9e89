"""Reviewing as a whole: the two lanes, the people who work them, and the estimates that come of it."""

import time
from collections.abc import Iterable, Iterator, Sequence
from random import Random
from typing import NamedTuple, get_args

from msgspec.structs import replace

from sidecar.config import Settings
from sidecar.masking.masker import Masker, notice
from sidecar.model.alarm import AlarmExamples, AuditedMiss
from sidecar.model.errors import ConflictError, NotFoundError, UserError
from sidecar.model.golden import Label
from sidecar.model.interaction import Checked, Stored
from sidecar.model.metrics import Notice, Sample
from sidecar.model.review import (
    Agreement,
    Assignment,
    Case,
    CaseFilter,
    CasePage,
    CaseView,
    Feedback,
    QueueSummary,
    Review,
    State,
    TraceReview,
    Trust,
)
from sidecar.model.search import MAX_SEARCH
from sidecar.model.text import clean
from sidecar.model.times import DAY
from sidecar.model.verdict import Judged
from sidecar.review import agreement, evidence, inputs, to_golden, views
from sidecar.review.audit import AuditLane
from sidecar.review.complaints import Complaints
from sidecar.review.miss_rate import MissRates, judge_in_doubt
from sidecar.review.queue import UNDO_SECONDS, Queue, Way
from sidecar.review.triage import FOLD_AFTER_ANSWER, Triage
from sidecar.sampling.editions import ServiceJudge, shifts_of
from sidecar.sampling.judging import Judging
from sidecar.store import audit, cases, feedback, folds, interactions, kept_verdicts, masking, reviews, verdicts
from sidecar.store.database import Database, Tx

MAX_PAGE = 200
_KEEP_REPEATS = 8 * DAY  # longer than a round of calibration
_MANY_SKIPS = 0.1
_STALE_GROWTH = 0.002  # the gauges are worked out again when a label changes, or the window's traffic grows this much


class _Cached(NamedTuple):
    stamp: object
    good_until_traffic: float
    samples: list[Sample]


class Reviewing:
    """`next`, `submit`, `skip`, `undo`, `pick`, `case`, `feedback` and `promote` need a writing `tx`."""

    def __init__(
        self, db: Database, settings: Settings, judging: Judging, masker: Masker, random: Random | None = None
    ):
        self._db = db
        self._judging = judging
        self._feedback_days = settings.retention.days
        self.settings = settings.review
        self.masker = masker
        self.criteria = settings.judge.all_criteria
        random = random or Random()
        self.triage = Triage(self.settings, self.criteria)
        self._lane = AuditLane(self.settings, random, judged=judging.judge is not None)
        self._complaints = Complaints(self.triage, judging, masker)
        self.queue = Queue(self.settings, self._lane, random)
        self._figures: dict[str, _Cached] = {}

    def _judge(self, tx: Tx, service: str) -> ServiceJudge | None:
        return ServiceJudge.load(tx, self._judging.judge, service) if self._judging.judge else None

    def _since(self, now: float) -> float:
        return float(self._lane.first_day(now) * DAY)

    # What comes in

    def read_ahead_for_answers(self, tx: Tx, services: Iterable[str], now: float) -> None:
        tx.read_ahead(feedback.early, ())
        for service in services:
            self._lane.read_ahead(tx, service, now)

    def add_answers(self, tx: Tx, batch: Sequence[Stored], now: float) -> None:
        self._lane.add_traffic(tx, batch, now)
        self.triage.add_flagged(tx, batch, now)
        self._complaints.match(tx, batch, now)

    def read_ahead_for_verdict(self, tx: Tx, judged: Judged, now: float) -> None:
        found = evidence.judged(judged.stored, judged.result)
        tx.read_ahead(shifts_of, found.interaction.service)
        self._lane.read_ahead(tx, found.interaction.service, now)
        self.triage.read_ahead(tx, found, now)

    def add_verdict(self, tx: Tx, judged: Judged, now: float) -> None:
        found = evidence.judged(judged.stored, judged.result)
        if judged.weight is not None and (judge := self._judge(tx, found.interaction.service)):
            frame = judge.frame_of(found.result.version) if found.result else judge.frame
            self._lane.add_sampled(tx, found, judged.weight, frame, now)
        self.triage.add_judged(tx, found, now)

    def feedback(self, tx: Tx, trace_id: str, positive: bool, comment: str | None, now: float) -> Feedback:
        given = Feedback(inputs.trace_id(trace_id), positive, inputs.comment(comment), now)
        return self._complaints.receive(tx, given, now)

    def promote(self, tx: Tx, examples: Iterable[AlarmExamples], now: float) -> None:
        """Put the examples of new alarms at the front of triage."""
        named = [(name, id_) for name, interaction_ids in examples for id_ in sorted(set(interaction_ids))]
        ids = {id_ for _, id_ in named}
        tx.read_ahead(verdicts.of_interactions, ids)
        held, results = interactions.get(tx, ids), verdicts.of_interactions(tx, ids)
        found = {stored.id: evidence.judged(stored, results.get(stored.id)) for stored in held}
        reasons = [(found[id_], f"An example from the drift alarm on {name}.") for name, id_ in named if id_ in found]
        self.triage.promote(tx, reasons, now)

    # Reviewing

    def next(self, tx: Tx, reviewer: str, now: float, service: str | None = None) -> Assignment | None:
        """The case that the reviewer holds, or else a new one."""
        held = self.queue.assign(tx, inputs.reviewer_name(reviewer), service, 1, now, sheet=False)
        return views.assignment(cases.evidence(tx, held[0].id)) if held else None

    def submit(
        self, tx: Tx, case_id: str, reviewer: str, answer: Label, now: float, way: Way = "queue", *, again: bool = True
    ) -> CaseView:
        """An answer to a case that the queue did not give this reviewer is picked, and stays out of the estimates."""
        name, typed, case = inputs.reviewer_name(reviewer), inputs.answer(answer), self._case(tx, case_id)
        old = reviews.of_case(tx, case.id).get(name)
        if not again and old and old.verdict:
            raise ConflictError("You have already labelled this case, perhaps in another tab.")
        answer = inputs.masked_answer(tx, self.masker, case.id, typed)
        refused = {}
        if old and not old.outcome and way != "picked":  # the case's own form has checked a pick
            key = cases.evidence(tx, case.id).interaction.key
            refused = to_golden.saved_meanwhile(tx, key, name, answer, old.at, now)
        self.queue.answer(tx, case, name, answer, now, way, refused)
        told = " ".join(filter(None, [notice(typed, answer), *refused.values()]))
        return replace(self.case(tx, case.id, name, now), notice=told or None)

    def previous(self, tx: Tx, reviewer: str, now: float, service: str | None = None) -> tuple[str, Review] | None:
        """The case and the review that Undo would take back."""
        return reviews.latest(tx, inputs.reviewer_name(reviewer), service, now - UNDO_SECONDS)

    def skip(self, tx: Tx, case_id: str, reviewer: str, now: float) -> None:
        self.queue.answer(tx, self._case(tx, case_id), inputs.reviewer_name(reviewer), None, now)

    def undo(self, tx: Tx, case_id: str, reviewer: str, now: float) -> Assignment:
        case = self.queue.undo(tx, self._case(tx, case_id), inputs.reviewer_name(reviewer), now)
        return views.assignment(cases.evidence(tx, case.id))

    def pick(
        self, tx: Tx, trace_id: str, reviewer: str, answer: Label, now: float, span_id: str | None = None
    ) -> CaseView:
        """Label any retained trace, by default its last answer, and so add it to the golden set."""
        turns = evidence.of_trace(tx, inputs.trace_id(trace_id))
        turns = [turn for turn in turns if span_id in (None, turn.interaction.span_id)]
        if not turns:
            raise NotFoundError("No such answer is held. It may not have arrived, or retention has removed it.")
        case = cases.new(turns[-1], now)
        if cases.get(tx, case.id) is None:
            cases.add(tx, case, turns[-1])
        return self.submit(tx, case.id, reviewer, answer, now, "picked")

    def _case(self, tx: Tx, case_id: str) -> Case:
        case = cases.get(tx, clean(case_id))
        if case is None:
            raise NotFoundError("There is no such case. It may have been erased, or dropped from a full queue.")
        return case

    # Looking around

    def browse(self, tx: Tx, wanted: CaseFilter, now: float, offset: int = 0, limit: int = 50) -> CasePage:
        if offset < 0 or not 1 <= limit <= MAX_PAGE:
            raise UserError(f"A page has 1 to {MAX_PAGE} cases, and its offset is 0 or more.")
        if len(wanted.search or "") > MAX_SEARCH:
            raise UserError(f"A search takes at most {MAX_SEARCH} characters.")
        total, found = cases.browse(tx, wanted, offset, limit, now)
        return CasePage(total, offset, limit, views.summaries(tx, found, now), tuple(cases.kinds(tx)))

    def case(self, tx: Tx, case_id: str, reviewer: str | None, now: float) -> CaseView:
        """One case in full. A reviewer who is named has opened it."""
        case = self._case(tx, case_id)
        if reviewer:
            reviews.note_opened(tx, inputs.reviewer_name(reviewer), [cases.evidence(tx, case.id).interaction], now)
        return views.in_full(tx, case, now)

    def about(self, tx: Tx, trace_id: str, now: float | None = None) -> TraceReview:
        now = time.time() if now is None else now
        return TraceReview(feedback.get(tx, trace_id), views.summaries(tx, cases.of_trace(tx, trace_id), now))

    def unreviewed(self, tx: Tx) -> list[Checked]:
        return [cases.evidence(tx, case_id).checked for case_id in cases.unanswered_triage(tx)]

    def summary(self, tx: Tx, now: float, service: str | None = None) -> QueueSummary:
        states = dict.fromkeys(get_args(State), 0)
        for (name, state), count in cases.states(tx, now).items():
            if service in (None, name):
                states[state] += count
        return QueueSummary(states, audit.pool_size(tx, service), tuple(reviews.tallies(tx, service, self._since(now))))

    def agreement(self, tx: Tx, now: float, service: str | None = None) -> Agreement:
        return agreement.report(tx, service, self._since(now), now)

    # Estimates

    def services(self, tx: Tx) -> list[str]:
        """Those that have had traffic to audit."""
        return sorted(audit.services(tx, 0))

    def estimates(self, tx: Tx, service: str, now: float) -> MissRates:
        return MissRates(tx, service, self._judge(tx, service), self.masker, self._lane.first_day(now), now)

    def trust(self, tx: Tx, service: str, now: float, stage: str | None = None) -> Trust:
        return self.estimates(tx, service, now).record(tx, self.settings, now, stage)

    def audited_misses(self, tx: Tx, service: str, now: float) -> list[AuditedMiss]:
        """The window's bad audit cases, once for each stage, oldest review first."""
        return self.estimates(tx, service, now).audited_misses()

    def figures(self, tx: Tx, now: float) -> Iterator[Sample]:
        yield Sample("miss_goal_ratio", (), self.settings.miss_goal)
        yield Sample("false_alarm_goal_ratio", (), self.settings.false_alarm_goal)
        today = int(now // DAY)
        services, states = audit.services(tx, today), cases.states(tx, now)
        for service in services.keys() | {service for service, _ in states}:
            for state in get_args(State):
                yield Sample("queue_cases", (service, state), states.get((service, state), 0))
        for service, value, _ in agreement.steady(tx, self._since(now)):
            yield Sample("reviewer_kappa", (service,), value)
        for service, (revision, traffic) in services.items():
            judge = self._judge(tx, service)
            stamp = (revision, today, judge and judge.frame, judge_in_doubt(tx, service))
            cached = self._figures.get(service)
            if cached is None or cached.stamp != stamp or traffic > cached.good_until_traffic:
                estimates = self.estimates(tx, service, now)
                cached = _Cached(stamp, traffic + _STALE_GROWTH * estimates.traffic, list(estimates.figures()))
                self._figures[service] = cached
            yield from cached.samples

    def miss_rate_notices(self, tx: Tx, now: float) -> Iterator[Notice]:
        return (self.estimates(tx, service, now).notice(self.settings) for service in self.services(tx))

    def notices(self, tx: Tx, now: float) -> Iterator[Notice]:
        for service in self.services(tx):
            if opened := reviews.not_blind(tx, service, self._lane.first_day(now)):
                text = f"{opened:,} of the audits were labelled only by someone who had opened the case before."
                yield Notice("info", text, "They count until a colleague gives a blind label.", service)
        for service, _, warning in agreement.steady(tx, self._since(now)):
            if warning:
                yield Notice(
                    "warning", warning, "Go through the cases that they disagree on, and clarify the rubric.", service
                )
        skipped, outcomes = reviews.skips(tx, self._since(now))
        if skipped:
            yield Notice(
                "warning" if skipped > _MANY_SKIPS * outcomes else "info",
                f"Reviewers skipped {skipped:,} of {outcomes:,} cases.",
                "Skipped audits are left out of the miss rate until someone else labels them.",
            )
        if lost := feedback.unmatched(tx, now - 3600):
            yield Notice(
                "warning",
                f"{lost:,} pieces of feedback have waited over an hour for their trace.",
                "Send the id of a trace that the sidecar receives, before retention removes it.",
            )

    # Housekeeping

    def prune(self, now: float) -> None:
        with self._db.write() as tx:
            for service in cases.drop_stale(tx, self._since(now), now):
                tx.count("queue_dropped_total", service)
            cases.stop_waiting(tx, self._since(now))
            reviews.prune_opened(tx, self._since(now))
            folds.prune(tx, now - FOLD_AFTER_ANSWER)
            self._complaints.prune(tx, now - self._feedback_days * DAY)
            masking.prune(tx)
            kept_verdicts.prune(tx, self._since(now), now - _KEEP_REPEATS)
            services = self.services(tx)
        for service in services:
            with self._db.write() as tx:
                self._lane.thin(tx, service, now)
