"""Delivers alarms and results. Each has a thread of its own, so a slow receiver holds up nothing else."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from sidecar.model.alarm import Alarm
from sidecar.model.interaction import Interaction, Stored
from sidecar.model.metrics import OTHER, Notice
from sidecar.model.verdict import Evaluation, Judged, Verdict
from sidecar.part import Part
from sidecar.store import outbox
from sidecar.store.database import Database, StoreUnavailableError, Tx

log = logging.getLogger(__name__)

_POLL_SECONDS = 5
_LEASE_SECONDS = 60  # after which the message of a replica that died is sent by another
_FIRST_RETRY_SECONDS = 5
_LAST_RETRY_SECONDS = 600
_GIVE_UP_SECONDS = 86_400

MAX_WAITING_RESULTS = 20_000
_BATCH = 128


class _Sender(Part):
    def __init__(self, db: Database) -> None:
        self._db = db
        self._wake = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name=type(self).__name__.lower(), daemon=True)

    def send_next(self, now: float) -> bool:
        """Returns whether there was anything to send."""
        raise NotImplementedError

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()
        self._thread.join(0.4)

    def _run(self) -> None:
        while True:
            self._wake.clear()
            try:
                while self.send_next(time.time()):
                    pass
            except StoreUnavailableError:
                pass
            except Exception:
                log.exception("Sending failed, and will be tried again.")
            if self._stopping:
                return
            self._wake.wait(_POLL_SECONDS)


def _reason(error: Exception) -> str:
    """The exporters word their own failures. Any other message could quote the address, which is a secret."""
    return str(error) if type(error) is ConnectionError else type(error).__name__


class WebhookSender(_Sender):
    """Tells `send` of each start and end of an alarm, once for a fleet. `send` raises ConnectionError if it fails.

    A message is repeated only if the process dies, or the store goes away, between sending it and noting that.
    """

    def __init__(self, db: Database, send: Callable[[Alarm], None]) -> None:
        super().__init__(db)
        self._send = send

    def on_alarm(self, tx: Tx, alarm: Alarm, now: float) -> None:
        outbox.add(tx, alarm, now)
        tx.after_commit.append(self._wake.set)

    def send_next(self, now: float) -> bool:
        if self._stopping or (message := self._claim(now)) is None:
            return False
        try:
            self._send(message.alarm)
        except Exception as error:
            self._failed(message, _reason(error), now)
        else:
            with self._db.write() as tx:
                outbox.remove(tx, message)
        return True

    def _claim(self, now: float) -> outbox.WebhookMessage | None:
        with self._db.read() as tx:
            if outbox.next_due(tx, now) is None:
                return None
        with self._db.write() as tx:
            if message := outbox.next_due(tx, now):
                outbox.claim(tx, message, now + _LEASE_SECONDS)
            return message

    def _failed(self, message: outbox.WebhookMessage, reason: str, now: float) -> None:
        with self._db.write() as tx:
            if now - message.created_at >= _GIVE_UP_SECONDS:
                log.error("The webhook has failed for a day, so a message is dropped: %s.", reason)
                outbox.remove(tx, message)
                tx.count("outbound_failures_total", "webhook")
            else:
                pause = min(_FIRST_RETRY_SECONDS << message.attempts, _LAST_RETRY_SECONDS)
                log.warning("The webhook failed, and is tried again in %d s: %s.", pause, reason)
                outbox.postpone(tx, message, now + pause, reason)

    def notices(self, tx: Tx, now: float) -> Iterator[Notice]:
        if reason := outbox.last_error(tx):
            fix = "Check webhook.url. Each message is tried again for a day."
            yield Notice("warning", f"The webhook is failing: {reason}.", fix)


def _identity(interaction: Interaction) -> tuple[str, str, str, str | None]:
    # A service past the label cap keeps its own name among the attributes.
    service = (interaction.attributes or {}).get("service") if interaction.service == OTHER else None
    return interaction.trace_id, interaction.span_id, service or interaction.service, interaction.response_id


class EventSender(_Sender):
    """Hands committed check results and verdicts to `emit`, which raises ConnectionError if it fails.

    They wait in memory. Those that find no room there, or that `emit` fails on, are dropped and counted.
    """

    def __init__(self, db: Database, emit: Callable[[Sequence[Evaluation]], None]) -> None:
        super().__init__(db)
        self._emit = emit
        self._waiting: deque[Evaluation] = deque()
        self._fault: str | None = None

    def on_checked(self, tx: Tx, batch: Sequence[Stored], now: float) -> None:
        checked = (stored.checked for stored in batch)
        self._add(tx, [Evaluation(*_identity(c.interaction), now, c.passed, c.failures) for c in checked])

    def on_judged(self, tx: Tx, judged: Judged, now: float) -> None:
        if isinstance(judged.result, Verdict):
            self._add(tx, [Evaluation(*_identity(judged.stored.checked.interaction), now, verdict=judged.result)])

    def _add(self, tx: Tx, results: list[Evaluation]) -> None:
        room = max(MAX_WAITING_RESULTS - len(self._waiting), 0)
        if len(results) > room:
            tx.count("outbound_failures_total", "events", by=len(results) - room)
        tx.after_commit += [lambda: self._waiting.extend(results[:room]), self._wake.set]

    def send_next(self, now: float) -> bool:
        batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), _BATCH))]
        if not batch:
            return False
        try:
            self._emit(batch)
        except Exception as error:
            if self._fault is None:
                log.warning("Evaluation events are being dropped: %s.", _reason(error))
            self._fault = _reason(error)
            self._count_lost(len(batch))
        else:
            self._fault = None
        return True

    def stop(self) -> None:
        super().stop()
        if left := len(self._waiting):
            self._waiting.clear()
            self._count_lost(left)

    def _count_lost(self, number: int) -> None:
        with suppress(StoreUnavailableError), self._db.write() as tx:
            tx.count("outbound_failures_total", "events", by=number)

    def notices(self, tx: Tx, now: float) -> Iterator[Notice]:
        if self._fault:
            fix = "Check events.endpoint and events.headers. The log has the receiver's answer."
            yield Notice("warning", f"Evaluation events are being dropped: {self._fault}.", fix)
