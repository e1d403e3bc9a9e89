"""What commands print into a pipe or a log."""

import os
import subprocess
from importlib.metadata import version

import pytest

from sidecar.cli import options
from tests.support.server import SIDECAR, environment


@pytest.mark.parametrize("arguments", [["check", "log.csv"], ["check", "log.csv", "--json"], ["rubrics", "list"]])
def test_a_reader_that_leaves_early_changes_no_exit_code(arguments, tmp_path):
    (tmp_path / "log.csv").write_text("input,output\nHi,Hello.\n")
    reader, writer = os.pipe()
    os.close(reader)
    ran = subprocess.run([SIDECAR, *arguments], stdout=writer, stderr=subprocess.PIPE, cwd=tmp_path, env=environment())
    os.close(writer)
    assert (ran.returncode, ran.stderr) == (0, b"")


def test_a_log_gets_progress_lines_only_in_a_long_run(capsys, monkeypatch):
    with options.progress_bar("Replaying") as show:
        show(0, 40)
        monkeypatch.setattr(options, "_LOG_SECONDS", -1)
        show(20, 40)
    assert capsys.readouterr().err == "Replaying: 20 of 40\n"


def test_checking_stops_when_nobody_reads_on(tmp_path):
    (tmp_path / "log.jsonl").write_text('{"output": "Hello."}\n' * 5000 + "a broken line, which would exit with 2\n")
    command = f"set -o pipefail; {SIDECAR} check log.jsonl --json | head -1"
    assert subprocess.run(["bash", "-c", command], capture_output=True, cwd=tmp_path, env=environment()).returncode == 0


def test_the_version_needs_no_command():
    ran = subprocess.run([SIDECAR, "--version"], capture_output=True, text=True, env=environment())
    assert (ran.returncode, ran.stdout) == (0, version("llm-quality-sidecar") + "\n")
