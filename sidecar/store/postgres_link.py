"""One connection to PostgreSQL, which sends any number of statements in one round trip."""

import math
import re
import time
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple, TypeVar

import psycopg
from psycopg import generators
from psycopg.abc import PQGen
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult
from psycopg.types.numeric import FloatLoader, Int8BinaryDumper

from sidecar.store.database import Row, StoreUnavailableError

T = TypeVar("T")
Statement = tuple[str, tuple[Any, ...]]  # with its parameters

_PREPARE_AFTER = 5  # uses
_MOST_PREPARED = 200
_MOST_COUNTED = 1000


class StatementResult(NamedTuple):
    rows: list[Row]
    changed: int


@lru_cache(maxsize=512)
def _numbered(sql: str) -> bytes:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()


class Link(psycopg.Connection[Any]):
    """Gives up on a server that is frozen, or on a pooler that has none. Neither would ever time out by itself.

    It drives libpq's pipeline itself. psycopg's own sends each statement at once, so the first would take the writers'
    lock while the rest were still being made, and it has one time limit for them all.
    """

    each_seconds: float = 3
    left_seconds = math.inf

    def configure(self) -> None:
        self.adapters.register_loader("numeric", FloatLoader)  # SUM and AVG give plain numbers, as in SQLite
        self.adapters.register_dumper(int, Int8BinaryDumper)  # one type, so one prepared statement
        # A pooler greets us with a process id of its own, and hands each transaction to any of its servers.
        self._may_prepare = self.execute("SELECT pg_backend_pid()").fetchone() == (self.info.backend_pid,)
        self._uses: Counter[int] = Counter()
        self._names: dict[object, bytes] = {}
        self._values = Transformer(self)
        self.pgconn.enter_pipeline_mode()

    def wait(self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        began = time.monotonic()
        try:
            return super().wait(gen, interval, max(min(self.each_seconds, self.left_seconds), 0.1))
        except psycopg.errors._WaitTimeout:
            self.pgconn.finish()
            raise StoreUnavailableError("the database does not answer in time") from None
        finally:
            self.left_seconds -= time.monotonic() - began

    def round_trip(
        self, opening: Sequence[str], statements: Sequence[Statement], seconds: float
    ) -> list[StatementResult]:
        """The results of `statements`, which may take `seconds` each. The server runs nothing after one that fails.

        `opening` comes before them, and is answered first, within the time limit that the link had until now.
        """
        opened = due = sum(self._queue(sql, ()) for sql in opening)
        if opened:
            self.pgconn.send_flush_request()
        if len(self._names) > _MOST_PREPARED:  # those that are still in use soon come back
            self._names.clear()
            self.pgconn.send_query_params(b"DEALLOCATE ALL", None)
            due += 1
        ends = [due := due + self._queue(*statement) for statement in statements]
        self.pgconn.pipeline_sync()
        self.wait(generators.send(self.pgconn))
        results = self._receive(opened)
        self.each_seconds = seconds
        results += self._receive(due - opened + 1)  # the end of the trip has a result too
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                raise psycopg.errors.error_from_result(result)
        return [self._loaded(results[end - 1]) for end in ends]

    def _loaded(self, result: PGresult) -> StatementResult:
        rows: list[Row] = []
        if result.ntuples:
            self._values.set_pgresult(result)
            rows = self._values.load_rows(0, result.ntuples, tuple)
            self._values.set_pgresult(None)  # or an idle link would hold it
        return StatementResult(rows, result.command_tuples or 0)

    def _queue(self, sql: str, parameters: Sequence[Any]) -> int:
        """Returns the number of results that it will give."""
        values = self._values.dump_sequence(parameters, [PyFormat.AUTO] * len(parameters))
        types, formats = self._values.types, self._values.formats
        if name := self._names.get(key := (sql, types)):
            self.pgconn.send_query_prepared(name, values, formats)
            return 1
        if len(self._uses) > _MOST_COUNTED:
            self._uses.clear()
        self._uses[use := hash(key)] += 1
        if not self._may_prepare or self._uses[use] <= _PREPARE_AFTER:
            self.pgconn.send_query_params(_numbered(sql), values, types, formats)
            return 1
        name = self._names[key] = b"s%d" % len(self._names)
        self.pgconn.send_prepare(name, _numbered(sql), types)
        self.pgconn.send_query_prepared(name, values, formats)
        return 2

    def _receive(self, number: int) -> list[PGresult]:
        return [result for _ in range(number) for result in self.wait(generators.fetch_many(self.pgconn))]
