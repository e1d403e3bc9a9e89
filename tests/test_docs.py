"""The reference is current and whole, and the docs' links lead somewhere."""

import re
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel

from docs import generate
from docs.generate import markdown, monitoring
from docs.generate import settings as settings_part
from exporters.golden import ragas
from sidecar.checks.checker import CHECKS
from sidecar.cli import compare, options
from sidecar.config import Settings
from sidecar.explore.search_filter import FILTERS
from sidecar.model.filters import ANSWER_FILTERS
from sidecar.model.losses import LOSSES
from sidecar.model.metrics import METRICS, Metric
from sidecar.read import columns

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted((ROOT / "docs").rglob("*.md")),
    ROOT / "alerts" / "runbook.md",
    *(ROOT / "examples").glob("*/README.md"),
]
CODE = ("sidecar", "exporters", "grafana", "alerts", "deploy", "tests/bench", "tests/exporters")
TEXT = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)


def settings(model, prefix=""):
    for name, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from settings(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name


def test_the_reference_is_current():
    assert generate.PAGE.read_text(encoding="utf-8") == generate.page(), "Run `make reference`."


@pytest.mark.parametrize(
    "holder, name, value, named",
    [
        (settings_part, "_docstrings", lambda model: {}, "data_dir"),
        (compare.compare, "__doc__", None, "sidecar compare"),
        (get_args(options.Url)[1], "help", None, "--url"),
        (CHECKS[0], "__doc__", None, "empty"),
        (monitoring, "METRICS", {"info": Metric((), "")}, "info"),
        (ragas, "__doc__", "For maintainers only.", "ragas"),
        (columns, "COLUMNS", {**columns.COLUMNS, "mood": ("mood",)}, "mood"),
    ],
)
def test_whatever_lacks_a_description_stops_the_reference(monkeypatch, holder, name, value, named):
    monkeypatch.setattr(holder, name, value)
    with pytest.raises(ValueError, match=f"{named}.* has no description"):
        generate.page()


def test_a_field_that_the_code_no_longer_has_stops_the_reference():
    with pytest.raises(ValueError, match="mood is described, but"):
        list(markdown.blocks("Field | Meaning\n- `id` | Its name.\n- `mood` | Its mood.", {"id": ()}))


def test_the_filters_that_are_described_are_those_that_are_read():
    assert set(ANSWER_FILTERS) == {*FILTERS, "slice.NAME"}


def test_every_setting_that_the_docs_or_the_status_name_exists():
    known = set(settings(Settings))
    sections = "|".join({name.split(".")[0] for name in known if "." in name})
    fixes = " ".join(fix for _, reasons in LOSSES.values() for fix in reasons.values())
    named = re.findall(rf"`((?:{sections})\.[a-z_]+)`", TEXT) + re.findall(rf" ((?:{sections})\.[a-z_]+)", fixes)
    known.add("server.address")  # a span attribute
    assert {name for name in named if not name.endswith((".py", ".md", ".toml", ".jsonl"))} - known == set()


def test_every_loss_has_a_fix_in_words():
    for name, (_, fixes) in LOSSES.items():
        assert set(METRICS[name].known) <= set(fixes), name


def without_code_blocks(page):
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    return [markdown.anchor(heading) for heading in re.findall(r"^#+ (.*)", without_code_blocks(page), re.MULTILINE)]


def is_there(folder, link):
    path, _, anchor = link.partition("#")
    target = folder / path
    return target.exists() and (not anchor or anchors(target).count(anchor) == 1)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_to_a_file_and_to_one_heading_in_it(page):
    prose = re.sub(r"`[^`\n]*`", "", without_code_blocks(page))
    links = {page.name * link.startswith("#") + link for link in re.findall(r"\]\((?!https?:)([^)]*)\)", prose)}
    assert [link for link in sorted(links) if not is_there(page.parent, link)] == []


def test_each_page_that_the_code_names_exists():
    files = [ROOT / "compose.yaml", *(file for folder in CODE for file in (ROOT / folder).rglob("*"))]
    texts = [file.read_text(encoding="utf-8") for file in files if re.search(r"\.(py|ya?ml|html|json)$", file.name)]
    named = set(re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", "\n".join(texts)))
    assert named and [link for link in sorted(named) if not is_there(ROOT, link)] == []


def test_each_benchmark_that_the_docs_name_exists():
    named = set(re.findall(r"tests\.bench\.(\w+)", TEXT))
    assert named and named <= {file.stem for file in (ROOT / "tests" / "bench").glob("*.py")}
