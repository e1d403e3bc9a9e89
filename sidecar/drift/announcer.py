"""Starts, revises and ends alarms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from msgspec.structs import replace

from sidecar.drift.wording import summary
from sidecar.model.alarm import Alarm
from sidecar.store import alarms
from sidecar.store.database import Tx

AlarmEnding = Literal["recovery", "reset", "new_judge", "silence"]


@dataclass(frozen=True)
class Announcer:
    on_alarm: Callable[[Tx, Alarm, float], None]

    def start(self, tx: Tx, alarm: Alarm, now: float) -> Alarm:
        alarm = alarms.add(tx, replace(alarm, summary=summary(alarm)))
        self.on_alarm(tx, alarm, now)
        return alarm

    def revise(self, tx: Tx, alarm: Alarm, **changes: Any) -> None:
        if (revised := replace(alarm, **changes)) != alarm:
            alarms.update(tx, replace(revised, summary=summary(revised)))

    def end(self, tx: Tx, alarm: Alarm, by: AlarmEnding, now: float) -> None:
        alarm = replace(alarm, ended_at=now, ended_by=by)
        alarms.update(tx, alarm)
        self.on_alarm(tx, alarm, now)
