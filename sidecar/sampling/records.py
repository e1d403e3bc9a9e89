"""The judge's small records in the store, which all replicas share."""

from typing import TypeVar

from msgspec import Struct

from sidecar.model.verdict import NoVerdict
from sidecar.sampling.budget import Ledger, Pace
from sidecar.sampling.risk import RiskModel
from sidecar.sampling.sampler import ServiceShare
from sidecar.store import state
from sidecar.store.database import Tx

_HANDOVER_SECONDS = 600


class JudgeState(Struct):
    version: str = ""  # the one whose scores are reported
    version_since: float = 0.0
    version_used_at: float = 0.0
    fault: NoVerdict | None = None  # until the server next answers
    faults: int = 0  # in a row
    paused_until: float = 0.0  # by Retry-After
    lost: NoVerdict | None = None  # the last case that got no verdict
    lost_at: float = 0.0
    withheld_at: float = 0.0

    def adopt(self, version: str, now: float) -> None:
        if version != self.version:
            self.version, self.version_since = version, now
        self.version_used_at = now

    def reports(self, version: str, now: float) -> bool:
        """A version takes over when a replica starts with it, or when the other falls silent after a rollback."""
        if version == self.version or now - self.version_used_at > _HANDOVER_SECONDS:
            self.adopt(version, now)
        return version == self.version


_NAMES = {Ledger: "ledger", Pace: "pace", ServiceShare: "share", RiskModel: "risk", JudgeState: "condition"}
T = TypeVar("T", Ledger, Pace, ServiceShare, RiskModel, JudgeState)


def load(tx: Tx, kind: type[T], service: str = "") -> T:
    return state.get(tx, f"judge.{_NAMES[kind]}.{service}", kind) or kind()


def save(tx: Tx, record: T, service: str = "") -> None:
    state.put(tx, f"judge.{_NAMES[type(record)]}.{service}", record)
