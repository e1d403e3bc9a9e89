"""`sidecar status`, `sidecar incidents`, `sidecar erase` and `sidecar baseline`."""

from enum import StrEnum
from typing import Annotated, Any
from urllib.parse import quote

import typer

from sidecar.cli.options import DEFAULT_URL, Token, Url
from sidecar.model.errors import UserError

app = typer.Typer()


@app.command()
def status(
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the API's reply.")] = False,
) -> None:
    """Show how far traffic gets, why some is lost, and what to do about it."""
    from sidecar.cli.client import call

    response = call(url, token, "GET", "/api/status")
    if as_json:
        print(response.text)
    else:
        _show(response.json())


def _show(report: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from sidecar.model.losses import STAGE_NAMES

    console = Console(markup=False, emoji=False, highlight=False)
    table = Table("Stage", Column("Count", justify="right"), "Why some did not get here", box=None, pad_edge=False)
    for stage, count in report["funnel"].items():
        losses = (f"{d['count']:,} ({d['reason']}): {d['fix']}" for d in report["drops"] if d["stage"] == stage)
        table.add_row(STAGE_NAMES.get(stage, stage), f"{count:,}", "\n".join(losses))
    console.print(table)
    if report["pending_traces"]:
        console.print(f"\n{report['pending_traces']:,} more traces are waiting for their last spans.")
    styles = {"error": "red", "warning": "yellow", "info": None}
    for notice in report["notices"]:
        service = f"{notice['service']}: " if notice["service"] else ""
        console.print(f"\n{service}{notice['text']}", style=styles[notice["level"]], soft_wrap=True)
        if notice["fix"]:
            console.print(f"  {notice['fix']}", soft_wrap=True)


@app.command()
def incidents(
    service: Annotated[str | None, typer.Option(help="Only this service.")] = None,
    accept: Annotated[int | None, typer.Option(min=1, metavar="ID", help="Accept this incident's new level.")] = None,
    url: Url = DEFAULT_URL,
    token: Token = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the API's reply.")] = False,
) -> None:
    """List the incidents, the open ones first, or accept the new level of one."""
    from sidecar.cli.client import call
    from sidecar.model.times import utc

    if accept:
        response = call(url, token, "POST", f"/api/incidents/{accept}/accept")
    else:
        response = call(url, token, "GET", "/api/incidents", params={"service": service, "limit": 20})
    if as_json:
        print(response.text)
    elif accept:
        print(f"Incident {accept} has ended. Its figures are learning new baselines.")
    else:
        shown = []
        for one in response.json():
            state = f"ended {utc(one['ended_at'])}" if one["ended_at"] else "open"
            about = f"\n  The failing questions share: {', '.join(one['terms'])}" * bool(one["terms"])
            page = f"\n  The evidence is at {url.rstrip('/')}/incidents/{one['id']}"
            shown.append(f"Incident {one['id']} ({state}): {one['summary']}{about}{page}")
        print("\n\n".join(shown) or "There are no incidents.")


@app.command()
def erase(
    trace: Annotated[str | None, typer.Option(help="Erase the trace with this id.")] = None,
    conversation: Annotated[
        str | None, typer.Option(help="Erase the conversation with this id, as the app sent it.")
    ] = None,
    user: Annotated[str | None, typer.Option(help="Erase the answers and cases of the user with this id.")] = None,
    url: Url = DEFAULT_URL,
    token: Token = None,
) -> None:
    """Delete all that is held on a trace, a conversation or a user, including labels and golden cases.

    Whatever arrives later for an erased trace or conversation is dropped. A user's new traces are stored as usual.
    Counters stay. You must clean backups and exported files yourself.
    """
    from sidecar.cli.client import call

    if sum(map(bool, (trace, conversation, user))) != 1:
        raise UserError("Give one of --trace, --conversation and --user.")
    path = f"/api/responses/{quote(trace, safe='')}" if trace else "/api/users" if user else "/api/conversations"
    erased = call(url, token, "DELETE", path, params={"id": conversation or user}).json()
    found = erased["traces"]
    print(f"Erased {found} trace{'s' * (found != 1)}." if found else "Nothing is stored under that id now.")
    print(
        "New traces of this user will be stored." if user else "Any trace that arrives with this id later is dropped."
    )
    if examples := erased["examples"]:
        print(f"The judge lost {examples} example{'s' * (examples != 1)}, so it has a new version and new baselines.")
        print("If you keep a copy of its examples, run `sidecar rubrics copy` again.")
    if erased["note"]:
        print(erased["note"])


baseline = typer.Typer(
    help="Manage the baselines, which are the levels that alarms compare with.", no_args_is_help=True
)
app.add_typer(baseline, name="baseline")


class SignalName(StrEnum):
    score = "score"
    check = "check"
    signal = "signal"
    feedback = "feedback"
    miss_rate = "miss_rate"
    judge = "judge"


@baseline.command()
def reset(
    service: Annotated[str | None, typer.Option(help="Reset only this service.")] = None,
    signal: Annotated[SignalName | None, typer.Option(help="Reset only this kind of series.")] = None,
    name: Annotated[str | None, typer.Option(help="Reset only this criterion, check, signal or stage.")] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also reset the series that have no alarm, as after a real improvement.")
    ] = False,
    url: Url = DEFAULT_URL,
    token: Token = None,
) -> None:
    """Accept the new level: end the drift alarms that are on, and start new baselines for their series."""
    from sidecar.cli.client import call

    body = {"service": service, "signal": signal, "name": name, "all": everything}
    series = call(url, token, "POST", "/api/baseline/reset", json=body).json()
    for each in series:
        ended = ", and its alarm has ended" if each["alarm_id"] is not None else ""
        print(f"{each['service']}, {each['signal']} {each['name']}: a new baseline is forming{ended}.")
    if not series and everything:
        print("There are no baselines yet.")
    elif not series:
        print("No alarm is on, so nothing was reset. Pass --all to start new baselines anyway.")
