"""Chooses, from what a checkpoint folder holds, the files that S3 should hold. It does no I/O."""

import math
from collections.abc import Mapping
from heapq import nlargest
from itertools import product
from pathlib import PurePosixPath
from typing import NamedTuple

from trainshed.supervisor.data.checkpoints.evidence import (
    LONG_WAIT_SECONDS,
    SETTLE_SECONDS,
    TINY_BYTES,
    Doubt,
    Ending,
    Moment,
    doubt_about,
    is_shrunk,
)
from trainshed.supervisor.data.checkpoints.files import File, Integrity
from trainshed.supervisor.data.checkpoints.kinds import FileKinds, Files
from trainshed.supervisor.data.checkpoints.names import folders_above
from trainshed.supervisor.data.checkpoints.pattern import WAIT_SECONDS, SavePattern, newest_by_role

NEWEST_COMPARED = 4


class Obstacle(NamedTuple):
    """A reason why the newest save isn't whole."""

    file: File  # for a missing file, the one that it should accompany
    doubt: Doubt
    path: str  # of the file that the doubt is about


class Selection(NamedTuple):
    files: Files  # the newest whole checkpoint, and the older ones that the script has kept
    logs: Files  # these are saved as they are, even while open
    obstacles: list[Obstacle]


class Selector:
    """Follows one checkpoint folder from scan to scan, and selects its newest whole checkpoint."""

    def __init__(self, restored: Mapping[str, File]) -> None:
        self._selected = {path: file for path, file in restored.items() if not file.name.log}
        self._pattern = SavePattern([f for f in self._selected.values() if not f.name.temporary])
        self._selected_in: dict[str, int] = dict.fromkeys(self._selected, 0)  # by path
        self._selections = 0
        self._kinds = FileKinds(self._pattern)
        self._shrunk_since: dict[str, float] = {}  # by role
        self._deleted_since: dict[str, float] = {}  # by path
        self._half_written_since: dict[str, float] = {}  # by the earlier folder
        self._stuck: dict[tuple[str, object], File] = {}

    def select(self, scan: Mapping[str, File], moment: Moment) -> Selection:
        """Returns what S3 should hold now. `keep` makes that the base of later selections."""
        logs, present = self._kinds.sort(scan, self._selected, moment)
        self._selected = {path: file for path, file in self._selected.items() if path not in logs}
        self._pattern.note_first_versions(
            [f for f in present.values() if not f.is_open and f.integrity is not Integrity.BROKEN]
        )
        obstacles = self._obstacles(present, moment)
        if not obstacles:
            files = self._with_deletes(present, scan, moment)
        elif (earlier := self._whole_part(present, obstacles, moment)) is not None:
            files = self._with_deletes(earlier, scan, moment)
        else:
            files = self._selected
        if obstacles and moment.ending:
            files = _overlaid(files, self._separate_additions(present, obstacles, moment))
        held_steps = {o.file.name.step for o in obstacles} - {f.name.step for f in files.values()}
        logs = {
            path: log
            for path, log in logs.items()
            if not (log.name.in_step_folder and log.name.step in held_steps)
        }
        return Selection(files, logs, obstacles)

    def keep(self, selection: Selection) -> None:
        """Records that the selected files were all in the folder at one moment."""
        changed = self._changed(selection.files)
        if changed:
            self._selections += 1
            self._pattern.note_whole_save(
                [file for file in selection.files.values() if not file.name.temporary]
            )
            self._shrunk_since.clear()
            self._half_written_since.clear()
        self._selected = selection.files
        self._selected_in = {path: self._selected_in.get(path, 0) for path in selection.files}
        self._selected_in |= {file.path: self._selections for file in changed}

    def is_from_an_older_save(self, file: File) -> bool:
        """Says whether a kept file was selected before the newest checkpoint was."""
        return self._selected_in[file.path] < self._selections

    def _changed(self, files: Files) -> list[File]:
        return [file for path, file in files.items() if not file.same_as(self._selected.get(path))]

    def _obstacles(self, files: Files, moment: Moment) -> list[Obstacle]:
        changed = self._changed(files)
        if not changed:
            return []
        newest = nlargest(NEWEST_COMPARED, changed, key=lambda file: file.written_at)
        found = [
            Obstacle(file, doubt, file.path)
            for file in changed
            if (doubt := self._doubt(file, newest, moment))
        ]
        if moment.ending is Ending.COMPLETED:
            return found
        doubted = {obstacle.path for obstacle in found}
        closed = [file for file in files.values() if not file.is_open and not file.name.temporary]
        for leader, expected, seconds in self._pattern.awaited(closed, self._selected):
            if expected.restored and not expected.name.step and _saved_on_stop(leader, moment):
                continue  # nothing shows that the script ever writes the two together
            path = _counterpart_path(expected, leader)
            if moment.ran_until - leader.closed_at < seconds and path not in doubted:
                found.append(Obstacle(leader, Doubt.MISSING, path))
        found += self._half_written_folders(files, moment)
        return found or self._first_save_obstacles(files, changed, moment)

    def _half_written_folders(self, files: Files, moment: Moment) -> list[Obstacle]:
        """Waits for a new folder that has only some of the files of an earlier one beside it.

        Their names don't number them, as with `a1f/` and `c9b/`. They count as successive saves if
        the earlier one has been deleted, or if both names have a digit, unlike `best/` and `last/`.
        """
        saved, present = _by_folder(self._selected), _by_folder(files)
        found = []
        for earlier, new in product(saved, present.keys() - saved.keys()):
            are_siblings = earlier.rpartition("/")[0] == new.rpartition("/")[0]
            successive = earlier not in present or (_has_digit(earlier) and _has_digit(new))
            if not (are_siblings and successive and present[new].keys() < saved[earlier].keys()):
                continue
            since = self._half_written_since.setdefault(earlier, moment.ran_until)
            if moment.ran_until - since < LONG_WAIT_SECONDS:
                missing = f"{new}/{min(saved[earlier].keys() - present[new].keys())}"
                found += [Obstacle(file, Doubt.MISSING, missing) for file in present[new].values()]
        return found

    def _doubt(self, file: File, newest: list[File], moment: Moment) -> Doubt | None:
        before = self._selected.get(file.path) or self._pattern.counterpart(file)
        shrunk_since = file.closed_at
        if not file.is_open and is_shrunk(file, before):
            shrunk_since = self._shrunk_since.setdefault(file.name.role, file.closed_at)
        others = [
            other
            for other in newest
            if other is not file and not self._pattern.are_independent(other, file)
        ]
        return doubt_about(file, before, others, moment, shrunk_since)

    def _first_save_obstacles(
        self, files: Files, changed: list[File], moment: Moment
    ) -> list[Obstacle]:
        """Waits for the rest of a save that has no earlier one to be compared with."""
        unfamiliar = [file for file in changed if self._pattern.counterpart(file) is None]
        if not unfamiliar:
            return []
        last = max(unfamiliar, key=lambda file: file.written_at)
        age = moment.ran_until - last.written_at
        if last.name.in_step_folder and age < WAIT_SECONDS:
            beside = [file for file in files.values() if file.name.step == last.name.step]
            if all(file.name.holds_settings for file in beside):
                return [Obstacle(last, Doubt.MISSING, f"the rest of {_step_folder(last)}")]
        if age < SETTLE_SECONDS and not (moment.ending or moment.overdue):
            return [Obstacle(last, Doubt.UNSETTLED, last.path)]
        return []

    def _whole_part(self, files: Files, obstacles: list[Obstacle], moment: Moment) -> Files | None:
        """Looks for a whole checkpoint among the files once the unfinished ones are left out."""
        for left_out in (self._newest_step(files), self._outlasted(files, obstacles)):
            if not left_out:
                continue
            rest = {path: file for path, file in files.items() if path not in left_out}
            rest |= {path: self._selected[path] for path in left_out & self._selected.keys()}
            if self._changed(rest) and not self._obstacles(rest, moment):
                return rest
        return None

    def _newest_step(self, files: Files) -> set[str]:
        """Returns the paths of the newest numbered save, if an earlier one is also unsaved."""
        changed = self._changed(files)
        numbered = [file for file in changed if file.name.step and file.path not in self._selected]
        if len({file.name.step for file in numbered}) < 2:
            return set()
        step = max(numbered, key=lambda file: (file.written_at, file.name.step)).name.step
        began = min(file.written_at for file in numbered if file.name.step == step)
        return {
            file.path
            for file in changed
            if file.name.step == step or (not file.name.step and file.written_at > began)
        }

    def _outlasted(self, files: Files, obstacles: list[Obstacle]) -> set[str]:
        """Returns the open or broken files that stayed so while the script saved twice."""
        doubted = {obstacle.path for obstacle in obstacles if obstacle.doubt is not Doubt.MISSING}
        finished = [file for file in self._changed(files) if file.path not in doubted]
        largest = max(finished, key=lambda file: file.size, default=None)
        stuck, outlasted = {}, set()
        for file, doubt, _ in obstacles:
            held_open = doubt is Doubt.OPEN and not _may_belong_with(file, largest)
            if largest and (held_open or doubt is Doubt.BROKEN):
                key = (file.path, file.open_since or file.version)
                stuck[key] = first = self._stuck.get(key, largest)
                if first.name.role == largest.name.role and not first.same_as(largest):
                    outlasted.add(file.path)
                    if held_open and largest.name.holds_weights:
                        self._kinds.note_kept_open(file.path)
                elif first.name.role != largest.name.role:
                    stuck[key] = largest
        self._stuck = {
            key: first for key, first in self._stuck.items() if key[0] in doubted
        } | stuck
        return outlasted

    def _separate_additions(self, files: Files, obstacles: list[Obstacle], moment: Moment) -> Files:
        """Returns the whole files that replace nothing and are no part of the unfinished save."""
        doubted = {obstacle.file.path for obstacle in obstacles}
        unfinished_steps = {obstacle.file.name.step for obstacle in obstacles} - {None}
        additions = {
            file.path: file
            for file in self._changed(files)
            if file.path not in self._selected
            and file.path not in doubted
            and file.name.step not in unfinished_steps
        }
        if moment.ending is Ending.COMPLETED:
            return additions
        # Only what is a checkpoint in itself, such as the one that a SIGTERM handler saves.
        largest = max((file.size for file in self._selected.values()), default=math.inf)
        new_folders = _by_folder(files).keys() - _by_folder(self._selected).keys()
        unfinished_folders = {path.rpartition("/")[0] for path in doubted} & new_folders
        return {
            path: file
            for path, file in additions.items()
            if file.name.holds_state
            and path.rpartition("/")[0] not in unfinished_folders
            and 2 * file.size >= largest
            and self._pattern.counterpart(file) is None
        }

    def _with_deletes(self, files: Files, scan: Mapping[str, File], moment: Moment) -> Files:
        """Adds to a whole checkpoint the deleted files that nothing has replaced yet."""
        absent = {path: file for path, file in self._selected.items() if path not in files}
        self._deleted_since = {
            path: self._deleted_since.get(path, moment.ran_until) for path in absent
        }
        if moment.ending is Ending.COMPLETED or not absent:
            return files
        newest = newest_by_role(files.values())
        present_steps = {file.name.step for file in files.values() if file.name.in_step_folder}
        kept = {}
        for path, file in absent.items():
            recent = moment.ran_until - self._deleted_since[path] < WAIT_SECONDS
            being_removed = recent and file.name.in_step_folder and file.name.step in present_steps
            if path in scan or being_removed or not self._is_replaced(file, newest, moment):
                kept[path] = file
        return _overlaid(kept, files)

    def _is_replaced(self, deleted: File, newest: Mapping[str, File], moment: Moment) -> bool:
        """Says whether a later checkpoint makes up for a file that the script has deleted."""
        if deleted.name.temporary or deleted.name.role in newest:
            return True
        for file in newest.values():
            unchanged = file.same_as(self._selected.get(file.path))
            later = not unchanged or self._selected_in[file.path] > self._selected_in[deleted.path]
            proven = (
                file.integrity is Integrity.WHOLE
                or file.seen_at <= moment.signalled_at
                or moment.ran_until - file.written_at >= SETTLE_SECONDS
            )
            if later and proven and 2 * file.size >= deleted.size and not file.name.holds_settings:
                return True
        return False


