"""What `jobs/` knows of a machine, and of a supervisor that runs on one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from trainshed.core.events import StopReason
from trainshed.core.plan import Gpu


@dataclass(frozen=True)
class Machine:
    cpus: int
    memory_bytes: int
    gpus: list[Gpu]


@dataclass(frozen=True)
class SandboxLimitation:
    """Something that the sandbox can't do here."""

    cause: str
    loss: str
    fix: str

    def __str__(self) -> str:
        return f"{self.loss} Cause: {self.cause}. Fix: {self.fix}"


class AttemptHandle(Protocol):
    """A handle on one supervisor, which may have been started by an earlier server."""

    node_event_logs: Sequence[Path]  # besides the workspace's own

    def wait(self) -> bool:
        """Blocks until there may be new events. False once the supervisor has gone."""

    def stop(self, reason: StopReason) -> None: ...

    def hurry(self) -> None:
        """Cuts a stop's grace period, and the packing after it, to a few seconds. Stop it first."""

    def abandon(self) -> None:
        """Ends the hosts in a few seconds and keeps their files, though no event is applied.

        `wait` returns False from then on.
        """

    def close(self) -> None: ...
