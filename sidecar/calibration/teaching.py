"""Teaches the judge from its mistakes: reviewers propose examples, adopt them, and go back."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec.structs import replace

from sidecar.calibration.candidates import CandidateTrials
from sidecar.judge.examples import FILE, MAX_EXAMPLES, MAX_REASON, example_of, tokens_of
from sidecar.judge.judge import HOW_TO_NAME, Judge
from sidecar.masking.masker import Masker
from sidecar.model.errors import ConflictError, NotFoundError, UserError
from sidecar.model.golden import GoldenCase
from sidecar.model.metrics import Notice
from sidecar.model.teaching import Adoption, KeptExample, Lessons
from sidecar.review import inputs
from sidecar.sampling import records
from sidecar.sampling.judging import Judging
from sidecar.sampling.records import JudgeState
from sidecar.store import golden, judge_examples, masking
from sidecar.store.database import Tx

_STALE = "The examples have changed since this was shown. Look at them again."


class Teaching:
    """All but `lessons`, `teachable` and `notices` need a writing `tx`."""

    def __init__(self, judging: Judging, masker: Masker, trials: CandidateTrials) -> None:
        self._judging = judging
        self._masker = masker
        self._trials = trials

    @property
    def is_possible(self) -> bool:
        return self._judging.judge is not None and self._judging.judge.learns

    @property
    def _judge(self) -> Judge:
        if (judge := self._judging.judge) is None:
            raise ConflictError(f"The sidecar has no judge to teach. {HOW_TO_NAME}")
        if not judge.learns:
            raise ConflictError("This judge is a function, and only a chat model can be shown examples.")
        return judge

    def teachable(self, tx: Tx, case_id: str) -> GoldenCase:
        """Masked again, since cases outlive the rules that they were stored under."""
        kept = golden.get(tx, [case_id]).get(case_id)
        if kept is None or kept.case.label is None:
            raise NotFoundError("No labelled case has this id. A case that waits for another review has no label yet.")
        if not kept.case.interaction.judgeable:
            raise UserError("This request failed or its answer was not captured, so it cannot be an example.")
        return replace(self._masker.case(kept.case), id=case_id)

    def propose(self, tx: Tx, case_id: str, reason: str, criterion: str | None, who: str, now: float) -> KeptExample:
        """It replaces an earlier proposal of the same case."""
        judge, case = self._judge, self.teachable(tx, case_id)
        seen = case.interaction
        if not (text := inputs.typed(reason, "The reason", MAX_REASON)):
            raise UserError("An example needs a reason: that is what the judge learns from.")
        if criterion and criterion not in (criteria := judge.of(seen).rubrics):
            raise UserError(f"This case is not judged on {criterion[:64]!r}. Choose from {', '.join(criteria)}.")
        others = {kept.example.case_id: kept for kept in judge_examples.of_service(tx, seen.service)}
        if (earlier := others.pop(case_id, None)) and earlier.step is not None:
            raise ConflictError("The judge already has this case as an example. Remove it to give another reason.")
        if len(others) >= MAX_EXAMPLES:
            raise ConflictError(f"A service takes at most {MAX_EXAMPLES} examples. Remove one first.")
        known = masking.fingerprints(tx, [case_id]).get(case_id, {})
        (text,) = self._masker.added([(text, False)], seen.trace_id, known, seen)
        kept = KeptExample(example_of(case, text, criterion or None), inputs.reviewer_name(who), now)
        judge_examples.add(tx, kept, seen)
        return kept

    def remove(self, tx: Tx, service: str, case_id: str, now: float) -> None:
        if not judge_examples.delete(tx, service, case_id):
            raise NotFoundError("There is no such example. It may have been removed or erased.")
        self._report_from_now(tx, service, now)

    def try_out(self, tx: Tx, service: str, now: float) -> None:
        self._proposed(judge_examples.of_service(tx, service))
        self._trials.request(tx, self._judge, service, now)

    def adopt(self, tx: Tx, service: str, shown: str | None, who: str, now: float) -> None:
        """`shown` is the candidate's version as the caller saw it, so that nobody adopts what they have not read."""
        held, name = judge_examples.of_service(tx, service), inputs.reviewer_name(who)
        proposed = self._proposed(held)
        if shown not in (None, self._version(service, held)):
            raise ConflictError(_STALE)
        step = max(kept.step or 0 for kept in held) + 1
        for kept in proposed:
            judge_examples.update(tx, replace(kept, step=step, adopted_by=name, adopted_at=now))
        self._report_from_now(tx, service, now)

    def go_back(self, tx: Tx, service: str, shown: str | None, now: float) -> None:
        """The examples of the last adoption become proposals again. `shown` is the version to go back from."""
        if not (adopted := [kept for kept in judge_examples.of_service(tx, service) if kept.step]):
            raise ConflictError("The judge of this service has no examples to take back.")
        if shown not in (None, self._version(service, adopted)):
            raise ConflictError(_STALE)
        last = max(kept.step or 0 for kept in adopted)
        for kept in adopted:
            if kept.step == last:
                judge_examples.update(tx, replace(kept, step=None, adopted_by=None, adopted_at=None))
        self._report_from_now(tx, service, now)

    def _proposed(self, held: Sequence[KeptExample]) -> list[KeptExample]:
        if not (proposed := [kept for kept in held if kept.step is None]):
            raise ConflictError("No example is proposed for this service.")
        return proposed

    def _version(self, service: str, held: Sequence[KeptExample]) -> str:
        return self._judge.taught(kept.example for kept in held).version_of(service)

    def _report_from_now(self, tx: Tx, service: str, now: float) -> None:
        """Or the old judge's scores would stand for the new one until its first verdict."""
        if version := self._judging.version_of(tx, service):
            condition = records.load(tx, JudgeState)
            condition.use(service, version, now)
            records.save(tx, condition)

    def lessons(self, tx: Tx, service: str, now: float) -> Lessons:
        held = judge_examples.of_service(tx, service)
        cases = golden.get(tx, (kept.example.case_id for kept in held))
        labels = {id_: kept.case.label_word for id_, kept in cases.items()}
        held = [replace(kept, outdated=labels.get(kept.example.case_id) != kept.example.label) for kept in held]
        adopted, adoptions = [kept for kept in held if kept.step], []
        for step, group in groupby(sorted(adopted, key=lambda kept: -(kept.step or 0)), lambda kept: kept.step or 0):
            own, so_far = tuple(group), [kept for kept in adopted if (kept.step or 0) <= step]
            adoptions.append(Adoption(self._version(service, so_far), own[0].adopted_by, own[0].adopted_at, own))
        return Lessons(
            service=service,
            version=self._version(service, adopted),
            adoptions=tuple(adoptions),
            tokens=tokens_of([kept.example for kept in adopted]),
            room=MAX_EXAMPLES - len(held),
            candidate=self._trials.candidate(tx, self._judge, service, held, now),
        )

    def notices(self, tx: Tx, now: float) -> Iterator[Notice]:
        """A file would outlive an erasure and could not be taken back on the page, so only the store teaches."""
        judge = self._judging.judge
        if judge and judge.examples and list(judge.examples) != judge_examples.adopted(tx):
            yield Notice(
                "warning",
                f"{FILE} in judge.rubrics_dir differs from the examples adopted here, which are those in use.",
                "That file is for the gate. Write it again with `sidecar rubrics copy`.",
            )
