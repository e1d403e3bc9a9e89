"""`sidecar simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from sidecar.cli.gate_options import Repeats, RunFlags, with_run_flags
from sidecar.cli.options import settings_from
from sidecar.model.errors import UserError

app = typer.Typer()


@app.command()
@with_run_flags
def simulate(
    flags: RunFlags,
    file: Annotated[Path | None, typer.Argument(metavar="[SCENARIOS]", help="JSONL, JSON or CSV.")] = None,
    golden: Annotated[Path | None, typer.Option(help="Make scenarios of this golden file's bad cases.")] = None,
    save_scenarios: Annotated[
        Path | None, typer.Option(help="Write the scenarios here as JSONL, to edit, and run nothing.")
    ] = None,
    personas: Annotated[
        list[str] | None,
        typer.Option("--persona", help="plain, angry, vague, policy_pusher or changeable. Repeatable."),
    ] = None,
    max_turns: Annotated[int, typer.Option(help="The most messages that the user sends.")] = 8,
    simulator_model: Annotated[str | None, typer.Option(help="Plays the user. Default: judge.model.")] = None,
    repeats: Repeats = 3,
) -> None:
    """Have a model play users of the app, which runs its real tools. Exit 0: pass, 1: fail, 3: inconclusive."""
    import msgspec

    from sidecar.cli import gate_io
    from sidecar.cli.files import write_file
    from sidecar.gate import simulate as simulating
    from sidecar.gate.report import of_run
    from sidecar.gate.scenarios import from_golden, read_scenarios, with_personas

    if file and not golden and not flags.services:
        scenarios = read_scenarios(*gate_io.opened(file))
    elif golden and not file:
        scenarios = from_golden(gate_io.golden_cases(golden, flags))
    else:
        raise UserError("Give either a file of scenarios, or --golden with any --service.")
    ids = set(flags.ids or ())
    if missing := ids - {scenario.id for scenario in scenarios}:
        raise UserError(f"There is no scenario {min(missing)!r}.{' Only a bad case makes one.' if golden else ''}")
    scenarios = with_personas([one for one in scenarios if not ids or one.id in ids], personas or ())
    if save_scenarios:
        if save_scenarios.exists():
            raise UserError(f"{save_scenarios} exists, and may hold your edits. Choose another name.")
        write_file(save_scenarios, msgspec.json.Encoder().encode_lines(scenarios))
        print(f"Wrote {len(scenarios):,} scenarios to {save_scenarios}.")
        return

    settings, options = settings_from(flags.config), gate_io.run_options(flags, repeats)
    outputs = gate_io.run_outputs(flags, file or golden)
    tested = gate_io.make_app(flags)
    with gate_io.progress_bar("Simulating") as progress:
        result = simulating.simulate(
            scenarios, tested, options, settings, max_turns=max_turns, model=simulator_model, progress=progress
        )
    outputs.finish(result, of_run(result))
