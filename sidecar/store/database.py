"""What the store needs from a database. Its functions write plain SQL, with `?`, that SQLite and PostgreSQL run."""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import chain
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol

from sidecar.store import counters, state

P = ParamSpec("P")
Row = tuple[Any, ...]
_MAX_PARAMETERS = 30_000
_FAULT_SECONDS = 10  # for which a failed write marks the store as down
# Writers wait for their turn, but a crowd of them would take every thread that serves the pages.
_TURN_SECONDS = 30
_CROWD = 16
_CROWD_SECONDS = 2


class StoreUnavailableError(Exception):
    """The store is full, away, slow or damaged, whatever was being written. The transaction may be tried again."""


class DiskSpace(NamedTuple):
    """The volume that holds the store, in bytes."""

    total: int
    free: int
    unused: int  # inside the store's files
    used: int  # by the store


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchall(self) -> list[Any]: ...


class Connection(Protocol):
    def execute(self, sql: str, parameters: Sequence[Any], /) -> Cursor: ...


class DistantConnection(ABC):
    """A connection on which each wait for a result is a round trip. It sends nothing before a cursor is read."""

    @abstractmethod
    def execute(self, sql: str, parameters: Sequence[Any], /) -> Cursor: ...

    @abstractmethod
    def ask_ahead(self, read: Callable[[], object]) -> None: ...


class Tx:
    """One transaction. Pass flags as 0 or 1, since PostgreSQL does not take a bool for an integer."""

    def __init__(self, connection: Connection, insert: str = "INSERT") -> None:
        self._execute, self._insert = connection.execute, insert
        self._distant = connection if isinstance(connection, DistantConnection) else None
        self.state: dict[str, bytes | None] = {}  # what `store.state` has read or put
        self.changed_state: dict[str, bytes] = {}
        self.counts: dict[tuple[str, tuple[str, ...]], float] = {}
        self.after_commit: list[Callable[[], object]] = []  # for what cannot be rolled back

    def all(self, sql: str, *parameters: Any) -> list[Row]:
        return self._execute(sql, parameters).fetchall()

    def one(self, sql: str, *parameters: Any) -> Row | None:
        rows = self.all(sql, *parameters)
        return rows[0] if rows else None

    def value(self, sql: str, *parameters: Any) -> Any:
        row = self.one(sql, *parameters)
        return row[0] if row else None

    def run(self, sql: str, *parameters: Any) -> None:
        """It costs no round trip, so its error may come only with the next result, or with the commit."""
        self._execute(sql, parameters)

    def change(self, sql: str, *parameters: Any) -> int:
        """Returns the number of rows changed."""
        return self._execute(sql, parameters).rowcount

    def read_ahead(self, read: Callable[Concatenate["Tx", P], object], *arguments: P.args, **named: P.kwargs) -> None:
        """Say that `read(tx, ...)` will be called, so that its first query can travel with an earlier one.

        It only saves a round trip, and changes no result: if one of its tables is written meanwhile, it is asked again.
        """
        if self._distant:
            self._distant.ask_ahead(partial(read, self, *arguments, **named))

    def insert(self, into: str, rows: Sequence[Sequence[Any]], suffix: str = "") -> None:
        """Insert many rows in few statements. `into` is "table (columns)", and `suffix` an ON CONFLICT clause."""
        for chunk in _chunks(rows):
            values = ",".join([f"({marks(chunk[0])})"] * len(chunk))
            self.run(f"{self._insert} INTO {into} VALUES {values} {suffix}", *chain.from_iterable(chunk))

    def among(self, sql: str, values: Iterable[Any]) -> list[Row]:
        """Run a statement that gives rows and has one `IN ({})`, for any number of values."""
        chunks = _chunks([(value,) for value in values])
        cursors = (self._execute(sql.format(marks(chunk)), tuple(chain.from_iterable(chunk))) for chunk in chunks)
        return [row for cursor in (list(cursors) if self._distant else cursors) for row in cursor.fetchall()]

    def count(self, name: str, *labels: str, by: float = 1) -> None:
        """Add to a counter of `sidecar.model.metrics` when this transaction commits. `by=0` starts a series."""
        key = (name, labels)
        self.counts[key] = self.counts.get(key, 0) + by


