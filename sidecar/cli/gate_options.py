"""The options that `gate` and `simulate` share. Typer has no groups of options, so each command lists them."""

from pathlib import Path
from typing import Annotated, Any

import typer

APP, SCORING, REPORTS = "The app", "Scoring", "Reports"


def option(panel: str, *names: str, help: str, **more: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel=panel, **more)


Repeats = Annotated[int, option(SCORING, "--repeats", "--runs", help="How many times each case is run.")]
AsJson = Annotated[bool, option(REPORTS, "--json", help="Print JSON, not the text report.")]
Junit = Annotated[Path | None, option(REPORTS, help="Write JUnit XML here.")]
Markdown = Annotated[Path | None, option(REPORTS, help="Write Markdown for a pull request here.")]
Services = Annotated[list[str] | None, typer.Option("--service", help="Only this service. Repeatable.")]
CaseIds = Annotated[list[str] | None, typer.Option("--case", metavar="ID", help="Only this case. Repeatable.")]
AppTarget = Annotated[str | None, option(APP, "--app", help="module:function, file.py:function, or a URL.")]
AppModel = Annotated[str | None, option(APP, help="The model to ask for at an OpenAI-compatible URL.")]
AppKey = Annotated[str | None, option(APP, envvar="GATE_APP_KEY", help="Sent to the URL as a bearer token.")]
Headers = Annotated[list[str] | None, option(APP, "--header", help="NAME:VALUE, for the URL. Repeatable.")]
RequestBody = Annotated[str | None, option(APP, help="""The JSON to post, such as '{"message": "$input"}'.""")]
ReplyColumns = Annotated[list[str] | None, option(APP, "--map", help="A field's place in a reply: output=a.b.")]
SystemPrompt = Annotated[Path | None, option(APP, help="With --app-model: a file with the system message.")]
CapturePort = Annotated[str | None, option(APP, metavar="PORT", help="Receive its traces here, over OTLP/HTTP.")]
CaptureWait = Annotated[float, option(APP, help="Seconds to wait for a trace at --capture.")]
FixturesFile = Annotated[Path | None, option(APP, help="Substitutes for masked values, in TOML or JSON.")]
Concurrency = Annotated[int, option(APP, help="Requests to the app at a time.")]
Timeout = Annotated[float, option(APP, help="Seconds for one reply.")]
AppVersion = Annotated[str | None, option(APP, help="To save with the run. Default: from its traces.")]
PromptVersion = Annotated[str | None, option(APP, help="To save with the run. Default: from its traces.")]
PassRate = Annotated[float, option(SCORING, help="The share of cases that must pass.")]
RepeatPassRate = Annotated[float, option(SCORING, help="The share of its runs that a case must pass.")]
Criteria = Annotated[list[str] | None, option(SCORING, "--criterion", help="Score this one. Repeatable.")]
RunFile = Annotated[Path | None, option(REPORTS, "--output", "-o", help="The run. Default: in gate-runs/.")]
