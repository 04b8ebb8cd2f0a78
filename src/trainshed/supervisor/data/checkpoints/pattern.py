"""Learns which files a script writes in each save, to tell when a save is still under way."""

from collections.abc import Collection, Iterator, Mapping
from heapq import nlargest
from typing import NamedTuple

from trainshed.supervisor.data.checkpoints.evidence import LONG_WAIT_SECONDS
from trainshed.supervisor.data.checkpoints.files import File

CLOCK_TICK_SECONDS = 0.01  # the kernel's file times can't order writes closer than this
WAIT_SECONDS = 10  # for a file that usually follows, beyond twice its usual delay
SHARD_SECONDS = 2  # the shards of one save are written within this time of each other
MAX_LEADERS = 16  # only the latest writes show where a save has got to


class Awaited(NamedTuple):
    """A file of the previous save whose counterpart in this one hasn't been written."""

    leader: File  # the new file that it should accompany
    expected: File
    seconds: float  # after this long, the script evidently doesn't mean to write it


class SavePattern:
    """Remembers the files of the previous save, and the order in which they were written.

    A role is a path without its step number, so `checkpoint-1/model.bin` and
    `checkpoint-2/model.bin` have the same one.
    """

    def __init__(self, restored: Collection[File]) -> None:
        self._previous = newest_by_role(restored)
        # Pairs of roles where the first was written twice and the second not at all.
        self._independent: set[tuple[str, str]] = set()
        self._waiting: dict[tuple[str, str], tuple[File, File | None]] = {}

    def counterpart(self, file: File) -> File | None:
        """Returns what had the file's role in the previous save."""
        before = self._previous.get(file.name.role)
        return None if file.same_as(before) else before

    def are_independent(self, one: File, other: File) -> bool:
        """Says whether the script is known to write `one` without writing `other`."""
        return (one.name.role, other.name.role) in self._independent

    def note_first_versions(self, files: Collection[File]) -> None:
        """Takes the first version of each new role as the previous save's, until there is one."""
        for file in sorted(files, key=_order):
            self._previous.setdefault(file.name.role, file)

    def note_whole_save(self, files: Collection[File]) -> None:
        """Takes the files of a whole checkpoint as the pattern for the next."""
        self._previous = newest_by_role(files)
        self._waiting.clear()

    def awaited(self, files: Collection[File], saved: Mapping[str, File]) -> list[Awaited]:
        """Lists what the save in `files` still lacks. `saved` is the last whole checkpoint."""
        newest = newest_by_role(files)
        rewritten = [file for file in newest.values() if self.counterpart(file)]
        expected = [
            file
            for role, file in self._previous.items()
            if role in newest or file.path in saved or file.name.step
        ]
        found = []
        for leader in nlargest(MAX_LEADERS, rewritten, key=_order):
            for awaited in self._awaited_after(leader, expected, newest):
                self._note_wait(leader, awaited.expected, newest.get(awaited.expected.name.role))
                if not self.are_independent(leader, awaited.expected):
                    found.append(awaited)
        return found + list(_unwritten_shards(files, saved))

    def _awaited_after(
        self, leader: File, expected: list[File], newest: dict[str, File]
    ) -> Iterator[Awaited]:
        before = self._previous[leader.name.role]
        for old in expected:
            new = newest.get(old.name.role)
            if old is before or (old.name.best and not leader.name.best):
                continue
            if before.name.step and old.name.step == before.name.step != leader.name.step:
                # The files of a numbered save belong together, in whatever order they come.
                if not (new and new.name.step and new.name.step >= (leader.name.step or ())):
                    yield Awaited(leader, old, LONG_WAIT_SECONDS)
                continue
            if old.name.holds_settings:
                continue
            delay = old.written_at - before.written_at
            followed = CLOCK_TICK_SECONDS < delay <= LONG_WAIT_SECONDS
            beside = abs(delay) <= CLOCK_TICK_SECONDS or _are_shards(old, before)
            if not (followed or beside):
                continue
            unwritten = new is None or new.same_as(old)
            from_an_earlier_save = (
                new is not None
                and not beside
                and new.written_at < leader.written_at - CLOCK_TICK_SECONDS
            )
            if unwritten or from_an_earlier_save:
                yield Awaited(leader, old, WAIT_SECONDS + 2 * max(delay, 0))

    def _note_wait(self, leader: File, expected: File, present: File | None) -> None:
        pair = (leader.name.role, expected.name.role)
        first_leader, present_then = self._waiting.setdefault(pair, (leader, present))
        unchanged = present is present_then or (present and present.same_as(present_then))
        if not unchanged:
            self._waiting[pair] = (leader, present)
        elif not leader.same_as(first_leader):
            self._independent.add(pair)


def newest_by_role(files: Collection[File]) -> dict[str, File]:
    return {file.name.role: file for file in sorted(files, key=_order)}


def _order(file: File) -> tuple[float, int]:
    return file.written_at, file.name.step.number if file.name.step else 0


def _unwritten_shards(files: Collection[File], saved: Mapping[str, File]) -> Iterator[Awaited]:
    """Finds files like `layer_2.bin` that are as they were, while `layer_1.bin` is rewritten.

    Their numbers aren't steps, or the script wouldn't write one of them again.
    """
    unchanged = [file for file in files if file.same_as(saved.get(file.path))]
    rewritten = [
        f for f in files if f.name.step and f.path in saved and not f.same_as(saved[f.path])
    ]
    for leader in nlargest(MAX_LEADERS, rewritten, key=_order):
        for file in unchanged:
            if file.name.role == leader.name.role and _are_shards(file, saved[leader.path]):
                yield Awaited(leader, file, WAIT_SECONDS)


def _are_shards(one: File, other: File) -> bool:
    """Says whether two files are like `rank0.pt` and `rank1.pt`, which come in either order."""
    without_digits = str.maketrans("", "", "0123456789")
    return (
        one.path.translate(without_digits) == other.path.translate(without_digits)
        and abs(one.written_at - other.written_at) <= SHARD_SECONDS
    )
