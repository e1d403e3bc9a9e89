"""What masking keeps: the key of its hashes, and the fingerprints by which a case knows its masked values again."""

import secrets
from collections.abc import Iterable, Mapping, Sequence

from sidecar.model.text import clean
from sidecar.store import state
from sidecar.store.codec import pack, unpack
from sidecar.store.database import Database, StoreUnavailableError, Tx

_KEY = "masking_key"


class MaskingKey:
    """It lives in the store, so a fleet shares it, and a backup or a move takes it along."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._value: bytes | None = None

    def load(self) -> None:
        if self._value is None:
            with self._db.read() as tx:  # which works on a full disk too
                self._value = state.get(tx, _KEY, bytes)
        if self._value is None:
            with self._db.write() as tx:
                if (value := state.get(tx, _KEY, bytes)) is None:
                    state.put(tx, _KEY, value := secrets.token_bytes(32))
            self._value = value

    @property
    def value(self) -> bytes:
        """A replica that made up its own key meanwhile would store ids that nobody could erase."""
        if self._value is None:
            raise StoreUnavailableError("the key for masking has not been read from the database yet")
        return self._value


def fingerprints(tx: Tx, ids: Iterable[str]) -> dict[str, dict[int, str]]:
    rows = tx.among("SELECT id, body FROM fingerprints WHERE id IN ({})", map(clean, ids))
    return {id_: unpack(body, dict[int, str]) for id_, body in rows}


def put(tx: Tx, cases: Sequence[tuple[str, str, Mapping[int, str]]]) -> None:
    """Each is an interaction's key or a golden case's id, its trace id and its fingerprints."""
    rows = [(clean(id_), clean(trace_id), pack(known)) for id_, trace_id, known in cases if known]
    tx.insert("fingerprints", rows, "ON CONFLICT (id) DO UPDATE SET trace_id = excluded.trace_id, body = excluded.body")


def prune(tx: Tx) -> None:
    """Delete those whose case and feedback are gone."""
    tx.run(
        "DELETE FROM fingerprints WHERE NOT EXISTS (SELECT 1 FROM golden_cases g WHERE g.id = fingerprints.id) "
        "AND NOT EXISTS (SELECT 1 FROM cases c WHERE c.trace_id = fingerprints.trace_id) "
        "AND NOT EXISTS (SELECT 1 FROM feedback f WHERE f.trace_id = fingerprints.trace_id)"
    )
