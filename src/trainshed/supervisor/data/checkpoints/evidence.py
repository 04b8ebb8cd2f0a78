"""Judges whether the script finished writing one file."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from trainshed.supervisor.data.checkpoints.files import File, Integrity

SETTLE_SECONDS = 1  # a script that runs on for this long after closing a file meant to close it
LONG_WAIT_SECONDS = 60  # for a file that looks wrong, but may just be what the script writes
TINY_BYTES = 256  # below this, a file's size says little about it


class Ending(Enum):
    """How the hosts ended."""

    COMPLETED = auto()  # every script exited with 0, and nobody asked it to
    EXITED_ON_STOP = auto()  # every script exited with 0, after our SIGTERM
    ABRUPT = auto()


class Doubt(StrEnum):
    """Why a file isn't taken for part of a whole checkpoint. The values are shown to users."""

    OPEN = "was still being written"
    BROKEN = "is cut off: its format says that there is more"
    SHRUNK = "is smaller than in the save before, so it was probably cut off"
    UNSETTLED = "may have been cut off"
    MISSING = "hadn't been written yet"


@dataclass(frozen=True, kw_only=True)
class Moment:
    """The job's situation when a scan was made."""

    # Until then the scripts certainly ran. A file that was closed later may have been closed by
    # the death of its process.
    ran_until: float
    # Files that a scan had found closed by then were closed by the script itself.
    signalled_at: float = 0
    ending: Ending | None = None
    # Changes have been waiting for a while, because the script saves faster than they settle.
    overdue: bool = False


def doubt_about(
    file: File, before: File | None, others: Collection[File], moment: Moment, shrunk_since: float
) -> Doubt | None:
    """Returns the reason to think that a changed file isn't whole, if there is one.

    `before` is the file's counterpart in the previous save, `others` are the newest changed files
    beside it, and `shrunk_since` is when its role was first written smaller than `before`.
    """
    completed = moment.ending is Ending.COMPLETED
    age = moment.ran_until - file.closed_at
    if file.is_open:
        return Doubt.OPEN
    if file.integrity is Integrity.BROKEN:
        if before and before.integrity is not Integrity.BROKEN:
            return Doubt.BROKEN
        if not (before or completed or age >= LONG_WAIT_SECONDS):
            return Doubt.BROKEN
    shrunk = is_shrunk(file, before)
    # The first of several pickles in one file looks like a whole file.
    only_a_part = shrunk and before is not None and before.integrity is Integrity.UNKNOWN
    if completed or (file.integrity is Integrity.WHOLE and not only_a_part):
        return None

    exited = moment.ending is Ending.EXITED_ON_STOP
    # A killed process's file is closed too, while other processes may write on.
    closed_by_script = (
        file.last_seen_open is None
        or file.seen_at <= moment.ran_until
        or exited
        or _finished_by_handler(file, others, moment)
    )
    script_went_on = closed_by_script and any(_written_after(other, file) for other in others)
    if shrunk and before and (before.size >= TINY_BYTES or file.name.holds_weights):
        waited = moment.ran_until - shrunk_since >= LONG_WAIT_SECONDS
        moved_into_place = file.renamed and file.version.inode != before.version.inode
        return None if waited or moved_into_place or (script_went_on and exited) else Doubt.SHRUNK
    if file.renamed or script_went_on or age >= SETTLE_SECONDS:
        return None
    if file.seen_at <= moment.signalled_at or moment.overdue:
        return None
    if shrunk:
        return Doubt.UNSETTLED
    same_size = before is not None and _has_telling_size(file, before, alone=not others)
    if file.closed_unchanged:
        return None if same_size and exited else Doubt.UNSETTLED
    if same_size or exited or (before is None and file.last_seen_open is None):
        return None
    return Doubt.UNSETTLED


def is_shrunk(file: File, before: File | None) -> bool:
    """Says whether a file is smaller than its counterpart, beyond the usual variation."""
    return before is not None and file.size < before.size - _size_tolerance(before)


def _size_tolerance(file: File) -> int:
    return max(file.size // 100, min(file.size // 2, 64))


def _finished_by_handler(file: File, others: Collection[File], moment: Moment) -> bool:
    """Says whether the script wrote on after our signal, and then noted its step or the like."""
    return 0 < moment.signalled_at < file.seen_at and any(
        other.size < TINY_BYTES and not file.closed_unchanged and _written_after(other, file)
        for other in others
    )


def _has_telling_size(file: File, before: File, alone: bool) -> bool:
    """Says whether the file has reached the size at which the script finished it last time."""
    if before.size < TINY_BYTES and before.restored and alone:
        return False
    if before.size <= file.size < TINY_BYTES and not (alone or file.name.holds_weights):
        return True  # such as a step that has gone from 9 to 10
    if file.size < before.size and file.last_seen_open is not None and file.name.holds_weights:
        return False
    return abs(file.size - before.size) <= _size_tolerance(before)


def _written_after(other: File, file: File) -> bool:
    """Says whether `other` was begun after `file` was finished, and not written beside it."""
    if file.last_seen_open is None:
        return other.written_at > file.written_at
    seen_later = other.seen_at > file.last_seen_open
    opened_later = other.last_seen_open is None or other.last_seen_open > file.seen_at
    return seen_later and opened_later and other.written_at >= file.written_at
