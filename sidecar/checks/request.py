"""Checks of the request as a whole. They need no answer text."""

from sidecar.checks.finding import CheckResult, Finding
from sidecar.checks.options import CheckSetup
from sidecar.model.interaction import Interaction


def app_error(interaction: Interaction, options: CheckSetup) -> CheckResult:
    if interaction.error is not None:
        return Finding(f"the request failed: {interaction.error}")
    return None if interaction.gap == "open_tool_call" else True


def empty_retrieval(interaction: Interaction, options: CheckSetup) -> CheckResult:
    if interaction.contexts is None:
        return None
    if any(map(str.strip, interaction.contexts)):
        return True
    # Small talk rightly finds nothing, so this flags no case. An outage shows in its rate.
    return None if interaction.partial or interaction.gap else Finding("the retrieval found nothing", flags=False)


def latency(interaction: Interaction, options: CheckSetup) -> CheckResult:
    seconds, limit = interaction.latency_seconds, options.settings.max_latency_seconds
    if seconds is None or limit is None:
        return None
    return seconds <= limit or Finding(f"took {seconds:.1f} s; the limit is {limit:g} s")


def tokens(interaction: Interaction, options: CheckSetup) -> CheckResult:
    limit = options.settings.max_tokens
    if limit is None or (interaction.input_tokens is None and interaction.output_tokens is None):
        return None
    used = (interaction.input_tokens or 0) + (interaction.output_tokens or 0)
    return used <= limit or Finding(f"used {used:,} tokens; the limit is {limit:,}")
