"""`sidecar reviews`."""

from pathlib import Path
from typing import Annotated

import typer

from sidecar.cli.files import read_file, write_output
from sidecar.cli.options import DEFAULT_URL, Token, Url
from sidecar.model.errors import UserError

app = typer.Typer()
reviews = typer.Typer(help="Review cases in a spreadsheet.", no_args_is_help=True)
app.add_typer(reviews, name="reviews")


@reviews.command()
def export(
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A CSV file. Default: standard output.")] = None,
    reviewer: Annotated[str | None, typer.Option(help="Who will fill it in. Each name gets other cases.")] = None,
    count: Annotated[int, typer.Option(help="How many cases, at most.")] = 50,
    service: Annotated[str | None, typer.Option(help="Only this service.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if there is one.")] = False,
    url: Url = DEFAULT_URL,
    token: Token = None,
) -> None:
    """Write the next cases of the queue as a blind sheet, and hold them for it."""
    from sidecar.cli.client import call

    if output is not None and output.is_file() and output.stat().st_size and not overwrite:
        raise UserError(f"{output} exists, and may hold answers. Choose another name, or pass --overwrite.")
    wanted = {"reviewer": reviewer, "count": count, "service": service}
    response = call(url, token, "POST", "/api/reviews/export", json=wanted)
    write_output(output, response.content)
    found = response.headers["X-Review-Cases"]
    advice = "Write good, bad or skip in the column verdict, and then run `sidecar reviews import FILE`."
    typer.echo("No case is waiting." if found == "0" else f"Cases exported: {found}. {advice}", err=True)


@reviews.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(help="A sheet from `sidecar reviews export`, filled in and saved as CSV.")],
    reviewer: Annotated[str | None, typer.Option(help="The reviewer of the rows that name none.")] = None,
    url: Url = DEFAULT_URL,
    token: Token = None,
) -> None:
    """Take the answers from a sheet: all of them or none. Importing it again changes only what was edited."""
    from sidecar.cli.client import call

    content, name = read_file(file)
    parameters = {"name": name, "reviewer": reviewer}
    done = call(url, token, "POST", "/api/reviews/import", params=parameters, content=content).json()
    typer.echo("{new} new, {changed} changed, {unchanged} unchanged, {blank} left blank.".format(**done))
    if done.get("masked"):
        typer.echo(f"Personal data or secrets were masked in {done['masked']:,} of the rows.")
    if done["ignored_columns"]:
        typer.echo(f"Columns not read: {', '.join(map(repr, done['ignored_columns']))}.")
