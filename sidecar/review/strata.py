"""How traffic is divided for auditing, and a service's audits read back as weighted strata.

There are two frames: all traffic, and the sample of each judge version. A stratum is named `grade checks frame`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import NamedTuple

from sidecar.model.interaction import Checked
from sidecar.model.verdict import Verdict
from sidecar.stats import missrate
from sidecar.stats.missrate import Stratum
from sidecar.store import audit
from sidecar.store.audit import Drawn, StratumDay
from sidecar.store.database import Tx

TRAFFIC = ""  # the frame that is no judge's
_RISKY = 0.35
# A first guess at the share that is bad, if the checks passed it and if they flagged it. It steers audits, and stands
# in for a stratum that has none, whose interval is 0 to 1.
_PRIORS = {
    "quiet": (0.06, 0.6),
    "risky": (0.15, 0.6),
    "errored": (0.95, 0.95),
    "clear": (0.03, 0.3),
    "doubtful": (0.1, 0.3),
    "failed": (0.5, 0.8),
    "unscored": (0.1, 0.6),
}
_IN_TRAFFIC = {(grade, flagged): f"{grade} {int(flagged)} {TRAFFIC}" for grade in _PRIORS for flagged in (False, True)}


class StratumName(NamedTuple):
    grade: str
    flagged: bool  # by the checks
    frame: str

    @classmethod
    def of(cls, stratum: str) -> "StratumName":
        grade, flagged, frame = stratum.split(" ", 2)
        return cls(grade, flagged == "1", frame)

    @property
    def prior(self) -> float:
        return _PRIORS[self.grade][self.flagged]

    def flagged_by(self, stage: str) -> bool:
        failed = self.grade == "failed"
        return self.flagged if stage == "checks" else failed if stage == "judge" else failed or self.flagged


def in_traffic(checked: Checked) -> str | None:
    """None if there is nothing to review, since the answer was not captured."""
    flagged = bool(checked.failures) and checked.flagged
    if checked.interaction.error is not None:
        return _IN_TRAFFIC["errored", flagged]
    if checked.interaction.output is None:
        return None
    return _IN_TRAFFIC["risky" if flagged or checked.risk >= _RISKY else "quiet", flagged]


def in_sample(checked: Checked, verdict: Verdict | None, version: str) -> str:
    if verdict is None:
        grade = "unscored"
    elif verdict.failed:
        grade = "failed"
    elif (
        checked.flagged or checked.risk >= _RISKY or verdict.split or any(s.value <= 3 for s in verdict.scores.values())
    ):
        grade = "doubtful"
    else:
        grade = "clear"
    return f"{grade} {int(checked.flagged)} {version}"


class StageStrata(NamedTuple):
    """The strata of one stage, and the labelled audits behind them with their weights and the stage's verdict."""

    strata: list[Stratum]
    audits: list[tuple[Drawn, float, bool]]


