"""The HTTP routes, from the API's own description."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from docs.generate.markdown import Tables, blocks, default_of, meaning_of, table, table_once, takes_of
from sidecar.config import Settings
from sidecar.service.wiring import Sidecar
from sidecar.store.folder import DataFolder
from sidecar.web.access import Access
from sidecar.web.openapi import ERRORS, WORKED, Document
from sidecar.web.site import Site


def api_description() -> Document:
    with TemporaryDirectory() as folder:
        # No setting is read from the environment, which may name a real database.
        sidecar = Sidecar(Settings.model_construct(data_dir=Path(folder)), DataFolder(Path(folder)))
        with closing(sidecar.db):
            return Site(sidecar, Access(None, None)).description


def _inputs(route: str, operation: Document, known: Document) -> Iterator[tuple[str, ...]]:
    found = [(one["name"], one["in"], one["required"], one["schema"], one) for one in operation.get("parameters", ())]
    if schema := operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema"):
        body = known[schema.get("anyOf", [schema])[0]["$ref"].rpartition("/")[2]]
        found += [
            (name, "JSON", name in body.get("required", ()), one, one) for name, one in body["properties"].items()
        ]
    for name, place, required, schema, about in found:
        takes = "text" if name.endswith(".NAME") else takes_of(schema, known).replace("table", "object")
        default = "required" if required else default_of(schema.get("default"))
        yield f"`{name}`", place, takes, default, meaning_of(about.get("description"), f"{name} of {route}")


def _gives(reply: Document) -> str:
    if schema := reply.get("content", {}).get("application/json", {}).get("schema"):
        record = schema.get("items", schema).get("$ref", "").rpartition("/")[2]
        return f"{'a list of ' * ('items' in schema)}`{record}`" if record else "a JSON object"
    return " or ".join(f"`{kind}`" for kind in reply.get("content", ())) or "empty"


def routes() -> Iterator[str]:
    document = api_description()
    yield "## HTTP routes"
    yield """A running sidecar describes these routes at `/openapi.json`. That has every field of the records that are
    named below, such as `Status`, and you can generate a client from it."""
    yield document["info"]["description"]
    yield "Beside its own errors, a route may give these."
    shared = {status: text.replace("{limit} MiB", "its limit") for status, text in ERRORS.items()}
    yield table("Status|Meaning", ((str(status), text) for status, text in shared.items()))
    groups: dict[str, dict[str, Document]] = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            groups.setdefault(operation["tags"][0], {})[f"{method.upper()} {path}"] = operation
    usual = tuple(text.partition("{")[0] for text in ERRORS.values())
    earlier: Tables = {}
    last = ""
    for title, operations in groups.items():
        yield f"### Routes: {title.lower()}"
        for route, operation in operations.items():
            (status, success), *others = operation["responses"].items()
            tokens = " or the ".join(token for choice in operation["security"] for token in choice)
            files = [kind for kind in operation.get("requestBody", {}).get("content", ()) if "json" not in kind]
            facts = [
                meaning_of(operation["summary"], route),
                {"": "It needs no token.", "reviewer": ""}.get(tokens, f"It takes the {tokens} token."),
                "The body is the file." * bool(files and title != "Traces"),
            ]
            yield f"#### `{route}`"
            yield " ".join(filter(None, facts))
            yield from blocks(operation["description"])
            inputs = _inputs(route, operation, document["components"]["schemas"])
            yield from table_once("Name|In|Takes|Default|Meaning", inputs, f"`{route}`", earlier)
            own = {code: reply["description"] for code, reply in others if not reply["description"].startswith(usual)}
            said = "" if success["description"] == WORKED else f"{success['description']} "
            own = {status: f"{said}The reply is {_gives(success)}."} | own
            statuses = "\n".join(f"- Status {code}: {text}" for code, text in own.items())
            yield "It has the same replies as the route above." if statuses == last and len(own) > 3 else statuses
            last = statuses
