"""Deletes interactions that are old, or for which the limit or the disk has no room.

Data | Kept for
- Answers, with the judge's reasons | `retention.days`. At `retention.max_mb`, each service has an equal share, and what
  one does not use goes to the others.
- The judge's scores, without text | At least two days.
- Feedback, and the excerpts on an incident's page | `retention.days`.
- Each answer's numbers, for the tables of slices | 14 days, or `retention.days` if that is shorter, within 64 MiB. That
  is about a million answers. Splitting by three dimensions at once, or by two with a filter, needs these numbers.
- Sums for each slice and pair of slices | By the hour for 15 days, within 128 MiB. By the day for 90 days, within 256
  MiB. A new name in `mapping.slice_by` counts only from when you add it.
- Copies for audits, and cases that nobody has reviewed | `review.window_days`. A busy service has up to 12
  [groups](methods.md#the-miss-rate) of answers, and keeps about 2,000 copies from each.
- Reviewed cases, golden cases, examples and frozen cases | Until you erase them.
- Traces in `set-aside/`, which are not masked | One day. The first 2 MiB of up to 100 traces are kept, as MessagePack.
- The drift test of a slice with no traffic | 14 days.

Only the answers count toward `retention.max_mb`. The database file shrinks when a quarter of it is unused.
"""

import math
import time
from collections.abc import Callable, Iterator

from sidecar.config.service import RetentionSettings
from sidecar.model.metrics import Notice, Sample
from sidecar.model.times import DAY
from sidecar.receive.spool import Spool, reserve
from sidecar.store import audit, counters, interactions, leases
from sidecar.store.database import Database, Tx

_ROWS_PER_STEP = 500
_TREND_DAYS = 90
_INSTANCE_DAYS = 30
_LEAST_BYTES = 8 << 20  # of interactions, which a short disk does not take
_RETRY_SECONDS = 600  # for which a short disk still leaves the keys, since exporters may send a trace again


class Retention:
    def __init__(self, db: Database, settings: RetentionSettings, spool: Spool) -> None:
        self._db = db
        self._settings = settings
        self._spool = spool
        self._squeezed_at = -math.inf

    def figures(self, tx: Tx, now: float) -> Iterator[Sample]:
        yield Sample("retained_bytes", (), interactions.retained_bytes(tx))

    def notices(self, tx: Tx, now: float) -> Iterator[Notice]:
        if time.monotonic() - self._squeezed_at < DAY:
            kept = interactions.retained_bytes(tx) / 2**20
            text = (
                f"The disk is nearly full, so old answers were deleted early. About {kept:,.0f} MiB of them are kept."
            )
            yield Notice("warning", text, "Give the data folder a larger volume, or lower retention.max_mb.")

    def prune(self, now: float) -> None:
        self._delete(now - self._settings.days * DAY, self._settings.max_mb * 2**20)
        self._delete_keys(now - self._settings.dedupe_hours * 3600)
        with self._db.write() as tx:
            counters.prune_hours(tx, now - _TREND_DAYS * DAY)
            counters.fold_instances(tx, now - _INSTANCE_DAYS * DAY)
            leases.prune(tx, now - DAY)
        self._db.shrink()

    def make_room(self, now: float) -> None:
        """Keep twice as much of the disk free as the spool needs to accept traces."""
        space = self._db.space()
        if space is None or space.free >= 2 * (needed := reserve(space.total)):
            return
        # If other files have filled the disk, deleting ours would lose them and still make no room.
        if space.used + space.unused + space.free + self._spool.bytes - _LEAST_BYTES > needed:
            with self._db.read() as tx:
                retained = interactions.retained_bytes(tx)
            most = max(retained + space.free + space.unused - 2.25 * needed, _LEAST_BYTES)
            deleted = self._delete(0.0, most)
            while most == _LEAST_BYTES and self._is_short(1.5 * needed):
                with self._db.write() as tx:
                    if not (interactions.prune_keys(tx, now - _RETRY_SECONDS, _ROWS_PER_STEP) or audit.give_way(tx)):
                        break
                deleted = True
            if deleted:
                self._squeezed_at = time.monotonic()
        self._db.shrink(fully=True)

    def _is_short(self, wanted: float) -> bool:
        space = self._db.space()
        return space is not None and space.free + space.unused < wanted

    def heartbeat(self, now: float) -> None:
        with self._db.write() as tx:
            counters.heartbeat(tx, self._db.instance, now)

    def _delete(self, before: float, max_bytes: float) -> bool:
        return self._in_steps(lambda tx: interactions.prune_contents(tx, before, max_bytes, _ROWS_PER_STEP))

    def _delete_keys(self, before: float) -> None:
        self._in_steps(lambda tx: interactions.prune_keys(tx, before, _ROWS_PER_STEP))

    def _in_steps(self, delete: Callable[[Tx], int]) -> bool:
        """Returns whether there was anything to do."""
        steps = 0
        while True:
            with self._db.write() as tx:
                if not delete(tx):
                    return steps > 0
            steps += 1
            time.sleep(0.005)  # lets ingestion have the writer
