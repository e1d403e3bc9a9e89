"""A report for a terminal, a pull request or a CI server. In each, what users and models wrote stays text."""

import re
from collections.abc import Iterator
from itertools import groupby
from xml.etree import ElementTree

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sidecar.gate.report import Facts, Item, Report
from sidecar.model.text import one_line

_TERMINAL_ITEMS = 10
_MARKDOWN_ITEMS = 25
_ROWS = 50
_MARKDOWN_CHARS = 60_000  # GitHub takes 65,536 in a comment
_FACTS = 12
_STYLES = {"passed": "bold green", "failure": "bold red", "error": "bold yellow"}
_PLAIN = re.compile(r"[A-Za-z0-9 ,;'/+-]*|<?[\d ./+to-]*|[a-z]+(_[a-z]+)*")


def _sections(report: Report, most: int) -> Iterator[tuple[str, list[Item], str | None]]:
    for section, group in groupby((item for item in report.items if item.section), lambda item: item.section):
        items = list(group)
        more = f"And {len(items) - most:,} more. The file of --output or --junit has them all."
        yield f"{section} ({len(items):,})", items[:most], more if len(items) > most else None


def _inert(text: str) -> str:
    """CI runners take commands from their logs, such as ::error:: and ##[group]."""
    return re.sub(r"^(\s*:)(?=:)|(#)(?=#\w{0,9}\[)", r"\1\2 ", text)


def show(report: Report, console: Console) -> None:
    """The verdict comes last, where a log ends."""

    def say(text: str = "", style: str = "") -> None:
        console.print(Text(_inert(text), style), soft_wrap=True)

    for title, items, more in _sections(report, _TERMINAL_ITEMS):
        say(title, "bold")
        for item in items:
            say(f"  case {one_line(item.name)}", "cyan")
            for label, text in item.facts[:_FACTS]:
                say(f"    {label}: {one_line(text, 200)}")
        say(f"  {more}\n" if more else "")
    for header, rows in report.tables:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
        for at, title in enumerate(header):
            table.add_column(title, justify="right" if at else "left", overflow="fold")
        for row in rows[:_ROWS]:
            table.add_row(*(Text(_inert(one_line(cell))) for cell in row))
        if rows:
            console.print(table)
            say(f"And {len(rows) - _ROWS:,} more.\n" if len(rows) > _ROWS else "")
    for label, text in report.facts:
        say(f"{label}: {one_line(text)}", "dim")
    for note in report.notes:
        say(one_line(note), "yellow")
    say(f"{report.verdict.upper()}. {one_line(report.reason, 1000)}", _STYLES[report.result])


def _code(text: str) -> str:
    """Inside a code span there is no HTML, image, link or mention."""
    text = one_line(text)
    if "`" not in text:
        return f"`{text}`" if text else "(empty)"
    fence = "`" * (max(map(len, re.findall("`+", text))) + 1)
    return f"{fence} {text} {fence}"


def _cell(text: str) -> str:
    # Renderers differ on an escaped pipe after a backslash, so a look-alike takes its place.
    return text if _PLAIN.fullmatch(text) else _code(text.replace("|", "¦"))


def markdown(report: Report) -> str:
    reason = re.sub(r"[\\`*\[\]<>&@#|~!]", " ", one_line(report.reason, 1000))
    lines = [f"## {report.title}: {report.verdict}", "", reason, ""]
    for note in report.notes:
        lines += [f"> {note}", ""]
    for header, rows in report.tables:
        if rows:
            lines += [f"| {' | '.join(header)} |", f"| --- |{' ---: |' * (len(header) - 1)}"]
            lines += [f"| {' | '.join(map(_cell, row))} |" for row in rows[:_ROWS]]
            lines += ["", f"And {len(rows) - _ROWS:,} more.", ""] if len(rows) > _ROWS else [""]
    lines += [f"- {label}: {_code(text)}" for label, text in report.facts]
    room = _MARKDOWN_CHARS - len("\n".join(lines))
    for title, items, more in _sections(report, _MARKDOWN_ITEMS):
        lines += ["", f"### {title}", ""]
        for item in items:
            entry = [f"- {_code(item.name)}", *(f"  - {label}: {_code(text)}" for label, text in item.facts[:_FACTS])]
            if (room := room - len("\n".join(entry)) - 1) < 0:
                more = "The rest are in the JSON and JUnit reports."
                break
            lines += entry
        lines += ["", more] if more else []
    return "\n".join(lines) + "\n"


def junit(report: Report) -> bytes:
    """A test for each item, and one for the verdict, since a run can pass with some cases failed."""
    said: Facts = [(report.verdict, report.reason), *(("note", note) for note in report.notes)]
    items = [Item("verdict", report.result, None, said), *report.items]
    counts = {
        name: str(sum(item.result == result for item in items))
        for name, result in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped"))
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", counts, name=report.title, tests=str(len(items)))
    properties = ElementTree.SubElement(suite, "properties")
    for label, text in report.facts:
        ElementTree.SubElement(properties, "property", name=label, value=one_line(text))
    for item in items:
        test = ElementTree.SubElement(suite, "testcase", classname=report.title, name=one_line(item.name))
        details = "\n".join(f"{label}: {one_line(text, 2000)}" for label, text in item.facts)
        if item.result != "passed":
            message = ": ".join(filter(None, (item.section, one_line(item.facts[0][1]) if item.facts else None)))
            ElementTree.SubElement(test, item.result, message=message).text = details
        elif details:
            ElementTree.SubElement(test, "system-out").text = details
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"
