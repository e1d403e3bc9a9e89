"""Puts labelled cases, and defects seeded into the good ones, to a judge. It needs no store."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256

from msgspec.structs import replace

from sidecar.calibration import defects
from sidecar.checks.checker import Checker
from sidecar.judge.endpoint import OUTAGE
from sidecar.judge.judge import Judge
from sidecar.model.calibration import Labelled, Progress, TrialResult
from sidecar.model.golden import GoldenCase
from sidecar.model.golden_row import digest
from sidecar.model.interaction import Interaction
from sidecar.model.verdict import NoVerdict, Score, Verdict

_GIVE_UP_AFTER = 5  # errors in a row that say nothing about their case

Key = tuple[str, str | None]  # a case's digest, and a kind of defect
Assess = Callable[[Interaction], Verdict | NoVerdict]


def choose(cases: Iterable[Labelled], limit: int) -> list[Labelled]:
    """Good and bad of each service in turn, so that a run that stops early is balanced too, and the same each time."""
    taken: Counter[tuple[str, bool]] = Counter()

    def turn(case: Labelled) -> int:
        taken[case.service, case.bad] += 1
        return taken[case.service, case.bad]

    return sorted(sorted(cases, key=lambda case: sha256(case.id.encode()).digest()), key=turn)[:limit]


@dataclass(frozen=True)
class Question:
    case: GoldenCase
    key: Key
    interaction: Interaction  # with the defect, if it has one

    @property
    def defect(self) -> str | None:
        return self.key[1]


def questions(cases: Sequence[GoldenCase], defects_per_kind: int) -> list[Question]:
    """The cases as they are come first. None of this depends on the judge, so that two judges get the same."""
    plain = [Question(case, (digest(case), None), case.interaction) for case in cases]
    seeded = []
    made: Counter[str] = Counter()
    for question in plain:
        seen = question.interaction
        for kind in defects.KINDS if question.case.label_word == "good" else ():
            if made[kind] < defects_per_kind and (answer := defects.seed(kind, seen)) is not None:
                made[kind] += 1
                seeded.append(Question(question.case, (question.key[0], kind), replace(seen, output=answer)))
    return plain + seeded


class Trial:
    def __init__(
        self, judge: Judge, checker: Checker, planned: Sequence[Question], known: Iterable[TrialResult] = ()
    ) -> None:
        """`known` are the outcomes of an earlier run of the same version of the judge, which this one goes on from."""
        self.judge = judge
        self.planned = planned
        self._checker = checker
        wanted = {question.key for question in planned}
        self.outcomes = {key: found for found in known if (key := (found.digest, found.defect)) in wanted}
        self.out_of_budget = False
        self.outage: str | None = None
        self._failures = 0

    def passed(self, key: Key) -> bool | None:
        """By today's thresholds. None if there is no verdict."""
        outcome = self.outcomes.get(key)
        if outcome is None or outcome.error:
            return None
        return not self.judge.fails({name: Score(value) for name, value in outcome.scores.items()})

    def unasked(self) -> list[Question]:
        """To fail a defect says nothing if the judge fails the answer without it, so those are never asked."""
        return [
            question
            for question in self.planned
            if question.key not in self.outcomes
            and ((original := (question.key[0], None)) not in self.outcomes or self.passed(original))
        ]

    def progress(self) -> Progress:
        return Progress(len(self.planned) - len(self.unasked()), len(self.planned))

    def run(self, assess: Assess, workers: int, tick: Callable[[], object], stop: threading.Event) -> None:
        """Until all is asked, the budget is out, the judge is down or `stop` is set. `tick` is called now and then."""
        # Last, so that a few cases that always time out cannot hold up the rest.
        again = [q for q in self.planned if (found := self.outcomes.get(q.key)) and found.error in OUTAGE]
        self._ask_all([q for q in self.unasked() if not q.defect], assess, workers, tick, stop)
        self._ask_all(self._defects_due(), assess, workers, tick, stop)
        self._ask_all(again, assess, workers, tick, stop)
        self._ask_all(self._defects_due(), assess, workers, tick, stop)
        if self.out_of_budget and workers > 1:  # calls under way held tokens, most of which they have given back
            self.out_of_budget = False
            self.run(assess, 1, tick, stop)

    def _defects_due(self) -> list[Question]:
        return [q for q in self.unasked() if q.defect and self.passed((q.key[0], None))]

    def _ask_all(
        self, due: list[Question], assess: Assess, workers: int, tick: Callable[[], object], stop: threading.Event
    ) -> None:
        waiting = deque(due)
        lock = threading.Lock()
        raised: list[Exception] = []

        def take() -> Question | None:
            with lock:
                halted = raised or stop.is_set() or self.out_of_budget or self._failures >= _GIVE_UP_AFTER
                return waiting.popleft() if waiting and not halted else None

        def work() -> None:
            try:
                while question := take():
                    self._note(question, assess(question.interaction))
            except Exception as error:
                raised.append(error)

        # Daemons and not a pool, whose threads would hold up the exit for as long as a call takes.
        threads = [threading.Thread(target=work, name="calibration", daemon=True) for _ in due[:workers]]
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive():
                thread.join(0.25)
                tick()
        if raised:
            raise raised[0]

    def _note(self, question: Question, result: Verdict | NoVerdict) -> None:
        if isinstance(result, Verdict):
            self._failures = 0
            scores = {name: score.value for name, score in result.scores.items()}
            flagged = bool(question.defect) and bool(
                self._flags(question.interaction) - self._flags(question.case.interaction)
            )
            self.outcomes[question.key] = TrialResult(*question.key, scores=scores, flagged=flagged)
        elif result.reason == "budget":
            self.out_of_budget = True
        else:
            if result.reason in OUTAGE:
                self._failures += 1
                self.outage = result.detail or result.reason
            self.outcomes[question.key] = TrialResult(*question.key, error=result.reason)

    def _flags(self, interaction: Interaction) -> set[str]:
        return {failure.check for failure in self._checker.run(interaction).failures if failure.flags}
