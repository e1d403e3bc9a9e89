"""`sidecar rubrics` and `sidecar monitoring`: the files that come with the sidecar, to read and to edit."""

from pathlib import Path
from typing import Annotated

import typer

from sidecar.cli.options import DEFAULT_URL, Config, Token, Url, settings_from
from sidecar.model.errors import UserError

app = typer.Typer()
rubrics = typer.Typer(help="See the judge's rubrics, and copy them to edit.", no_args_is_help=True)
app.add_typer(rubrics, name="rubrics")

_PACKAGE = Path(__file__).resolve().parents[1]
_PATTERNS = ("alerts/*.yml", "alerts/*.md", "grafana/dashboards/*.json", "grafana/provisioning/*/*.yml")


@rubrics.command("list")
def list_(config: Config = None) -> None:
    """Check the rubrics, and show which are in use and what each needs."""
    from sidecar.judge.rubrics import Standards

    standards = Standards(settings_from(config).judge)
    for name, rubric in standards.usual.known.items():
        needs = f"needs {', '.join(rubric.needs)}" if rubric.needs else ""
        print(f"{name:27} {'on' if name in standards.usual.rubrics else 'off':4} {needs}".rstrip())
    for override, standard in standards.overrides:
        target = {"service": override.service, "route": override.route, **override.slice}
        named = " and ".join(f"{name} {value}" for name, value in target.items() if value)
        print(f"For {named}: {', '.join(standard.rubrics)}")


@rubrics.command()
def copy(
    folder: Annotated[Path, typer.Argument(help="Write to this folder, which is made if it is missing.")],
    url: Url = DEFAULT_URL,
    token: Token = None,
) -> None:
    """Write the running sidecar's rubrics and examples to a folder.

    The rubrics of an override go into a subfolder.
    If no sidecar answers at the default address, it writes the built-in rubrics.
    Rubrics that are already in the folder are kept, and the examples are replaced.
    """
    from sidecar.cli.client import NoSidecarError, call
    from sidecar.config.judge import JudgeSettings
    from sidecar.judge.examples import FILE
    from sidecar.judge.rubrics import Standards, inner_path

    try:
        sent = call(url, token, "GET", "/api/judge/rubrics").json()
        files = {inner_path(Path(name)): text for name, text in sent.items()}
    except NoSidecarError:
        if url != DEFAULT_URL:
            raise
        print(f"No sidecar answers at {url}, so these are the built-in rubrics, with no examples.")
        files = Standards(JudgeSettings()).files
    examples = files.pop(FILE, None)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        kept = [name for name in files if (folder / name).exists()]
        differing = [n for n in kept if (folder / n).read_text("utf-8-sig", "replace") != files[n]]
        for name in files.keys() - kept:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(files[name], encoding="utf-8")
        if examples:
            (folder / FILE).write_text(examples, encoding="utf-8")
        elif examples is not None and (folder / FILE).exists():
            (folder / FILE).unlink()
            print(f"Removed {folder / FILE}, since the sidecar has no examples now.")
    except OSError as error:
        raise UserError(f"Cannot write to {folder}: {error.strerror}") from None
    print(f"Wrote {len(files) - len(kept)} rubrics to {folder}.")
    if kept:
        print(f"Files that were already there, and are not changed: {len(kept)}.")
    if differing:
        print(f"These files differ from the originals, so they give another judge version: {', '.join(differing)}.")
    if examples:
        count = examples.count("\n")
        print(f"Wrote {count} example{'s' * (count > 1)} to {folder / FILE}, which holds your users' masked text.")
    print(f"Set judge.rubrics_dir to {folder.resolve()} to use them.")
    for inner in sorted({Path(name).parent for name in files} - {Path()}):
        print(f"The rubrics of an override are in {folder / inner}. Set its rubrics_dir to that folder.")


def _shipped() -> dict[Path, bytes]:
    """A wheel holds the files inside the package. An editable install has them beside it, in the clone."""
    root = _PACKAGE / "monitoring" if (_PACKAGE / "monitoring").is_dir() else _PACKAGE.parent
    return {file.relative_to(root): file.read_bytes() for pattern in _PATTERNS for file in sorted(root.glob(pattern))}


@app.command()
def monitoring(
    folder: Annotated[Path, typer.Argument(help="Write the files to this folder.")] = Path("monitoring"),
    force: Annotated[bool, typer.Option("--force", help="Replace files that differ, such as edited ones.")] = False,
) -> None:
    """Write the Prometheus rules, the Alertmanager example, the runbook and the Grafana dashboards to a folder.

    If a file there differs from the shipped one, nothing is written, so your edits are safe.
    """
    files = {folder / name: content for name, content in _shipped().items()}
    try:
        differing = [str(path) for path, content in files.items() if path.exists() and path.read_bytes() != content]
        if differing and not force:
            raise UserError(
                f"Nothing was written, because these files differ from this release's: {', '.join(differing)}. "
                "Name another folder, or replace them with --force."
            )
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            print(path)
    except OSError as error:
        raise UserError(f"Cannot write {error.filename or folder}: {error.strerror}.") from None
    print(
        f"\nIn prometheus.yml, scrape the sidecar and list {folder / 'alerts/rules.yml'} under rule_files."
        f"\nIn Grafana, import the files in {folder / 'grafana/dashboards'}."
    )
