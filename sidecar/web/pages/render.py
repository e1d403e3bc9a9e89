"""From templates to replies, errors included."""

import html
import re
import secrets
import time
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import parse_qs, unquote, urlencode

from fastapi import Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.routing import APIRoute

from sidecar.model.errors import NotFoundError, UserError
from sidecar.model.interaction import Interaction
from sidecar.model.losses import STAGE_NAMES
from sidecar.model.times import DAY
from sidecar.read.dialects.libraries import advice
from sidecar.review import inputs
from sidecar.store import reviews
from sidecar.store.database import Database, StoreUnavailableError
from sidecar.web.pages import words

if TYPE_CHECKING:
    from jinja2 import Environment

PAGE_SIZE = 50
# Only a template can write this, since traced text has its brackets and quotes escaped.
_OWN_LINK = re.compile(r'(<a\b[^<>]* href=")(/(?!api/)[^"?#]*)\??([^"#]*)')
_TITLES = {401: "The password is missing or wrong", 403: "That is not allowed", 404: "Not found"}


def link(path: str, query: dict[str, object] | None = None, **changes: object) -> str:
    """What has no value is left out, but `service=""` stays: it leaves the chosen service for all of them."""
    given = {
        name: value for name, value in {**(query or {}), **changes}.items() if value or (name, value) == ("service", "")
    }
    return f"{path}?{urlencode(given)}" if given else path


@cache
def _environment() -> "Environment":
    import jinja2  # not before the first page, so that the start stays quick

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= words.FILTERS
    environment.globals |= {"link": link, "advice": advice, "PAGE_SIZE": PAGE_SIZE, "STAGE_NAMES": STAGE_NAMES}
    return environment


def _viewer(request: Request) -> str | None:
    with suppress(UserError):
        return inputs.reviewer_name(unquote(request.cookies.get("sidecar_reviewer", "")))
    return None


# The name that this browser reviews under. It tells colleagues apart, and is no login.
Viewer = Annotated[str | None, Depends(_viewer)]


def visitor(request: Request) -> str:
    """Stands for a browser until it has a name. No name has a capital letter."""
    if not re.fullmatch("V[0-9a-f]{16}", request.cookies.get("sidecar_visitor", "")):
        request.cookies["sidecar_visitor"] = request.state.new_visitor = "V" + secrets.token_hex(8)
    return request.cookies["sidecar_visitor"]


def note_opened(request: Request, db: Database, shown: Iterable[Interaction]) -> None:
    """For a page that shows an answer in full, with its findings or labels. A full disk must not close that page."""
    with suppress(StoreUnavailableError), db.write() as tx:
        reviews.note_opened(tx, _viewer(request) or visitor(request), shown, time.time())


def _keeping(service: str, text: str) -> str:
    """Every link that names no service gets the chosen one, so that no template can forget it."""

    def kept(match: re.Match[str]) -> str:
        start, path, query = match.groups()
        if "service" in parse_qs(html.unescape(query), keep_blank_values=True):
            return match[0]
        return f"{start}{path}?{query}{'&amp;' * bool(query)}{urlencode({'service': service})}"

    return _OWN_LINK.sub(kept, text)


def page(request: Request, template: str, code: int = 200, **values: object) -> Response:
    around = {"path": request.scope["path"], "query": dict(request.query_params), "viewer": _viewer(request)}
    text = _environment().get_template(f"{template}.html").render(around | values)
    if service := request.query_params.get("service"):
        text = _keeping(service, text)
    response = HTMLResponse(text.encode(errors="replace"), code)
    if new := getattr(request.state, "new_visitor", None):
        response.set_cookie("sidecar_visitor", new, max_age=int(365 * DAY), httponly=True)
    return response


def refusal(request: Request, code: int, message: str) -> Response:
    """For a request that reaches no route: a page for a browser, and JSON for a program."""
    if "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"detail": message}, code)
    message = "There is no page at this address." if code == 404 else message
    return page(request, "error", code, title=_TITLES.get(code, "That cannot be shown"), message=message)


class PageRoute(APIRoute):
    """Someone who opens a page gets its error as a page. A script that posts gets the API's JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            try:
                return await handler(request)
            except NotFoundError as error:
                code, title, message = 404, "Not found", str(error)
            except UserError as error:
                code, title, message = 400, "That cannot be shown", str(error)
            except RequestValidationError as error:
                message = " ".join(f"{problem['loc'][-1]}: {problem['msg']}." for problem in error.errors())
                code, title = 400, "That address is not right"
            except StoreUnavailableError as error:
                code, title, message = 503, "The store is not available", f"{error}. Reload in a moment."
            return page(request, "error", code, title=title, message=message)

        return handle if "GET" in (self.methods or ()) else handler
