"""Which cases a page must not give away to its viewer."""

from collections.abc import Iterable

from sidecar.store import cases, reviews
from sidecar.store.database import Tx


def withheld(tx: Tx, case_ids: Iterable[str], viewer: str | None) -> set[str]:
    """Those that the queue could yet give the viewer for a blind review."""
    found = set()
    for case in cases.many(tx, case_ids).values():
        # What someone had to settle alone goes to the first colleague who turns up.
        if case.state != "done" or (case.unconfirmed and viewer):
            mine = reviews.of_case(tx, case.id).get(viewer or "")
            if mine is None or (mine.blind and mine.answer is None):
                found.add(case.id)
    return found
