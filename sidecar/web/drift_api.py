"""Incidents, their alarms, the state of each series, and new baselines."""

import time
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from msgspec.structs import asdict
from pydantic import BaseModel, ConfigDict, Field

from sidecar.drift.incidents import Incidents
from sidecar.drift.monitor import Monitor
from sidecar.model.alarm import Alarm, SeriesState, Signal
from sidecar.model.errors import NotFoundError
from sidecar.model.incident import Incident, terms_of
from sidecar.store import alarms, incidents
from sidecar.store.database import Database, Tx
from sidecar.web import shapes
from sidecar.web.replies import described, reply

ServiceName = Annotated[str | None, Query(pattern=r"^[^\x00]*$", description="Selects only this service.")]
ListLimit = Annotated[int, Query(ge=1, le=1000, description="Lists at most this many.")]
IncidentId = Annotated[
    int, Path(ge=1, lt=2**63, description="Names the incident. The id of any of its alarms will do.")
]

_NO_INCIDENT = {404: "There is no such incident."}


class Reset(BaseModel):
    model_config = ConfigDict(extra="forbid")

    service: str | None = Field(None, description="Resets only this service.")
    signal: Signal | None = Field(None, description="Resets only this kind of series.")
    name: str | None = Field(None, description="Resets only this criterion, check, signal or stage.")
    all: bool = Field(False, description="Also resets the series that have no alarm.")


def incident_named(tx: Tx, incident_id: int) -> Incident:
    """The id of any of its alarms will do."""
    if (followed := incidents.get(tx, alarms.incident_of(tx, incident_id) or incident_id)) is None:
        raise NotFoundError("There is no such incident. The overview lists those that are kept.")
    return followed.incident


def _with_terms(tx: Tx, incident: Incident) -> dict[str, object]:
    return asdict(incident) | {"terms": terms_of(incidents.quotes(tx, incident.id))}


def router(db: Database, monitor: Monitor, following: Incidents) -> APIRouter:
    api = APIRouter(prefix="/api", tags=["Incidents and alarms"])

    @api.get("/incidents")
    @described(list[shapes.IncidentReply])
    def list_incidents(service: ServiceName = None, limit: ListLimit = 100) -> Response:
        """List the incidents: first the open ones, and then the others, newest first.

        The newest 200 are kept.

        - `id` is the id of the first of its `alarms`, so the ids have gaps. Up to 200 alarms are listed.
        - `kind` is `retrieval`, `questions`, `answers`, `tools`, `usage`, `judge` or `unknown`.
        - `slice` names who is affected, as in `{"tenant": "acme"}`. It is `{}` if that is not sure.
        - `share` is the share of the traffic that is in the slice, or that asks the new questions.
        - `arrived` names a release, prompt version or model that took over at about that time. It is not blamed.
        - `prompt_changed` says whether the failing answers have another system prompt.
        - `terms` are the words that the failing questions share. Each was in at least three different questions.
        - `figures` and `checks` give each figure `before` and `since` the change, and for the `rest` of the traffic.
        - `began_at` is an estimate. `revision` counts how often people were told of a changed explanation.
        """
        with db.read() as tx:
            return reply([_with_terms(tx, one) for one in incidents.recent(tx, limit, service or None)])

    @api.get("/incidents/{incident_id}")
    @described(shapes.IncidentInFull, _NO_INCIDENT)
    def get_incident(incident_id: IncidentId) -> Response:
        """Show one incident, with the excerpts of its page under `quotes`."""
        with db.read() as tx:
            incident = incident_named(tx, incident_id)
            return reply(_with_terms(tx, incident) | {"quotes": incidents.quotes(tx, incident.id)})

    @api.post("/incidents/{incident_id}/accept")
    @described(shapes.IncidentReply, _NO_INCIDENT | {409: "It has ended already."})
    def accept(incident_id: IncidentId) -> Response:
        """Accept the new level: end this incident, and start new baselines for its series."""
        incident = following.accept(incident_id, time.time())
        with db.read() as tx:
            return reply(_with_terms(tx, incident))

    @api.get("/alarms")
    @described(list[Alarm])
    def list_alarms(service: ServiceName = None, limit: ListLimit = 100) -> Response:
        """List the alarms: first those that are on, and then those that ended, newest first.

        An alarm is one series that left its baseline. The last 1,000 are kept.

        - `signal` is the kind of series: `score`, `check`, `signal`, `feedback`, `miss_rate` or `judge`.
        - `within` lists the one or two slices whose test raised the alarm, and `slice` is the first of them.
        - `baseline` and `level` are the figure before and since the change. `samples` says how many answers or verdicts
          are behind `level`. While they are few, it tends to overstate the change.
        - `began_at` is an estimate. `cause` is `app`, `judge` or `unknown`.
        - `examples` has the trace ids of up to five of the worst answers.
        - `ended_by` is `recovery`, `reset`, `new_judge` or `silence`. Silence is 90 days without data (14 in a slice).
        """
        with db.read() as tx:
            return reply(alarms.recent(tx, limit, service))

    @api.get("/drift")
    @described(list[SeriesState])
    def list_series(service: ServiceName = None) -> Response:
        """List each series that is watched, with its `phase`, `samples` and `baseline`.

        The `phase` is `forming` until the series is ready, `growing` while its baseline still learns, and then
        `frozen`. While it has an alarm, it also has a `level` and an `alarm_id`. `waits_for_judge` is true for a signal
        that has changed, and that becomes an alarm if the judge agrees.
        """
        with db.read() as tx:
            return reply(monitor.series(tx, service))

    @api.post("/baseline/reset")
    @described(list[SeriesState], {404: "No series matches."})
    def reset(body: Reset | None = None) -> Response:
        """Accept the new level: end the alarms that are on, and start new baselines for their series.

        The reply lists those series as they were before. Resetting one `judge` series resets all of that service's.
        """
        body = body or Reset()
        return reply(monitor.reset(time.time(), body.service, body.signal, body.name, everything=body.all))

    return api
