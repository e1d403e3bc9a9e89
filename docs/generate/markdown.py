"""Turns descriptions, defaults and schemas into Markdown."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path

from sidecar.web.openapi import Document

Tables = dict[str, list[tuple[str, ...]]]
_BOUNDS = {
    "exclusiveMinimum": "over {:,}",
    "minimum": "at least {:,}",
    "exclusiveMaximum": "under {:,}",
    "maximum": "at most {:,}",
    "minItems": "at least {:,} item",
    "maxItems": "at most {:,} items",
}
_HUGE = 2**53  # such a limit only guards the store
_TYPES = {"string": "text", "integer": "whole number", "boolean": "true or false", "array": "list", "object": "table"}


def meaning_of(text: str | None, of: str) -> str:
    if not (text and text.strip()):
        raise ValueError(f"{of} has no description. Write one beside it in the code.")
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in text.strip().split("\n\n"))


def table(head: str, rows: Iterable[Sequence[str]]) -> str:
    """Columns that are empty in every row are left out."""
    lines = [head.split("|"), *([" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows)]
    used = [column for column in zip(*lines, strict=True) if any(column[1:])]
    columns = [(column[0], "---", *column[1:]) for column in used]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def table_once(head: str, rows: Iterable[tuple[str, ...]], name: str, earlier: Tables) -> Iterator[str]:
    """A long run of rows that an earlier table has is only named."""
    rows = list(rows)
    other = next((other for other, theirs in earlier.items() if len(set(theirs) & set(rows)) > 8), None)
    same = [row for row in rows if other and row in earlier[other]]
    earlier[name] = own = [row for row in rows if row not in same]
    yield table(head, own)
    if same:
        yield f"These work as for {other}: {', '.join(row[0] for row in same)}."


def codes(values: Iterable[object]) -> str:
    return ", ".join(f"`{value}`" for value in values)


def default_of(value: object) -> str:
    if value in (None, "", (), [], {}):
        return ""
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return f"`{value if isinstance(value, str | Path) else json.dumps(value)}`"


def takes_of(schema: Document, known: Document) -> str:
    """A JSON Schema in words, with its limits."""
    if "$ref" in schema:
        return takes_of(known[schema["$ref"].rpartition("/")[2]], known)
    if "anyOf" in schema:
        return " or ".join(filter(None, (takes_of(each, known) for each in schema["anyOf"])))
    if "enum" in schema or "const" in schema:
        return codes(filter(None, schema.get("enum", ())))
    kind: str = schema.get("type", "null")
    words = "path" if schema.get("format") == "path" else _TYPES.get(kind, kind).replace("null", "")
    inner = schema.get("items") or schema.get("additionalProperties")
    if isinstance(inner, dict) and inner.keys() & {"enum", "minimum"}:
        words += f" (each: {takes_of(inner, known)})"
    bounds = {key: int(at) if at == int(at) else at for key in _BOUNDS if (at := schema.get(key, _HUGE)) < _HUGE}
    if bounds.keys() == {"minimum", "maximum"}:
        return f"{words}, {bounds['minimum']:,} to {bounds['maximum']:,}"
    return ", ".join([words, *(_BOUNDS[key].format(at) for key, at in bounds.items())])


def wrapped(block: str) -> str:
    if block.startswith(("|", "```", "- ")):
        return block
    paragraphs = (" ".join(paragraph.split()) for paragraph in block.split("\n\n"))
    return "\n\n".join(textwrap.fill(one, 120, break_long_words=False, break_on_hyphens=False) for one in paragraphs)


def anchor(heading: str) -> str:
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def _items(lines: str) -> list[str]:
    return [" ".join(item.split()) for item in re.split(r"^- ", lines, flags=re.MULTILINE)[1:]]


def blocks(text: str, fields: Mapping[str, Sequence[str]] | None = None) -> Iterator[str]:
    """Markdown in which a table is written as a line `Head | Head`, with a list item `- cell | cell` for each row.

    The first table must describe exactly the `fields`, if any are given. Each has its names, the usual one first.
    """
    for block in re.findall(r"```.*?```|\S.*?(?=\n\n|\Z)", text, re.DOTALL):
        head, _, rest = block.partition("\n")
        if head.startswith("- "):
            yield "\n".join(f"- {item}" for item in _items(block))
        elif " | " in head and rest.startswith("- "):
            heads, *rows = ([cell.strip() for cell in line.split("|")] for line in (head, *_items(rest)))
            if fields:
                heads, rows, fields = [heads[0], "Other names", *heads[1:]], _with_other_names(rows, fields), None
            yield table("|".join(heads), rows)
        else:
            yield block


def _with_other_names(rows: list[list[str]], fields: Mapping[str, Sequence[str]]) -> list[list[str]]:
    named = [re.findall(r"`(\w+)`", row[0]) for row in rows]
    described = {name for names in named for name in names}
    if lacking := fields.keys() - described:
        raise ValueError(f"{min(lacking)} has no description. Add it to the table in its module's docstring.")
    if gone := described - fields.keys():
        raise ValueError(f"{min(gone)} is described, but the code has no such field.")
    others = (
        "; ".join(codes(fields[name][1:]) + f" (for `{name}`)" * (len(names) > 1) for name in names if fields[name][1:])
        for names in named
    )
    return [[row[0], other, *row[1:]] for row, other in zip(rows, others, strict=True)]


def from_docstring(module: str, fields: Mapping[str, Sequence[str]] | Iterable[str] = ()) -> Iterator[str]:
    """All of a module's docstring but its first paragraph, which is for maintainers."""
    text = (import_module(module).__doc__ or "").strip().partition("\n\n")[2]
    meaning_of(text, module)
    return blocks(text, fields if isinstance(fields, Mapping) else dict.fromkeys(fields, ()))
