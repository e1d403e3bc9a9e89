"""Whatever users can name is in the docs, and the docs' links lead somewhere."""

import re
from pathlib import Path

import pytest
import typer
from pydantic import BaseModel

from sidecar.checks.checker import BUILT_IN
from sidecar.cli.main import app
from sidecar.config import Settings
from sidecar.model.losses import LOSSES
from sidecar.model.metrics import METRICS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "alerts" / "runbook.md"]
TEXT = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)


def settings(model, prefix=""):
    for name, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from settings(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name


def commands(group, prefix="sidecar"):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}"


def test_every_setting_is_documented():
    assert [name for name in settings(Settings) if f"`{name}" not in TEXT] == []


def test_every_setting_that_the_docs_or_the_status_name_exists():
    known = set(settings(Settings))
    sections = "|".join({name.split(".")[0] for name in known if "." in name})
    fixes = " ".join(fix for _, reasons in LOSSES.values() for fix in reasons.values())
    named = re.findall(rf"`((?:{sections})\.[a-z_]+)`", TEXT) + re.findall(rf" ((?:{sections})\.[a-z_]+)", fixes)
    known.add("server.address")  # a span attribute
    assert {name for name in named if not name.endswith((".py", ".md", ".toml", ".jsonl"))} - known == set()


def test_every_command_and_check_is_documented():
    assert [name for name in commands(typer.main.get_command(app)) if name not in TEXT] == []
    assert [name for name in BUILT_IN if f"`{name}`" not in TEXT] == []


def test_every_metric_is_documented():
    page = (ROOT / "docs" / "metrics.md").read_text(encoding="utf-8")
    names = {re.sub(r"_(lower|upper)$|(?<=latency)_.*", "", name) for name in METRICS}
    assert [name for name in names if f"`{name}" not in page] == []


def test_every_loss_has_a_fix_in_words():
    for name, (_, fixes) in LOSSES.items():
        assert set(METRICS[name].known) <= set(fixes), name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], anchor
