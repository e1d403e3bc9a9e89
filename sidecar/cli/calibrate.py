"""`sidecar calibrate`."""

import io
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sidecar.cli.files import read_file
from sidecar.cli.options import DEFAULT_URL, Config, Token, Url, progress_bar, settings_from
from sidecar.model.errors import UserError

if TYPE_CHECKING:
    from sidecar.model.calibration import CalibrationReport, CalibrationState

app = typer.Typer()

INCOMPLETE = 3  # the exit code
_FILE_CASES = 2000
_PATH = "/api/calibration"


@app.command()
def calibrate(
    file: Annotated[
        Path | None,
        typer.Argument(
            help="Read labelled answers from this JSONL, JSON or CSV file. Each row needs an output and a "
            "label. The default is the sidecar's golden set."
        ),
    ] = None,
    candidate: Annotated[
        Path | None,
        typer.Option(
            help="Compare with a new judge. The judge table of this TOML file holds the settings that differ."
        ),
    ] = None,
    candidate_model: Annotated[str | None, typer.Option(help="Compare with this model as the judge.")] = None,
    candidate_key: Annotated[
        str | None,
        typer.Option(
            envvar="CANDIDATE_API_KEY",
            help="Send this key to a candidate on another server, which never gets the current key.",
        ),
    ] = None,
    service: Annotated[
        str | None, typer.Option(help="Report on this service only, or name the service of a file that names none.")
    ] = None,
    max_cases: Annotated[
        int | None,
        typer.Option(
            min=1,
            help=f"Judge at most this many cases. The default is {_FILE_CASES:,} for a file, and calibration.max_cases "
            "for a comparison on the golden set.",
        ),
    ] = None,
    last: Annotated[bool, typer.Option("--last", help="Show the sidecar's latest report, and judge nothing.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Stop the sidecar's run, and keep its verdicts.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole report as JSON.")] = False,
    config: Config = None,
    url: Url = DEFAULT_URL,
    token: Token = None,
) -> None:
    """Test the judge on labelled answers and on seeded defects, or compare it with a new judge.

    With no file and no candidate, the running sidecar does the work, within its budget.
    Otherwise this command asks the judge itself, with its own settings and outside that budget.

    Exit code 0: the run finished, with or without warnings.
    Exit code 3: the budget or a failing judge cut it short, or over a tenth of the cases got no verdict.
    """
    from sidecar.cli import calibrate_text as text
    from sidecar.cli.client import call

    comparing = candidate is not None or candidate_model is not None
    if cancel:
        if file or comparing or last:
            raise UserError("--cancel is for the sidecar's own run, and takes no file, no candidate and no --last.")
        call(url, token, "POST", f"{_PATH}/cancel")
        typer.echo("Cancelled. Its verdicts are kept, and `sidecar calibrate` goes on from there.")
        return
    if file is None and not comparing:
        if max_cases or config:
            raise UserError("--max-cases and --config are for a file or a candidate. The sidecar has its own settings.")
        report = _latest(url, token) if last else _in_sidecar(url, token)
        typer.echo(text.as_json(report) if as_json else text.report(report, service))
        raise typer.Exit(0 if report.complete and report.judged else INCOMPLETE)
    if last:
        raise UserError("--last takes no file and no candidate.")

    from sidecar.calibration.local import LocalCalibration, candidate_settings
    from sidecar.golden.files import named_after, placed_cases, refuse_unnamed
    from sidecar.judge.choice import build_judge
    from sidecar.judge.examples import FILE, from_file

    settings = settings_from(config)
    judge = build_judge(settings.judge)
    changes = candidate, candidate_model, candidate_key
    rival = build_judge(candidate_settings(settings.judge, *changes)) if comparing else None
    if file is not None:
        content, name = read_file(file)
    else:
        if _state(url, token).judge_version not in (None, judge.version):
            typer.echo("Warning: the judge in your settings is not the one that the sidecar runs.", err=True)
        examples = from_file(call(url, token, "GET", "/api/judge/rubrics").json()[FILE])
        judge, rival = judge.taught(examples), rival and rival.taught(examples)
        content, name = call(url, token, "GET", "/api/golden", params={"service": service}).content, "golden.jsonl"
    placed = placed_cases(io.BytesIO(content), name, settings.mapping.slice_by)
    cases = named_after([case for _, case in placed], service) if file else [case for _, case in placed]
    if not (cases := [case for case in cases if service in (None, case.interaction.service)]) and service:
        raise UserError(f"No case is of the service {service!r}.")
    if file:
        refuse_unnamed(cases, {example.service for example in judge.examples})
    most = max_cases or (_FILE_CASES if file else settings.calibration.max_cases)
    bench = LocalCalibration(cases, settings, most, {case.id: place for place, case in placed} if file else None)
    if unusable := len(cases) - bench.available:
        typer.echo(f"Left out, because they have no answer or no label: {unusable} of {len(cases)}.", err=True)
    if rival is None:
        with progress_bar("Judging") as show:
            report = bench.calibrate(judge, show)
        typer.echo(text.as_json(report) if as_json else text.report(report, None))
        raise typer.Exit(0 if report.complete and report.judged else INCOMPLETE)
    with progress_bar("Judging") as show:
        comparison = bench.compare(judge, rival, show)
    typer.echo(text.as_json(comparison) if as_json else text.comparison(comparison))
    raise typer.Exit(INCOMPLETE if comparison.verdict == "inconclusive" else 0)


def _state(url: str, token: str | None, method: str = "GET", *, mistakes: bool = False) -> "CalibrationState":
    import msgspec

    from sidecar.cli.client import call
    from sidecar.model.calibration import CalibrationState

    reply = call(url, token, method, _PATH, params={"mistakes": mistakes or None})
    return msgspec.json.decode(reply.content, type=CalibrationState)


def _tell_of_pause(state: "CalibrationState") -> None:
    if state.pause:
        typer.echo(f"The last run did not finish. {state.pause.told} {state.pause.fix}", err=True)


def _latest(url: str, token: str | None) -> "CalibrationReport":
    state = _state(url, token, mistakes=True)
    _tell_of_pause(state)
    if state.report is None:
        raise UserError("There is no report yet. Run `sidecar calibrate`.")
    if state.report.judge_version != state.judge_version:
        typer.echo("Warning: this report is about an earlier judge.", err=True)
    return state.report


def _in_sidecar(url: str, token: str | None) -> "CalibrationReport":
    state, pause = _state(url, token, "POST"), 0.1
    with progress_bar("Judging") as show:
        while state.running:
            show(state.running.done, state.running.total)
            time.sleep(pause := min(1.5 * pause, 1))
            state = _state(url, token)
    state = _state(url, token, mistakes=True)
    if state.last_run is None:
        _tell_of_pause(state)
        raise typer.Exit(INCOMPLETE)
    if state.pause:  # the report says why
        typer.echo(state.pause.when, err=True)
    if state.report and state.report.made_at != state.last_run.made_at:
        typer.echo("The earlier report is kept: `sidecar calibrate --last` shows it.", err=True)
    return state.last_run
