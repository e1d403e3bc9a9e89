"""`sidecar golden`."""

from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

import typer

from sidecar.cli.files import read_file, write_output
from sidecar.cli.options import DEFAULT_URL, Token, Url

app = typer.Typer()
golden = typer.Typer(help="Export, import and count the golden set.", no_args_is_help=True)
app.add_typer(golden, name="golden")

Service = Annotated[str | None, typer.Option(help="Take only the cases of this service.")]
Reviewer = Annotated[str | None, typer.Option(help="Record this name in the history of the cases.")]


@golden.command()
def export(
    format: Annotated[
        str | None,
        typer.Option(
            "--format",
            "-f",
            help="Write jsonl, csv, deepeval, ragas, promptfoo or openai-evals. The default is jsonl, or csv "
            "if the file ends in .csv.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write to this file, and not to standard output.")
    ] = None,
    service: Service = None,
    category: Annotated[str | None, typer.Option(help="Take only the cases of this category.")] = None,
    label: Annotated[
        Literal["good", "bad", "none"] | None, typer.Option(help="Take only the cases with this label.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            help="Take only the cases added from this day or time on, such as 2026-03-01. It is in UTC unless "
            "it has an offset."
        ),
    ] = None,
    until: Annotated[
        str | None, typer.Option(help="Take only the cases added up to this time, or up to the end of this day.")
    ] = None,
    unreviewed: Annotated[
        bool,
        typer.Option(
            "--unreviewed",
            help="Add the flagged cases that wait for review. They have no label and no expected answer.",
        ),
    ] = False,
    retired: Annotated[bool, typer.Option("--retired", help="Add retired cases, as for a backup.")] = False,
    url: Url = DEFAULT_URL,
    token: Token = None,
) -> None:
    """Write the golden set, in order of id."""
    from sidecar.cli.client import call

    parameters = {
        "format": format or ("csv" if output and output.suffix.lower() == ".csv" else "jsonl"),
        "service": service,
        "category": category,
        "label": label,
        "since": since,
        "until": until,
        "unreviewed": "also" if unreviewed else None,
        "retired": "also" if retired else None,
    }
    response = call(url, token, "GET", "/api/golden", params=parameters)
    headers = response.headers
    write_output(output, response.content)
    said = f"Cases exported: {headers.get('X-Golden-Cases')}. Version: {headers.get('X-Golden-Version')}."
    if left_out := headers.get("X-Golden-Left-Out"):
        said += f" Left out: {left_out}."
    typer.echo(said, err=True)


@golden.command("import")
def import_file(
    file: Annotated[
        Path,
        typer.Argument(
            help="Read this JSONL, JSON, CSV or TSV file, plain or as .gz. It may have 100,000 rows and 256 MiB."
        ),
    ],
    service: Annotated[
        str | None,
        typer.Option(help="Give this service to new cases that name none. Otherwise their service is named 'default'."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Let a row change the question of the case that has its id.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be added and changed.")] = False,
    reviewer: Reviewer = None,
    url: Url = DEFAULT_URL,
    token: Token = None,
) -> None:
    """Add cases and labels from a file, and update the cases that have the same id.

    It takes all of the file or none of it, and an error names the line. Text is masked before it is stored.
    """
    from sidecar.cli.client import call

    content, name = read_file(file)
    parameters = {"name": name, "service": service, "overwrite": overwrite, "preview": dry_run, "reviewer": reviewer}
    done = call(url, token, "POST", "/api/golden/import", params=parameters, content=content, timeout=600).json()
    typer.echo("{added} added, {updated} updated, {unchanged} unchanged. Version: {version}.".format(**done))
    if done["changed_fields"]:
        typer.echo(f"Fields changed: {', '.join(f'{name} {count}' for name, count in done['changed_fields'].items())}.")
    if dry_run:
        for change in done["changes"]:
            by = f", from {change['who']!r}" if change["who"] else ""
            typer.echo("  {case_id}: {field}: {old!r:.80}{by} -> {new!r:.80}".format(by=by, **change))
        typer.echo("This was a dry run. Nothing was imported.")
    elif done["batch"]:
        typer.echo(f"To undo this: sidecar golden undo {done['batch']}")
    if done["unreviewed"]:
        typer.echo(f"Left out, as still unreviewed: {done['unreviewed']}. Give them a label or a reference answer.")
    if done["unlabelled"]:
        typer.echo(
            f"Answers with no label, which are not used as expected answers: {done['unlabelled']}. "
            "If they are the right answers, add a column label with the value good, and import again."
        )
    for note in done["notes"]:
        typer.echo(note)
    if done["ignored_columns"]:
        typer.echo(f"Columns not read: {', '.join(map(repr, done['ignored_columns']))}.")


@golden.command()
def undo(
    batch: Annotated[str, typer.Argument(help="This is the id that the import printed.")],
    reviewer: Reviewer = None,
    url: Url = DEFAULT_URL,
    token: Token = None,
) -> None:
    """Take back an import or a bulk change. What people have changed since then stays."""
    from sidecar.cli.client import call

    path = f"/api/golden/batches/{quote(batch)}/undo"
    done = call(url, token, "POST", path, params={"reviewer": reviewer}, timeout=600).json()
    typer.echo("{removed} removed, {restored} restored, {kept} kept because they were changed since.".format(**done))


@golden.command()
def stats(
    service: Service = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    url: Url = DEFAULT_URL,
    token: Token = None,
) -> None:
    """Count the golden cases by kind, and say what the set lacks."""
    from sidecar.cli.client import call

    response = call(url, token, "GET", "/api/golden/stats", params={"service": service})
    if as_json:
        typer.echo(response.text)
        return
    found = response.json()
    typer.echo("Golden set {version}: {cases} cases, and {retired} retired".format(**found))
    if found["cases"]:
        typer.echo(f"\n{'Difficulty':<14}{'Cases':>7}{'Share':>7}{'Advised':>9}")
        for difficulty, advised in found["advised_shares"].items():
            cases = found["difficulties"][difficulty]
            typer.echo(f"{difficulty:<14}{cases:>7}{cases / found['cases']:>7.0%}{advised:>9.0%}")
        typer.echo()
        for part in ("labels", "categories", "services", "sources"):
            counts = [f"{name if name.isprintable() else repr(name)} {cases}" for name, cases in found[part].items()]
            more = f", and {len(counts) - 10} more" if len(counts) > 10 else ""
            typer.echo(f"{part.capitalize():<14}{', '.join(counts[:10])}{more}")
    typer.echo()
    for line in found["advice"] or ["The set meets the usual advice."]:
        typer.echo(line)
