"""What the settings mean for each signal."""

from dataclasses import replace

from sidecar.config.quality import DriftSettings
from sidecar.model.alarm import Signal
from sidecar.model.times import DAY
from sidecar.stats.drift import MONTH, Rules
from sidecar.stats.drift_bets import FAILURES, MISSES, SCORES

# How a service's false-alarm budget is split. The series of a signal share its part equally.
_SHARES = {"score": 0.6, "check": 0.25, "miss_rate": 0.05, "judge": 0.1}


def rules_for(settings: DriftSettings) -> dict[Signal, Rules]:
    kinds = {
        "score": replace(SCORES, tolerance=settings.score_tolerance),
        "check": replace(
            FAILURES, tolerance=settings.check_tolerance, relative_tolerance=settings.check_relative_tolerance
        ),
        "miss_rate": MISSES,
    }
    signals: tuple[Signal, ...] = ("score", "check", "miss_rate")
    return {
        signal: Rules(kinds[signal], settings.false_alarms_per_month * _SHARES[signal], settings.baseline_days * DAY)
        for signal in signals
    }


def chance_per_look(settings: DriftSettings, criteria: int) -> float:
    """The false-alarm budget of one criterion in one scheduled re-judging."""
    looks = max(MONTH / (settings.rejudge_hours * 3600), 1)
    return settings.false_alarms_per_month * _SHARES["judge"] / (looks * criteria)
