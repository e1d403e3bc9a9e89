"""Feeds the drift tests, and keeps the alarms and the sampler in step with what they find.

This loads NumPy, so import it late.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from sidecar.drift.announcer import AlarmEnding, Announcer
from sidecar.drift.rules import QUALITY_SIGNALS
from sidecar.drift.watches import OpenWatch, Watches
from sidecar.model.alarm import Alarm, AlarmExamples, AuditedMiss, SeriesState, Signal
from sidecar.model.times import DAY
from sidecar.sampling import suspects
from sidecar.stats.drift import Watch
from sidecar.stats.drift_change import Drift
from sidecar.stats.drift_samples import Observations, Rules, Scale
from sidecar.stats.drift_step import take_step
from sidecar.store import alarms, interactions
from sidecar.store.database import Tx

_EXAMPLES = 5
_LARGEST_STEP, _PLENTY = 500, 10_000  # samples
_ROLLOUT_SECONDS = 900  # for which replicas may still send verdicts of the judge that was replaced
_SILENT_SERIES, _SILENT_SLICES = 90 * DAY, 14 * DAY
# A judge that gives hardly any verdicts on a change, in this much time and traffic, is not waited for.
_PATIENCE_SECONDS, _PATIENCE_ANSWERS, _HARDLY_ANY = 600, 30, 3
_LOOKED, _CLEARED = 60, 400  # verdicts after which the judge has had a fair look at a change, and has cleared it


def _shown(signal: Signal, level: float) -> float:
    return round(level, 3 if signal in ("score", "signal") else 5)


def _is_of(alarm: Alarm, change: Drift) -> bool:
    return (alarm.name, alarm.within, alarm.began_at) == (change.name, change.within, change.began_at)


class Tracker:
    def __init__(self, rules: Mapping[Signal, Rules], announcer: Announcer, has_judge: bool) -> None:
        self._announcer, self._has_judge = announcer, has_judge
        self.watches = Watches(rules)

    def read_ahead(self, tx: Tx, service: str, signals: Sequence[Signal]) -> None:
        tx.read_ahead(alarms.ongoing, service)
        for signal in signals:
            self.watches.read_ahead(tx, service, signal)

    @contextmanager
    def _open(
        self,
        tx: Tx,
        service: str,
        signal: Signal,
        now: float,
        examples: list[AlarmExamples] | None = None,
        ending: AlarmEnding = "recovery",
    ) -> Iterator[OpenWatch]:
        """When the block ends, alarms are raised and ended to match, and the examples of new ones are filled in.

        With no `examples`, the block does something other than a step, so it cannot be done again and is saved at once.
        """
        opened = self.watches.open(tx, service, signal, now)
        before = list(opened.watch.changes)
        yield opened
        news = [
            change for change in list(opened.watch.changes) if not change.told and self._tells(tx, opened, change, now)
        ]
        for change in news:
            change.told = True
        changed = news or before != opened.watch.changes
        self._steer(tx, opened)
        if changed or examples is None or opened.is_due(now):
            self._save(tx, opened, [] if examples is None else examples, ending, now)

    def answers(
        self, tx: Tx, service: str, signal: Signal, samples: Observations | None, now: float
    ) -> list[AlarmExamples]:
        examples: list[AlarmExamples] = []
        with self._open(tx, service, signal, now, examples) as opened:
            if samples and signal == "feedback":  # its complaints stand last, so it cannot be cut
                self.watches.step(tx, opened, samples)
            elif samples and samples.names:
                for part in _steps(samples, opened.watch.seen()):
                    self.watches.step(tx, opened, part)
        return examples

    def verdict(
        self, tx: Tx, service: str, version: str, sample: Observations, now: float
    ) -> tuple[int, list[AlarmExamples]]:
        """Also returns how many verdicts this judge has given, or 0 if it is one that was replaced."""
        examples: list[AlarmExamples] = []
        state = self.watches.open(tx, service, "score", now).state
        if version != state.version:
            if version == state.replaced and now - state.replaced_at < _ROLLOUT_SECONDS:
                return 0, []
            with self._open(tx, service, "score", now, ending="new_judge"):
                state.test = Watch()
                state.version, state.replaced, state.replaced_at = version, state.version, now
        with self._open(tx, service, "score", now, examples) as opened:
            weight = opened.state.scales.setdefault("", Scale()).apply(sample.weight)
            self.watches.step(tx, opened, sample._replace(weight=weight))
        return int(opened.watch.seen()), examples

    def misses(self, tx: Tx, service: str, window: Sequence[AuditedMiss], now: float) -> None:
        with self._open(tx, service, "miss_rate", now) as opened:
            state = opened.state
            for audit in window:
                if (audit.interaction_id, audit.stage) not in state.audits:
                    weight = state.scales.setdefault(audit.stage, Scale()).apply(audit.weight)
                    sample = Observations(
                        audit.reviewed_at, [audit.stage], [[audit.missed]], [()], [audit.interaction_id]
                    )
                    take_step(opened.watch, opened.rules, sample._replace(weight=weight))
            state.audits = {(audit.interaction_id, audit.stage) for audit in window}

    def reset(self, tx: Tx, service: str, signal: Signal, names: Collection[str], now: float) -> None:
        with self._open(tx, service, signal, now, ending="reset") as opened:
            opened.watch.restart(opened.rules, names, now)

    def accept(self, tx: Tx, alarm: Alarm, now: float) -> None:
        with self._open(tx, alarm.service, alarm.signal, now, ending="reset") as opened:
            for change in [change for change in opened.watch.changes if _is_of(alarm, change)]:
                opened.watch.accept(opened.rules, change, now)

    def redate(self, tx: Tx, service: str, signal: Signal, now: float) -> None:
        with self._open(tx, service, signal, now) as opened:
            opened.state.replaced_at = min(opened.state.replaced_at, now)
            opened.watch.redate(opened.rules, now)

    def drop_silent(self, tx: Tx, service: str, signal: Signal, now: float) -> Collection[str]:
        """Returns the series that are left."""
        with self._open(tx, service, signal, now, ending="silence") as opened:
            opened.watch.prune(opened.rules, now - _SILENT_SERIES, now - _SILENT_SLICES, now)
        return opened.watch.series

    def _tells(self, tx: Tx, opened: OpenWatch, change: Drift, now: float) -> bool:
        """Whether people should be told. A signal of quality waits for the judge, unless the judge cannot say."""
        if not self._has_judge or opened.signal != "signal" or change.name not in QUALITY_SIGNALS:
            return True
        scores = self.watches.open(tx, opened.service, "score", now)
        if any(other.bears_out(change) for other in scores.watch.changes):
            return True
        verdicts = scores.watch.seen(change.within)
        if change.verdicts is None:
            if scores.watch.seen() < _LOOKED:  # with no baseline, the judge would take the change for normal
                return True
            change.verdicts, change.looked = verdicts, (now, change.seen, verdicts)
            with self._open(tx, opened.service, "score", now):
                scores.watch.hint(scores.rules, change.within, now)
        if verdicts - change.verdicts >= _CLEARED:
            opened.watch.accept(opened.rules, change, now)
        elif verdicts - change.verdicts < _LOOKED:
            at, seen, had = change.looked
            if abs(now - at) >= _PATIENCE_SECONDS and change.seen - seen >= _PATIENCE_ANSWERS:
                change.looked = now, change.seen, verdicts
                return verdicts - had < _HARDLY_ANY
        return False

    def _steer(self, tx: Tx, opened: OpenWatch) -> None:
        found = [change.within for change in opened.watch.changes]
        wanted = list(dict.fromkeys([*found, *opened.watch.leaning]))
        if self._has_judge and opened.signal != "miss_rate" and [*wanted, *found] != opened.state.suspects:
            suspects.report(tx, opened.service, opened.signal, {within: within in found for within in wanted})
            opened.state.suspects = [*wanted, *found]

    def _save(self, tx: Tx, opened: OpenWatch, examples: list[AlarmExamples], ending: AlarmEnding, now: float) -> None:
        told = sorted((change for change in opened.watch.changes if change.told), key=lambda one: len(one.within))
        own = [alarm for alarm in alarms.ongoing(tx, opened.service) if alarm.signal == opened.signal]
        for alarm in own:
            if not any(_is_of(alarm, change) for change in told):
                self._announcer.end(tx, alarm, ending, now)
        widest: dict[str, Alarm] = {}
        for change in told:
            if known := next((alarm for alarm in own if _is_of(alarm, change)), None):
                figures = {"level": _shown(opened.signal, change.level), "samples": int(change.sums.count)}
                self._announcer.revise(tx, known, **figures)
                widest.setdefault(change.name, replace(known, **figures))
            else:
                widest.setdefault(change.name, self._start(tx, opened, change, examples, now))
        self.watches.save(tx, opened, [_state(opened, name, widest.get(name)) for name in opened.watch.series], now)

    def _start(self, tx: Tx, opened: OpenWatch, change: Drift, examples: list[AlarmExamples], now: float) -> Alarm:
        signal, found = opened.signal, _examples(tx, opened.watch, change)
        if signal != "signal" or change.name in QUALITY_SIGNALS:  # slowness is nothing that a reviewer can label
            examples.append(AlarmExamples(change.name, list(found)))
        of_judge = signal == "miss_rate" and change.name != "checks"
        judge_moved = of_judge and any(alarm.signal == "judge" for alarm in alarms.ongoing(tx, opened.service))
        alarm = Alarm(
            id=0,
            service=opened.service,
            signal=signal,
            name=change.name,
            baseline=_shown(signal, change.baseline),
            level=_shown(signal, change.level),
            began_at=change.began_at,
            raised_at=now,
            summary="",
            slice=change.within[0] if change.within else None,
            samples=int(change.sums.count),
            cause="judge" if judge_moved else "unknown" if signal in ("score", "miss_rate") else "app",
            examples=tuple(dict.fromkeys(found.values())),
            within=change.within,
        )
        return self._announcer.start(tx, alarm, now)


def _steps(samples: Observations, seen: float) -> Iterator[Observations]:
    """Small ones while the series are young, so that a burst of traffic can hold a baseline and a change.

    Of a flood, a part tells as much as the whole, and takes less of the time that the pipeline needs.
    """
    start, count = 0, len(samples.slices)
    while start < count:
        size = int(min(max((seen + start) / 10, 20), _LARGEST_STEP))
        stride = count // (2 * _LARGEST_STEP) | 1 if seen + start > _PLENTY else 1
        yield samples.part(slice(start, start + size * stride, stride))._replace(traffic=stride)
        start += size * stride


def _state(opened: OpenWatch, name: str, alarm: Alarm | None) -> SeriesState:
    (samples, usual), needed = opened.watch.baseline(opened.rules, name), opened.rules.kind(name).armed
    baseline = None if usual is None else _shown(opened.signal, usual)
    return SeriesState(
        service=opened.service,
        signal=opened.signal,
        name=name,
        phase="frozen" if opened.watch.series[name].frozen else "growing" if samples >= needed else "forming",
        samples=samples,
        needed=needed,
        baseline=alarm.baseline if alarm and not alarm.within else baseline,
        level=alarm.level if alarm else None,
        alarm_id=alarm.id if alarm else None,
        waits_for_judge=any(change.name == name and not change.told for change in opened.watch.changes),
    )


def _examples(tx: Tx, watch: Watch, change: Drift) -> dict[int, str]:
    """The worst of the slice, newest first: the trace of each interaction that is still retained."""
    inside = {each for each in watch.poor.get(change.name, ()) if change.holds(each.slices)}
    ids = [each.id for each in sorted(inside, reverse=True)[:_EXAMPLES]]
    kept = {stored.id: stored.checked.interaction.trace_id for stored in interactions.get(tx, ids)}
    return {id_: kept[id_] for id_ in ids if id_ in kept}
