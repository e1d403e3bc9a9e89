"""`sidecar gate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from sidecar.cli.gate_options import (
    APP,
    REPORTS,
    SCORING,
    AsJson,
    Junit,
    Markdown,
    Repeats,
    RunFlags,
    option,
    with_run_flags,
)
from sidecar.cli.options import Config, settings_from

app = typer.Typer()
gate = typer.Typer(help="Test a release against the golden set.", no_args_is_help=True)
app.add_typer(gate, name="gate")


@gate.command()
@with_run_flags
def run(
    flags: RunFlags,
    golden: Annotated[Path, typer.Argument(help="From `sidecar golden export`: JSONL, JSON or CSV.")],
    recorded_prompt: Annotated[
        bool, option(APP, "--recorded-prompt", help="With --app-model: send each case's recorded prompts and contexts.")
    ] = False,
    repeats: Repeats = 1,
    tools: Annotated[
        Literal["exact", "in-order", "any-order", "ignore"],
        option(SCORING, help="How tool calls must match. in-order allows extra ones."),
    ] = "exact",
    names_only: Annotated[bool, option(SCORING, "--tool-names-only", help="Do not compare arguments.")] = False,
    no_judge: Annotated[bool, option(SCORING, "--no-judge", help="Checks and tools only: no references.")] = False,
) -> None:
    """Send each golden case to the app, which runs its real tools. Exit 0: pass, 1: fail, 3: inconclusive."""
    from dataclasses import replace

    from sidecar.cli import gate_io
    from sidecar.gate.replay import run_gate
    from sidecar.gate.report import of_run
    from sidecar.gate.tools import ToolRule

    settings, cases = settings_from(flags.config), gate_io.golden_cases(golden, flags)
    options = replace(gate_io.run_options(flags, repeats), judge=not no_judge, tools=ToolRule(tools, not names_only))
    outputs = gate_io.run_outputs(flags, golden)
    tested = gate_io.make_app(flags, recorded_prompt)
    with gate_io.progress_bar("Replaying") as progress:
        result = run_gate(cases, tested, options, settings, progress)
    outputs.finish(result, of_run(result))


@gate.command()
def compare(
    base: Annotated[Path, typer.Argument(help="The saved run of the release in use.")],
    new: Annotated[Path, typer.Argument(help="The saved run of the candidate.")],
    min_change: Annotated[float, typer.Option(help="A change of this many points or fewer does not matter.")] = 0.2,
    pairwise: Annotated[
        bool, typer.Option("--pairwise", help="Also have the judge choose between the answers, in both orders.")
    ] = False,
    output: Annotated[Path | None, option(REPORTS, "--output", "-o", help="Write JSON here.")] = None,
    as_json: AsJson = False,
    junit: Junit = None,
    markdown: Markdown = None,
    config: Config = None,
) -> None:
    """Compare two saved runs. Exit 0: no change or improvement, 1: regression, 3: cannot tell."""
    from sidecar.cli import gate_io
    from sidecar.cli.files import read_file
    from sidecar.gate import compare as comparing
    from sidecar.gate.records import read_run
    from sidecar.gate.report import of_comparison

    outputs = gate_io.Outputs(as_json, output, junit, markdown, base, new)
    before, after = (read_run(read_file(path)[0], str(path)) for path in (base, new))
    result = comparing.compare(before, after, min_change)  # refuses before the judge is paid
    if pairwise:
        from sidecar.gate.pairwise import prefer

        with gate_io.progress_bar("Choosing") as progress:
            preferences = prefer(comparing.pair(before, after)[0], settings_from(config), progress)
        result = comparing.compare(before, after, min_change, preferences)
    outputs.finish(result, of_comparison(result))
