"""Runs the `sh` blocks of Markdown pages as a reader would: in order, in one shell, in a copy of the example.

- Every command must succeed. If the fence says `sh exits-1`, the block's last command must exit with 1.
  That is not written as a comment, because zsh passes a pasted comment on to the command.
- A `text` block straight after an `sh` block shows its output. See `missing_lines`.
- A block is left out if its fence says `sh not-run`, as for one that installs packages or needs a key.
- The example's ports become free ones, in its files and in the commands, and change back in the output.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.support.programs import free_port

EXAMPLE = Path(__file__).parents[2] / "examples" / "support-bot"
SIDECAR_PORT = "4318"
PORTS = (SIDECAR_PORT, "8000", "8001")
NEXT_BLOCK = "--- the next block ---"
LEFTOVERS = shutil.ignore_patterns(
    ".venv", "__pycache__", ".*_cache", *(EXAMPLE / ".gitignore").read_text().split("\n")
)


class Block(NamedTuple):
    commands: str
    exit_code: str
    shown: str  # the output, as the page shows it


def blocks_of(page):
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    return [
        Block(token.content, run[1] or "0", after.content if after and after.info == "text" else "")
        for token, after in zip(tokens, [*tokens[1:], None], strict=True)
        if (run := re.fullmatch(r"sh(?: exits-(\d))?", token.info))
    ]


def missing_lines(shown, printed):
    """The lines shown that were not printed. Numbers, ids, spacing and order may differ, and `...` is any text."""

    def plain(text):
        return " ".join(re.sub(r"\b[0-9a-f]{12,}\b|[-+]?\d[\d,.]*(?<![,.])|─+", "#", text).split())

    lines = [plain(line) for line in printed.splitlines()]
    patterns = {line: ".*".join(map(re.escape, plain(line).split("..."))) for line in shown.splitlines() if line}
    return [line for line, pattern in patterns.items() if not any(re.fullmatch(pattern, one) for one in lines)]


def with_ports(text, ports):
    return re.sub(r"(?:(?<=127\.0\.0\.1:)|(?<=localhost:)|(?<=--port ))\d+", lambda m: ports.get(m[0], m[0]), text)


def script_of(blocks):
    checked = "{} && code=0 || code=$?; test $code = {}\n"
    steps = [commands if code == "0" else checked.format(commands.rstrip(), code) for commands, code, _ in blocks]
    header = "set -e -o pipefail\ntrap 'echo \"This failed: $BASH_COMMAND\"' ERR\n"
    return header + "".join(f"echo '{NEXT_BLOCK}'\n{step}" for step in steps)


def run_pages(pages, folder, programs=Path(sys.executable).parent):
    """Gives each block with what it printed. `folder` must not exist yet."""
    blocks = [block for page in pages for block in blocks_of(page)]
    ports = {port: str(free_port()) for port in PORTS}
    shutil.copytree(EXAMPLE, folder, ignore=LEFTOVERS)
    for path in filter(Path.is_file, folder.rglob("*")):
        path.write_text(with_ports(path.read_text(encoding="utf-8"), ports), encoding="utf-8")

    # Nothing else is inherited, so that a developer's own key, model or collector is never used.
    environment = {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(folder),
        "PYTHONUTF8": "1",
        "COLUMNS": "120",
        "SIDECAR_URL": f"http://127.0.0.1:{ports[SIDECAR_PORT]}",
        "SIDECAR_SERVER__PORT": ports[SIDECAR_PORT],
        "SIDECAR_SERVER__GRPC_PORT": "0",
    }
    log = folder.with_suffix(".log")
    with log.open("a") as output:
        shell = subprocess.Popen(
            ["bash", "-c", with_ports(script_of(blocks), ports)],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        with suppress(subprocess.TimeoutExpired):
            shell.wait(600)
    finally:
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second if only zombies are left
            os.killpg(shell.pid, signal.SIGKILL)  # with the servers that the page left running
        shell.wait()

    printed = with_ports(log.read_text(encoding="utf-8"), {free: port for port, free in ports.items()})
    ran = list(zip(blocks, printed.split(f"{NEXT_BLOCK}\n")[1:], strict=False))
    assert shell.returncode == 0 and len(ran) == len(blocks), f"{ran[-1][0].commands}\n{ran[-1][1]}" if ran else printed
    return ran


def output_of(ran, command):
    """What the one block that holds this command printed."""
    [output] = [output for block, output in ran if command in block.commands]
    return output


if __name__ == "__main__":  # python -m tests.examples.pages PAGE...: shows the real output, to paste into a page
    import tempfile

    with tempfile.TemporaryDirectory() as temporary:
        for block, output in run_pages(map(Path, sys.argv[1:]), Path(temporary) / "support-bot"):
            print(re.sub(r"(?m)^(?=\S)", "$ ", block.commands) + output)
