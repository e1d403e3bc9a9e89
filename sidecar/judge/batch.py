"""Runs a batch of cases past a judge, side by side: for calibration, for drift's frozen cases and for the gate."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import TypeVar

from sidecar.judge.calls import OUTAGE, PASSING
from sidecar.model.verdict import NoVerdict

C = TypeVar("C")
T = TypeVar("T")

NOT_ASKED = NoVerdict("not_asked", "the run was ended, since the judge had stopped answering")
_FAULTS_IN_A_ROW = 5
_TICK_SECONDS = 0.25


class BatchRunner:
    """Stops asking when the budget is out or the judge is gone. A wrong key or model needs no second try."""

    def __init__(self, concurrency: int) -> None:
        self.stopped = threading.Event()
        self.out_of_budget = False
        self.outage: str | None = None  # the latest fault that said nothing about its case
        self._concurrency = concurrency
        self._slots = threading.Semaphore(concurrency)
        self._alone = threading.Lock()
        self._faults = 0

    def ask(self, call: Callable[[], T | NoVerdict]) -> T | NoVerdict:
        """Make one call to the judge when there is a slot for it. Gives NOT_ASKED once the batch has stopped."""
        with self._slots:
            result = self._noted(call)
        if _reason(result) != "budget":
            return result
        # Calls under way hold tokens, most of which they give back.
        with self._alone, ExitStack() as slots:
            for _ in range(self._concurrency):
                slots.enter_context(self._slots)
            if _reason(result := self._noted(call)) != "budget":
                return result
            self.out_of_budget = True
            self.stopped.set()
            return NOT_ASKED

    def _noted(self, call: Callable[[], T | NoVerdict]) -> T | NoVerdict:
        if self.stopped.is_set():
            return NOT_ASKED
        result = call()
        if isinstance(result, NoVerdict) and result.reason in OUTAGE:
            self._faults, self.outage = self._faults + 1, result.detail or result.reason
            if self._faults >= _FAULTS_IN_A_ROW or result.reason not in PASSING:
                self.stopped.set()
        else:
            self._faults = 0
        return result

    def run(
        self,
        work: Callable[[C], T],
        cases: Sequence[C],
        *,
        threads: int | None = None,
        tick: Callable[[], object] = lambda: None,
    ) -> Iterator[tuple[C, T]]:
        """Each case with its result, as they finish. `work` calls `ask`, and `tick` is called now and then."""
        waiting = deque(cases)
        finished: queue.SimpleQueue[tuple[C, Future[T]]] = queue.SimpleQueue()

        def take_turns() -> None:
            with suppress(IndexError):  # none is left
                while True:
                    case, result = waiting.popleft(), Future[T]()
                    try:
                        result.set_result(work(case))
                    except BaseException as error:
                        waiting.clear()
                        result.set_exception(error)
                    finished.put((case, result))

        # Daemons and not an executor, whose threads would hold up the exit for as long as a call takes.
        for _ in range(min(threads or self._concurrency, len(cases))):
            threading.Thread(target=take_turns, name="batch", daemon=True).start()
        try:
            left = len(cases)
            while left:
                try:
                    case, result = finished.get(timeout=_TICK_SECONDS)
                except queue.Empty:
                    pass
                else:
                    left -= 1
                    yield case, result.result()
                tick()
        finally:
            waiting.clear()


def _reason(result: object) -> str | None:
    return result.reason if isinstance(result, NoVerdict) else None
