"""How a long command shows its progress."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout

_LOG_SECONDS = 10


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """On standard error, with whatever an app under test prints. A log gets a line now and then, and no bar."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task(title, total=None)
    said_at = float("-inf")

    def update(done: int, total: int) -> None:
        nonlocal said_at
        bar.update(task, completed=done, total=total)
        if bar.disable and time.monotonic() - said_at > _LOG_SECONDS:
            said_at = time.monotonic()
            print(f"{title}: {done:,} of {total:,}", file=sys.stderr)

    with redirect_stdout(sys.stderr), bar:
        yield update
