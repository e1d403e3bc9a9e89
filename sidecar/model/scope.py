"""The part of the traffic that a search, a table or a comparison is about."""

from sidecar.model.interaction import Record

NO_VALUE = "(none)"  # in an address, where a blank means any value, as a form sends it


class TrafficScope(Record, frozen=True):
    """None is any. Times are those at which we received an answer, and `until` is not included."""

    service: str | None = None
    since: float | None = None
    until: float | None = None
    slices: dict[str, str] = {}  # noqa: RUF012 - msgspec copies it. "" stands for the answers that have no value

    def query(self) -> dict[str, str]:
        """As the parameters of an address."""
        times = {"from": self.since, "to": self.until}
        found = {"service": self.service} if self.service else {}
        found |= {name: f"{time:.3f}".removesuffix(".000") for name, time in times.items() if time is not None}
        return found | {f"slice.{name}": value or NO_VALUE for name, value in self.slices.items()}
