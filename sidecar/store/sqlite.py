"""The embedded store."""

import sqlite3
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sidecar.model.errors import UserError
from sidecar.store import schema
from sidecar.store.database import Connection, Database, StoreUnavailableError, Tx

_PASSING_FAULTS = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_BUSY", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_NOMEM")
_LEDGER = "_sqlite_migrations"
_IDLE_READERS = 4
_VACUUM_PAGES = 128


def check_format(path: Path) -> None:
    """Refuse a file from a newer release before anything writes to its folder."""
    if not path.exists():
        return
    try:
        with closing(sqlite3.connect(path)) as connection:
            tx = Tx(connection)
            has_ledger = tx.one("SELECT 1 FROM sqlite_master WHERE name = ?", _LEDGER)
            applied = [name for (name,) in tx.all(f"SELECT name FROM {_LEDGER}")] if has_ledger else []
    except sqlite3.DatabaseError as error:
        passing = error.sqlite_errorname.startswith(_PASSING_FAULTS)
        fix = "Check that the disk has room and the folder is yours" if passing else "Restore a backup"
        raise UserError(f"Cannot read {path}: {error}. {fix}.") from None
    schema.refuse_newer(applied, f"The data folder {path.parent}")


class Sqlite(Database):
    def __init__(self, path: Path, instance: str) -> None:
        super().__init__(instance)
        self.path = path
        self._lock = threading.Lock()
        self._readers: deque[sqlite3.Connection] = deque()
        check_format(path)
        path.touch()
        path.chmod(0o600)  # also after a restore; the WAL takes its mode from this file
        self._writer = self._connect()
        # FULL, because the spool lets go of a trace as soon as it is committed here.
        for pragma in (
            "page_size=16384",
            "auto_vacuum=INCREMENTAL",
            "journal_mode=WAL",
            "synchronous=FULL",
            "foreign_keys=ON",
            "secure_delete=ON",
            "cache_size=-16384",
            "journal_size_limit=67108864",
        ):
            self._writer.execute(f"PRAGMA {pragma}")
        with self._transaction(self._writer, "BEGIN IMMEDIATE") as connection:
            tx = Tx(connection)
            tx.run(f"CREATE TABLE IF NOT EXISTS {_LEDGER} (id INTEGER PRIMARY KEY, name TEXT)")
            schema.migrate(tx, _LEDGER, id="INTEGER PRIMARY KEY AUTOINCREMENT", blob="BLOB")

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False, cached_statements=512)
        connection.execute("PRAGMA temp_store=MEMORY")
        return connection

    @contextmanager
    def _transaction(self, connection: sqlite3.Connection, begin: str) -> Iterator[Connection]:
        try:
            with connection:
                connection.execute(begin)
                yield connection
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname.startswith(_PASSING_FAULTS):
                raise StoreUnavailableError(str(error)) from error
            raise

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        with self._lock, self._transaction(self._writer, "BEGIN IMMEDIATE") as connection:
            yield connection

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        try:
            reader = self._readers.pop()
        except IndexError:
            reader = self._connect()
            reader.execute("PRAGMA query_only=ON")
        try:
            with self._transaction(reader, "BEGIN") as connection:
                yield connection
        finally:
            if len(self._readers) < _IDLE_READERS:
                self._readers.append(reader)
            else:
                reader.close()

    def scrub(self) -> None:
        # secure_delete has zeroed the pages; their old versions are still in the WAL.
        with self._lock:
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def shrink(self) -> None:
        """Under steady pruning the free pages are soon used again, so a few are left."""
        with self.read() as tx:
            free, pages = tx.value("PRAGMA freelist_count"), tx.value("PRAGMA page_count")
        if free > max(pages // 4, _VACUUM_PAGES):
            for _ in range(0, free, _VACUUM_PAGES):
                with self._lock:
                    self._writer.executescript(f"PRAGMA incremental_vacuum({_VACUUM_PAGES})")
                time.sleep(0.005)  # lets ingestion have the writer
            self.scrub()

    def close(self) -> None:
        with self._lock:
            while self._readers:
                self._readers.pop().close()
            self._writer.close()
