"""The data folder, which one process owns."""

import fcntl
import os
import secrets
from pathlib import Path

from sidecar.model.errors import UserError
from sidecar.store.database import Database
from sidecar.store.sqlite import Sqlite, check_format

DATABASE_FILE = "sidecar.db"
SPOOL_FOLDER = "spool"


class DataFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.database_file = path / DATABASE_FILE
        self._has_store = check_format(self.database_file)
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = os.open(path / "lock", os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.instance, new = self.random_name("instance")
        except BlockingIOError:
            os.close(self._lock)
            raise UserError(f"Another sidecar is using {path}. Stop it, or give this one its own --data-dir.") from None
        except OSError as error:
            raise UserError(f"Cannot use {path} as the data folder: {error.strerror}.") from None
        self._used = not new and (path / SPOOL_FOLDER).exists()  # which is made after the store

    def random_name(self, name: str) -> tuple[str, bool]:
        """A random value that stays with the folder, and whether it was made just now."""
        file = self.path / name
        if file.exists() and (value := file.read_text().strip()):
            return value, False
        value = secrets.token_hex(24)
        with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_SYNC, 0o600), "w") as out:
            out.write(value + "\n")
        return value, True

    def open(self, database_url: str | None) -> Database:
        if database_url is not None:
            return open_postgres(database_url, self.instance)
        if self._used and not self._has_store:
            raise UserError(
                f"{self.path} has been used, but its {DATABASE_FILE} is missing or empty. Restore a backup, or set "
                f"database_url if the data is in PostgreSQL. To start with no data, delete {self.path / 'instance'}."
            )
        return Sqlite(self.database_file, self.instance)


def open_postgres(database_url: str, instance: str) -> Database:
    if not database_url.startswith(("postgresql://", "postgres://")):
        raise UserError("Bad setting database_url: it must start with postgresql://. Leave it out for SQLite.")
    try:
        from sidecar.store.postgres import Postgres
    except ImportError:
        raise UserError("database_url needs the postgres extra: pip install '.[postgres]' in a clone.") from None
    return Postgres(database_url, instance)
