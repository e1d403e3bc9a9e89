"""Records with defaults."""

import secrets

from sidecar.model.interaction import DIMENSIONS, Checked, Interaction
from sidecar.sampling.risk import Traits


def interaction(**fields):
    defaults = {
        "trace_id": secrets.token_hex(16),
        "span_id": secrets.token_hex(8),
        "service": "shop",
        "input": "When does my order arrive?",
        "output": "It arrives on Tuesday.",
        "model": "small-model",
    }
    return Interaction(**defaults | fields)


def checked(*failures, risk=0.0, passed=("empty",), **fields):
    return Checked(interaction(**fields), passed=passed, failures=failures, risk=risk)


def traits_with(risk=0.0, failed_checks=(), **slices):
    return Traits(risk, failed_checks, tuple(map(slices.get, DIMENSIONS)))
