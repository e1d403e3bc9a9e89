"""The audit lane: exact counts of the traffic, the reservoirs, and the draws from them."""

from collections.abc import Sequence
from typing import NamedTuple

from sidecar.model.interaction import Record
from sidecar.model.review import Evidence
from sidecar.model.verdict import NoVerdict
from sidecar.store import state
from sidecar.store.codec import pack, unpack
from sidecar.store.database import Tx, marks

_CELL = "service = ? AND day = ? AND stratum = ?"
_NO_CUTOFF = 1e18
_GIVEN_AT_ONCE = 10
_LEAST_RESERVOIR = 10


class Place(NamedTuple):
    service: str
    day: int
    stratum: str


class StratumDay(NamedTuple):
    day: int
    stratum: str
    mass: float
    squares: float
    cutoff: float


class Ticket(NamedTuple):
    lot: float
    weight: float
    evidence: Evidence


class Drawn(NamedTuple):
    stratum: str
    day: int
    lot: float
    weight: float
    drawn_day: int
    drawn_mass: float
    case_id: str
    interaction_id: int
    bad: int | None  # None until it has a blind answer
    answered_at: float


class AuditRuling(NamedTuple):
    case_id: str
    frame: str
    failed: int | None  # None if the judge gave no verdict
    at: float


class Carrying(Record, frozen=True):
    """How a service's audits are being judged again."""

    used: tuple[str, ...] = ()  # the frames of its judges, in the order in which they were last in use
    fault: NoVerdict | None = None  # that stopped the last try
    next_try: float = 0.0


def cutoff_of(tx: Tx, place: Place) -> float:
    """The lot below which a cell's reservoir takes a case."""
    return cutoffs(tx, place.service, place.day).get(place.stratum, _NO_CUTOFF)


def cutoffs(tx: Tx, service: str, day: int) -> dict[str, float]:
    """Of all strata, so that it can be read before the stratum is known."""
    return dict(tx.all("SELECT stratum, cutoff FROM audit_cells WHERE service = ? AND day = ?", service, day))


def count(tx: Tx, place: Place, mass: float, squares: float) -> None:
    """Add traffic to a cell."""
    add = "mass = audit_cells.mass + excluded.mass, squares = audit_cells.squares + excluded.squares"
    tx.insert(
        "audit_cells", [(*place, mass, squares, _NO_CUTOFF)], f"ON CONFLICT (service, day, stratum) DO UPDATE SET {add}"
    )


def trim(tx: Tx, place: Place, size: int) -> None:
    """Keep the `size` lowest lots of a cell's reservoir. The first that has no room becomes its cutoff."""
    first = f"SELECT lot FROM audit_pool WHERE {_CELL} ORDER BY lot LIMIT 1 OFFSET ?"
    tx.run(f"UPDATE audit_cells SET cutoff = COALESCE(({first}), cutoff) WHERE {_CELL}", *place, size, *place)
    tx.run(f"DELETE FROM audit_pool WHERE {_CELL} AND lot >= ({first})", *place, *place, size)


def admit(tx: Tx, place: Place, tickets: Sequence[Ticket]) -> None:
    rows = [
        (*place, lot, weight, evidence.interaction.trace_id, evidence.interaction.conversation_id, pack(evidence))
        for lot, weight, evidence in tickets
    ]
    tx.insert("audit_pool (service, day, stratum, lot, weight, trace_id, conversation_id, body)", rows)
    tx.run("INSERT INTO audit_services VALUES (?, 0) ON CONFLICT DO NOTHING", place.service)


def cut(tx: Tx, place: Place, cutoff: float) -> None:
    tx.run(f"DELETE FROM audit_pool WHERE {_CELL} AND lot >= ?", *place, cutoff)
    tx.run(f"UPDATE audit_cells SET cutoff = ? WHERE {_CELL}", cutoff, *place)


def give_way(tx: Tx) -> bool:
    """For a disk that is short, take a few cases from the largest reservoir. The rest are still a fair sample."""
    largest = "SELECT service, day, stratum, COUNT(*) FROM audit_pool GROUP BY 1, 2, 3 ORDER BY 4 DESC LIMIT 1"
    *cell, size = tx.one(largest) or ("", 0, "", 0)
    trim(tx, Place(*cell), max(size - _GIVEN_AT_ONCE, _LEAST_RESERVOIR))
    return bool(size > _LEAST_RESERVOIR)


def lots(tx: Tx, service: str) -> list[tuple[str, int, float]]:
    """The stratum, day and lot of each case in a service's reservoirs."""
    return tx.all("SELECT stratum, day, lot FROM audit_pool WHERE service = ?", service)


