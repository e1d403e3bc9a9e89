"""`sidecar simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from sidecar.cli import gate_options as flag
from sidecar.cli.options import Config, settings_from
from sidecar.cli.progress import progress_bar
from sidecar.gate.options import Options
from sidecar.model.errors import UserError

app = typer.Typer()


@app.command()
def simulate(
    context: typer.Context,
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
    services: flag.Services = None,
    ids: flag.CaseIds = None,
    config: Config = None,
    target: flag.AppTarget = None,
    app_model: flag.AppModel = None,
    app_key: flag.AppKey = None,
    headers: flag.Headers = None,
    body: flag.RequestBody = None,
    columns: flag.ReplyColumns = None,
    system_prompt: flag.SystemPrompt = None,
    capture: flag.CapturePort = None,
    capture_wait: flag.CaptureWait = Options.capture_wait,
    fixtures: flag.FixturesFile = None,
    concurrency: flag.Concurrency = Options.concurrency,
    timeout: flag.Timeout = Options.timeout,
    app_version: flag.AppVersion = None,
    prompt_version: flag.PromptVersion = None,
    pass_rate: flag.PassRate = Options.pass_rate,
    repeat_pass_rate: flag.RepeatPassRate = Options.repeat_pass_rate,
    criteria: flag.Criteria = None,
    output: flag.RunFile = None,
    as_json: flag.AsJson = False,
    junit: flag.Junit = None,
    markdown: flag.Markdown = None,
    repeats: flag.Repeats = 3,
) -> None:
    """Have a model play users of the app, which runs its real tools. Exit 0: pass, 1: fail, 3: inconclusive."""
    import msgspec

    from sidecar.cli import gate_io
    from sidecar.cli.files import write_file
    from sidecar.gate import simulate as simulating
    from sidecar.gate.report import of_run
    from sidecar.gate.scenarios import from_golden, read_scenarios, with_personas

    if file and not golden and not services:
        scenarios = read_scenarios(*gate_io.opened(file))
    elif golden and not file:
        scenarios = from_golden(gate_io.golden_cases(golden, services, ids))
    else:
        raise UserError("Give either a file of scenarios, or --golden with any --service.")
    if missing := set(ids or ()) - {scenario.id for scenario in scenarios}:
        raise UserError(f"There is no scenario {min(missing)!r}.{' Only a bad case makes one.' if golden else ''}")
    scenarios = with_personas([one for one in scenarios if not ids or one.id in ids], personas or ())
    if save_scenarios:
        if save_scenarios.exists():
            raise UserError(f"{save_scenarios} exists, and may hold your edits. Choose another name.")
        write_file(save_scenarios, msgspec.json.Encoder().encode_lines(scenarios))
        print(f"Wrote {len(scenarios):,} scenarios to {save_scenarios}.")
        return

    settings, options = settings_from(config), gate_io.run_options(context.params)
    outputs = gate_io.run_outputs(context.params, file or golden)
    tested = gate_io.make_app(target, app_model, app_key, headers, body, system_prompt)
    with progress_bar("Simulating") as progress:
        result = simulating.simulate(
            scenarios, tested, options, settings, max_turns=max_turns, model=simulator_model, progress=progress
        )
    outputs.finish(result, of_run(result))
