"""What is deleted: old interactions on a schedule, and a person's data on request."""

import time
from collections.abc import Callable, Iterator, Sequence

from sidecar.config.service import RetentionSettings
from sidecar.model.metrics import Sample
from sidecar.part import Job, Part
from sidecar.service.pipeline import Pipeline
from sidecar.store import counters, interactions
from sidecar.store.database import Database, Tx

_DAY = 86_400
_ROWS_PER_STEP = 500
_TREND_DAYS = 90
_INSTANCE_DAYS = 30


class Retention(Part):
    def __init__(self, db: Database, settings: RetentionSettings) -> None:
        self._db = db
        self._settings = settings

    def jobs(self) -> list[Job]:
        return [Job("retention", 30, self.prune)]

    def figures(self, tx: Tx, now: float) -> Iterator[Sample]:
        yield Sample("retained_bytes", (), interactions.retained_bytes(tx))

    def prune(self, now: float) -> None:
        oldest, most = now - self._settings.days * _DAY, self._settings.max_mb * 2**20
        horizon = now - self._settings.dedupe_hours * 3600
        self._in_steps(lambda tx: interactions.prune_contents(tx, oldest, most, _ROWS_PER_STEP))
        self._in_steps(lambda tx: interactions.prune_keys(tx, horizon, _ROWS_PER_STEP))
        with self._db.write() as tx:
            counters.prune_hours(tx, now - _TREND_DAYS * _DAY)
            counters.fold_instances(tx, now - _INSTANCE_DAYS * _DAY)
        self._db.shrink()

    def heartbeat(self, now: float) -> None:
        with self._db.write() as tx:
            counters.heartbeat(tx, self._db.instance, now)

    def _in_steps(self, delete: Callable[[Tx], int]) -> None:
        while True:
            with self._db.write() as tx:
                if delete(tx) < _ROWS_PER_STEP:
                    return
            time.sleep(0.005)  # lets ingestion have the writer


def erase(pipeline: Pipeline, parts: Sequence[Part], trace_id: str | None, conversation_id: str | None) -> int:
    """Erase a trace or a conversation from the spool and from every table. Returns the number of traces found."""
    asked = [trace_id] if trace_id else []
    untraced = 0
    pipeline.flush(asked, conversation_id)
    with pipeline.db.write() as tx:
        found = {id_ for id_ in asked if interactions.seen(tx, [id_])}
        if conversation_id:
            masked = pipeline.masker.identifier(conversation_id)
            found.update(interactions.traces_of_conversation(tx, masked))
            for part in parts:
                found.update(part.held_traces(tx, masked))
                untraced += part.erase_untraced(tx, masked)
        trace_ids = sorted(found.union(asked))
        if trace_ids:
            interactions.erase(tx, trace_ids)
            for part in parts:
                part.erase(tx, trace_ids)
    pipeline.quarantine.erase(trace_ids, conversation_id)
    pipeline.db.scrub()
    return len(found) + untraced
