"""The pages: HTML made on the server, and a little JavaScript that calls the API.

The pages are on the sidecar's own port. They need JavaScript and a browser from mid-2024 or later, and they load
nothing from other hosts. Your users' text is always shown as plain text. All times are in UTC.

Page | What it shows
- `/` | The overview: open incidents, scores and failed checks for up to 30 days, the slices that are worse, and how far
  your traffic gets.
- `/incidents/ID` | One incident, with its evidence.
- `/answers` | A search of all stored answers. It takes [the filters of the API](#get-apianswers), so you can send its
  address to a colleague.
- `/traces/TRACE_ID` | The answers of one trace, what was found in them, and how the trace was read.
- `/slices`, `/compare` | Quality by slice, and A against B.
- `/review` | The review queue, one case at a time.
- `/cases` | All review cases, the most urgent first.
- `/agreement` | How well the reviewers agree, and the cases on which they differ.
- `/judge` | The miss rate, the judge's mistakes, and the calibration report.
- `/golden` | The golden set, with editing, import and export.

The pages ask for your name once, and keep it in a cookie. It tells reviewers apart, but it is no login. What you type
into a form stays in that browser tab until you save it or close the tab.

Key on `/review` | Action
- `G`, `B`, `S` | Label the answer good or bad, or skip it. A second key within 0.3 seconds is ignored as a double
  press.
- `U` | Undo your last review, within 15 minutes.
- `N`, `C`, `E` | Go to the notes, the category or the reference answer. The reference answer is saved only if you edit
  it.
- `Esc` | Leave a field, so that the keys work again.
- `R` | Show or hide the rubric.
- `Space` | Scroll down.
"""

from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from sidecar.model.errors import NotFoundError
from sidecar.service.wiring import Sidecar
from sidecar.web.pages import answers, golden, incident, judge, overview, review, slices, teaching

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def router(sidecar: Sidecar) -> APIRouter:
    db, reviewing = sidecar.db, sidecar.reviewing
    files = {path.name: path for path in Path(__file__).with_name("static").iterdir() if path.suffix in _TYPES}
    routes = APIRouter()
    routes.include_router(overview.router(sidecar))
    routes.include_router(incident.router(db))
    routes.include_router(slices.router(db, sidecar.slices))
    routes.include_router(review.router(db, reviewing, sidecar.judging.standards))
    routes.include_router(answers.router(db, sidecar.filters))
    routes.include_router(golden.router(db, sidecar.golden_set, sidecar.judging.standards))
    routes.include_router(judge.router(db, reviewing, sidecar.calibrator, sidecar.teaching))
    routes.include_router(teaching.router(db, sidecar.teaching, sidecar.judging.standards))

    @routes.get("/static/{name}")
    def static(name: str) -> Response:
        if name not in files:
            raise NotFoundError("There is no such file.")
        return FileResponse(files[name], media_type=_TYPES[files[name].suffix])

    return routes
