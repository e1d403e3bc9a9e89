"""Pays for each call from the shared budget before it is made, and books it afterwards."""

import time
from collections import Counter

from sidecar.config.judge import JudgeSettings
from sidecar.judge.calls import CallError, JudgeCall, Meter, NotSentError
from sidecar.model.metrics import LATENCY_BOUNDS
from sidecar.sampling import records
from sidecar.sampling.budget import Amounts, Ledger, amounts
from sidecar.sampling.records import JudgeState
from sidecar.store.database import Database, StoreUnavailableError, Tx

_STORE_WAIT = 1.0


class BudgetMeter(Meter):
    """For one job. A crash leaves the most that its last call could use on the books."""

    def __init__(self, db: Database, settings: JudgeSettings, purpose: str, service: str | None = None) -> None:
        """Errors are counted only for live traffic, which has a `service`."""
        self._db = db
        self._settings = settings
        self._purpose = purpose
        self._service = service
        self._paid_at = 0.0
        self._paid: Amounts = {}
        self._unbooked: JudgeCall | None = None
        self._total: Counter[str] = Counter()

    def pay(self, input_tokens: int, output_tokens: int) -> int:
        try:
            with self._db.write() as tx:
                tx.read_ahead(records.load, JudgeState)
                self.read_ahead(tx)
                self._check(tx)
                ledger = records.load(tx, Ledger)
                now = time.time()  # only now has it had its turn
                self._book(tx, ledger)
                pause = records.load(tx, JudgeState).paused_until - now
                cap = None if pause > 0 else ledger.reply_cap(self._settings, self._purpose, input_tokens, now)
                if cap:
                    paid = amounts(self._settings, 1, input_tokens, cap)
                    ledger.add(self._purpose, paid, now)
                    tx.count("judge_calls_total", "calibration" if self._purpose == "drift" else self._purpose)
                if cap or self._unbooked:
                    records.save(tx, ledger)
        except StoreUnavailableError:
            raise CallError("budget", "the store that holds the budget is away", _STORE_WAIT) from None
        self._unbooked = None
        if pause > 0:
            raise PausedError("rate_limit", "the judge's server has asked us to wait", pause)
        if not cap:
            raise CallError("budget", "the judge's budget has nothing left for this")
        self._paid_at, self._paid = now, paid
        return cap

    def _check(self, tx: Tx) -> None:
        """Raise if the call must not be made."""

    def read_ahead(self, tx: Tx) -> None:
        tx.read_ahead(records.load, Ledger)

    def record(self, call: JudgeCall) -> None:
        self._unbooked = call
        self._total.update(amounts(self._settings, call.connected, call.input_tokens, call.output_tokens))

    def close(self, tx: Tx, *, typical: bool = False) -> None:
        """Book the last call. The cost of a `typical` job tells the sampler how many it can afford."""
        if self._total:
            ledger = records.load(tx, Ledger)
            self._book(tx, ledger)
            if typical:
                ledger.note_job(dict(self._total))
            records.save(tx, ledger)

    def _book(self, tx: Tx, ledger: Ledger) -> None:
        if (call := self._unbooked) is None:
            return
        spent = amounts(self._settings, call.connected, call.input_tokens, call.output_tokens)
        ledger.add(self._purpose, {limit: spent[limit] - self._paid[limit] for limit in spent}, self._paid_at)
        tx.count("judge_tokens_total", "input", by=call.input_tokens)
        tx.count("judge_tokens_total", "output", by=call.output_tokens)
        if self._settings.input_price is not None:
            tx.count("judge_cost_total", by=spent["cost"])
        tx.count("judge_latency_seconds_total", by=call.seconds)
        for bound in LATENCY_BOUNDS:
            if call.seconds <= float(bound):
                tx.count("judge_latency_calls_total", bound)
        if call.error and self._service:
            tx.count("judge_errors_total", self._service, call.error)
        if call.retry_after:
            condition = records.load(tx, JudgeState)
            condition.paused_until = max(condition.paused_until, self._paid_at + call.seconds + call.retry_after)
            records.save(tx, condition)


class PausedError(NotSentError):
    """No call was made, because of a Retry-After that an earlier one met."""
