"""What is known about one version of a file in a checkpoint folder."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from trainshed.supervisor.data.checkpoints import names
from trainshed.supervisor.data.outbox import Version


class Integrity(Enum):
    """What a file's own format says about it."""

    WHOLE = auto()
    BROKEN = auto()
    UNKNOWN = auto()


@dataclass(frozen=True, kw_only=True)
class File:
    """One version of a file, as a scan found it. Times are in seconds since the epoch."""

    path: str  # relative to the checkpoint folder
    host: str
    version: Version
    written_at: float  # when it was last written or renamed; 0 if it was restored from S3
    seen_at: float  # when a scan first found this version, and found it open or closed
    integrity: Integrity = Integrity.UNKNOWN
    renamed: bool = False
    open_since: float | None = None  # set while a process has it open for writing
    last_seen_open: float | None = None
    closed_unchanged: bool = False  # nothing was written between our seeing it open and closed
    last_lines: bytes = b""  # how it ends, if that is with whole lines of text
    appended: bool = False  # it is a version that the script had closed, with lines added

    @property
    def size(self) -> int:
        return self.version.size

    @property
    def is_open(self) -> bool:
        return self.open_since is not None

    @property
    def is_text(self) -> bool:
        """Says whether it looks like lines of text. Python's buffer leaves a new file empty."""
        if self.name.holds_state:
            return self.path.endswith(".json") and self.last_lines.endswith(b"}\n")
        return bool(self.last_lines) or self.path.endswith((".txt", ".csv", ".tsv", ".jsonl"))

    @property
    def closed_at(self) -> float:
        """Returns the earliest time at which its writer can have closed it."""
        return max(self.written_at, self.last_seen_open or 0)

    @property
    def restored(self) -> bool:
        return self.written_at == 0

    @cached_property
    def name(self) -> names.Name:
        return names.parse(self.path)

    def same_as(self, other: "File | None") -> bool:
        """Says whether `other` is the same content under the same path."""
        return other is not None and (self.path, self.version) == (other.path, other.version)
