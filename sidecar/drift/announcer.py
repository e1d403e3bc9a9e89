"""Starts, revises and ends alarms, and words them. No user text goes in."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from msgspec.structs import replace

from sidecar.model.alarm import Alarm, SeriesState
from sidecar.model.metrics import Notice
from sidecar.model.times import utc
from sidecar.store import alarms, outbox
from sidecar.store.database import Tx

_CAUSES = {
    "app": "the app changed, since the judge still scores its frozen cases as before",
    "judge": "the judge changed, since it now scores its frozen cases lower too",
    "unknown": "whether the app or the judge changed is not known yet",
}
_FEW = 100
_SIGNALS = {"score": "scores", "check": "checks", "miss_rate": "the miss rate", "judge": "the judge"}
_UNITS = {"score": "verdicts", "check": "responses", "miss_rate": "audited bad answers", "judge": "frozen cases"}


def summary(alarm: Alarm) -> str:
    a = alarm
    since = f"since {utc(a.began_at)}"
    if a.slice:
        since += f", on {a.slice[0].replace('_', ' ')} {a.slice[1]}"
    scores = f"by {abs(a.level - a.baseline):.2f}, from {a.baseline:.2f} to {a.level:.2f}"
    rates = f"from {a.baseline:.1%} to {a.level:.1%}"
    if 0 < a.samples < _FEW:
        first = f" (a first estimate, from {a.samples} {_UNITS[a.signal]})"
        scores, rates = scores + first, rates + first
    match a.signal:
        case "score":
            return f"The {a.name} score of {a.service} fell {scores}, {since}; {_CAUSES[a.cause]}."
        case "check":
            return f"Failures of the {a.name} check in {a.service} rose {rates} {since}."
        case "miss_rate":
            cause = "; the judge has changed" if a.cause == "judge" else ""
            return (
                f"The share of bad answers in {a.service} that the {a.name} stage misses rose {rates} {since}{cause}."
            )
        case "judge":
            manner = "more lenient" if a.level > a.baseline else "harsher"
            return f"The judge turned {manner} {since}: {a.name} moved {scores}, on the frozen cases of {a.service}."


def _fix(alarm: Alarm) -> str:
    accept = "accept the new level with `sidecar baseline reset`"
    if alarm.cause == "judge":
        return f"Pin the judge model to a dated version and run `sidecar calibrate`, or {accept}."
    if alarm.signal == "miss_rate":
        return f"Read the misses on the judge page and mend the rubric or the checks, or {accept}."
    return f"Its examples are first in the review queue. It clears by itself once you undo the change, or {accept}."


def notices(ongoing: Sequence[Alarm], states: Sequence[SeriesState]) -> Iterator[Notice]:
    for alarm in ongoing:
        yield Notice("warning", f"Drift: {alarm.summary}", _fix(alarm), alarm.service)
    groups = defaultdict(list)
    for state in states:
        groups[state.service, state.signal].append(state)
    forming = defaultdict(list)
    for (service, signal), group in groups.items():
        # A check or criterion that seldom applies would otherwise keep this line up for good.
        furthest = max(group, key=lambda state: state.samples)
        if furthest.phase == "forming":
            forming[service].append(f"{_SIGNALS[signal]} ({furthest.samples} of {furthest.needed} {_UNITS[signal]})")
    for service, progress in forming.items():
        text = f"These drift baselines are still forming, and would catch only a gross change: {', '.join(progress)}."
        yield Notice("info", text, service=service)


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
