"""The arithmetic of the tallies, a whole column at a time. It loads NumPy, so import it late."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sidecar.model.interaction import SIGNALS
from sidecar.model.slices import COMPLAINED, FLAGGED, OTHER_VALUES, SliceFigure
from sidecar.stats.intervals import Moments
from sidecar.store.tallies import MARKS, TallyBlock, TallyLabel

Numbers = NDArray[Any]
STEP = "\0step"  # the label that holds the start of a step of time
_LARGEST = 1e12  # a sender's nonsense beyond this would spoil a sum for good
_DENSE = 1 << 21
_EXTREMES = {"first": (np.minimum, np.inf), "last": (np.maximum, -np.inf)}


@dataclass(frozen=True)
class SliceSums:
    """Rows with labels and numbers. Before `of_entries`, a row is an entry; after it, the sums of a slice."""

    size: int
    labels: dict[str, tuple[list[str], Numbers]]  # the values, and each row's place among them
    numbers: dict[str, Numbers]

    @classmethod
    def joined(
        cls, blocks: Sequence[TallyBlock], labels: Iterable[str], missing: float, keep: Callable[[str], bool] = bool
    ) -> "SliceSums":
        """The rows of all blocks. A label that a block lacks has no value there, and a number is `missing`."""
        sizes = [block.size for block in blocks]
        found = {}
        for name in labels:
            parts = [block.labels.get(name) or TallyLabel([""], bytes(4 * block.size)) for block in blocks]
            listed = list(chain.from_iterable(part.values for part in parts))
            places = {value: place for place, value in enumerate(dict.fromkeys(listed))}
            offsets = np.cumsum([0, *(len(part.values) for part in parts)])[:-1]
            codes = np.frombuffer(b"".join([part.codes for part in parts]), np.uint32) + np.repeat(offsets, sizes)
            found[name] = list(places), np.fromiter(map(places.__getitem__, listed), np.intp, len(listed))[codes]
        numbers = {}
        for name in filter(keep, dict.fromkeys(chain.from_iterable(block.numbers for block in blocks))):
            filler = np.float64(missing).tobytes()
            numbers[name] = np.frombuffer(b"".join([b.numbers.get(name) or filler * b.size for b in blocks]))
        return cls(sum(sizes), found, numbers)

    def block(self) -> TallyBlock:
        labels = {}
        for name, (values, codes) in self.labels.items():
            used, places = _compact(codes, len(values))
            labels[name] = TallyLabel([values[code] for code in used.tolist()], places.astype(np.uint32).tobytes())
        return TallyBlock(self.size, labels, {name: column.tobytes() for name, column in self.numbers.items()})

    def only(self, chosen: Numbers) -> "SliceSums":
        return self if chosen.all() else self.rows(np.flatnonzero(chosen))

    def rows(self, rows: Numbers) -> "SliceSums":
        labels = {name: (values, codes[rows]) for name, (values, codes) in self.labels.items()}
        return SliceSums(len(rows), labels, {name: column[rows] for name, column in self.numbers.items()})

    def among(self, label: str, wanted: Iterable[str]) -> Numbers:
        """For each row, whether it has one of these values."""
        (values, codes), wanted = self.labels[label], set(wanted)
        return np.array([value in wanted for value in values], bool)[codes]

    def where(self, slices: Mapping[str, str]) -> "SliceSums":
        found = self
        for name, value in slices.items():
            found = found.only(found.among(name, [value]))
        return found

    def in_steps(self, time: str, step: int) -> "SliceSums":
        """With the label STEP, from the number that holds each row's time."""
        steps = (self[time] // step).astype(np.intp)
        least = int(steps.min()) if self.size else 0
        used, codes = _compact(steps - least, int(steps.max(initial=0)) - least + 1)
        label = [str((least + number) * step) for number in used.tolist()], codes
        return SliceSums(self.size, self.labels | {STEP: label}, self.numbers)

    def _groups(self, by: Sequence[str]) -> tuple[int, dict[str, tuple[list[str], Numbers]], Numbers]:
        count, groups = min(self.size, 1), np.zeros(self.size, np.intp)
        labels: dict[str, tuple[list[str], Numbers]] = {}
        for name in by:
            values, codes = self.labels[name]
            width = max(len(values), 1)
            used, groups = _compact(groups * width + codes if count > 1 else codes, count * width)
            labels = {other: (known, places[used // width]) for other, (known, places) in labels.items()}
            count, labels[name] = len(used), (values, used % width)
        return count, labels, groups

    def by(self, names: Sequence[str]) -> "SliceSums":
        """One row for each combination of these labels."""
        count, labels, groups = self._groups(names)
        return SliceSums(count, labels, {name: _sum(name, groups, n, count) for name, n in self.numbers.items()})

    def of_entries(self, by: Sequence[str]) -> "SliceSums":
        """Sums these entries, in which NaN is a number that an entry does not have."""
        count, labels, groups = self._groups([*by, MARKS])
        numbers = {name: _sum(name, groups, self["at"], count) for name in _EXTREMES}
        for name, values in self.numbers.items():
            if name == "complaints":
                numbers[name] = _sum(name, groups, values, count)
            elif name not in ("at", "weight"):
                known = (values >= 0) & (values < _LARGEST)
                rows = slice(None) if known.all() else np.flatnonzero(known)
                x, terms = values[rows], dict[str, Numbers | None](n=None)
                if name.startswith("score:"):
                    w = self["weight"][rows]
                    terms |= {"w": w, "wx": w * x, "ww": w * w, "wwx": w * w * x, "wwxx": (w * x) ** 2}
                else:
                    terms |= {"wx": x, "wwxx": x * x}
                numbers |= {f"{name}:{term}": _sum(term, groups[rows], each, count) for term, each in terms.items()}
        entries, (outcomes, codes) = _sum("n", groups, None, count), labels[MARKS]
        marked = [set(outcome.splitlines()) for outcome in outcomes]
        for mark in sorted(set().union(*marked)):
            numbers[mark] = entries * np.array([mark in marks for marks in marked])[codes]
        return SliceSums(count, labels, numbers).by(by)

    def capped(self, most: int) -> "SliceSums":
        """The rows with the most traffic keep their values, and the rest become one row."""
        if self.size <= most:
            return self
        traffic = sum((column for name, column in self.numbers.items() if name.endswith(":w")), self["complaints"])
        rare = np.zeros(self.size, bool)
        rare[np.argsort(-self.numbers.get("answers", traffic), kind="stable")[most - 1 :]] = True
        labels = {}
        for name, (values, codes) in self.labels.items():
            values = values if OTHER_VALUES in values else [*values, OTHER_VALUES]
            labels[name] = values, np.where(rare, values.index(OTHER_VALUES), codes)
        return SliceSums(self.size, labels, self.numbers).by(list(labels))

    def __getitem__(self, name: str) -> Numbers:
        return self.numbers[name] if name in self.numbers else np.zeros(self.size)

    def values(self, label: str) -> list[str]:
        values, codes = self.labels[label]
        return [values[code] for code in codes.tolist()]

    @cached_property
    def figures(self) -> list[SliceFigure]:
        """Those that any row has."""
        names = [name for name, column in self.numbers.items() if column.any()]
        scores = [SliceFigure("score", n[6:-2]) for n in names if n.startswith("score:") and n.endswith(":n")]
        checks = [SliceFigure("check", n[4:]) for n in names if n.startswith("ran:")]
        signals = [SliceFigure("signal", name) for name in (*SIGNALS, "cost") if f"{name}:n" in names]
        return [*sorted(scores), FLAGGED, COMPLAINED, *sorted(checks), *signals]

    def columns(self, figure: SliceFigure) -> Any:
        """The figure's Moments, each of them a column."""
        kind, name = figure
        terms: Sequence[Any]
        if kind == "score":
            terms = [self[f"score:{name}:{term}"] for term in Moments._fields]
        elif kind == "signal":
            n, total = self[f"{name}:n"], self[f"{name}:wx"]
            terms = n, n, total, n, total, self[f"{name}:wwxx"]
        else:
            n = self[f"ran:{name}" if kind == "check" else "answers"]
            events = np.clip(self[f"failed:{name}" if kind == "check" else name], 0, n)
            terms = n, n, events, n, events, events
        return Moments(*terms)

    def moments(self, figure: SliceFigure) -> list[Moments]:
        """Of each row."""
        return list(map(Moments, *(column.tolist() for column in self.columns(figure))))

    def total(self, figure: SliceFigure) -> Moments:
        return Moments(*(float(column.sum()) for column in self.columns(figure)))


def _compact(codes: Numbers, below: int) -> tuple[Numbers, Numbers]:
    """The codes in use, and each one's place among them. A sort is much slower, so it is for vast ranges alone."""
    if below > _DENSE:
        return np.unique(codes, return_inverse=True)
    present = np.bincount(codes, minlength=below) > 0
    used = np.flatnonzero(present)
    return used, codes if len(used) == below else (np.cumsum(present) - 1)[codes]


def _sum(name: str, groups: Numbers, values: Numbers | None, count: int) -> Numbers:
    if name not in _EXTREMES:
        return np.bincount(groups, values, count).astype(float, copy=False)
    extreme, start = _EXTREMES[name]
    found = np.full(count, start)
    extreme.at(found, groups, np.asarray(values))
    return found
