"""The state of the drift tests, and the frozen cases."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import TypeVar

from sidecar.model.alarm import SeriesState, Signal
from sidecar.model.interaction import Interaction, Record, Stored
from sidecar.model.text import clean
from sidecar.store import state
from sidecar.store.codec import pack, unpack
from sidecar.store.database import Tx

T = TypeVar("T")
FrozenScores = dict[str, float]  # scores by criterion; empty if the judge could not give any


class Readings(Record, frozen=True):
    then: tuple[FrozenScores, ...] = ()
    now: tuple[FrozenScores, ...] = ()


class FrozenCase(Record, frozen=True):
    digest: str
    bad: bool
    reviewed: bool
    readings: Readings


def get(tx: Tx, service: str, signal: Signal, kind: type[T]) -> T | None:
    body = tx.value("SELECT body FROM drift_watches WHERE service = ? AND signal = ?", service, signal)
    return None if body is None else unpack(body, kind)


def revision(tx: Tx, service: str, signal: Signal) -> str | None:
    """It is kept apart from the body, so that it is quick to read."""
    return state.get(tx, f"drift.{signal}.{service}", str)


def put(tx: Tx, service: str, signal: Signal, body: object, states: Sequence[SeriesState], revision: str = "") -> None:
    if revision:
        state.put(tx, f"drift.{signal}.{service}", revision)
    tx.insert(
        "drift_watches (service, signal, states, body)",
        [(service, signal, pack(states), pack(body))],
        "ON CONFLICT (service, signal) DO UPDATE SET states = excluded.states, body = excluded.body",
    )


def services(tx: Tx, signal: Signal) -> list[str]:
    return sorted(service for (service,) in tx.all("SELECT service FROM drift_watches WHERE signal = ?", signal))


def states(tx: Tx) -> list[SeriesState]:
    found = [one for (blob,) in tx.all("SELECT states FROM drift_watches") for one in unpack(blob, list[SeriesState])]
    return sorted(found, key=lambda one: (one.service, one.signal, one.name))


def add_complaint(tx: Tx, stored: Stored) -> None:
    tx.insert("drift_complaints", [(stored.id, stored.checked.interaction.service)], "ON CONFLICT DO NOTHING")


def complained_of(tx: Tx) -> list[str]:
    return [service for (service,) in tx.all("SELECT DISTINCT service FROM drift_complaints")]


def take_complaints(tx: Tx, service: str) -> list[int]:
    """The ids of their interactions."""
    rows = tx.all("DELETE FROM drift_complaints WHERE service = ? RETURNING interaction_id", service)
    return sorted(id_ for (id_,) in rows)


def digest(interaction: Interaction) -> str:
    return blake2b(repr((interaction.input, interaction.output)).encode(), digest_size=12).hexdigest()


def freeze(tx: Tx, interaction: Interaction, *, bad: bool, reviewed: bool) -> None:
    """A case that is there already keeps its readings."""
    i = interaction
    conversation = i.conversation_id and clean(i.conversation_id)
    tx.insert(
        "drift_cases (service, digest, bad, reviewed, trace_id, conversation_id, readings, body)",
        [(i.service, digest(i), int(bad), int(reviewed), i.trace_id, conversation, pack(Readings()), pack(i))],
        "ON CONFLICT (service, digest) DO UPDATE SET bad = excluded.bad, reviewed = 1 WHERE excluded.reviewed = 1",
    )


def count_cases(tx: Tx, service: str, *, bad: bool) -> int:
    count: int = tx.value("SELECT COUNT(*) FROM drift_cases WHERE service = ? AND bad = ?", service, int(bad))
    return count


def cases(tx: Tx, service: str) -> list[FrozenCase]:
    rows = tx.all("SELECT digest, bad, reviewed, readings FROM drift_cases WHERE service = ?", service)
    return [FrozenCase(key, bool(bad), bool(seen), unpack(blob, Readings)) for key, bad, seen, blob in sorted(rows)]


def interaction_of(tx: Tx, service: str, key: str) -> Interaction | None:
    body = tx.value("SELECT body FROM drift_cases WHERE service = ? AND digest = ?", service, key)
    return None if body is None else unpack(body, Interaction)


def set_readings(tx: Tx, service: str, key: str, readings: Readings) -> None:
    tx.run("UPDATE drift_cases SET readings = ? WHERE service = ? AND digest = ?", pack(readings), service, key)


def drop_case(tx: Tx, service: str, key: str) -> None:
    tx.run("DELETE FROM drift_cases WHERE service = ? AND digest = ?", service, key)


def drop_cases(tx: Tx, service: str) -> None:
    tx.run("DELETE FROM drift_cases WHERE service = ?", service)
