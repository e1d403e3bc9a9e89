"""`sidecar judge try`: one case, to see whether the judge's settings work and what a verdict costs."""

from typing import TYPE_CHECKING, Any

import typer

from sidecar.cli.options import Config, settings_from
from sidecar.judge.calls import CallError, JudgeCall, Meter
from sidecar.model.losses import remedy
from sidecar.model.text import one_line
from sidecar.model.verdict import NoVerdict, Verdict

if TYPE_CHECKING:
    from sidecar.config.judge import JudgeSettings

app = typer.Typer()
commands = typer.Typer(help="Test the judge's settings.", no_args_is_help=True)
app.add_typer(commands, name="judge")

_WRONG_ANSWER = "You can return a lamp within 90 days of delivery, and we pay the postage."
_MAX_REPLY = 2000


class _Transcript(Meter):
    def __init__(self) -> None:
        self.calls: list[JudgeCall] = []
        self.reply = ""

    def see_request(self, body: dict[str, Any]) -> None:
        self.reply = ""
        for message in () if self.calls else body["messages"]:
            print(f"\n--- The {message['role']} message\n{message['content']}", flush=True)

    def see_reply(self, text: str) -> None:
        self.reply = text

    def record(self, call: JudgeCall) -> None:
        self.calls.append(call)


@commands.command("try")
def try_(config: Config = None) -> None:
    """Send one built-in case to the judge, to test your settings.

    It prints the prompt, the verdict and its cost. It needs no running sidecar, and the judge's budget does not apply.

    Exit code 1: there was no verdict. It then prints the server's reply, and what to do.
    """
    from msgspec.structs import replace

    from sidecar.judge.blame import SAMPLE_CASE
    from sidecar.judge.choice import build_judge

    settings = settings_from(config).judge
    case = replace(SAMPLE_CASE, output=_WRONG_ANSWER)
    judge, seen = build_judge(settings).of(case), _Transcript()
    print(f"Judge: {judge.title}, version {judge.version}.", flush=True)
    if settings.function:
        print(f"\n--- The case\nQuestion: {case.input}\nSource: {''.join(case.contexts or ())}\nAnswer: {case.output}")
    try:
        result = judge.attempt(case, judge.turn_criteria or judge.conversation_criteria, None, seen)
    except CallError as error:
        result = NoVerdict(error.reason, error.detail)
    if isinstance(result, NoVerdict):
        if seen.reply.strip():
            print(f"\n--- The {'traceback' if settings.function else 'reply'}")
            print(*(one_line(line, _MAX_REPLY) for line in seen.reply.strip()[:_MAX_REPLY].splitlines()), sep="\n")
        print(f"\n--- No verdict ({result.reason})\n{result.detail}.\n{remedy(result.reason)}")
        raise typer.Exit(1)
    _print_verdict(result)
    print(f"\n--- Cost\n{_cost(seen.calls, settings)}")


def _print_verdict(verdict: Verdict) -> None:
    print("\n--- Verdict")
    for name, score in verdict.scores.items():
        print(f"{name} {score.value:g}" + (f": {one_line(score.reason)}" if score.reason else ""))
    if verdict.failed:
        print("OK: the judge works. It found that the test answer contradicts its source.")
    else:
        print("The judge passed the test answer, although it contradicts its source.")
        print("Run `sidecar calibrate` before you rely on this judge.")


def _cost(calls: list[JudgeCall], settings: "JudgeSettings") -> str:
    read, written = sum(call.input_tokens for call in calls), sum(call.output_tokens for call in calls)
    took = f"{len(calls)} call{'s' * (len(calls) > 1)} in {sum(call.seconds for call in calls):.2f} seconds"
    if settings.function:
        return f"{took}, and no tokens."
    used = f"{took}, with {read:,} input and {written:,} output tokens."
    if settings.input_price is None:
        return f"{used}\nSet judge.input_price and judge.output_price to see what that costs."
    cost = settings.cost(read, written)
    return f"{used}\nThat costs {cost:.6f}, or {1000 * cost:,.2f} for 1,000 such cases. Longer cases cost more."
