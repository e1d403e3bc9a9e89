"""Judging live traffic: draws the sample, records each verdict, and gives the scores."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Literal

from sidecar.config.judge import JudgeSettings
from sidecar.judge.choice import build_judge
from sidecar.judge.judge import HOW_TO_NAME, Judge
from sidecar.judge.rubrics import Standards
from sidecar.model.interaction import Interaction, Stored
from sidecar.model.metrics import Notice, Sample
from sidecar.model.times import DAY
from sidecar.model.verdict import Judged, NoVerdict, ScoreEstimate, Verdict
from sidecar.sampling import budget, notices, records
from sidecar.sampling.budget import Ledger, Pace
from sidecar.sampling.drawing import Drawer, count_unjudgeable
from sidecar.sampling.meter import BudgetMeter
from sidecar.sampling.records import JudgeState
from sidecar.sampling.risk import RiskModel, traits_of
from sidecar.sampling.sampler import ServiceShare
from sidecar.sampling.scores import Recent, Scoreboard
from sidecar.store import erasure, judge_examples, judge_jobs, tallies, verdicts
from sidecar.store.database import Database, StoreUnavailableError, Tx
from sidecar.store.judge_jobs import ClaimedJob, NewJob
from sidecar.store.labels import Labels

_NO_JUDGE = "No judge is named, so answers are checked but not scored, and no text is sent to a model."
_MAX_COMPLAINTS = 100
_KEEP_NUMBERS = 2 * DAY
_PRUNE_STEP = 500


class Judging:
    def __init__(self, db: Database, settings: JudgeSettings, labels: Labels, slice_by: Sequence[str] = ()) -> None:
        self._db = db
        self._settings = settings
        self._labels = labels
        self._board = Scoreboard(settings.score_window)
        self.judge = build_judge(settings) if settings.name else None
        self.standards = self.judge.standards if self.judge else Standards(settings)  # reviewers read them too
        self._drawer = self.judge and Drawer(self.judge, slice_by)
        self.work_waits = threading.Event()

    def describe(self) -> str:
        if self.judge is None:
            return f"{_NO_JUDGE}\n{HOW_TO_NAME}"
        settings = self._settings
        least = f", and more to reach {settings.min_per_day:,} a day for each service" if settings.min_per_day else ""
        return (
            f"Judge: {self.judge.title}, version {self.judge.version_of('')}. "
            f"It sees {settings.sample_rate * 100:g}% of the answers{least * (settings.sample_rate < 1)}.\n"
            f"Monthly ceiling (30 days): {budget.ceiling(settings)}."
        )

    def version_of(self, tx: Tx, service: str) -> str | None:
        """The version of the verdicts that this service's answers get now."""
        return records.taught(tx, self.judge, service).version_of(service) if self.judge else None

    def read_ahead_for_answers(self, tx: Tx, services: Iterable[str], now: float) -> None:
        if self._drawer:
            self._drawer.read_ahead(tx, services, now)

    def draw(self, tx: Tx, batch: Sequence[Stored], now: float) -> None:
        if self._drawer:
            if self._drawer.draw(tx, batch, now):
                tx.after_commit.append(self.work_waits.set)
            return
        for stored in batch:
            if stored.checked.interaction.judgeable:
                tx.count("judge_skipped_total", stored.checked.interaction.service, "no_judge")
            else:
                count_unjudgeable(tx, stored)

    def request(self, tx: Tx, stored: Stored, now: float) -> None:
        """Judge a case that a user complained of, unless it was drawn. It stays out of the estimates."""
        interaction = stored.checked.interaction
        if not self.judge or not interaction.judgeable:
            return
        if judge_jobs.has_turn(tx, stored.id) or verdicts.has_turn(tx, stored.id):
            return
        if judge_jobs.complaints(tx) >= _MAX_COMPLAINTS:
            tx.count("judge_skipped_total", interaction.service, "budget")
            return
        judge_jobs.add(
            tx, [NewJob(stored.id, "complaint", interaction.trace_id, interaction.service, None, 0, None, now)]
        )
        tx.after_commit.append(self.work_waits.set)

    def assess(
        self, interaction: Interaction, purpose: Literal["drift", "calibration"] = "drift", judge: Judge | None = None
    ) -> Verdict | NoVerdict:
        """Blocks, spends the shared budget and stores no verdict. Call it outside a transaction.

        `judge` is a candidate, to be asked in place of the service's own.
        """
        if self.judge is None:
            return NoVerdict("no_judge", HOW_TO_NAME)
        try:
            with self._db.read() as tx:
                if erasure.erased_among(tx, [interaction.trace_id], [interaction]):  # a calibration holds it for long
                    return NoVerdict("no_content")
                judge = judge or records.taught(tx, self.judge, interaction.service)
        except StoreUnavailableError:
            return NoVerdict("budget", "the store that holds the budget is away")
        meter = BudgetMeter(self._db, self._settings, purpose)
        result = judge.assess(interaction, meter=meter)
        with suppress(StoreUnavailableError), self._db.write() as tx:
            meter.close(tx)
        return result

    def read_ahead_for_verdict(self, tx: Tx, job: ClaimedJob, judged: Judged) -> None:
        tx.read_ahead(judge_jobs.ending, job.id)
        tx.read_ahead(judge_examples.adopted, job.service)
        tx.read_ahead(records.load, JudgeState)
        tx.read_ahead(records.load, RiskModel, job.service)
        tx.read_ahead(tallies.was_counted, judged.stored)

    def record(self, tx: Tx, job: ClaimedJob, stored: Stored, result: Verdict | NoVerdict, now: float) -> Judged | None:
        """End a job. Returns what review and drift should hear of it, if anything."""
        assert self.judge
        ended = judge_jobs.end(tx, job.id)
        if ended is None or not ended.is_retained:
            if ended and job.kind == "sample":
                tx.count("judge_skipped_total", job.service, "gone")
            return None
        judged = Judged(stored, result, ended.weight)
        version = records.taught(tx, self.judge, job.service).version_of(job.service)
        verdicts.add(tx, judged, job.kind, result.version if isinstance(result, Verdict) else version, now)
        condition = records.load(tx, JudgeState)
        if isinstance(result, Verdict):
            condition.fault, condition.faults = None, 0
            condition.withheld_at = now if result.withheld else condition.withheld_at
            self._count(tx, job, stored, result)
            tallies.add_verdict(tx, stored, result, ended.weight, now)
            if result.version == version and condition.reports(self.judge.version, now):
                condition.use(job.service, version, now)
                if ended.weight:
                    self._add_to_scores(tx, stored.checked.interaction, result, ended.weight)
        elif result.reason != "no_content":
            condition.lost, condition.lost_at = result, now
            condition.fault, condition.faults = None, 0  # a case is given up only while others pass
        elif job.kind == "sample":
            tx.count("judge_skipped_total", job.service, "no_content")
        records.save(tx, condition)
        if job.kind != "conversation":
            return judged
        # For review only: its weight counts conversations, and the estimates there count turns.
        is_odd = not isinstance(result, Verdict) or result.failed or result.split
        return Judged(stored, result, None) if is_odd else None

    def is_reported(self, tx: Tx, service: str, result: Verdict | NoVerdict) -> bool:
        """Whether it is a verdict of the judge version whose scores are on /metrics."""
        return (
            isinstance(result, Verdict) and result.version == records.load(tx, JudgeState).of_service(service).version
        )

    def _count(self, tx: Tx, job: ClaimedJob, stored: Stored, verdict: Verdict) -> None:
        if job.kind != "conversation":
            tx.count("judged_total", job.service)
            tx.count("judge_failed_cases_total", job.service, by=verdict.failed)
        for criterion, score in verdict.scores.items():
            if score.failed:
                tx.count("criterion_failures_total", job.service, criterion)
        if job.kind == "sample":
            model = records.load(tx, RiskModel, job.service)
            model.learn(traits_of(stored.checked), verdict.failed)
            records.save(tx, model, job.service)

    def _add_to_scores(self, tx: Tx, interaction: Interaction, verdict: Verdict, weight: float) -> None:
        model = self._labels.cap(tx, "model", interaction.model)
        release = self._labels.cap(tx, "release", interaction.service_version)
        for prefix, label in (("", model), ("release_", release)):
            for criterion, score in verdict.scores.items():
                tx.count(
                    f"{prefix}score_weighted_total", interaction.service, label, criterion, by=weight * score.value
                )
                tx.count(f"{prefix}score_weight_total", interaction.service, label, criterion, by=weight)

    def _recent(self, tx: Tx, now: float) -> list[Recent]:
        if self.judge is None:
            return []
        condition = records.load(tx, JudgeState)
        versions = {service: condition.of_service(service).version for service in records.load(tx, Pace).seen}
        return self._board.recent(tx, versions, now)

    def scores(self, tx: Tx, now: float) -> list[ScoreEstimate]:
        return [score for recent in self._recent(tx, now) for score in recent.scores]

    def figures(self, tx: Tx, now: float) -> Iterator[Sample]:
        yield Sample("judge_configured", (), float(self.judge is not None))
        if self.judge is None:
            return
        condition = records.load(tx, JudgeState)
        if condition.version:
            version, since = condition.latest_change()
            yield Sample("judge_version_timestamp_seconds", (version,), since)
        backlog, oldest_wait = judge_jobs.waiting(tx, now)
        yield Sample("judge_backlog", (), backlog)
        yield Sample("judge_oldest_wait_seconds", (), oldest_wait)
        ledger = records.load(tx, Ledger)
        for limit, most in budget.limits(self._settings).items():
            yield Sample("judge_budget_used_ratio", (limit,), ledger.used(limit, now) / most if most else 1)
        for recent in self._recent(tx, now):
            service = recent.service
            share = records.load(tx, ServiceShare, service)
            if share.at is not None and now - share.at < DAY:
                yield Sample("sample_ratio", (service,), share.granted / share.seen)
                yield Sample("sample_wanted_ratio", (service,), share.wanted / share.seen)
            if recent.coverage is not None:
                yield Sample("judge_coverage_ratio", (service,), recent.coverage)
            for score in recent.scores:
                for name, value in (("score", score.value), ("score_lower", score.lower), ("score_upper", score.upper)):
                    yield Sample(name, (service, score.criterion), value)

    def notices(self, tx: Tx, now: float) -> Iterable[Notice]:
        return notices.about(tx, self.judge, now) if self.judge else [Notice("warning", _NO_JUDGE, HOW_TO_NAME)]

    def forget_scores(self) -> None:
        """After verdicts were erased."""
        self._board.forget()

    def prune(self, now: float) -> None:
        with self._db.write() as tx:
            judge_jobs.expire(tx, now - DAY)
        while True:
            with self._db.write() as tx:
                if not verdicts.prune(tx, now - _KEEP_NUMBERS, _PRUNE_STEP):
                    return
