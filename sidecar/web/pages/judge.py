"""How far the evaluation can be trusted: its misses, its calibration, and the reviewers' agreement."""

import time

from fastapi import APIRouter, Request, Response

from sidecar.calibration.calibrator import Calibrator
from sidecar.calibration.teaching import Teaching
from sidecar.model.review import Stage
from sidecar.review.reviewing import Reviewing
from sidecar.store import alarms, golden, labels
from sidecar.store.database import Database
from sidecar.web.pages.overview import chosen_service
from sidecar.web.pages.render import PageRoute, page
from sidecar.web.review_api import Filter

_LISTED = 100


def router(db: Database, reviewing: Reviewing, calibrator: Calibrator, teaching: Teaching) -> APIRouter:
    routes = APIRouter(route_class=PageRoute)

    @routes.get("/judge")
    def judge(request: Request, service: Filter = None, stage: Stage | None = None) -> Response:
        now = time.time()
        with db.read() as tx:
            # An imported golden set can be calibrated on before its service has any traffic.
            live, ongoing = labels.values(tx, "service"), alarms.ongoing(tx)
            services = [*live, *sorted(golden.sizes(tx).keys() - set(live))]
            service = chosen_service(service, services, ongoing)
            trust = reviewing.trust(tx, service, now, stage) if service and service in live else None
            state = calibrator.state(tx, now)
            found = state.report.services.get(service or "") if state.report else None
            ids = found.misses[:_LISTED] + found.false_alarms[:_LISTED] if found else ()
            return page(
                request,
                "judge",
                service=service,
                services=services,
                trust=trust,
                alarms=[one for one in ongoing if one.service == service and one.signal in ("judge", "miss_rate")],
                can_teach=teaching.is_possible,
                calibration=state,
                found=found,
                tried=calibrator.last_tried(tx, state, service) if service else None,
                outdated=bool(service and found and not calibrator.is_current(tx, service, found)),
                golden_mistakes=calibrator.mistakes(tx, found, ids) if found else [],
                has_labels=bool(service and golden.has_labelled(tx, service)),
            )

    @routes.get("/agreement")
    def agreement(request: Request, service: Filter = None) -> Response:
        now = time.time()
        with db.read() as tx:
            return page(
                request,
                "agreement",
                service=service,
                services=labels.values(tx, "service"),
                agreement=reviewing.agreement(tx, now, service),
                reviewers=reviewing.summary(tx, now, service).reviewers,
                days=reviewing.settings.window_days,
            )

    return routes