def never_whole(selection: Selection) -> set[str]:
    """Returns the saved paths of a subfolder whose largest file was never finished.

    They got to S3 because the script paused, in its first save, before it began that file.
    """
    paths = set()
    for file, doubt, _ in selection.obstacles:
        if doubt is Doubt.MISSING or "/" not in file.path or file.path in selection.files:
            continue
        numbered = file.name.in_step_folder
        folder = _step_folder(file) if numbered else file.path.rpartition("/")[0]
        beside = [s for s in selection.files.values() if s.path.startswith(f"{folder}/")]
        if all(_only_precedes(s, file) and (numbered or s.name.holds_settings) for s in beside):
            paths |= {saved.path for saved in beside}
    return paths


def _by_folder(files: Files) -> dict[str, dict[str, File]]:
    """Groups the files of subfolders by folder and name, except those of numbered saves."""
    folders: dict[str, dict[str, File]] = {}
    for path, file in files.items():
        folder, _, name = path.rpartition("/")
        if folder and not file.name.step:
            folders.setdefault(folder, {})[name] = file
    return folders


def _has_digit(folder: str) -> bool:
    return any(character.isdigit() for character in folder.rpartition("/")[2])


def _saved_on_stop(file: File, moment: Moment) -> bool:
    """Says whether the script saved a file in answer to our signal, and then exited with 0."""
    in_one_go = file.last_seen_open is None or file.integrity is Integrity.WHOLE
    after_signal = file.written_at > moment.signalled_at
    return moment.ending is Ending.EXITED_ON_STOP and after_signal and in_one_go


