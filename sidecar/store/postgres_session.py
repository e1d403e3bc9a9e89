"""One transaction on PostgreSQL, in few round trips.

A statement waits here until someone needs a result, and then all that wait go together. So the start of the
transaction travels with its first read, and a write with the next read or with the commit.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from sidecar.store import schema
from sidecar.store.database import DistantConnection, Row
from sidecar.store.postgres_link import Statement, StatementResult

_MOST_WAITING = 20_000  # parameters
_WRITTEN_TABLE = re.compile(r"(?:INSERT INTO|UPDATE|DELETE FROM) (\w+)")


class _NotYetError(Exception):
    """Ends a function that reads ahead, at the first result that it would have to wait for."""


class _Tables(NamedTuple):
    named: frozenset[str]
    changed: frozenset[str]


@lru_cache(maxsize=512)
def _tables_of(sql: str) -> _Tables:
    """Where it cannot be sure, it gives too many."""
    every = frozenset(schema.tables())
    if sql.startswith("SELECT "):
        return _Tables(every.intersection(re.findall(r"\w+", sql)), frozenset())
    written = _WRITTEN_TABLE.match(sql)
    return _Tables(every, schema.with_dependents(written[1]) if written else every)


class _LateCursor:
    def __init__(self, wait: Callable[[], object]) -> None:
        self._wait = wait
        self.result: StatementResult | None = None

    def _arrived(self) -> StatementResult:
        if self.result is None:
            self._wait()
        assert self.result is not None
        return self.result

    @property
    def rowcount(self) -> int:
        return self._arrived().changed

    def fetchall(self) -> list[Row]:
        return list(self._arrived().rows)


class Session(DistantConnection):
    def __init__(self, round_trip: Callable[[Sequence[Statement]], list[StatementResult]]) -> None:
        self._round_trip = round_trip
        self._waiting: list[tuple[Statement, _LateCursor]] = []
        self._size = 0
        self._ahead: dict[Statement, _LateCursor] = {}  # reads whose tables have not been written since
        self._is_asking_ahead = False
        self._failure: BaseException | None = None

    def execute(self, sql: str, parameters: Sequence[Any], /) -> _LateCursor:
        statement = (sql, tuple(parameters))
        if changed := _tables_of(sql).changed:
            assert not self._is_asking_ahead, "only a read may be sent ahead"
            for stale in [read for read in self._ahead if not changed.isdisjoint(_tables_of(read[0]).named)]:
                del self._ahead[stale]
        elif known := self._ahead.get(statement):
            return known
        self._waiting.append((statement, cursor := _LateCursor(self.send)))
        self._size += 1 + len(parameters)
        if self._is_asking_ahead:
            self._ahead[statement] = cursor
        elif self._size > _MOST_WAITING:
            self.send()
        return cursor

    def ask_ahead(self, read: Callable[[], object]) -> None:
        self._is_asking_ahead = True
        try:
            with suppress(_NotYetError):
                read()
        finally:
            self._is_asking_ahead = False

    def send(self) -> None:
        if self._is_asking_ahead:
            raise _NotYetError
        if self._failure:  # whoever caught it, nothing of this transaction may commit
            raise self._failure
        waiting, self._waiting, self._size = self._waiting, [], 0
        try:
            results = self._round_trip([statement for statement, _ in waiting])
        except BaseException as error:
            self._failure = error
            raise
        for (_, cursor), result in zip(waiting, results, strict=True):
            cursor.result = result
