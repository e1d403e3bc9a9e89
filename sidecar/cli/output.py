"""Standard output, whose reader may leave early, as `head` does.

That must not change a command's exit code, since scripts promote or block a release on it.
"""

import io
import sys
from typing import Any


class Output(io.FileIO):
    has_no_reader = False  # a command that only prints may then stop

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            Output.has_no_reader = True
            return len(data)


def survive_a_closed_pipe() -> None:
    if isinstance(old := sys.stdout, io.TextIOWrapper) and not old.isatty():
        raw = io.BufferedWriter(Output(old.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(raw, old.encoding, old.errors, line_buffering=old.write_through)
