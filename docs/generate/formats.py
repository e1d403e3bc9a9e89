"""What goes in and comes out: traces, files, the gate's app and the pages. The text is in each module's docstring."""

from collections.abc import Iterator
from typing import get_args

from docs.generate.markdown import codes, from_docstring, table
from exporters.golden import FORMATS
from sidecar.config.checks import MaskingSettings
from sidecar.gate import apps, records, scenarios
from sidecar.golden import balance
from sidecar.golden import columns as case_columns
from sidecar.model import golden, review
from sidecar.model.interaction import Interaction
from sidecar.read import columns


def traces() -> Iterator[str]:
    yield "## Traces"
    yield "### Attributes that are read"
    yield from from_docstring("sidecar.read.dialects")
    yield "### The cost of an answer"
    yield from from_docstring("sidecar.read.dialects.cost")
    yield "### When a trace is read"
    yield from from_docstring("sidecar.receive.assembly")
    yield "### What is masked"
    kinds = MaskingSettings.model_json_schema()["properties"]["keep"]["items"]["enum"]
    yield from from_docstring("sidecar.masking", kinds)


def _golden_set() -> Iterator[str]:
    yield "### Golden cases"
    yield from from_docstring("sidecar.model.golden", golden.FIELDS - {*Interaction.__struct_fields__})
    shares = ", ".join(f"{share:.0%} `{difficulty}`" for difficulty, share in balance.ADVISED_SHARES.items())
    yield f"""`sidecar golden stats` advises at least {balance.ADVISED_CASES} cases, each with an expected answer, in
    these shares: {shares}. It also advises {balance.ADVISED_BAD} bad answers, because fewer cannot show that a miss
    rate is under 5%."""
    yield from from_docstring("sidecar.golden.edits")
    yield "### Golden imports"
    yield from from_docstring("sidecar.golden.importing")
    own = {field: names for field, names in case_columns.COLUMNS.items() if names != columns.COLUMNS.get(field)}
    yield table("Field|Other names", ((f"`{field}`", codes(names[1:])) for field, names in own.items() if names[1:]))
    yield "### Export formats"
    yield """`sidecar golden export` writes the cases in order of id. In every format but CSV, each case is one line, so
    exports are easy to compare in Git. A case that lacks what its format needs is left out, and the command says so."""
    rows = ((f"`{name}`", one.needs, " ".join(from_docstring(one.write.__module__))) for name, one in FORMATS.items())
    yield table("Format|A case needs|How to use it", rows)


def files() -> Iterator[str]:
    yield "## Files"
    yield "### Log files"
    yield from from_docstring("sidecar.read.rows")
    yield from from_docstring("sidecar.read.columns", columns.COLUMNS)
    yield from from_docstring("sidecar.cli.check_files")
    yield from _golden_set()
    yield "### Review sheets"
    yield from from_docstring("sidecar.review.spreadsheet")


def gate() -> Iterator[str]:
    yield "## The gate"
    yield "### The app under test"
    yield from from_docstring("sidecar.gate.apps", apps.NAMES)
    yield from from_docstring("sidecar.gate.capture")
    yield from from_docstring("sidecar.gate.tools")
    yield "### Fixtures"
    yield from from_docstring("sidecar.gate.fixtures")
    yield "### Saved runs"
    yield from from_docstring("sidecar.gate.records", records.Run.__struct_fields__)
    yield "### Scenario files"
    yield from from_docstring("sidecar.gate.scenarios", scenarios.Scenario.__struct_fields__)
    yield table("Persona|What the model is told", ((f"`{name}`", told) for name, told in scenarios.PERSONAS.items()))


def pages() -> Iterator[str]:
    yield "## Pages"
    yield from from_docstring("sidecar.web.pages")
    yield "### Searching for words"
    yield from from_docstring("sidecar.model.search")
    yield "### Case states"
    yield from from_docstring("sidecar.model.review", get_args(review.State))
