"""Feeds verdicts, check results and audits to the stored tests, and keeps the alarms in step with them."""

import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sidecar.config.quality import DriftSettings
from sidecar.drift.announcer import AlarmEnding, Announcer
from sidecar.model.alarm import Alarm, AlarmExamples, AuditedMiss, SeriesState, Signal
from sidecar.model.interaction import Interaction, Stored
from sidecar.model.times import DAY
from sidecar.model.verdict import Verdict, values_of
from sidecar.stats.drift import MONTH, Rules, Series
from sidecar.stats.drift_baseline import Observation, context_of, slices_of
from sidecar.stats.drift_bets import FAILURES, MISSES, SCORES
from sidecar.stats.drift_explain import Drift
from sidecar.stats.drift_watch import CheckNames, Scale, Watch, check_samples
from sidecar.store import alarms, drift, interactions
from sidecar.store.database import Tx

_EXAMPLES = 5
_CANDIDATES = 24
_ROLLOUT_SECONDS = 900  # for which replicas may still send verdicts of the judge that was replaced

# How a service's false-alarm budget is split. The series of a signal share its part equally.
_SHARES = {"score": 0.6, "check": 0.25, "miss_rate": 0.05, "judge": 0.1}


class CheckedAnswer(NamedTuple):
    """What the checks made of one interaction."""

    id: int
    received_at: float
    asker: int
    outcome: CheckNames


class PoorSample(NamedTuple):
    """A recent poor sample, which may become an alarm's example."""

    level: int
    id: int
    context: str


@dataclass
class SignalState:
    watch: Watch = field(default_factory=Watch)
    candidates: dict[str, list[PoorSample]] = field(default_factory=dict)
    # For scores: the judge, the one before it, and when it took over.
    version: str = ""
    replaced: str = ""
    replaced_at: float = 0.0
    # For the miss rate, whose stages weigh the same audit differently.
    scales: dict[str, Scale] = field(default_factory=dict)
    audits: set[tuple[int, str]] = field(default_factory=set)

    def remember(self, name: str, candidate: PoorSample) -> None:
        if candidate.level:
            kept = self.candidates.setdefault(name, [])
            kept.append(candidate)
            del kept[:-_CANDIDATES]


class _Opened(NamedTuple):
    state: SignalState
    examples: list[AlarmExamples]


def asker_of(interaction: Interaction) -> int:
    question, user = interaction.question_hash, interaction.user_id
    return zlib.crc32(user.encode(), question) if user and question else question


def _shown(signal: Signal, level: float) -> float:
    return round(5 - level, 3) if signal == "score" else round(level, 5)


def _levels(signal: Signal, change: Drift) -> dict[str, float]:
    healthy = change.excess.baseline
    return {"baseline": _shown(signal, healthy), "level": _shown(signal, healthy + change.excess.mean)}


