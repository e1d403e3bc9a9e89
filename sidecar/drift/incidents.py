"""Groups alarms into incidents, keeps each one's explanation current, and tells people. It runs as a Job."""

import logging
import zlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sidecar.config import Settings
from sidecar.drift.announcer import figure_words
from sidecar.drift.monitor import Monitor
from sidecar.explore.tallies import SliceTallies
from sidecar.model.alarm import Alarm
from sidecar.model.errors import ConflictError, NotFoundError, where
from sidecar.model.incident import ENDINGS, Incident, figure_of, slice_words
from sidecar.model.metrics import Notice, Sample
from sidecar.model.slices import written
from sidecar.model.times import DAY, utc
from sidecar.store import alarms, incidents, outbox
from sidecar.store.database import Database, StoreUnavailableError, Tx
from sidecar.store.incidents import FollowedIncident
from sidecar.store.leases import Lease

if TYPE_CHECKING:
    from sidecar.drift.diagnosis import Diagnosis

log = logging.getLogger(__name__)

_LEASE_SECONDS = 120
_ALARMS_A_TURN = 200
_LISTED_ALARMS = 200
_KEPT = 200
_RECENT = 10  # of a service's incidents, which a new alarm may join
_HOLD_SECONDS = 60  # for which the first message waits for an explanation that is about to come
_SOONEST_SECONDS, _LATEST_SECONDS = 2, 900  # between two explanations


def summary(incident: Incident) -> str:
    """What happened and to whom, its size, and why we think so. No user text goes in."""
    sentences = [f"{incident.title}."]
    began, ended = utc(incident.began_at), incident.ended_at is not None
    if ending := ENDINGS.get(incident.ended_by or ""):
        sentences.append(ending)
    if incident.figures:
        f = incident.figures[0]
        level, before = written(f.kind, f.name, f.since), written(f.kind, f.name, f.before)
        size = f"went from {before} to {level}" if f.before is not None else f"reached {level}"
        rest = f" (other traffic: {written(f.kind, f.name, f.rest)})" if f.rest is not None else ""
        subject = figure_words(f.kind, f.name)
        sentences.append(f"{'During the incident' if ended else f'Since {began}'}, {subject} {size}{rest}.")
    else:
        sentences.append(incident.main_alarm.summary)
    if incident.share and (incident.slice or incident.kind == "questions"):
        share = f"{incident.share:.0%}" if incident.share >= 0.02 else f"{incident.share:.1%}"
        sentences.append(f"It {'affected' if ended else 'affects'} about {share} of the traffic.")
    sentences.append(incident.why)
    if incident.arrived:
        sentences.append(f"At about that time, {slice_words(incident.arrived)} took over.")
    return " ".join(sentences)


def _worded(incident: Incident) -> Incident:
    scored = incident.kind == "unknown" and any(alarm.signal == "score" for alarm in incident.alarms)
    severity = "critical" if scored or incident.kind in ("retrieval", "answers", "tools") else "warning"
    return replace(incident, severity=severity, summary=summary(incident))


def _may_return(incident: Incident, alarm: Alarm) -> bool:
    """Whether an incident that seemed to be over may be what the alarm is about."""
    if incident.ended_by != "recovery" or incident.ended_at is None:
        return False
    soon = incident.ended_at + min(max(2 * (incident.ended_at - incident.began_at), _LATEST_SECONDS), DAY)
    known = any((each.signal, each.name) == (alarm.signal, alarm.name) for each in incident.alarms)
    return alarm.began_at < (soon if known else incident.ended_at)


def _digest(on: Sequence[Alarm]) -> int:
    return zlib.crc32(repr([(alarm.id, alarm.cause) for alarm in on]).encode())


def _cannot_share_a_cause(alarm: Alarm, incident: Incident) -> bool:
    """A judge that moved explains no failed check, and a change in the app does not move the judge."""
    if alarm.signal == "judge":
        return not all(each.signal in ("judge", "score", "miss_rate") for each in incident.alarms)
    return incident.kind == "judge" and alarm.signal not in ("score", "miss_rate")


