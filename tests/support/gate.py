"""Golden cases, runs and settings for the gate's tests."""

from sidecar.config import Settings
from sidecar.config.judge import JudgeSettings
from sidecar.gate.records import Attempt, Run, RunCase, Versions, status_of, summarise
from sidecar.model.golden import unflatten
from sidecar.model.interaction import Interaction
from sidecar.model.verdict import Score


def golden(id="one", input="When does my order arrive?", **fields):
    return unflatten({"id": id, "service": "shop", "input": input} | fields)


def settings(llm=None, **judge):
    named = {"model": "judge", "base_url": llm.url} if llm else {}
    return Settings.model_construct(judge=JudgeSettings(**named | judge))


def attempt(scores, answer="An answer."):
    """`scores` is a number, for accuracy, or a dict of them; None is a crash."""
    if scores is None:
        return Attempt(Interaction("", "", "shop", "A question?", error="It broke."), faults=("app_error: It broke.",))
    scores = scores if isinstance(scores, dict) else {"accuracy": scores}
    faults = ("low score",) if min(scores.values()) <= 2 else ()
    seen = Interaction("", "", "shop", "A question?", answer)
    return Attempt(seen, {name: Score(float(value)) for name, value in scores.items()}, faults)


def run_of(results, judge="v1", first=0, answer="An answer."):
    """A result is one `attempt`'s scores, or a list of them for repeats."""
    cases = []
    for number, result in enumerate(results, first):
        attempts = tuple(attempt(one, answer) for one in (result if isinstance(result, list) else [result]))
        cases.append(
            RunCase(f"case-{number}", "digest", "A question?", status=status_of(attempts, 1), attempts=attempts)
        )
    versions = Versions("1.0", None, judge, "judge", {}, "set")
    return Run("gate", summarise(cases, 0.9), "app", versions, "2026-01-01T00:00:00Z", 1.0, 1, tuple(cases))