def take(tx: Tx, service: str, strata: Sequence[str], first_day: int) -> tuple[Place, Ticket] | None:
    """Take the lowest lot out of these strata's reservoirs."""
    row = tx.one(
        "DELETE FROM audit_pool WHERE id = (SELECT id FROM audit_pool WHERE service = ? "
        f"AND stratum IN ({marks(strata)}) AND day + 0 >= ? ORDER BY lot LIMIT 1) "  # + 0 picks the index by lot
        "RETURNING day, stratum, lot, weight, body",
        *(service, *strata, first_day),
    )
    return (Place(service, *row[:2]), Ticket(row[2], row[3], unpack(row[4], Evidence))) if row else None


def record(tx: Tx, place: Place, strata: Sequence[str], ticket: Ticket, case_id: str, today: int) -> None:
    """`strata` are those that it was the lowest lot of."""
    arrived = f"SELECT SUM(mass) FROM audit_cells WHERE service = ? AND day = ? AND stratum IN ({marks(strata)})"
    tx.run(
        "INSERT INTO audit_draws (service, day, stratum, lot, weight, drawn_day, drawn_mass, case_id) "
        f"VALUES (?, ?, ?, ?, ?, ?, COALESCE(({arrived}), 0), ?)",
        *(*place, ticket.lot, ticket.weight, today, place.service, today, *strata, case_id),
    )


def cells(tx: Tx, service: str, first_day: int) -> list[StratumDay]:
    """Oldest first."""
    sql = "SELECT day, stratum, mass, squares, cutoff FROM audit_cells WHERE service = ? AND day >= ? ORDER BY day"
    return list(map(StratumDay._make, tx.all(sql, service, first_day)))


def draws(tx: Tx, service: str, first_day: int) -> list[Drawn]:
    """In the order in which they were made."""
    rows = tx.all(
        "SELECT d.stratum, d.day, d.lot, d.weight, d.drawn_day, d.drawn_mass, c.id, c.interaction_id, c.blind_bad, "
        "COALESCE(c.answered_at, 0) FROM audit_draws d JOIN cases c ON c.id = d.case_id "
        "WHERE d.service = ? AND d.day >= ? ORDER BY d.id",
        service,
        first_day,
    )
    return list(map(Drawn._make, rows))


def rule(tx: Tx, ruling: AuditRuling) -> None:
    """Unless the case has been erased."""
    tx.run(
        "INSERT INTO audit_rulings SELECT id, ?, CAST(? AS BIGINT), ? FROM cases WHERE id = ? "
        "ON CONFLICT (case_id, frame) DO UPDATE SET failed = excluded.failed, at = excluded.at",
        *(ruling.frame, ruling.failed, ruling.at, ruling.case_id),
    )


def rulings(tx: Tx, service: str, first_day: int) -> list[AuditRuling]:
    drawn = "SELECT case_id FROM audit_draws WHERE service = ? AND day >= ?"
    sql = f"SELECT case_id, frame, failed, at FROM audit_rulings WHERE case_id IN ({drawn})"
    return list(map(AuditRuling._make, tx.all(sql, service, first_day)))


def get_carrying(tx: Tx, service: str) -> Carrying:
    return state.get(tx, f"audit_carrying.{service}", Carrying) or Carrying()


def put_carrying(tx: Tx, service: str, carrying: Carrying) -> None:
    state.put(tx, f"audit_carrying.{service}", carrying)


def services(tx: Tx, today: int) -> dict[str, tuple[int, float]]:
    """The revision of each service's labels, and its traffic today. The longest without a draw comes first."""
    rows = tx.all(
        "SELECT service, revision, (SELECT SUM(mass) FROM audit_cells c WHERE c.service = s.service AND day = ?) "
        "FROM audit_services s "
        "ORDER BY COALESCE((SELECT MAX(id) FROM audit_draws d WHERE d.service = s.service), 0), service",
        today,
    )
    return {service: (revision, mass or 0.0) for service, revision, mass in rows}


def revise(tx: Tx, service: str | None) -> None:
    tx.run("UPDATE audit_services SET revision = revision + 1 WHERE service = COALESCE(?, service)", service)


def pool_size(tx: Tx, service: str | None) -> int:
    return int(tx.value("SELECT COUNT(*) FROM audit_pool WHERE service = COALESCE(?, service)", service))


def prune(tx: Tx, service: str, first_day: int) -> None:
    for table in ("audit_pool", "audit_cells", "audit_draws"):
        tx.run(f"DELETE FROM {table} WHERE service = ? AND day < ?", service, first_day)
    tx.run("DELETE FROM audit_rulings WHERE case_id NOT IN (SELECT case_id FROM audit_draws)")