@dataclass(frozen=True)
class Tracker:
    rules: Mapping[Signal, Rules]
    announcer: Announcer

    @contextmanager
    def _open(self, tx: Tx, service: str, signal: Signal, now: float) -> Iterator[_Opened]:
        """When the block ends, alarms are raised and ended to match, and the examples of new ones are filled in."""
        tracked, _ = opened = _Opened(drift.get(tx, service, signal, SignalState) or SignalState(), [])
        yield opened
        ongoing = alarms.ongoing(tx, service)
        states = [self._settle(tx, service, signal, name, opened, ongoing, now) for name in tracked.watch.series]
        drift.put(tx, service, signal, tracked, states)

    def verdict(self, tx: Tx, stored: Stored, verdict: Verdict, weight: float, now: float) -> _Opened:
        interaction = stored.checked.interaction
        with self._open(tx, interaction.service, "score", now) as opened:
            tracked = opened.state
            if verdict.version != tracked.version:
                if verdict.version == tracked.replaced and now - tracked.replaced_at < _ROLLOUT_SECONDS:
                    return opened
                self._end(tx, interaction.service, "score", tracked.watch.series, "new_judge", now)
                tracked.watch, tracked.candidates = Watch(), {}
                tracked.version, tracked.replaced, tracked.replaced_at = verdict.version, tracked.version, now
            context = context_of(interaction.slices)
            scores = values_of(verdict.scores)
            samples = tracked.watch.verdict(scores, weight, context, asker_of(interaction))
            for name, ((_, level, _, _),) in samples.items():
                tracked.remember(name, PoorSample(level, stored.id, context))
            tracked.watch.step(self.rules["score"], samples, stored.received_at)
        return opened

    def checks(self, tx: Tx, service: str, results: Sequence[CheckedAnswer], now: float) -> list[AlarmExamples]:
        with self._open(tx, service, "check", now) as (tracked, examples):
            watch = tracked.watch
            admitted = [result for result in results if watch.repeats.admits(result.asker, bool(result.outcome[2]))]
            for result in [result for result in admitted if result.outcome[2]][-4 * _CANDIDATES :]:
                for check in result.outcome[2]:
                    tracked.remember(check, PoorSample(1, result.id, result.outcome[0]))
            start = 0
            while start < len(admitted):
                # Small steps while the series is young, so that a burst of traffic can hold a baseline and a change.
                size = min(max(watch.seen // 20, 20), 1000)
                step = admitted[start : start + size]
                samples = check_samples(Counter(result.outcome for result in step).items())
                watch.step(self.rules["check"], samples, step[0].received_at)
                start += size
        return examples

    def misses(self, tx: Tx, service: str, window: Sequence[AuditedMiss], now: float) -> None:
        with self._open(tx, service, "miss_rate", now) as (tracked, _):
            fresh = [audit for audit in window if (audit.interaction_id, audit.stage) not in tracked.audits]
            tracked.audits = {(audit.interaction_id, audit.stage) for audit in window}
            by_case: dict[tuple[float, int], dict[str, list[Observation]]] = {}
            for audit in fresh:
                weight = tracked.scales.setdefault(audit.stage, Scale()).apply(audit.weight)
                stages = by_case.setdefault((audit.reviewed_at, audit.interaction_id), {})
                stages[audit.stage] = [("", int(audit.missed), weight, 1)]
                tracked.remember(audit.stage, PoorSample(int(audit.missed), audit.interaction_id, ""))
            for (reviewed_at, _), stages in by_case.items():
                tracked.watch.step(self.rules["miss_rate"], stages, reviewed_at)

    def reset(self, tx: Tx, service: str, signal: Signal, names: Collection[str], now: float) -> None:
        self._end(tx, service, signal, names, "reset", now)
        with self._open(tx, service, signal, now) as (tracked, _):
            tracked.watch.series.update({name: Series(last_at=now) for name in names})

    def redate(self, tx: Tx, service: str, signal: Signal, now: float) -> None:
        """Samples that are dated in the future would freeze a baseline too early, or never, and misdate an alarm."""
        rules = self.rules[signal]
        with self._open(tx, service, signal, now) as (tracked, _):
            tracked.replaced_at = min(tracked.replaced_at, now)
            for series in tracked.watch.series.values():
                series.last_at = min(series.last_at, now)
                series.steps = [(min(at, now), samples) for at, samples in series.steps]
                for tally in (series.before, *(block.tally for block in series.blocks)):
                    tally.at = min(tally.at, now)
                if (baseline := series.baseline).until > now:
                    baseline.since, baseline.until = min(baseline.since, now), now
                    baseline.frozen &= now - baseline.since >= rules.baseline_seconds

    def drop_silent(self, tx: Tx, service: str, signal: Signal, before: float, now: float) -> Collection[str]:
        """Returns the series that are left."""
        with self._open(tx, service, signal, now) as (tracked, _):
            silent = [name for name, series in tracked.watch.series.items() if series.last_at < before]
            self._end(tx, service, signal, silent, "silence", now)
            for name in silent:
                del tracked.watch.series[name]
                tracked.candidates.pop(name, None)
        return tracked.watch.series

    def _end(self, tx: Tx, service: str, signal: Signal, names: Collection[str], by: AlarmEnding, now: float) -> None:
        for alarm in alarms.ongoing(tx, service):
            if alarm.signal == signal and alarm.name in names:
                self.announcer.end(tx, alarm, by, now)

    def _settle(
        self,
        tx: Tx,
        service: str,
        signal: Signal,
        name: str,
        opened: _Opened,
        ongoing: Sequence[Alarm],
        now: float,
    ) -> SeriesState:
        series = opened.state.watch.series[name]
        alarm = next((alarm for alarm in ongoing if (alarm.signal, alarm.name) == (signal, name)), None)
        if alarm and (series.change is None or series.change.began_at != alarm.began_at):
            self.announcer.end(tx, alarm, "recovery", now)
            alarm = None
        baseline, needed = series.baseline, self.rules[signal].kind.armed
        levels = {} if baseline.level is None else {"baseline": _shown(signal, baseline.level)}
        if change := series.change:
            levels = _levels(signal, change)
            if alarm:
                self.announcer.revise(tx, alarm, slice=change.slice, samples=change.tally.count, **levels)
            else:
                judge_moved = signal == "miss_rate" and name != "checks" and any(a.signal == "judge" for a in ongoing)
                examples = _examples(tx, opened.state.candidates.get(name, []), change)
                opened.examples.append(AlarmExamples(name, list(examples)))
                alarm = Alarm(
                    id=0,
                    service=service,
                    signal=signal,
                    name=name,
                    baseline=levels["baseline"],
                    level=levels["level"],
                    began_at=change.began_at,
                    raised_at=now,
                    summary="",
                    slice=change.slice,
                    samples=change.tally.count,
                    cause="app" if signal == "check" else "judge" if judge_moved else "unknown",
                    examples=tuple(dict.fromkeys(examples.values())),
                )
                alarm = self.announcer.start(tx, alarm, now)
        return SeriesState(
            service=service,
            signal=signal,
            name=name,
            phase="frozen" if baseline.frozen else "growing" if baseline.count >= needed else "forming",
            samples=baseline.count,
            needed=needed,
            baseline=levels.get("baseline"),
            level=levels.get("level"),
            alarm_id=alarm.id if alarm else None,
        )


def _examples(tx: Tx, candidates: Sequence[PoorSample], change: Drift) -> dict[int, str]:
    """The worst of the slice, newest first: the trace of each interaction that is still retained."""
    inside = [each for each in candidates if change.slice in slices_of(each.context)]
    ids = [each.id for each in sorted(inside or candidates, reverse=True)[:_EXAMPLES]]
    kept = {stored.id: stored.checked.interaction.trace_id for stored in interactions.get(tx, ids)}
    return {id_: kept[id_] for id_ in ids if id_ in kept}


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
