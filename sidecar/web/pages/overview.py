"""The overview: how good the answers are, whether that changed, and how far traffic gets."""

import time
from collections.abc import Iterator, Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from sidecar.model.alarm import Alarm, SeriesState
from sidecar.model.errors import NotFoundError
from sidecar.model.incident import Incident, terms_of
from sidecar.model.interaction import Record
from sidecar.model.times import DAY, HOUR
from sidecar.model.verdict import ScoreEstimate
from sidecar.sampling.scores import estimates as estimates_of
from sidecar.service import silence
from sidecar.service.wiring import Sidecar
from sidecar.store import alarms, examples, golden, incidents, labels, verdicts
from sidecar.store.database import Tx
from sidecar.store.trends import totals
from sidecar.web.pages import charts, trends
from sidecar.web.pages.charts import Chart
from sidecar.web.pages.incident import INCIDENT_HELPERS
from sidecar.web.pages.render import PageRoute, page
from sidecar.web.review_api import Filter

_PAST_INCIDENTS = 10
_EARLIER_VERDICTS = 1000


class Criterion(Record, frozen=True):
    name: str
    estimate: ScoreEstimate | None  # None with no recent verdict
    baseline: float | None
    alarmed: bool
    chart: Chart | None


class ServiceGlance(Record, frozen=True):
    name: str
    answers: float
    flagged: float
    lowest: ScoreEstimate | None
    incidents: int


def chosen_service(wanted: str | None, services: Sequence[str], ongoing: Sequence[Incident | Alarm]) -> str | None:
    """Unless one is asked for, one with an incident comes first."""
    if wanted and services and wanted not in services:
        raise NotFoundError("No answers of that service have arrived.")
    return next((name for name in (wanted, *(one.service for one in ongoing), *services) if name in services), None)


def _at_a_glance(
    tx: Tx, services: Sequence[str], scores: Sequence[ScoreEstimate], ongoing: Sequence[Incident], since: float
) -> list[ServiceGlance]:
    """Those with incidents first, then the busiest."""
    answers, flagged = (totals(tx, name, since) for name in ("responses_total", "flagged_total"))
    found = [
        ServiceGlance(
            name,
            answers.get(name, 0),
            flagged.get(name, 0),
            min((one for one in scores if one.service == name), key=lambda one: one.value, default=None),
            sum(one.service == name for one in ongoing),
        )
        for name in services
    ]
    return sorted(found, key=lambda one: (-one.incidents, -one.answers))


def router(sidecar: Sidecar) -> APIRouter:
    routes = APIRouter(route_class=PageRoute)
    server, health, judging = sidecar.settings.server, sidecar.health, sidecar.judging
    reviewing, monitor = sidecar.reviewing, sidecar.monitor
    # Incidents, baselines and the miss rate have places of their own on this page.
    placed = (sidecar.incidents.notices, monitor.notices, reviewing.miss_rate_notices)

    def earlier_scores(tx: Tx, service: str, since: float) -> list[ScoreEstimate]:
        latest = verdicts.latest(tx, service, judging.version_of(tx, service) or "", "sample", _EARLIER_VERDICTS)
        return estimates_of(service, [one for one in latest if one.received_at >= since])

    def criteria(tx: Tx, service: str, series: Sequence[SeriesState], since: float, now: float) -> Iterator[Criterion]:
        estimates = {one.criterion: one for one in judging.scores(tx, now) if one.service == service}
        baselines = {state.name: state.baseline for state in series if state.signal == "score"}
        began = {alarm.name: alarm.began_at for alarm in alarms.ongoing(tx, service) if alarm.signal == "score"}
        axis, means = trends.scores(tx, service, since, now) or (None, {})
        if not estimates:  # none in the last day, so the last ones of the period are shown
            estimates = {one.criterion: one for one in earlier_scores(tx, service, since)}
        for name in {**estimates, **means}:
            baseline = baselines.get(name)
            chart = charts.of_scores(means.get(name, {}), axis, baseline, began.get(name)) if axis else None
            yield Criterion(name, estimates.get(name), baseline, name in began, chart)

    @routes.get("/")
    def overview(request: Request, service: Filter = None, days: Annotated[int, Query(ge=1, le=30)] = 7) -> Response:
        status, now = health.status(without=placed), time.time()
        since = ((now - days * DAY) // HOUR + 1) * HOUR  # the counters are hourly, and the links must find the same
        with health.pipeline.db.read() as tx:
            services, ongoing = labels.values(tx, "service"), [one.incident for one in incidents.ongoing(tx)]
            if services and service not in services and service in golden.sizes(tx):
                message = "This service has golden cases, but none of its answers have arrived."
                return page(request, "error", title="No live answers", message=message)
            service = chosen_service(service, services, ongoing)
            if service is None:
                return page(request, "connect", status=status, server=server)
            series = monitor.series(tx, service)
            period = sidecar.tallies.period(tx, service, since, None, now)
            flagged, checks = trends.failures(tx, service, since, now)
            ongoing.sort(key=lambda one: (one.service != service, one.severity != "critical"))
            return page(
                request,
                "overview",
                200,
                **INCIDENT_HELPERS,
                service=service,
                services=services,
                days=days,
                status=status,
                notices=[one for one in status.notices if one.service in (None, service)],
                incidents=[(one, terms_of(incidents.quotes(tx, one.id))) for one in ongoing],
                ended=[one for one in incidents.recent(tx, len(ongoing) + _PAST_INCIDENTS, service) if one.ended_at],
                newest_at=examples.newest_at(tx, service),
                stopped=silence.stopped_at(tx, service, now),
                series=series,
                has_judge=judging.judge is not None,
                criteria=list(criteria(tx, service, series, since, now)),
                since=since,
                glances=_at_a_glance(tx, services, judging.scores(tx, now), ongoing, since) if services[1:] else [],
                stand_outs=sidecar.slices.standing_out(tx, service, since, now),
                signals=list(trends.signals(period, series, alarms.ongoing(tx, service))),
                flagged=flagged,
                checks=checks,
                queue=reviewing.summary(tx, now, service),
                trust=reviewing.estimates(tx, service, now).headline(reviewing.settings),
            )

    return routes
