"""Small named records that need no table of their own. A transaction reads each once, and writes all as it commits."""

from typing import TYPE_CHECKING, TypeVar

from sidecar.store.codec import pack, unpack

if TYPE_CHECKING:
    from sidecar.store.database import Tx

T = TypeVar("T")


def get(tx: "Tx", name: str, kind: type[T]) -> T | None:
    if name not in tx.state:
        tx.state[name] = tx.value("SELECT value FROM state WHERE name = ?", name)
    return None if (value := tx.state[name]) is None else unpack(value, kind)


def put(tx: "Tx", name: str, value: object) -> None:
    if (packed := pack(value)) != tx.state.get(name):
        tx.state[name] = tx.changed_state[name] = packed


def delete(tx: "Tx", name: str) -> None:
    tx.state[name] = None
    tx.changed_state.pop(name, None)
    tx.run("DELETE FROM state WHERE name = ?", name)


def flush(tx: "Tx") -> None:
    tx.insert("state", list(tx.changed_state.items()), "ON CONFLICT (name) DO UPDATE SET value = excluded.value")
