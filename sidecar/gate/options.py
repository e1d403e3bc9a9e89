"""What `gate run` and `simulate` have in common."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sidecar.model.errors import UserError

if TYPE_CHECKING:  # `sidecar --help` shows the defaults here, and stays quick without these
    from sidecar.gate.fixtures import Fixtures
    from sidecar.gate.tools import ToolRule

_RANGES = {
    "pass_rate": (0, 1),
    "repeat_pass_rate": (0.01, 1),
    "repeats": (1, 100),
    "concurrency": (1, 256),
    "timeout": (0.01, 86_400),
    "capture_wait": (0.01, 600),
}


@dataclass(frozen=True)
class Options:
    pass_rate: float = 0.9
    repeats: int = 1
    repeat_pass_rate: float = 1.0
    concurrency: int = 4
    timeout: float = 60.0
    judge: bool = True
    criteria: tuple[str, ...] = ()
    tools: "ToolRule | None" = None
    fixtures: "Fixtures | None" = None
    columns: Mapping[str, str] = field(default_factory=dict)
    capture: str | None = None
    capture_wait: float = 15.0
    app_version: str | None = None
    prompt_version: str | None = None

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            if not least <= getattr(self, name) <= most:
                raise UserError(f"--{name.replace('_', '-')} takes a number from {least} to {most:,}.")
