"""The guide is true: its commands run in order, and print what it shows."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.examples.pages import EXAMPLE, missing_lines, output_of, run_pages

ROOT = EXAMPLE.parents[1]
GUIDE = ROOT / "docs" / "guide"
TASKS = re.findall(r"^\| \d\. \[.*?\]\((\w+\.md)\)", (GUIDE / "README.md").read_text(encoding="utf-8"), re.MULTILINE)
# What the text around a command says about its numbers.
KEY_LINES = {
    "python traffic.py 300": "checked 300 answers, and judged 300",
    "sidecar check old-log.csv --map output=bot_reply\n": "Checked 4, flagged 2",
    "my-check.toml": "Checked 4, flagged 3",
    "sidecar golden import": "Miss rate           62.5% (10 of 16;",
    "my-candidate.toml": "misses                             15        0         15",
    "PROMPT_VERSIONS=v1 sidecar gate run": "PASS. 40 of 40",
    "PROMPT_VERSIONS=v2": "PASS. 37 of 40",
    "PROMPT_VERSIONS=v3": "FAIL. 11 of 40",
    "sidecar gate compare": "needs 170 cases",
    "sidecar erase": "Erased 1 trace.",
    "--until recovery": "The figures are back at their baselines. During the incident, ",
}


def test_the_commands_print_what_the_guide_shows(tmp_path):
    assert len(TASKS) == 9
    ci_job = tmp_path / "ci.md"  # the example's workflow runs this script
    ci_job.write_text("```sh\n./gate.sh v1\n```\n")
    *tasks, last = (GUIDE / name for name in TASKS)
    ran = run_pages([GUIDE / "README.md", *tasks, ci_job, last], tmp_path / "support-bot")

    assert {block.commands: lines for block, printed in ran if (lines := missing_lines(block.shown, printed))} == {}
    for command, line in KEY_LINES.items():
        assert line in output_of(ran, command)
    comparison = output_of(ran, "sidecar compare")
    for figure in ("complaints", "check.order_looked_up", "tone"):
        assert re.search(rf"^{figure} +[1-9]", comparison, re.MULTILINE)


def add_to_the_source(section, folder):
    """Saves the section's module in a copy of the packages, and applies its diff."""
    for package in ("sidecar", "exporters"):
        shutil.copytree(ROOT / package, folder / package)
    text = (GUIDE / "extend.md").read_text(encoding="utf-8").partition(f"## {section}\n")[2].partition("\n## ")[0]
    module, registry = re.findall(r"`((?:sidecar|exporters)/\S+\.py)`", text)
    blocks = dict(re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text))
    (folder / module).write_text(blocks["python"])
    source = (folder / registry).read_text()
    for hunk in blocks["diff"].split("...\n"):
        old, new = ("".join(line[1:] for line in hunk.splitlines(True) if line[0] != gone) for gone in "+-")
        assert source.count(old) == 1
        source = source.replace(old, new)
    (folder / registry).write_text(source)


def python(folder, code, *arguments):
    """It imports the packages from `folder`."""
    ran = subprocess.run([sys.executable, "-c", code, *arguments], cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def test_the_dialect_reads_its_trace(tmp_path):
    add_to_the_source("Write a dialect", tmp_path)
    command = "from sidecar.cli.main import main; main()"
    read = json.loads(python(tmp_path, command, "check", EXAMPLE / "parrot-trace.json", "--json"))
    assert (read["input"], read["output"]) == ("Can I return the tent?", "Yes, within 30 days.")
    assert read["model"] == "small-model"


def test_the_export_format_writes_no_bad_answer(tmp_path):
    add_to_the_source("Write an export format", tmp_path)
    export = """
import sys
from exporters.golden import FORMATS
from sidecar.golden.files import read_cases
pairs, cases = FORMATS["pairs"], read_cases(open(sys.argv[1], "rb"), "golden.jsonl", ())
print(pairs.write(list(filter(pairs.fits, cases))).decode(), end="")
"""
    rows = [json.loads(line) for line in python(tmp_path, export, EXAMPLE / "golden.jsonl").splitlines()]
    assert len(rows) == 40
    assert all(row["q"] and row["a"] and "call you back" not in row["a"] for row in rows)


@pytest.mark.parametrize("before", ["", "trace.set_tracer_provider(TracerProvider())"])
def test_a_copy_of_the_tracing_file_connects_another_app(before, serve, tmp_path, monkeypatch):
    server = serve()
    monkeypatch.setenv("SIDECAR_URL", server.url)
    shutil.copy(EXAMPLE / "tracing.py", tmp_path)
    section = (GUIDE / "connect.md").read_text(encoding="utf-8").partition("### Set up tracing in code")[2]
    app = re.search(r"(?s)```python\n(.*?)```", section)[1]
    imports = "from opentelemetry import trace\nfrom opentelemetry.sdk.trace import TracerProvider"
    python(tmp_path, f"{imports}\n{before}\n{app}")
    server.wait_for("responses_total", 1)
    [answer] = server.http.get("/api/answers").json()["answers"]
    assert (answer["input"], answer["output"]) == ("When is check-in?", "From 3 pm.")
    assert (answer["service"] == "my-app") == (not before)


def run_text(text, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(text, encoding="utf-8")
    return run_pages([page], tmp_path / "copy")


def test_a_pages_blocks_share_one_shell_and_never_use_the_default_ports(tmp_path):
    blocks = ["sh\nurl=http://127.0.0.1:4318", "sh not-run\nexit 9", 'sh\ntest $url = "$SIDECAR_URL"\necho $url']
    ran = run_text("".join(f"```{block}\n```\n" for block in [*blocks, "sh\necho ${url##*:}"]), tmp_path)
    first, second, port = (output.strip() for _, output in ran)
    assert (first, second) == ("", "http://127.0.0.1:4318")
    assert port != "4318"


@pytest.mark.parametrize("block", ["sh\nfalse", "sh\nfalse | cat", "sh exits-1\ntrue", "sh exits-1\n(exit 2)"])
def test_a_page_fails_on_an_exit_code_that_it_does_not_expect(block, tmp_path):
    with pytest.raises(AssertionError, match="This failed"):
        run_text(f"```{block}\n```\n```sh\necho later\n```\n", tmp_path)


def test_shown_output_may_differ_only_in_numbers_and_where_it_is_cut():
    shown = "PASS.  3 of 40.\n...\nIt is ... today\nFAIL. 3 of 40.\nIt is"
    assert missing_lines(shown, "It is wet today\nPASS. 1,200 of 1,300.") == ["FAIL. 3 of 40.", "It is"]
