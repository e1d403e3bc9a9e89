"""How the judge, the review queue and the drift monitor plug into the pipeline."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from sidecar.model.interaction import Stored
from sidecar.model.metrics import Notice, Sample
from sidecar.model.verdict import Judged
from sidecar.store.database import Tx


@dataclass(frozen=True)
class Job:
    """Housekeeping, run on one replica at a time, from the first start on, in a rhythm that outlasts restarts."""

    name: str
    every_seconds: float
    run: Callable[[float], object]  # takes the time


class Part:
    """A part overrides the hooks that it needs.

    A hook that takes a writing `tx` commits or rolls back with its cause, and may be called again after a rollback.
    Other replicas change the same tables, so whatever must be exact lives in the store and not in the part.
    """

    def on_checked(self, tx: Tx, batch: Sequence[Stored], now: float) -> None:
        """New interactions. This is the hot path: a few statements a batch, not one for each interaction."""

    def on_judged(self, tx: Tx, judged: Judged, now: float) -> None:
        """A judge job ended, with a verdict or for good without one."""

    def held_traces(self, tx: Tx, conversation_id: str) -> Iterable[str]:
        """The traces of a conversation that this part has its own copy of."""
        return ()

    def erase(self, tx: Tx, trace_ids: Sequence[str]) -> None:
        """Delete all that the part holds on these traces."""

    def erase_untraced(self, tx: Tx, conversation_id: str) -> int:
        """Delete the turns of a conversation that have no trace, as imported ones may. Returns their number."""
        return 0

    def figures(self, tx: Tx, now: float) -> Iterable[Sample]:
        """Gauges for a scrape, from a reading `tx`, in a few milliseconds."""
        return ()

    def notices(self, tx: Tx, now: float) -> Iterable[Notice]:
        """Lines for `sidecar status`, from a reading `tx`."""
        return ()

    def jobs(self) -> Iterable[Job]:
        return ()

    def start(self) -> None:
        """Start any threads, as daemons."""

    def stop(self) -> None:
        """Return within half a second."""
