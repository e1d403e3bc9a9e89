"""Brings a database up to date with the files in `migrations`. Each database has its own words for those in braces."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from sidecar.model.errors import UserError
from sidecar.store.database import Tx


def _migrations() -> dict[str, str]:
    found = sorted(files("sidecar.store").joinpath("migrations").iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".sql"): file.read_text(encoding="utf-8") for file in found}


@cache
def tables() -> list[str]:
    changes = re.findall(r"^(CREATE|DROP) TABLE (\w+)", "\n".join(_migrations().values()), re.MULTILINE)
    return [name for name, last in {name: change for change, name in changes}.items() if last == "CREATE"]


@cache
def with_dependents(table: str) -> frozenset[str]:
    """The table, and those that lose rows when it does."""
    made = re.findall(
        r"^(?:CREATE|ALTER) TABLE (\w+)(.*?);$", "\n".join(_migrations().values()), re.MULTILINE | re.DOTALL
    )
    direct = {name for name, columns in made if re.search(rf"REFERENCES {table}\b", columns)} - {table}
    return frozenset([table]).union(*map(with_dependents, direct))


def refuse_newer(applied: Iterable[str], where: str) -> None:
    if unknown := sorted(set(applied) - _migrations().keys()):
        raise UserError(
            f"{where} was written by a newer release (it has the migration {unknown[-1]}), and is left untouched. "
            "Upgrade the sidecar, or restore a backup."
        )


def migrate(tx: Tx, ledger: str, **spellings: str) -> None:
    """`ledger` is the table that names the migrations applied. All of the others are applied, or none."""
    applied = [name for (name,) in tx.all(f"SELECT name FROM {ledger}")]
    refuse_newer(applied, "The database")
    for name, text in _migrations().items():
        if name not in applied:
            code = "\n".join(line.partition("--")[0] for line in text.splitlines())
            for statement in filter(str.strip, code.split(";")):
                tx.run(statement.format(**spellings))
            tx.run(f"INSERT INTO {ledger} (name) VALUES (?)", name)
