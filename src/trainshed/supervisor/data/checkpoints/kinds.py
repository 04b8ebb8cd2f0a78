"""Tells the files of checkpoints from the logs, temporary files and others in their folder."""

from collections.abc import Collection, Mapping

from trainshed.supervisor.data.checkpoints.evidence import SETTLE_SECONDS, Ending, Moment
from trainshed.supervisor.data.checkpoints.files import File, Integrity
from trainshed.supervisor.data.checkpoints.names import folders_above, parse
from trainshed.supervisor.data.checkpoints.pattern import WAIT_SECONDS, SavePattern

Files = dict[str, File]  # by path


class FileKinds:
    """Sorts each scan's files by their names, and by what the script has done with them."""

    def __init__(self, pattern: SavePattern) -> None:
        self._pattern = pattern
        self._kept_open: set[str] = set()  # paths that stay open from one save to the next
        self._closed_once: set[str] = set()  # a script that opens one again is rewriting it
        self._temporary_roles: set[str] = set()
        self._being_written: list[File] = []

    def sort(self, scan: Mapping[str, File], saved: Files, moment: Moment) -> tuple[Files, Files]:
        """Returns the logs, and the files that may be part of a checkpoint."""
        self._follow_renames(scan, saved)
        self._follow_open_files(scan, saved, moment)
        logs = {path: file for path, file in scan.items() if self._is_log(file)}
        rest = [f for f in scan.values() if f.path not in logs and f.path not in self._kept_open]
        left_out = self._to_be_renamed(rest, saved, moment)
        if moment.ending is not Ending.COMPLETED:
            left_out |= self._given_up(rest, saved)
        return logs, {file.path: file for file in rest if file.path not in left_out}

    def note_kept_open(self, path: str) -> None:
        """Takes an open file for no part of any save, until the script closes it."""
        self._kept_open.add(path)

    def _is_log(self, file: File) -> bool:
        if file.name.log or (file.appended and not file.name.holds_state):
            return True
        return file.path in self._kept_open and file.is_text

    def _follow_open_files(self, scan: Mapping[str, File], saved: Files, moment: Moment) -> None:
        if moment.ending is Ending.COMPLETED:
            self._kept_open = {p for p in self._kept_open if p in scan and scan[p].is_text}
            return
        reopened = {p for p in self._closed_once & scan.keys() if scan[p].is_open}
        self._kept_open -= reopened
        self._closed_once |= {p for p in self._kept_open & scan.keys() if not scan[p].is_open}
        # Once the script has closed a file in its own time, it is a file like any other.
        self._kept_open = {
            path
            for path in self._kept_open & scan.keys()
            if scan[path].is_open or moment.ran_until - scan[path].closed_at < SETTLE_SECONDS
        }
        weights = [f for f in scan.values() if f.name.holds_weights and not f.is_open]
        for file in scan.values():
            if file.open_since is None or file.path in reopened:
                continue
            before = saved.get(file.path)
            is_new = before is None and self._pattern.counterpart(file) is None
            stayed_open = moment.ran_until - file.open_since >= SETTLE_SECONDS
            if file.is_text:
                follows_weights = any(
                    0 < file.written_at - other.written_at < SETTLE_SECONDS for other in weights
                )
                may_be_state = follows_weights and not (stayed_open or file.last_lines)
                kept_open = (is_new and not may_be_state) or _is_restarted_log(file, before)
            else:  # such as a lock, a database, or a log that is still in Python's buffer
                kept_open = (
                    is_new
                    and not (file.name.holds_state or file.name.in_step_folder)
                    and stayed_open
                    and any(file.size < other.size for other in weights)
                )
            if kept_open:
                self._kept_open.add(file.path)

    def _follow_renames(self, scan: Mapping[str, File], saved: Files) -> None:
        """Learns the temporary names that don't look like one, such as `next.pt`."""
        for old in self._being_written:
            if old.path in scan and scan[old.path].version.inode == old.version.inode:
                continue
            if any(_is_renamed(old, file) for file in scan.values()):
                self._temporary_roles.add(old.name.role)
        self._being_written = [
            file
            for file in scan.values()
            if file.is_open and file.path not in saved and not self._is_temporary(file)
        ]

    def _is_temporary(self, file: File) -> bool:
        return file.name.temporary or file.name.role in self._temporary_roles

    def _to_be_renamed(self, files: Collection[File], saved: Files, moment: Moment) -> set[str]:
        """Returns the temporary files that the script, or their folder, isn't finished with."""
        temporary = [f for f in files if self._is_temporary(f) and not f.same_as(saved.get(f.path))]
        unfinished = {
            _temporary_part(file)
            for file in temporary
            if moment.ending is not Ending.COMPLETED
            and (file.is_open or moment.ran_until - file.closed_at < WAIT_SECONDS)
        }
        return {
            file.path
            for file in temporary
            if _temporary_part(file) in unfinished
            or file.is_open
            or file.integrity is Integrity.BROKEN
        }

    def _given_up(self, files: Collection[File], saved: Files) -> set[str]:
        """Returns the files of numbered saves that failed, where the script went on to another."""
        unsaved = [file for file in files if file.name.step and file.path not in saved]
        failed = set()
        for file in unsaved:
            before = self._pattern.counterpart(file)
            if (
                file.integrity is Integrity.BROKEN
                and before
                and before.integrity is Integrity.WHOLE
            ):
                failed.add(file.name.step)
        steps = {file.name.step for file in files if file.name.step}
        given_up = {
            step
            for step in steps & failed
            if any(later.parent == step.parent and later > step for later in steps)
        }
        return {file.path for file in unsaved if file.name.step in given_up}


def _is_restarted_log(file: File, before: File | None) -> bool:
    """Says whether an open file has several lines, and has outgrown the restored one."""
    outgrown = before is not None and before.restored and file.size >= before.size
    return outgrown and file.last_lines.count(b"\n") > 1


def _is_renamed(old: File, file: File) -> bool:
    same_file = (file.host, file.version.inode) == (old.host, old.version.inode)
    return same_file and file.size >= old.size and file.name.role != old.name.role


def _temporary_part(file: File) -> str:
    """Returns the outermost temporary folder that a file is in, or else its own path."""
    folders = folders_above(file.path)
    return next((folder for folder in folders if parse(folder).temporary), file.path)