def marks(values: Sequence[Any]) -> str:
    return ",".join("?" * len(values))


def containing(text: str) -> str:
    """The pattern for `LIKE ? ESCAPE '!'` that finds this very text."""
    return "%" + text.replace("!", "!!").replace("%", "!%").replace("_", "!_") + "%"


def _chunks(rows: Sequence[Sequence[Any]]) -> Iterator[Sequence[Sequence[Any]]]:
    """Large sizes are powers of two, so that a few prepared statements serve every batch."""
    start = 0
    while start < len(rows):
        most = min(len(rows) - start, 256, _MAX_PARAMETERS // len(rows[0]))
        size = most if most < 32 else 1 << (most.bit_length() - 1)
        yield rows[start : start + size]
        start += size


class Database(ABC):
    """Writing transactions run one at a time, across replicas too, so what one has read still holds when it writes.

    Keep them short, never wait on the network inside one, and never nest them. On PostgreSQL one begins, and takes
    its turn in the fleet, only when it first needs a result.
    """

    _INSERT = "INSERT"

    def __init__(self, instance: str) -> None:
        self.instance = instance
        self.unsaved = counters.Tally()
        self.holds_deleted = False  # a `scrub` could not finish, and should be tried again
        self._writer_lock = threading.Lock()
        self._waiting: set[int] = set()
        self._fault = ("", -math.inf)

    @property
    def fault(self) -> str | None:
        """Why a write failed in the last few seconds."""
        reason, at = self._fault
        return reason if time.monotonic() - at < _FAULT_SECONDS else None

    def forget_fault(self) -> None:
        self._fault = ("", -math.inf)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        began = time.monotonic()
        self._waiting.add(threading.get_ident())
        try:
            while not self._writer_lock.acquire(timeout=0.5):
                if fault := self.fault:
                    raise StoreUnavailableError(fault)
                if time.monotonic() - began > (_CROWD_SECONDS if len(self._waiting) > _CROWD else _TURN_SECONDS):
                    raise StoreUnavailableError("it is too slow for the writes that wait")
        finally:
            self._waiting.discard(threading.get_ident())
        try:
            yield
        except StoreUnavailableError as error:
            self._fault = (str(error), time.monotonic())
            raise
        finally:
            self._writer_lock.release()

    @contextmanager
    def write(self) -> Iterator[Tx]:
        unsaved = []
        try:
            with self._turn(), self._writing() as connection:
                tx = Tx(connection, self._INSERT)
                yield tx
                for sample in (unsaved := self.unsaved.drain()):
                    tx.count(sample.name, *sample.labels, by=sample.value)
                state.flush(tx)
                counters.flush(tx, self.instance)
        except BaseException:
            for sample in unsaved:
                self.unsaved.count(sample.name, *sample.labels, by=sample.value)
            raise
        for action in tx.after_commit:
            action()

    @contextmanager
    def read(self, seconds: float = math.inf) -> Iterator[Tx]:
        """A snapshot, which neither waits for the writer nor holds it up. It waits for a server `seconds` in all."""
        with self._reading(seconds) as connection:
            yield (tx := Tx(connection))
            state.flush(tx)  # which fails as any other write would

    @abstractmethod
    def _writing(self) -> AbstractContextManager[Connection]: ...

    @abstractmethod
    def _reading(self, seconds: float) -> AbstractContextManager[Connection]: ...

    @abstractmethod
    def scrub(self, seconds: float = 1.0) -> str | None:
        """Leave no readable copy of deleted rows, waiting this long for readers. Returns why one remains, if so."""

    def probe(self, tx: Tx) -> None:  # noqa: B027
        """Raise if others have locked a table or taken it away, where they can. `tx` is a reading one."""

    def scrub_later(self) -> None:
        self.holds_deleted = True

    def shrink(self, *, fully: bool = False) -> None:  # noqa: B027
        """Give unused space back to the disk, where the database does not decide that itself."""

    def space(self) -> DiskSpace | None:
        """None if the disk is another machine's."""
        return None

    @abstractmethod
    def close(self) -> None: ...
