"""Draws the sample from each batch of new interactions, and queues it for the judge."""

import random
import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from hashlib import blake2b

from msgspec.structs import replace

from sidecar.config.judge import JudgeSettings
from sidecar.judge.judge import Judge
from sidecar.model.interaction import DIMENSIONS, Stored, values_by_dimension
from sidecar.sampling import conversations, records, suspects
from sidecar.sampling.budget import Ledger, Pace, Supply
from sidecar.sampling.risk import RiskModel, Traits, traits_of
from sidecar.sampling.sampler import Sampler, ServiceShare, backlog_limit
from sidecar.store import judge_jobs, state
from sidecar.store.database import Tx
from sidecar.store.judge_jobs import NewJob

_SUPPLY_SECONDS = 1.0
_MODEL_SECONDS = 5.0
_SALT = "judge.salt"
_TICKETS = random.Random()


def count_unjudgeable(tx: Tx, stored: Stored) -> None:
    interaction = stored.checked.interaction
    tx.count("judge_skipped_total", interaction.service, "app_error" if interaction.error else "no_content")


class Drawer:
    """Called only inside writing transactions, which never overlap."""

    def __init__(self, judge: Judge, slice_by: Sequence[str]) -> None:
        self._judge = judge
        self._settings = judge.settings
        self._sampler = Sampler(judge.settings)
        # A route is asked other questions than the rest, so it is no arm of a comparison.
        self._rolled_out = [name for name in (*DIMENSIONS, *slice_by) if name != "route"]
        self._salt = b""
        self._supplies: dict[str, Supply] = {}
        self._supplied_at = float("-inf")
        self._refreshed_at: dict[str, float] = {}
        standards = [judge.standard, *(standard for _, standard in judge.standards.overrides)]
        self._of_conversations = any(r.of_conversation for each in standards for r in each.rubrics.values())
        # Where a criterion applies to everything, the hot path need not look.
        self._broad = all(any(not rubric.needs for rubric in each.rubrics.values()) for each in standards)

    def read_ahead(self, tx: Tx, services: Iterable[str], now: float) -> None:
        tx.read_ahead(records.load, Pace)
        if self._needs_stock(now):
            tx.read_ahead(state.get, _SALT, bytes)
            tx.read_ahead(records.load, Ledger)
            tx.read_ahead(judge_jobs.waiting, now)
        for service in services:
            tx.read_ahead(records.load, ServiceShare, service)
            tx.read_ahead(suspects.load, service)
            if self._needs_model(service, now):
                tx.read_ahead(records.load, RiskModel, service)

    def _needs_stock(self, now: float) -> bool:
        return abs(now - self._supplied_at) >= _SUPPLY_SECONDS

    def _needs_model(self, service: str, now: float) -> bool:
        return abs(now - self._refreshed_at.get(service, float("-inf"))) >= _MODEL_SECONDS

    def draw(self, tx: Tx, batch: Sequence[Stored], now: float) -> bool:
        """Returns whether there is new work."""
        groups: defaultdict[str, list[Stored]] = defaultdict(list)
        for stored in batch:
            interaction = stored.checked.interaction
            if interaction.judgeable and (self._of_conversations or self._has_criteria(stored)):
                groups[interaction.service].append(stored)
            else:
                count_unjudgeable(tx, stored)
        if not groups:
            return False
        if self._needs_stock(now):
            self._take_stock(tx, now)
        self._sampler.pace = records.load(tx, Pace)
        drawn = [job for service, own in groups.items() for job in self._of_service(tx, service, own, now)]
        records.save(tx, self._sampler.pace)
        drawn.sort(key=lambda job: job.interaction_id)
        if self._of_conversations:
            drawn = self._with_conversations(tx, batch, drawn, now)
        for job in drawn:
            if job.kind == "sample":
                tx.count("sampled_total", job.service)
        judge_jobs.add(tx, drawn)
        return bool(drawn)

    def _has_criteria(self, stored: Stored) -> bool:
        turn = stored.checked.interaction
        return self._broad or any(
            rubric.applies(turn) and not rubric.of_conversation
            for rubric in self._judge.standards.of(turn).rubrics.values()
        )

    def _take_stock(self, tx: Tx, now: float) -> None:
        """Stale stock gives a less apt probability, never a wrong weight."""
        self._supplied_at = now
        self._salt = state.get(tx, _SALT, bytes) or b""
        if not self._salt:
            self._salt = secrets.token_bytes(16)
            state.put(tx, _SALT, self._salt)
        self._supplies = take_stock(tx, self._settings, records.load(tx, Ledger), now)

    def _of_service(self, tx: Tx, service: str, batch: Sequence[Stored], now: float) -> list[NewJob]:
        sampler = self._sampler
        if self._needs_model(service, now):
            self._refreshed_at[service] = now
            sampler.use_model(service, records.load(tx, RiskModel, service))
            for name in ("sampled_total", "judged_total", "judge_failed_cases_total"):
                tx.count(name, service, by=0)
            for criterion in self._judge.standards.in_use(service):
                tx.count("criterion_failures_total", service, criterion, by=0)
        sampler.shares[service] = records.load(tx, ServiceShare, service)
        values = values_by_dimension([stored.checked.interaction for stored in batch], self._rolled_out)
        canaries = sampler.note_values(service, values, len(batch), now)
        sampler.suspects[service] = suspects.load(tx, service)
        suspected = sampler.suspects[service].waiting()
        kinds: defaultdict[Traits, list[Stored]] = defaultdict(list)
        for stored in batch:
            kinds[traits_of(stored.checked, canaries, suspected)].append(stored)
        plan = sampler.plan(service, {traits: len(group) for traits, group in kinds.items()}, now, self._supplies)
        records.save(tx, sampler.shares[service], service)
        if suspected:
            suspects.save(tx, service, sampler.suspects[service])

        jobs = []
        unwanted = unaffordable = 0
        for traits, group in kinds.items():
            probability = plan.probabilities[traits]
            for stored in group:
                interaction = stored.checked.interaction
                digest = blake2b(interaction.key.encode(), digest_size=6, salt=self._salt).digest()
                chance = int.from_bytes(digest) / 2**48
                if chance < probability:
                    job = NewJob(
                        stored.id, "sample", interaction.trace_id, service, probability, _TICKETS.random(), None, now
                    )
                    jobs.append(replace(job, balance=plan.usual[traits] / probability))
                elif chance * plan.granted <= probability and plan.granted < 1:
                    unaffordable += 1
                else:
                    unwanted += 1
        for reason, number in (("budget", unaffordable), ("not_sampled", unwanted)):
            if number:
                tx.count("judge_skipped_total", service, reason, by=number)
        return jobs

    def _with_conversations(self, tx: Tx, batch: Sequence[Stored], drawn: list[NewJob], now: float) -> list[NewJob]:
        """Each drawn turn waits to be its conversation's last, and any later turn calls that off."""
        by_id = {job.interaction_id: job for job in drawn}
        quiet_at = now + self._settings.conversation_quiet_seconds
        jobs, continued = [], set()
        last: dict[int, NewJob] = {}
        for stored in sorted(batch, key=lambda stored: stored.checked.interaction.started_at):
            turn = stored.checked.interaction
            if turn.judgeable and (earlier := conversations.continued(turn)) is not None:
                continued.add(earlier)
                last.pop(earlier, None)
            if job := by_id.get(stored.id):
                if (thread := conversations.thread(turn)) is not None:
                    last[thread] = replace(job, kind="conversation", thread=thread, ready_at=quiet_at)
                if self._has_criteria(stored):
                    jobs.append(job)
                else:
                    count_unjudgeable(tx, stored)
        judge_jobs.end_threads(tx, continued)
        return [*jobs, *last.values()]


def take_stock(tx: Tx, settings: JudgeSettings, ledger: Ledger, now: float) -> dict[str, Supply]:
    """Shed what the judge cannot catch up with, and work out what the budget has left."""
    backlog, oldest_wait = judge_jobs.waiting(tx, now)
    most = backlog_limit(settings, oldest_wait, ledger.used("calls", now))
    if backlog > most:
        backlog = most * 9 // 10  # some room, since shedding touches every job
        judge_jobs.shed(tx, backlog, now)
    return ledger.supplies(settings, backlog, now)
