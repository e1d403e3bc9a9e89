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
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write to this CSV file, and not to standard output.")
    ] = None,
    reviewer: Annotated[
        str | None,
        typer.Option(
            help="Hold the cases for this reviewer. Each name gets other cases. Leave it out for a sheet that "
            "several people share."
        ),
    ] = None,
    count: Annotated[int, typer.Option(help="Export at most this many cases, up to 1,000.")] = 50,
    service: Annotated[str | None, typer.Option(help="Take only the cases of this service.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if there is one.")] = False,
    url: Url = DEFAULT_URL,
    token: Token = None,
) -> None:
    """Write the next cases of the queue to a spreadsheet, and hold them for it.

    The sheet hides the checks' and the judge's findings.
    Exporting again gives the cases that are still without a label, and adds new ones up to --count.
    """
    from sidecar.cli.client import call

    if output is not None and output.is_file() and output.stat().st_size and not overwrite:
        raise UserError(f"{output} exists, and may hold labels. Choose another name, or pass --overwrite.")
    wanted = {"reviewer": reviewer, "count": count, "service": service}
    response = call(url, token, "POST", "/api/reviews/export", json=wanted)
    write_output(output, response.content)
    found = response.headers["X-Review-Cases"]
    advice = "Write good, bad or skip in the column verdict, and then run `sidecar reviews import FILE`."
    typer.echo("No case is waiting." if found == "0" else f"Cases exported: {found}. {advice}", err=True)


@reviews.command("import")
def import_file(
    file: Annotated[
        Path,
        typer.Argument(
            help="Read this sheet from `sidecar reviews export`, filled in and saved as CSV UTF-8. It may have "
            "5,000 rows."
        ),
    ],
    reviewer: Annotated[
        str | None,
        typer.Option(help="Give this reviewer to the rows that name none. Otherwise they get the name 'spreadsheet'."),
    ] = None,
    url: Url = DEFAULT_URL,
    token: Token = None,
) -> None:
    """Read the reviews from a spreadsheet.

    It takes all rows or none, and an error names the line. Importing again changes only the rows that were edited.
    """
    from sidecar.cli.client import call

    content, name = read_file(file)
    parameters = {"name": name, "reviewer": reviewer}
    done = call(url, token, "POST", "/api/reviews/import", params=parameters, content=content).json()
    typer.echo("{new} new, {changed} changed, {unchanged} unchanged, {blank} left blank.".format(**done))
    if done.get("masked"):
        typer.echo(f"Personal data or secrets were masked in {done['masked']:,} of the rows.")
    if done["ignored_columns"]:
        typer.echo(f"Columns not read: {', '.join(map(repr, done['ignored_columns']))}.")