class Incidents:
    def __init__(self, db: Database, settings: Settings, monitor: Monitor, tallies: SliceTallies) -> None:
        self._db, self._settings, self._monitor, self._tallies = db, settings, monitor, tallies
        self._lease = Lease("incidents", _LEASE_SECONDS)

    def work(self, now: float) -> None:
        """Every replica looks, and one at a time does the work. With nothing to do, it writes nothing."""
        with self._db.read() as tx:
            tx.read_ahead(incidents.ongoing)
            if not (alarms.ungrouped(tx, 1) or self._due(tx, now)):
                return
        with self._db.write() as tx:
            if not self._lease.take(tx, now):
                return
            new = alarms.ungrouped(tx, _ALARMS_A_TURN)
        try:
            for alarm in new:
                self._group(alarm, now)
            with self._db.read() as tx:
                due = self._due(tx, now)
            for incident in due:
                self._follow(incident, now)
        finally:
            with self._db.write() as tx:
                self._lease.release(tx)

    def _due(self, tx: Tx, now: float) -> list[Incident]:
        """An incident is explained again when its alarms change, and otherwise less often as it ages."""
        found = []
        for followed in incidents.ongoing(tx):
            incident, on = followed.incident, alarms.of_incident(tx, followed.incident.id, only_on=True)
            age = 0 if followed.told is None or _digest(on) != followed.alarms_seen else now - incident.raised_at
            if not on or abs(now - incident.explained_at) >= min(max(age / 5, _SOONEST_SECONDS), _LATEST_SECONDS):
                found.append(replace(incident, alarms=_listed(tx, incident)))
        return found

    def _group(self, alarm: Alarm, now: float) -> None:
        with self._db.read() as tx:
            home = self._home(tx, alarm, now)
        with self._db.write() as tx:
            if alarms.incident_of(tx, alarm.id):
                return
            followed = incidents.get(tx, home.id) if home else None
            if followed is None or (followed.incident.ended_by == "reset" and alarm.ended_at is None):
                times = alarm.began_at, alarm.raised_at
                followed = FollowedIncident(Incident(alarm.id, alarm.service, *times, alarms=(alarm,)))
            alarms.join(tx, alarm, followed.incident.id)
            incident = replace(followed.incident, alarms=_listed(tx, followed.incident))
            if alarm.ended_at is None and incident.ended_at is not None:  # it had only seemed to be over
                incident, followed = replace(incident, ended_at=None, ended_by=None), replace(followed, told=None)
            incidents.put(tx, replace(followed, incident=_worded(incident)))

    def _home(self, tx: Tx, alarm: Alarm, now: float) -> Incident | None:
        """The incident that an alarm joins: it does unless it is surely about another event."""
        known = [
            one
            for one in incidents.recent(tx, _RECENT, alarm.service)
            if (one.ended_at is None or _may_return(one, alarm))
            and (alarm.ended_at is None or alarm.ended_at >= one.raised_at)
            and not _cannot_share_a_cause(alarm, one)
        ]
        # The one of its own slice first, and then the newest.
        known.sort(key=lambda one: not (one.slice and one.slice.items() <= dict(alarm.within).items()))
        for incident in known:
            if alarm.began_at <= incident.raised_at or not self._is_another_event(tx, incident, alarm, now):
                return incident
        return None

    def _is_another_event(self, tx: Tx, incident: Incident, alarm: Alarm, now: float) -> bool:
        from sidecar.drift.diagnosis import Diagnoser

        if alarm.ended_at is not None:
            return alarm.began_at > max(each.ended_at or now for each in incident.alarms)
        try:
            if not Diagnoser(tx, self._tallies, incident, [], now).is_another_event(alarm):
                return False
        except StoreUnavailableError:
            raise
        except Exception as error:
            log.error("An alarm could not be set beside incident %d: %s.", incident.id, where(error))
            return True
        # A step with the same explanation is the same event getting worse.
        alone = Incident(alarm.id, alarm.service, alarm.began_at, alarm.raised_at, alarms=(alarm,))
        alone = self._diagnose(tx, alone, [], now).incident
        return alone.slice != incident.slice or alone.kind not in (incident.kind, "unknown")

    def _diagnose(self, tx: Tx, incident: Incident, others: Sequence[Incident], now: float) -> "Diagnosis":
        from sidecar.drift.diagnosis import Diagnoser, Diagnosis

        try:
            return Diagnoser(tx, self._tallies, incident, others, now).explain()
        except StoreUnavailableError:
            raise
        except Exception as error:  # people must hear of the alarms all the same
            log.error("Incident %d could not be explained: %s.", incident.id, where(error))
            return Diagnosis(incident, None, True)

    def _follow(self, incident: Incident, now: float) -> None:
        on = [alarm for alarm in incident.alarms if alarm.ended_at is None]
        quotes, settled, seen = None, True, 0
        if on:
            with self._db.read() as tx:
                seen = _digest(alarms.of_incident(tx, incident.id, only_on=True))
                incident, quotes, settled = self._diagnose(tx, incident, _about_the_same_figures(tx, incident), now)
        # Falling scores alone may be the judge's doing, and its frozen cases are about to tell.
        doubted = all(alarm.signal == "score" and alarm.cause == "unknown" for alarm in on) and not incident.slice
        settled &= not (doubted and self._settings.drift.frozen_cases)
        with self._db.write() as tx:
            followed = incidents.get(tx, incident.id)
            if followed is None or followed.incident.ended_at is not None or not self._lease.renew(tx, now):
                return
            followed = replace(followed, incident=_worded(replace(incident, explained_at=now)), alarms_seen=seen)
            if quotes is not None:
                incidents.set_quotes(tx, incident.id, quotes)
            if not alarms.of_incident(tx, incident.id, only_on=True):
                followed = self._ended(tx, followed, now)
            elif followed.told is not None or settled or abs(now - incident.raised_at) >= _HOLD_SECONDS:
                followed = self._told(tx, followed, now)
            incidents.put(tx, followed)

    def _told(self, tx: Tx, followed: FollowedIncident, now: float) -> FollowedIncident:
        incident = followed.incident
        if (gist := repr((incident.kind, sorted(incident.slice.items())))) == followed.told:
            return followed
        revision = incident.revision + (followed.told is not None)
        incident = replace(incident, revision=revision, told_at=incident.told_at or now)
        log.warning("Incident %d%s: %s", incident.id, " is revised" * (followed.told is not None), incident.summary)
        self._send(tx, incident, now)
        return replace(followed, incident=incident, told=gist)

    def _ended(self, tx: Tx, followed: FollowedIncident, now: float) -> FollowedIncident:
        own = _listed(tx, followed.incident)
        last = max(own, key=lambda alarm: alarm.ended_at or now)
        incident = replace(followed.incident, alarms=own, ended_at=last.ended_at or now, ended_by=last.ended_by)
        incident = replace(incident, summary=summary(incident))
        if followed.told is not None:
            log.warning("Incident %d has ended. %s", incident.id, ENDINGS.get(incident.ended_by or "", ""))
            self._send(tx, incident, now)
        return replace(followed, incident=incident)

    def _send(self, tx: Tx, incident: Incident, now: float) -> None:
        if self._settings.webhook.url is not None:
            outbox.add(tx, incident, now)

    def accept(self, id_: int, now: float) -> Incident:
        """End this incident, and start new baselines for its series alone."""
        with self._db.write() as tx:
            if (followed := incidents.get(tx, id_)) is None:
                raise NotFoundError("There is no such incident. GET /api/incidents lists them.")
            if followed.incident.ended_at is not None or not (on := alarms.of_incident(tx, id_, only_on=True)):
                raise ConflictError("That incident has ended, so nothing was accepted.")
            self._monitor.accept(tx, on, now)
            incidents.put(tx, followed := self._ended(tx, followed, now))
        return followed.incident

    def prune(self, now: float) -> None:
        with self._db.write() as tx:
            incidents.prune(tx, _KEPT, now - self._settings.retention.days * DAY)

    def figures(self, tx: Tx, now: float) -> Iterator[Sample]:
        for one in (followed.incident for followed in incidents.ongoing(tx) if followed.told is not None):
            yield Sample("incident", (one.service, str(one.id), one.kind, one.where, one.severity), 1)
            for figure in one.figures[:1]:
                for name, value in (("incident_before", figure.before), ("incident_since", figure.since)):
                    if value is not None:
                        yield Sample(name, (one.service, str(one.id), figure.name), value)

    def notices(self, tx: Tx, now: float) -> Iterator[Notice]:
        for one in (followed.incident for followed in incidents.ongoing(tx)):
            fix = f"{one.advice} The evidence is at {self._settings.server.url}/incidents/{one.id}"
            yield Notice("warning", f"Incident {one.id}: {one.summary}", fix, one.service)


def _listed(tx: Tx, incident: Incident) -> tuple[Alarm, ...]:
    """Its first alarm, and of the others first those that are on. Old ones may have been pruned from their table."""
    known = {alarm.id: alarm for alarm in (incident.alarms[0], *alarms.of_incident(tx, incident.id))}
    kept = sorted(known.values(), key=lambda alarm: (alarm.id != incident.id, alarm.ended_at is not None))
    return tuple(sorted(kept[:_LISTED_ALARMS], key=lambda alarm: alarm.id))


def _about_the_same_figures(tx: Tx, incident: Incident) -> list[Incident]:
    own = set(map(figure_of, incident.alarms))
    others = (one for one in incidents.recent(tx, _RECENT, incident.service) if one.id != incident.id)
    return [one for one in others if own & set(map(figure_of, one.alarms))]
