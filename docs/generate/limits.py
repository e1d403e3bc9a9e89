"""How long data is kept, the hard limits, and the container image. Each number is the code's own."""

import re
from collections.abc import Iterator
from pathlib import Path

from docs.generate.markdown import from_docstring, table
from sidecar.checks import leaks, links
from sidecar.cli import files
from sidecar.explore import tallies
from sidecar.gate import apps, fixtures, scenarios
from sidecar.golden import files as golden_files
from sidecar.judge import examples
from sidecar.read import answers, compose, explain, rows, values
from sidecar.receive.otlp import batch
from sidecar.review import complaints
from sidecar.sampling import judging
from sidecar.service import outbound
from sidecar.stats import drift_slices

_DOCKERFILE = Path(__file__).parents[2] / "Dockerfile"

_REFUSED = "It is refused."
_LIMITS = (
    ("Spans or log records in one OTLP request", batch.MAX_RECORDS, _REFUSED),
    ("Values in one OTLP request", batch.MAX_VALUES, _REFUSED),
    ("Attributes of a span, or items of a list", batch.MAX_ITEMS, "The rest are dropped."),
    ("Characters in a resource's attributes", batch.MAX_RESOURCE_CHARS, "Later ones are dropped."),
    ("Levels of nesting in an attribute", batch.MAX_DEPTH, "Deeper values become null."),
    ("Levels of nesting in tool arguments and schemas", values.MAX_JSON_DEPTH, "Deeper values become null."),
    ("Values in one JSON attribute", values.MAX_JSON_VALUES, "The attribute counts as cut."),
    ("Characters in one text", values.MAX_TEXT, "An answer counts as cut. Other texts are shortened."),
    ("Characters in a name or an id of a trace", values.MAX_LABEL, "It is shortened."),
    ("Earlier messages of an answer", compose.MAX_HISTORY, "The latest are kept."),
    ("Sources of an answer", compose.MAX_CONTEXTS, "The first are kept."),
    ("Model calls that are compared to find the answer", answers._MAX_COMPARED, "Earlier calls are not the answer."),
    ("Steps that are shown for a turn", explain.MAX_STEPS, "The first and last ones, and the answer, are shown."),
    ("Links in an answer", links._MAX_LINKS, "The rest are not checked."),
    ("Sentences of a system prompt", leaks._MAX_ORDERS, "`prompt_leak` does not look for the rest."),
    ("Complaints that wait for the judge", judging._MAX_COMPLAINTS, "The rest are not judged."),
    ("Pieces of feedback", complaints._KEPT, "The oldest are deleted."),
    ("Examples for the judge, in one service", examples.MAX_EXAMPLES, "The next one is refused."),
    ("Characters in an example's question", examples._MAX_QUESTION, "It is shortened."),
    ("Characters in an example's answer", examples._MAX_ANSWER, "It is shortened."),
    ("Characters in an example's sources", examples._MAX_SOURCES, "They are left out."),
    ("Values of a dimension with a drift test", drift_slices._MOST_VALUES, "The rest count only for the service."),
    ("Slices and pairs of a service with a drift test", drift_slices._MOST_ROWS, "The same."),
    ("Values of a dimension in an hour's or a day's sums", tallies._MOST_VALUES, "The rarest count as `(other)`."),
    ("Pairs of values in those sums, over all dimensions", tallies._MOST_PAIRS, "The same."),
    ("Answers in a comparison with `--slice`", tallies.MANY_ENTRIES, "There is no warning of a different mix."),
    ("Results that wait to be sent as events", outbound.MAX_WAITING_RESULTS, "The rest are dropped and counted."),
    ("Characters in a row of a file", rows.MAX_ROW_CHARS, _REFUSED),
    ("Lines of a CSV file that are searched for its header", rows._HEADER_WITHIN, _REFUSED),
    ("MiB in a golden file or a saved run", files.MAX_FILE_BYTES >> 20, _REFUSED),
    ("Characters in a golden case's id", golden_files.MAX_ID_CHARS, _REFUSED),
    ("MiB in a reply to the gate", apps.MAX_REPLY_BYTES >> 20, "The case fails."),
    (f"Substitutes in a fixtures file, of {fixtures.MIN_CHARS} characters or more", fixtures.MAX_VALUES, _REFUSED),
    ("Scenarios in a file", scenarios.MAX_SCENARIOS, _REFUSED),
    ("Characters in a field of a scenario", scenarios.MAX_CHARS, _REFUSED),
)


def _image() -> Iterator[str]:
    said = dict(re.findall(r"^([A-Z]+) (.*)", _DOCKERFILE.read_text(encoding="utf-8"), re.MULTILINE))
    facts = {
        "User and group": f"`{said['USER']}`. A folder that you mount for the data must belong to them.",
        "Data": f"`{said['VOLUME']}`. Everything else may be read-only, except `/tmp`.",
        "Working folder": f"`{said['WORKDIR']}`. Mount `sidecar.toml`, your rubrics and your checks here.",
        "Ports": f"{said['EXPOSE'].replace(' ', ' and ')}. The health check follows `SIDECAR_SERVER__PORT`.",
        "Health check": "`GET /healthz`. Podman and buildah keep it only with `--format docker`.",
        "Base image": f"`{said['ARG'].removeprefix('BASE=')}`. `--build-arg BASE=...` names another.",
        "Packages": "The versions in `constraints.txt`, with the PostgreSQL driver.",
    }
    yield table("What|Value", facts.items())


def storage() -> Iterator[str]:
    yield "## Storage and limits"
    yield "### How long data is kept"
    yield from from_docstring("sidecar.service.retention")
    yield "### Limits"
    yield "No setting changes these limits. Those of a single command or route are listed with it."
    yield table("What|At most|Past the limit", ((what, f"{most:,}", past) for what, most, past in _LIMITS))
    yield "### The container image"
    yield from _image()