def _only_precedes(saved: File, unfinished: File) -> bool:
    """Says whether a saved file is a lesser part of the save that `unfinished` would complete."""
    if saved.restored:
        return False
    if saved.name.holds_settings or saved.size < TINY_BYTES:
        only_describes = unfinished.name.holds_weights and not saved.name.holds_weights
        return only_describes or saved.size < unfinished.size
    same_save = unfinished.written_at - saved.written_at <= LONG_WAIT_SECONDS
    return same_save and saved.size < unfinished.size


def _may_belong_with(open_file: File, finished: File | None) -> bool:
    """Says whether an open file may be a slow part of the saves that write `finished`."""
    if finished is None or not finished.name.holds_weights:
        return open_file.name.holds_state
    return PurePosixPath(open_file.path).suffix == PurePosixPath(finished.path).suffix


def _overlaid(old: Files, new: Files) -> Files:
    """Merges two sets. S3 could hold both `last` and `last/weights`, but no disk could."""
    new_folders = {folder for path in new for folder in folders_above(path)}
    compatible = {
        path: file
        for path, file in old.items()
        if path not in new_folders and new.keys().isdisjoint(folders_above(path))
    }
    return compatible | new


def _step_folder(file: File) -> str:
    depth = file.name.step.parent.count("/") + 2 if file.name.step and file.name.step.parent else 1
    return "/".join(file.path.split("/")[:depth])


def _counterpart_path(expected: File, leader: File) -> str:
    """Returns the path that an expected file of the previous save will have in the leader's."""
    if expected.name.role == leader.name.role:
        return expected.path
    if expected.name.in_step_folder and leader.name.in_step_folder:
        return _step_folder(leader) + expected.path.removeprefix(_step_folder(expected))
    if expected.name.step:
        return f"the file to follow {expected.path}"
    return expected.path
