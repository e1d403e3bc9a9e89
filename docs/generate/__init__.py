"""Writes docs/reference.md from the code: `make reference`. Anything that has no description stops it."""

import re
from pathlib import Path

from docs.generate import commands, evaluation, formats, limits, monitoring, routes, settings
from docs.generate.markdown import anchor, wrapped

PAGE = Path(__file__).parents[1] / "reference.md"

_PARTS = (
    *(settings.settings, commands.commands, formats.traces, evaluation.checks, evaluation.judge, formats.files),
    *(formats.gate, formats.pages, monitoring.metrics, monitoring.alerts, limits.storage, routes.routes),
)
_OPENING = """# Reference

Use this page to look things up. [The guide](guide/README.md) shows how to do each task, and defines the
[terms](guide/README.md#terms).

This page is generated. To change it, edit the description in the code and run `make reference`."""


def _contents(body: str) -> str:
    lines = []
    for part in re.split(r"^## ", body, flags=re.MULTILINE)[1:]:
        title = part.partition("\n")[0]
        within = re.findall(r"^### (?!sidecar )(.*)", part, re.MULTILINE)  # the commands have a table of their own
        links = " · ".join(f"[{heading.removeprefix('Routes: ')}](#{anchor(heading)})" for heading in within)
        lines.append(f"- **[{title}](#{anchor(title)})**{': ' * bool(links)}{links}")
    return "\n".join(lines)


def page() -> str:
    body = "\n\n".join(wrapped(block) for part in _PARTS for block in part() if block)
    return f"{wrapped(_OPENING)}\n\n{_contents(body)}\n\n{body}\n"
