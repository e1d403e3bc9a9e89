"""Copies a whole store: into PostgreSQL, or into a backup."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from hashlib import blake2b
from pathlib import Path

from sidecar.model.errors import UserError
from sidecar.store import sqlite
from sidecar.store.database import Database, Row, StoreUnavailableError, Tx, marks

_PAGE = 1000


def _pages(tx: Tx, table: str, columns: Sequence[str], key: Sequence[str]) -> Iterator[list[Row]]:
    select, order = f"SELECT {','.join(columns)} FROM {table}", f"ORDER BY {','.join(key)} LIMIT {_PAGE}"
    rows = tx.all(f"{select} {order}")
    while rows:
        yield rows
        last = [rows[-1][columns.index(name)] for name in key]
        rows = tx.all(f"{select} WHERE ({','.join(key)}) > ({marks(key)}) {order}", *last)


def _digest(rows: Sequence[Row]) -> int:
    """A sum, since the two databases sort text differently."""
    return sum(int.from_bytes(blake2b(repr(row).encode(), digest_size=16).digest()) for row in rows)


def _tables(layout: Tx) -> list[str]:
    """In the order in which they were made, so that a row comes after those that it refers to."""
    names = layout.all("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rowid")
    return [name for (name,) in names if "sqlite_" not in name]


def _copy(old: Tx, new: Tx, layout: Tx, done: Callable[[str, int], object]) -> None:
    """`layout` is the one of the two that is SQLite's."""
    for table in _tables(layout):
        places = layout.all("SELECT name, pk FROM pragma_table_info(?)", table)
        columns = [name for name, _ in places]
        key = [name for name, place in sorted(places, key=lambda column: column[1]) if place]
        count = digest = 0
        for rows in _pages(old, table, columns, key):
            new.insert(f"{table} ({','.join(columns)})", rows)
            count, digest = count + len(rows), digest + _digest(rows)
        for rows in _pages(new, table, columns, key):
            digest -= _digest(rows)
            old.one("SELECT 1")  # or PostgreSQL would take the reader for idle, and cut it off
        if digest:
            raise UserError(f"The copy of the table {table} differs from the original; nothing was changed.")
        done(table, count)


def move(source: Database, target: Database, done: Callable[[str, int], object]) -> None:
    """From SQLite to PostgreSQL, in one transaction that commits only if every table reads back equal."""
    with source.read() as old, target.write() as new:
        tables = _tables(old)
        if any(new.one(f"SELECT 1 FROM {table} LIMIT 1") for table in tables):
            raise UserError("A sidecar has already used that database. Move into an empty one; nothing was changed.")
        _copy(old, new, old, done)
        for table, last in old.all("SELECT name, seq FROM sqlite_sequence WHERE seq > 0"):
            if table in tables:
                new.all("SELECT setval(pg_get_serial_sequence(?, 'id'), ?)", table, last)
    # Until PostgreSQL gets round to this by itself, it reads a whole table to find a trace.
    for table in tables:
        with suppress(StoreUnavailableError), target.write() as new:
            new.run(f"ANALYZE {table}")


def back_up(source: Path | Database, target: Path) -> None:
    """From a SQLite file or PostgreSQL. `target` becomes a SQLite store, is private, and appears only when whole."""
    with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as folder:
        draft = Path(folder, "draft")
        draft.touch(0o600)
        if isinstance(source, Path):
            sqlite.copy(source, draft)
        else:
            with closing(sqlite.Sqlite(draft, source.instance)) as copy, copy.write() as new, source.read() as old:
                _copy(old, new, new, lambda *_: None)
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(target)
