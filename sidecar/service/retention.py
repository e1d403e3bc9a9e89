"""What is deleted: old interactions on a schedule, and a person's data on request."""

import time
from collections.abc import Callable, Iterator

from sidecar.config.service import RetentionSettings
from sidecar.model.metrics import Sample
from sidecar.model.times import DAY
from sidecar.service.pipeline import Pipeline
from sidecar.store import counters, erasure, interactions, leases
from sidecar.store.database import Database, Tx

_ROWS_PER_STEP = 500
_TREND_DAYS = 90
_INSTANCE_DAYS = 30


class Retention:
    def __init__(self, db: Database, settings: RetentionSettings) -> None:
        self._db = db
        self._settings = settings

    def figures(self, tx: Tx, now: float) -> Iterator[Sample]:
        yield Sample("retained_bytes", (), interactions.retained_bytes(tx))

    def prune(self, now: float) -> None:
        oldest, most = now - self._settings.days * DAY, self._settings.max_mb * 2**20
        horizon = now - self._settings.dedupe_hours * 3600
        self._in_steps(lambda tx: interactions.prune_contents(tx, oldest, most, _ROWS_PER_STEP))
        self._in_steps(lambda tx: interactions.prune_keys(tx, horizon, _ROWS_PER_STEP))
        with self._db.write() as tx:
            counters.prune_hours(tx, now - _TREND_DAYS * DAY)
            counters.fold_instances(tx, now - _INSTANCE_DAYS * DAY)
            leases.prune(tx, now - DAY)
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


def erase(pipeline: Pipeline, trace_id: str | None, conversation_id: str | None) -> int:
    """Erase a trace or a conversation from the spool and from every table. Returns the number of traces found."""
    asked = [trace_id] if trace_id else []
    untraced = 0
    pipeline.flush(asked, conversation_id)
    with pipeline.db.write() as tx:
        found = {id_ for id_ in asked if interactions.seen(tx, [id_])}
        for masked in pipeline.masker.stored_forms(conversation_id) if conversation_id else ():
            found |= erasure.traces_of_conversation(tx, masked)
            untraced += erasure.erase_untraced(tx, masked)
        trace_ids = sorted(found.union(asked))
        erasure.erase_traces(tx, trace_ids)
    pipeline.stages.judging.forget_scores()
    pipeline.quarantine.erase(trace_ids, conversation_id)
    pipeline.db.scrub()
    return len(found) + untraced
