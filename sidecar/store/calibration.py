"""Calibration's round of verdicts, and its reports."""

from sidecar.model.calibration import CalibrationReport, Progress, TrialResult
from sidecar.model.interaction import Record
from sidecar.store import state
from sidecar.store.database import Tx


class Round(Record, frozen=True):
    """The verdicts of one version of the judge since `began_at`. A small budget fills it over several runs."""

    version: str
    began_at: float
    outcomes: tuple[TrialResult, ...] = ()
    complete_for: str | None = None  # a hash of the cases and settings, once nothing about them is left to ask
    resume_at: float = 0.0
    progress: Progress | None = None  # of the latest run


def get_round(tx: Tx) -> Round | None:
    return state.get(tx, "calibration_round", Round)


def put_round(tx: Tx, round_: Round) -> None:
    state.put(tx, "calibration_round", round_)


def latest(tx: Tx) -> CalibrationReport | None:
    return state.get(tx, "calibration_report", CalibrationReport)


def last_run(tx: Tx) -> CalibrationReport | None:
    return state.get(tx, "calibration_last_run", CalibrationReport)


def forget_last_run(tx: Tx) -> None:
    tx.run("DELETE FROM state WHERE name = 'calibration_last_run'")


def publish(tx: Tx, report: CalibrationReport) -> None:
    """A run that stopped early does not take the place of a fuller one on the same judge, or the gauges would jump."""
    state.put(tx, "calibration_last_run", report)
    old = latest(tx)
    rival = old if old and old.judge_version == report.judge_version else None
    if report.complete or rival is None or (report.judged, False) >= (rival.judged, rival.complete):
        state.put(tx, "calibration_report", report)
