"""The choice of a whole checkpoint, on a simulated folder and clock."""

import random
from dataclasses import replace

import pytest

from trainshed.supervisor.data.checkpoints.evidence import Ending, Moment
from trainshed.supervisor.data.checkpoints.files import File
from trainshed.supervisor.data.checkpoints.selection import Selector
from trainshed.supervisor.data.outbox import Version


class Folder:
    """Its files have no known format. Each one's inode stands for the step that wrote it."""

    def __init__(self):
        self.now = 1000.0
        self.files = {}
        self.selector = Selector({})
        self.saved = {}

    def write(self, path, step, size=10_000, leave_open=False):
        self.now += 0.02
        opened = self.now if leave_open else None
        self.files[path] = File(
            path=path,
            host="algo-1",
            version=Version(step, size, int(self.now * 1e9)),
            written_at=self.now,
            seen_at=self.now,
            open_since=opened,
            last_seen_open=opened,
        )

    def save(self, step, *paths, then=5):
        for path in paths:
            self.write(path.format(step), step)
            self.wait(0)
        self.wait(then)

    def wait(self, seconds, ending=None):
        for _ in range(int(seconds / 0.25) + 1):
            self.now += min(seconds, 0.25)
            for path, file in self.files.items():
                if file.is_open:
                    self.files[path] = replace(file, last_seen_open=self.now)
            selection = self.selector.select(self.files, Moment(ran_until=self.now, ending=ending))
            self.selector.keep(selection)
            self.saved = {path: file.version.inode for path, file in selection.files.items()}
        return self.saved

    def kill(self):
        for path, file in self.files.items():
            if file.is_open:
                self.files[path] = replace(file, open_since=None, closed_unchanged=True)
        return self.wait(0, Ending.ABRUPT)


LAYOUTS = [
    ["model.pt", "optimizer.pt", "state.txt"],
    ["rank0.pt", "rank1.pt", "rank2.pt"],
    ["layer_0.bin", "layer_1.bin", "layer_2.bin"],
    ["llama-3/model.bin", "llama-3/state.txt"],
    ["checkpoint-{}/config.json", "checkpoint-{}/model.bin", "latest"],
    ["run1/step_{}/rank_0/a.distcp", "run1/step_{}/rank_1/a.distcp", "run1/step_{}/.metadata"],
    ["ckpt-{}.data-00000-of-00002", "ckpt-{}.data-00001-of-00002", "ckpt-{}.index", "checkpoint"],
    ["v{}/model.bin", "v{}/optimizer.bin", "v{}/state.json"],
    ["model_{}.pt", "optimizer_{}.pt"],
    ["epoch={}.ckpt", "last.ckpt"],
]


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout[0])
def test_a_kill_at_any_point_leaves_exactly_the_finished_saves(layout, seed):
    chance, folder = random.Random(seed), Folder()
    finished = chance.randint(1, 4)
    for step in range(1, finished + 1):
        folder.save(step, *layout, then=chance.choice([2, 30]))
    done = chance.randrange(len(layout) + 1)
    folder.save(finished + 1, *layout[:done], then=chance.choice([0, 3]))
    if done == len(layout):
        finished += 1
    elif chance.random() < 0.5:
        size = chance.randrange(10_000)
        folder.write(layout[done].format(finished + 1), finished + 1, size, leave_open=True)
        folder.wait(chance.choice([0, 100]))
    steps = range(1, finished + 1)
    assert folder.kill() == {path.format(step): step for step in steps for path in layout}


@pytest.mark.parametrize("occasional", ["best.pt", "config.json"])
def test_a_file_that_few_saves_write_is_not_waited_for(occasional):
    folder = Folder()
    folder.save(1, "last.pt", occasional)
    folder.save(2, "last.pt", then=0)
    assert folder.kill() == {"last.pt": 2, occasional: 1}


def test_any_file_is_no_longer_waited_for_once_a_save_has_gone_without_it():
    folder = Folder()
    folder.save(1, "last.pt", "samples.png", then=2)
    folder.save(2, "last.pt", then=2)
    folder.save(3, "last.pt", then=0)
    assert folder.kill() == {"last.pt": 3, "samples.png": 1}


def test_a_save_that_lacks_a_file_is_accepted_once_the_script_has_long_moved_on():
    folder = Folder()
    folder.save(1, "last.pt", "samples.png")
    folder.save(2, "last.pt", then=20)
    assert folder.saved == {"last.pt": 2, "samples.png": 1}


def test_a_file_that_changes_between_saves_holds_nothing_back():
    folder = Folder()
    for step in (1, 2, 3):
        folder.save(step, "model.pt", "state.txt", then=0.5)
        for beat in range(4):
            folder.write("heartbeat", 10 * step + beat, size=10)
            folder.wait(0.5)
    assert folder.kill() == {"model.pt": 3, "state.txt": 3, "heartbeat": 33}


def test_a_binary_file_that_stays_open_stops_holding_the_others_back():
    folder = Folder()
    folder.write("samples.db", 0, size=10, leave_open=True)
    for step in (1, 2, 3):
        folder.save(step, "model.pt")
    assert folder.saved == {"model.pt": 3}


def test_a_smaller_file_of_unknown_format_is_doubted_while_the_script_winds_down():
    folder = Folder()
    folder.save(1, "model.dat")
    folder.write("model.dat", 2, size=5000)
    folder.wait(20)
    assert folder.kill() == {"model.dat": 1}


def test_a_deleted_checkpoint_stays_until_there_is_a_new_one():
    folder = Folder()
    folder.save(1, "a1b2.pt", "state.txt")
    del folder.files["a1b2.pt"]
    assert folder.wait(300) == {"a1b2.pt": 1, "state.txt": 1}
    folder.save(2, "c3d4.pt", "state.txt")
    assert folder.saved == {"c3d4.pt": 2, "state.txt": 2}


@pytest.mark.parametrize("name", ["ep{}/", "s{}/", "round{}/", "net_e{}_final/", "it{}."])
def test_half_a_save_with_a_short_step_name_does_not_replace_the_deleted_one(name):
    folder = Folder()
    folder.save(1, name + "weights.bin", name + "optimizer.bin")
    whole = folder.saved
    folder.files.clear()
    folder.save(2, name + "weights.bin")
    assert folder.kill() == whole


@pytest.mark.parametrize("written", [1, 2, 3])
def test_a_deleted_folder_is_replaced_only_by_one_with_all_of_its_files(written):
    folder, names = Folder(), ["weights.bin", "optimizer.bin", "scheduler.bin"]
    folder.save(1, *(f"a1f/{name}" for name in names))
    folder.files.clear()
    folder.save(2, *(f"c9b/{name}" for name in names[:written]))
    whole, step = ("c9b", 2) if written == len(names) else ("a1f", 1)
    assert folder.kill() == {f"{whole}/{name}": step for name in names}


def test_folders_that_go_on_lacking_a_file_of_the_first_are_accepted():
    folder = Folder()
    folder.save(0, "v0/weights.bin", "v0/notes.txt")
    for step in range(1, 6):
        folder.files.clear()
        folder.save(step, "v{}/weights.bin", then=20)
    assert folder.kill() == {"v5/weights.bin": 5}


def test_what_a_sigterm_handler_saves_is_kept_beside_the_old_checkpoint():
    folder = Folder()
    folder.save(1, "model.pt")
    folder.write("model.pt", 2, size=10, leave_open=True)
    folder.write("interrupted.pt", 2)
    assert folder.kill() == {"model.pt": 1, "interrupted.pt": 2}
