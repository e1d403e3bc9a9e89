"""Calibration's round of verdicts, and its reports."""

from msgspec.structs import replace

from sidecar.model.calibration import CalibrationReport, JudgeFindings, Progress
from sidecar.model.interaction import Record
from sidecar.model.verdict import NoVerdict
from sidecar.store import state
from sidecar.store.database import Tx


class Round(Record, frozen=True):
    """One verdict on each chosen case. A small budget fills it over several runs."""

    began_at: float
    since: float = 0.0  # a kept verdict from this time on serves, and the judge is not asked again
    frames: dict[str, str] = {}  # noqa: RUF012 - of each service's judge
    complete_for: str | None = None  # a hash of the cases and settings, once nothing about them is left to ask
    resume_at: float = 0.0
    progress: Progress | None = None  # of the latest run
    fault: NoVerdict | None = None  # that stopped it
    cancelled: bool = False


def get_round(tx: Tx) -> Round | None:
    return state.get(tx, "calibration_round", Round)


def put_round(tx: Tx, round_: Round) -> None:
    state.put(tx, "calibration_round", round_)


def latest(tx: Tx) -> CalibrationReport | None:
    return state.get(tx, "calibration_report", CalibrationReport)


def last_run(tx: Tx) -> CalibrationReport | None:
    return state.get(tx, "calibration_last_run", CalibrationReport)


def forget_last_run(tx: Tx) -> None:
    state.delete(tx, "calibration_last_run")


def _supersedes(new: JudgeFindings, old: JudgeFindings) -> bool:
    if new.complete:
        return True
    if new.frame != old.frame:  # most of the cases say more about the judge in use than all do about another
        return 2 * new.judged > new.chosen or (not old.complete and bool(new.judged))
    return not old.complete and new.judged >= old.judged


def publish(tx: Tx, report: CalibrationReport) -> None:
    """What a run failed to find out does not take the place of what is known, in all or for one service."""
    state.put(tx, "calibration_last_run", report)
    old = latest(tx)
    services = {name: found for name, found in report.services.items() if found.judged}
    if old is None:
        shown = report if report.judged else None
    else:
        shown = report if _supersedes(report.overall, old.overall) else old
        kept = {name: found for name, found in old.services.items() if name in report.services or shown is old}
        services = kept | {s: found for s, found in services.items() if s not in kept or _supersedes(found, kept[s])}
    if shown:
        state.put(tx, "calibration_report", replace(shown, services=dict(sorted(services.items()))))
