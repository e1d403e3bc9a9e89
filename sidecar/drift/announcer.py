"""Starts, revises and ends alarms, and words them. `incidents` groups them and tells people. No user text goes in."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from msgspec.structs import replace

from sidecar.model.alarm import Alarm, SeriesState
from sidecar.model.incident import slice_words
from sidecar.model.interaction import SIGNALS
from sidecar.model.metrics import Notice
from sidecar.model.slices import written
from sidecar.model.times import utc
from sidecar.store import alarms
from sidecar.store.database import Tx

_CAUSES = {
    "app": "the app changed, because the judge still scores its frozen cases as before",
    "judge": "the judge changed, because it now scores its frozen cases lower too",
    "unknown": "whether the app or the judge changed is not known yet",
}
_FEW = 100
# What each kind of series is about, and what it counts.
SERIES = {
    "score": ("scores", "verdict"),
    "check": ("checks", "answer"),
    "signal": ("signals", "answer"),
    "feedback": ("complaints", "answer"),
    "miss_rate": ("the miss rate", "audited bad answer"),
    "judge": ("the judge", "frozen case"),
}
_SIGNALS = {
    "unsupported": "unsupported wording",
    "tokens": "tokens per request",
    "tool_calls": "tool calls per request",
}


def figure_words(kind: str, name: str) -> str:
    """As the subject of a sentence, in lower case."""
    if kind == "signal":
        return _SIGNALS.get(name, name.replace("_", " "))
    named = {"score": f"the {name} score", "check": f"failures of the {name} check", "flagged": "flagged answers"}
    return named.get(kind, name)


def summary(alarm: Alarm) -> str:
    a = alarm
    since = f"since {utc(a.began_at)}"
    if where := dict(a.within or ([a.slice] if a.slice else [])):
        since += f", on {slice_words(where)}"
    scores = f"by {abs(a.level - a.baseline):.2f}, from {a.baseline:.2f} to {a.level:.2f}"
    rates = f"from {a.baseline:.1%} to {a.level:.1%}"
    if a.signal == "signal":
        usual, level = written("signal", a.name, a.baseline), written("signal", a.name, a.level)
        rates = f"from {usual} to {level}"
        if usual == level or (a.level - a.baseline) * SIGNALS.get(a.name, 1) < 0:  # the test gives extremes more weight
            return f"More answers of {a.service} have an extreme value of {figure_words('signal', a.name)}, {since}."
    if 0 < a.samples < _FEW:
        first = f" (a first estimate, from {a.samples} {SERIES[a.signal][1]}s)"
        scores, rates = scores + first, rates + first
    match a.signal:
        case "score":
            return f"The {a.name} score of {a.service} fell {scores}, {since}; {_CAUSES[a.cause]}."
        case "check":
            return f"Failures of the {a.name} check in {a.service} rose {rates} {since}."
        case "signal":
            moved = "rose" if a.level > a.baseline else "fell"
            return f"{figure_words('signal', a.name).capitalize()} in {a.service} {moved} {rates} {since}."
        case "feedback":
            return f"Complaints about {a.service} rose {rates} {since}."
        case "miss_rate":
            cause = "; the judge has changed" if a.cause == "judge" else ""
            return (
                f"The share of bad answers in {a.service} that the {a.name} stage misses rose {rates} {since}{cause}."
            )
        case "judge":
            manner = "more lenient" if a.level > a.baseline else "harsher"
            return f"The judge turned {manner} {since}: {a.name} moved {scores}, on the frozen cases of {a.service}."


def notices(states: Sequence[SeriesState]) -> Iterator[Notice]:
    groups = defaultdict(list)
    for state in states:
        groups[state.service, state.signal].append(state)
    forming = defaultdict(list)
    for (service, signal), group in groups.items():
        # A check or criterion that seldom applies would otherwise keep this line up for good.
        furthest = max(group, key=lambda state: state.samples)
        if furthest.phase == "forming":
            about, unit = SERIES[signal]
            forming[service].append(f"{about} ({furthest.samples} of {furthest.needed} {unit}s)")
    for service, progress in forming.items():
        text = f"These baselines are still forming: {', '.join(progress)}."
        advice = "Until they are ready, only a very large change raises an alarm."
        yield Notice("info", text, f"{advice} A failing question that someone keeps repeating does not count.", service)


log = logging.getLogger(__name__)

AlarmEnding = Literal["recovery", "reset", "new_judge", "silence"]


class Announcer:
    def start(self, tx: Tx, alarm: Alarm, now: float) -> Alarm:
        alarm = alarms.add(tx, replace(alarm, summary=summary(alarm)))
        log.info("Alarm %d is raised: %s", alarm.id, alarm.summary)
        return alarm

    def revise(self, tx: Tx, alarm: Alarm, **changes: Any) -> None:
        if (revised := replace(alarm, **changes)) != alarm:
            alarms.update(tx, replace(revised, summary=summary(revised)))

    def end(self, tx: Tx, alarm: Alarm, by: AlarmEnding, now: float) -> None:
        alarms.update(tx, replace(alarm, ended_at=now, ended_by=by))
        log.info("Alarm %d, on %s in %s, has ended (%s).", alarm.id, alarm.name, alarm.service, by)
