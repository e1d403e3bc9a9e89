"""Starts, revises and ends alarms."""

import logging
from dataclasses import dataclass
from typing import Any, Literal

from msgspec.structs import replace

from sidecar.drift.wording import summary
from sidecar.model.alarm import Alarm
from sidecar.store import alarms, outbox
from sidecar.store.database import Tx

log = logging.getLogger(__name__)

AlarmEnding = Literal["recovery", "reset", "new_judge", "silence"]


@dataclass(frozen=True)
class Announcer:
    webhook: bool  # whether one is set

    def start(self, tx: Tx, alarm: Alarm, now: float) -> Alarm:
        alarm = alarms.add(tx, replace(alarm, summary=summary(alarm)))
        self._tell(tx, alarm, now)
        return alarm

    def revise(self, tx: Tx, alarm: Alarm, **changes: Any) -> None:
        if (revised := replace(alarm, **changes)) != alarm:
            alarms.update(tx, replace(revised, summary=summary(revised)))

    def end(self, tx: Tx, alarm: Alarm, by: AlarmEnding, now: float) -> None:
        alarm = replace(alarm, ended_at=now, ended_by=by)
        alarms.update(tx, alarm)
        self._tell(tx, alarm, now)

    def _tell(self, tx: Tx, alarm: Alarm, now: float) -> None:
        log.warning("Drift alarm %s for %s: %s", "ended" if alarm.ended_at else "raised", alarm.service, alarm.summary)
        if self.webhook:
            outbox.add(tx, alarm, now)
