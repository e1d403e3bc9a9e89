"""The shapes of the figures that we report."""

from sidecar.model.interaction import Record


class Estimate(Record, frozen=True):
    """A value with its 95% interval."""

    value: float | None  # None while it is not known
    lower: float
    upper: float


class Confusion(Record, frozen=True):
    """Counts or shares of answers, by what people and the machine said of them."""

    caught: float  # bad, and flagged
    missed: float  # bad, and passed
    false_alarms: float  # good, and flagged
    cleared: float  # good, and passed
