"""The triage lane: what looks bad, with alike failures folded into one entry, and new kinds first."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from sidecar.config.quality import ReviewSettings
from sidecar.model.interaction import Checked, Stored
from sidecar.model.losses import JUDGE_ERRORS
from sidecar.model.review import Case, Evidence
from sidecar.model.text import one_line
from sidecar.model.times import DAY
from sidecar.review import likeness
from sidecar.review.likeness import Wording
from sidecar.store import cases, folds
from sidecar.store.database import Tx

FOLD_AFTER_ANSWER = DAY
_EXAMPLES = 5
_NEW_FOR = 30 * DAY  # a kind that was not seen for this long is new again
_APART = 5  # a complaint, or a case that the judge gave up on, may have its own cause, so only a run of them is folded
# A priority is a severity from 0 to 1, plus these.
_NOVELTY = 2.0  # for the first entry of a kind; half of it for the second, and so on
_FLOOD = -1.0  # for an entry of _FLOOD_SIZE or more, which the alerts have made known
_FLOOD_SIZE = 10
_COMPLAINT = 1.0
_PICKED = 5.0
_ALARM = 10.0


class _Suspect(NamedTuple):
    evidence: Evidence
    kind: str
    reason: str
    severity: float
    text: str
    exact: bool

    def wording(self) -> Wording:
        return Wording.of(self.text, self.evidence.interaction.input, self.exact)


class _Entries:
    """The entries that failures of one kind may be folded into. An outage needs only the look-up by template."""

    def __init__(self, tx: Tx, service: str, family: str, kind: str, most: int, apart: int, now: float) -> None:
        self._tx, self._kind, self._most, self._apart = tx, kind, most, apart
        self._family = folds.Family(service, family, now - FOLD_AFTER_ANSWER)
        self._homes: dict[int, str | None] = {}
        # The template of the one entry that takes all further wordings while the kind is full.
        self._rest = -1 - zlib.crc32(kind.encode())

    @cached_property
    def _waiting(self) -> int:
        return folds.waiting(self._tx, self._family, self._kind)

    @cached_property
    def _wordings(self) -> list[tuple[str, Wording]]:
        return [
            (case_id, Wording(frozenset(own.split()), frozenset(asked.split())))
            for case_id, own, asked in folds.wordings(self._tx, self._family)
        ]

    @property
    def full(self) -> bool:
        return self._waiting >= self._most

    def _by_template(self, template: int, apart: int) -> str | None:
        if template not in self._homes:
            self._homes[template] = folds.with_template(self._tx, self._family, template, apart - 1)
        return self._homes[template]

    def home(self, failure: _Suspect) -> str | None:
        template = likeness.template(failure.text)
        if home := self._by_template(template, self._apart):
            return home
        if self.full:
            return self._by_template(self._rest, 1)
        words = failure.wording()
        alike = (case_id for case_id, theirs in self._wordings if words.like(theirs))
        home = self._homes[template] = next(islice(alike, self._apart - 1, None), None)
        return home

    def add(self, case_id: str, failure: _Suspect) -> None:
        words = failure.wording()
        template = self._rest if self.full else likeness.template(failure.text)
        if not self.full:
            self._wordings.append((case_id, words))
        folds.add(self._tx, self._family, case_id, template, " ".join(words.own), " ".join(words.asked))
        self._homes.pop(template, None)
        self._waiting += 1


class Triage:
    def __init__(self, settings: ReviewSettings, criteria: Sequence[str]) -> None:
        self._settings = settings
        self._kinds = (*criteria, "split", "unreadable", "complaint", "alarm", "app_error")
        self._started: set[str] = set()

    def _start_counters(self, tx: Tx, checked: Checked) -> None:
        service = checked.interaction.service
        self._started.add(service)
        tx.count("queue_dropped_total", service, by=0)
        for kind in (*self._kinds, *checked.passed):
            tx.count("queued_total", service, kind, by=0)

    def add_flagged(self, tx: Tx, batch: Sequence[Stored], now: float) -> None:
        families = defaultdict(list)
        for stored in batch:
            checked = stored.checked
            if checked.interaction.service not in self._started:
                self._start_counters(tx, checked)
            if checked.failures and (flagging := [failure for failure in checked.failures if failure.flags]):
                first = flagging[0]
                kind = "+".join([failure.check for failure in flagging])
                text = likeness.telling_text(checked.interaction, first)
                failure = _Suspect(Evidence(stored), kind, first.detail, checked.risk, *text)
                families[checked.interaction.service, kind + likeness.status(checked.interaction)].append(failure)
        for (service, family), failures in families.items():
            self._add(tx, service, family, failures, now)

    def add_judged(self, tx: Tx, evidence: Evidence, now: float) -> None:
        case = cases.get(tx, cases.id_of(evidence.interaction))
        # An audited case keeps the verdict that it is counted under, whatever is said of its conversation later.
        if case is not None and ((evidence.result and not case.audited) or not cases.evidence(tx, case.id).result):
            cases.set_evidence(tx, case.id, evidence)
        verdict, error = evidence.result, evidence.no_verdict
        text, apart = likeness.telling_text(evidence.interaction), 1
        if verdict and verdict.failed:
            name, worst = min(verdict.scores.items(), key=lambda item: item[1].value)
            family, kind, severity = "judge", name, (5 - verdict.mean) / 4
            reason = f"The judge gave {name} {worst.value:g}. {worst.reason}"
        elif verdict and verdict.split:
            family, kind, severity, reason = "split", "split", 0.3, "The judge's calls disagreed."
        elif error and error.reason in JUDGE_ERRORS:
            family, kind, severity = "unreadable", "unreadable", 0.1
            reason = f"The judge gave no verdict: {error.reason}."
            text, apart = (error.reason, True), _APART  # a broken judge must not fill the queue with good answers
        else:
            return
        if case is None and not evidence.checked.flagged:  # a flagged one is in an entry already, if not its own
            failure = _Suspect(evidence, kind, reason, severity, *text)
            self._add(tx, evidence.interaction.service, f"judge {family}", [failure], now, apart)
        elif case is not None and case.kind is None:
            self._adopt(tx, case, kind, reason, severity)

    def add_complaint(self, tx: Tx, evidence: Evidence, now: float) -> None:
        reason = "A user complained."
        if case := cases.get(tx, cases.id_of(evidence.interaction)):
            self._adopt(tx, case, "complaint", reason, case.priority + _COMPLAINT)
        else:
            failure = _Suspect(evidence, "complaint", reason, _COMPLAINT, *likeness.telling_text(evidence.interaction))
            self._add(tx, evidence.interaction.service, "user complaint", [failure], now, _APART)

    def promote(self, tx: Tx, evidence: Evidence, reason: str, now: float) -> None:
        case = cases.get(tx, cases.id_of(evidence.interaction))
        if case is None:
            case = cases.new(evidence, now)
            cases.add(tx, case, evidence)
        self._adopt(tx, case, "alarm", reason, _ALARM)
        self.bound(tx, case.service, now)

    def add_picked(self, tx: Tx, evidence: Evidence, now: float) -> Case:
        """The caller bounds the queue once it has added them all."""
        case = cases.get(tx, cases.id_of(evidence.interaction))
        if case is None:
            cases.add(tx, case := cases.new(evidence, now), evidence)
        self._adopt(tx, cases.change(tx, case, last_seen_at=now), "picked", "Picked by hand.", _PICKED)
        return case

    def _adopt(self, tx: Tx, case: Case, kind: str, reason: str, priority: float) -> None:
        """Give a case one more reason to be reviewed."""
        kinds = case.kind.split("+") if case.kind else []
        if not kinds:
            tx.count("queued_total", case.service, kind)
        if kind not in kinds:
            reason = one_line(f"{reason} {case.reason}")
            cases.change(tx, case, kind="+".join([*kinds, kind]), reason=reason, priority=max(case.priority, priority))

    def _add(self, tx: Tx, service: str, family: str, failures: list[_Suspect], now: float, apart: int = 1) -> None:
        """The failures are of one kind. `apart` alike ones get entries of their own before the rest are folded."""
        kind = failures[0].kind
        tx.count("queued_total", service, kind.partition("+")[0], by=len(failures))
        entries = _Entries(tx, service, family, kind, self._settings.max_per_kind, apart, now)
        folded = defaultdict(list)
        for failure in failures:
            if home := entries.home(failure):
                folded[home].append(failure.evidence.interaction.trace_id)
            else:
                entries.add(self._open(tx, failure, entries.full, now), failure)
        for case_id, trace_ids in folded.items():
            self._fold(tx, case_id, trace_ids, now)
        if sum(map(len, folded.values())) < len(failures):
            self.bound(tx, service, now)

    def _open(self, tx: Tx, failure: _Suspect, rest: bool, now: float) -> str:
        case = cases.new(failure.evidence, now)
        earlier = cases.count_of_kind(tx, case.service, failure.kind, now - _NEW_FOR)
        reason = f"Stands for all further failures of this kind. {failure.reason}" if rest else failure.reason
        priority = failure.severity + _NOVELTY / (1 + earlier)
        cases.add(tx, replace(case, kind=failure.kind, reason=one_line(reason), priority=priority), failure.evidence)
        return case.id

    def _fold(self, tx: Tx, case_id: str, trace_ids: list[str], now: float) -> None:
        before = folds.grow(tx, case_id, len(trace_ids), now)
        if before <= _EXAMPLES:
            folds.add_examples(tx, case_id, trace_ids[: _EXAMPLES + 1 - before])
        if before < _FLOOD_SIZE <= before + len(trace_ids) and (case := cases.get(tx, case_id)):
            cases.change(tx, case, priority=case.priority + _FLOOD)

    def bound(self, tx: Tx, service: str, now: float) -> int:
        """Returns the number of cases dropped."""
        dropped = cases.drop_overflow(tx, service, self._settings.max_queue, now)
        tx.count("queue_dropped_total", service, by=dropped)
        return dropped
