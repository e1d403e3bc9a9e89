"""`sidecar compare`."""

import sys
import time
from typing import TYPE_CHECKING, Annotated

import typer

from sidecar.cli.options import DEFAULT_URL, Token, Url, pairs
from sidecar.model.errors import UserError
from sidecar.model.filters import COMPARISON

if TYPE_CHECKING:
    from sidecar.model.slices import LiveComparison

app = typer.Typer()

_EXIT_CODES = {"better": 0, "same": 0, "worse": 1, "undecided": 3}
_POLL_SECONDS = 10


@app.command()
def compare(
    a: Annotated[str, typer.Argument(help=COMPARISON["a"])],
    b: Annotated[str, typer.Argument(help=COMPARISON["b"])],
    by: Annotated[str, typer.Option(help=COMPARISON["by"])],
    service: Annotated[str | None, typer.Option(help=COMPARISON["service"])] = None,
    since: Annotated[str | None, typer.Option("--from", help=COMPARISON["from"])] = None,
    until: Annotated[str | None, typer.Option("--to", help=COMPARISON["to"])] = None,
    slices: Annotated[
        list[str] | None, typer.Option("--slice", help=f"{COMPARISON['slice.NAME']} Write NAME=VALUE. Repeatable.")
    ] = None,
    min_change: Annotated[float, typer.Option(help=COMPARISON["min_change"])] = 0.2,
    together: Annotated[bool, typer.Option("--together/--whole-periods", help=COMPARISON["together"])] = True,
    wait: Annotated[
        bool,
        typer.Option(
            "--wait",
            help="Look again, at least every 10 seconds, until there is a result. It waits through a restart "
            "of the sidecar.",
        ),
    ] = False,
    timeout: Annotated[float, typer.Option(min=0, help="With --wait, give up after this many seconds.")] = 3600,
    as_json: Annotated[bool, typer.Option("--json", help="Print the API's reply.")] = False,
    url: Url = DEFAULT_URL,
    token: Token = None,
) -> None:
    """Say whether B is better or worse than A in live traffic, such as two prompt versions.

    Exit code 0: B is better or the same.
    Exit code 1: B is worse in at least one figure.
    Exit code 3: there is too little traffic to decide so far.
    """
    import msgspec

    from sidecar.cli.client import call
    from sidecar.model.slices import LiveComparison

    query = {"service": service, "by": by, "a": a, "b": b, "from": since, "to": until}
    query |= {"min_change": str(min_change), "together": str(int(together))}
    query |= {f"slice.{n}": v for n, v in pairs("--slice", slices, "=", "NAME=VALUE, such as route=/chat").items()}

    def look() -> tuple[str, LiveComparison]:
        text = call(url, token, "GET", "/api/compare", params=query).text
        try:
            return text, msgspec.json.decode(text, type=LiveComparison)
        except msgspec.DecodeError:
            raise UserError(f"{url} did not answer with a comparison. Is that a sidecar?") from None

    deadline = time.monotonic() + timeout
    text, found = look()
    pause, said = 0.5, ""
    while wait and found.verdict == "undecided" and (left := deadline - time.monotonic()) > 0:
        if found.summary != said:
            print(f"Waiting. {(said := found.summary)}", file=sys.stderr)
        time.sleep(min(pause := min(2 * pause, _POLL_SECONDS), left))
        try:
            text, found = look()
        except UserError as error:  # the question was good, so the sidecar is restarting or its store is away
            print(f"Trying again. {error}", file=sys.stderr)
    if as_json:
        sys.stdout.buffer.write(f"{text}\n".encode())
    else:
        _show(found)
    raise typer.Exit(_EXIT_CODES[found.verdict])


def _show(found: "LiveComparison") -> None:
    import io

    from rich.console import Console
    from rich.table import Column, Table

    from sidecar.model.text import one_line
    from sidecar.model.times import utc

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a crash would exit with the code of `worse`
    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 120)
    console.print(f"{found.verdict.upper()}. {found.summary}\n", soft_wrap=True)
    for letter, side in (("A", found.a), ("B", found.b)):
        value = one_line(side.value) or "(none)"
        console.print(f"{letter}: {found.by} {value}, {side.answers:,} answers, {side.verdicts:,} verdicts")
    console.print(f"From {utc(found.since)} to {utc(found.until)}{', while both ran' * found.together}.")
    numbers = (Column(name, justify="right") for name in ("A", "B", "B - A", "Interval"))
    table = Table("", *numbers, "", box=None, pad_edge=False)
    for one in filter(lambda one: one.is_of_interest, found.figures):
        interval = "" if one.lower is None else f"{one.written(one.lower, '+')} to {one.written(one.upper, '+')}"
        table.add_row(
            one.name, one.written(one.a), one.written(one.b), one.written(one.difference, "+"), interval, one.verdict
        )
    if table.rows:
        console.print("", table)
    for note in (*(warning.text for warning in found.mix), *found.notes):
        console.print(f"\n{note}", style="yellow", soft_wrap=True)