class Window:
    """A service's traffic and audits over the miss rate's window."""

    def __init__(self, tx: Tx, service: str, first_day: int) -> None:
        self.cells: defaultdict[str, list[StratumDay]] = defaultdict(list)
        self.draws: defaultdict[str, list[Drawn]] = defaultdict(list)
        for cell in audit.cells(tx, service, first_day):
            self.cells[cell.stratum].append(cell)
        for draw in audit.draws(tx, service, first_day):
            self.draws[draw.stratum].append(draw)
        self.names = {stratum: StratumName.of(stratum) for stratum in self.cells}
        self._weighed: dict[str, list[tuple[Drawn, float]]] = {}

    def labelled(self, strata: Iterable[str]) -> list[Drawn]:
        return [draw for stratum in strata for draw in self.draws[stratum] if draw.bad is not None]

    def of_frame(self, frame: str | None) -> list[str]:
        return [stratum for stratum, name in self.names.items() if name.frame == frame]

    def _weights(self, stratum: str) -> list[tuple[Drawn, float]]:
        if stratum not in self._weighed:
            cells, labelled = self.cells[stratum], self.labelled([stratum])
            cutoffs = {cell.day: cell.cutoff for cell in cells}
            masses = {cell.day: cell.mass for cell in cells}
            days = range(cells[0].day, max((draw.drawn_day for draw in labelled), default=0) + 1)
            before = dict(zip(days, accumulate((masses.get(day, 0.0) for day in days), initial=0.0), strict=False))
            draws = [
                missrate.Draw(d.lot, d.weight, d.day, cutoffs[d.day], before.get(d.drawn_day, 0.0) + d.drawn_mass)
                for d in labelled
            ]
            self._weighed[stratum] = list(zip(labelled, missrate.weights(draws), strict=True))
        return self._weighed[stratum]

    def _view(self, stage: str, strata: Iterable[str], part: Callable[[StratumName, int], float]) -> StageStrata:
        """`part` is the share of a day's stratum that counts."""
        view = StageStrata([], [])
        for stratum in strata:
            name, cells = self.names[stratum], self.cells[stratum]
            parts = {cell.day: part(name, cell.day) for cell in cells}
            mass = sum(cell.mass * parts[cell.day] for cell in cells)
            if mass < 1e-6:
                continue
            squares = sum(cell.squares * parts[cell.day] for cell in cells)
            audits = [(draw, weight * parts[draw.day]) for draw, weight in self._weights(stratum)]
            flagged = name.flagged_by(stage)
            labels = [(weight, bool(draw.bad)) for draw, weight in audits]
            view.strata.append(missrate.stratum(mass, squares, labels, name.prior, flagged))
            # What has come in since the last audit is taken to be like the rest of its stratum.
            scale = mass / (sum(weight for _, weight in audits) or 1)
            view.audits.extend((draw, weight * scale, flagged) for draw, weight in audits if weight)
        return view

    def judged(self, stage: str, version: str | None) -> StageStrata:
        """A case that got no verdict is not one that the judge passed."""
        scored = [stratum for stratum in self.of_frame(version) if self.names[stratum].grade != "unscored"]
        return self._view(stage, scored, lambda name, day: 1.0)

    def checks(self) -> StageStrata:
        """All traffic. The judge's weighted sample stands for it too, so its audits count for the days that it covers.

        Each day, of the flagged and of the passed, the sample speaks for a share that follows the number of its audits.
        The audits of all traffic speak for the rest, and the two add up to the exact count.
        """
        masses: defaultdict[tuple[bool, str], defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
        cases: defaultdict[tuple[bool, str], set[str]] = defaultdict(set)
        for stratum, name in self.names.items():
            if name.grade != "errored":
                cases[name.flagged, name.frame].update(draw.case_id for draw in self.labelled([stratum]))
                for cell in self.cells[stratum]:
                    masses[name.flagged, name.frame][cell.day] += cell.mass
        parts: dict[tuple[bool, str, int], float] = {}
        for flagged in (False, True):
            counts = masses[flagged, TRAFFIC]
            samples = {frame: days for (side, frame), days in masses.items() if side == flagged and frame != TRAFFIC}
            direct = len(cases[flagged, TRAFFIC].difference(*(cases[flagged, frame] for frame in samples)))
            says = {}
            for frame, days in samples.items():
                covered = min(1.0, sum(days.values()) / (sum(counts.values()) or 1))
                says[frame] = (own := len(cases[flagged, frame])) and own / (own + direct * covered)
            for day, count in counts.items():
                sampled = max(count, sum(days.get(day, 0.0) for days in samples.values()))
                for frame in samples:
                    parts[flagged, frame, day] = says[frame] * count / sampled
                spoken_for = sum(says[frame] * days.get(day, 0.0) for frame, days in samples.items())
                parts[flagged, TRAFFIC, day] = 1 - spoken_for / sampled

        def part(name: StratumName, day: int) -> float:
            return 1.0 if name.grade == "errored" else parts.get((name.flagged, name.frame, day), 0.0)

        return self._view("checks", self.names, part)

    def sample_share(self, version: str | None) -> float:
        """Audits of the judge's sample serve all three stages, so it gets most: fewer if it covers few days."""
        counted, sampled = (
            sum(cell.mass for stratum in self.of_frame(frame) for cell in self.cells[stratum])
            for frame in (TRAFFIC, version)
        )
        return 0.6 + 0.3 * min(1.0, sampled / (counted or 1)) if sampled else 0.0

    def shares(self, version: str | None) -> dict[str, float]:
        """The share of audits that each stratum should have."""
        traffic, sample = self.of_frame(TRAFFIC), self.of_frame(version)
        to_traffic = 1 - self.sample_share(version)
        found: dict[str, float] = defaultdict(float)
        for stage, frame, size in (
            ("checks", traffic, to_traffic),
            ("judge", sample, (1 - to_traffic) / 2),
            ("pipeline", sample, (1 - to_traffic) / 2),
        ):
            if frame:
                strata = [self._rough(stratum, stage) for stratum in frame]
                for stratum, share in zip(frame, missrate.allocation(strata), strict=True):
                    found[stratum] += size * share
        return found

    def _rough(self, stratum: str, stage: str) -> Stratum:
        name = self.names[stratum]
        labels = [draw.bad for draw in self.draws[stratum] if draw.bad is not None]
        mass = sum(cell.mass for cell in self.cells[stratum])
        return Stratum(mass, 0.0, len(labels), sum(labels) / (len(labels) or 1), name.prior, name.flagged_by(stage))
