"""From templates to replies, errors included."""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import unquote, urlencode

from fastapi import Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute

from sidecar.model.errors import NotFoundError, UserError
from sidecar.read.dialects.libraries import advice
from sidecar.review import inputs
from sidecar.store.database import StoreUnavailableError
from sidecar.web.pages import words

if TYPE_CHECKING:
    from jinja2 import Environment

PAGE_SIZE = 50


def link(path: str, query: dict[str, object] | None = None, **changes: object) -> str:
    given = {name: value for name, value in {**(query or {}), **changes}.items() if value}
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
    environment.globals |= {"link": link, "advice": advice, "PAGE_SIZE": PAGE_SIZE}
    return environment


def _viewer(request: Request) -> str | None:
    with suppress(UserError):
        return inputs.reviewer_name(unquote(request.cookies.get("sidecar_reviewer", "")))
    return None


# The name that this browser reviews under. It tells colleagues apart, and is no login.
Viewer = Annotated[str | None, Depends(_viewer)]


def page(request: Request, template: str, code: int = 200, **values: object) -> Response:
    around = {"path": request.scope["path"], "query": dict(request.query_params), "viewer": _viewer(request)}
    html = _environment().get_template(f"{template}.html").render(around | values)
    return HTMLResponse(html.encode(errors="replace"), code)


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
