"""Rules of the layout that import-linter cannot see."""

import ast
import re
from collections import defaultdict
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "sidecar"
VENDORS = re.compile(
    r"langfuse|langsmith|langchain|llama|openinference|traceloop|logfire|litellm|mlflow|pydantic|^ai\.|gcp\.", re.I
)


def types_in(path):
    for node in ast.parse(path.read_text(encoding="utf-8")).body:
        if isinstance(node, ast.ClassDef):
            yield node.name.lstrip("_")
        elif isinstance(node, ast.Assign) and re.fullmatch(r"[A-Z][a-z]\w+", getattr(node.targets[0], "id", "")):
            yield node.targets[0].id


def test_no_two_types_share_a_name():
    places = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for name in types_in(path):
            places[name].append(path.name)
    assert {name: files for name, files in places.items() if len(files) > 1} == {}


def test_only_the_dialects_name_a_vendors_attributes():
    found = [
        (path.name, node.value)
        for path in (PACKAGE / "read").glob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and " " not in str(node.value) and VENDORS.search(str(node.value))
    ]
    assert found == []
