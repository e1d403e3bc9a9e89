"""Work that one replica does at a time. If that replica dies, another takes over when the lease has run out."""

import secrets
from dataclasses import dataclass, field

from sidecar.store.database import Tx


@dataclass(frozen=True)
class Lease:
    name: str
    seconds: float
    holder: str = field(default_factory=lambda: secrets.token_hex(8))

    def is_held(self, tx: Tx, now: float) -> bool:
        """By anyone. An end that lies too far ahead is left over from a clock that was wrong."""
        until = tx.value("SELECT until FROM leases WHERE name = ?", self.name)
        return until is not None and now < until <= now + 2 * self.seconds

    def take(self, tx: Tx, now: float) -> bool:
        """Returns whether it is ours now. `tx` is a writing one."""
        if self.renew(tx, now):
            return True
        if self.is_held(tx, now):
            return False
        self.hold(tx, now)
        return True

    def hold(self, tx: Tx, now: float) -> None:
        """Take it without asking, which suits a lease that nobody else can have."""
        update = "ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, until = excluded.until"
        tx.insert("leases", [(self.name, self.holder, now + self.seconds)], update)

    def renew(self, tx: Tx, now: float) -> bool:
        """Returns whether it is still ours."""
        sql = "UPDATE leases SET until = ? WHERE name = ? AND holder = ?"
        return bool(tx.change(sql, now + self.seconds, self.name, self.holder))

    def release(self, tx: Tx) -> None:
        tx.run("DELETE FROM leases WHERE name = ? AND holder = ?", self.name, self.holder)

    def revoke(self, tx: Tx) -> None:
        """Take it from whoever holds it."""
        tx.run("DELETE FROM leases WHERE name = ?", self.name)


def prune(tx: Tx, before: float) -> None:
    tx.run("DELETE FROM leases WHERE until < ?", before)
