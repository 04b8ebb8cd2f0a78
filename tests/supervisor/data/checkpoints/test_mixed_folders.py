"""The choice of a whole checkpoint in a real folder, among logs, locks and failed saves."""

import os
import pickle
import shutil
import time
from contextlib import ExitStack
from dataclasses import replace

import pytest

from trainshed.core.spec import S3Location
from trainshed.supervisor.data.checkpoints.evidence import Ending, Moment
from trainshed.supervisor.data.checkpoints.folders import CheckpointFolders
from trainshed.supervisor.data.checkpoints.selection import Selector, never_whole


def weights(step):
    return str(step % 10).encode() * 5000


class Script:
    """Writes real files, while their times and the scans follow a simulated clock."""

    def __init__(self, folder, restored):
        self.folder = folder
        self.open_files = ExitStack()
        self.now = time.time()
        self.signalled_at = 0
        self.writes = 0
        for path, content in restored.items():
            self.write(path, content)
        self.folders = CheckpointFolders(
            {"algo-1": folder}, S3Location("bucket", "saved"), refuse=pytest.fail
        )
        self.real = self.folders.scan()
        self.files = dict(self.real)
        self.selector = Selector(self.files)
        self.saved = dict(restored)

    def write(self, path, content, mode="wb"):
        (self.folder / path).parent.mkdir(exist_ok=True)
        with open(self.folder / path, mode) as file:
            file.write(content)
        self.touch(path)

    def touch(self, path):
        """The kernel's clock may not tick between two writes that are seconds apart on ours."""
        self.writes += 1
        os.utime(self.folder / path, (self.writes, self.writes))

    def leave_open(self, path, content, mode="wb"):
        (self.folder / path).parent.mkdir(exist_ok=True)
        file = self.open_files.enter_context((self.folder / path).open(mode, buffering=0))
        file.write(content)
        self.touch(path)
        self.wait(0)
        return file

    def save(self, contents, then=2):
        for path, content in contents.items():
            self.write(path, content)
            self.wait(0)
        self.wait(then)

    def scan(self):
        real, files = self.folders.scan(), {}
        for path, file in real.items():
            old = self.files.get(path)
            if file is self.real.get(path):
                files[path] = old
                continue
            last_seen_open = old.last_seen_open if old and file.last_seen_open else None
            files[path] = replace(
                file,
                written_at=old.written_at if file.same_as(old) else self.now,
                seen_at=self.now,
                renamed=False,
                open_since=((old and old.open_since) or self.now) if file.is_open else None,
                last_seen_open=self.now if file.is_open else last_seen_open,
            )
        self.real, self.files = real, files
        return files

    def wait(self, seconds, ending=None):
        for pause in (0.1, seconds):
            self.now += pause
            ran_until = self.signalled_at or self.now
            moment = Moment(ran_until=ran_until, signalled_at=self.signalled_at, ending=ending)
            selection = self.selector.select(self.scan(), moment)
            self.selector.keep(selection)
            withdrawn = never_whole(selection) if ending else set()
            self.saved = {
                path: (self.folder / path).read_bytes()
                if file.same_as(self.files.get(path))
                else self.saved[path]
                for path, file in (selection.files | selection.logs).items()
                if path not in withdrawn
            }
        return self.saved

    def signal(self):
        self.wait(0)
        self.signalled_at = self.now

    def die(self):
        self.open_files.close()
        return self.wait(0, Ending.ABRUPT)

    def kill(self):
        self.signal()
        return self.die()


@pytest.fixture
def start(tmp_path):
    return lambda restored=None: Script(tmp_path, restored or {})


@pytest.mark.parametrize(
    ("name", "content", "is_sent"),
    [
        ("train_log.json", b"", True),
        ("metrics.json", b'{"loss": 1}\n', True),
        ("notes", "größer\n".encode(), True),
        ("notes", b"", False),
        ("train.lock", b"", False),
        ("study.db", b"SQLite\0", False),
    ],
)
def test_a_file_that_stays_open_does_not_hold_back_even_the_first_save(
    start, name, content, is_sent
):
    script = start()
    script.leave_open(name, content)
    script.save({"model.pt": weights(1)})
    assert script.kill() == {"model.pt": weights(1)} | ({name: content} if is_sent else {})


def test_an_array_that_stays_open_stops_holding_the_others_back(start):
    script = start()
    script.leave_open("replay.npy", b"mapped")
    for step in (1, 2, 3):
        script.save({"model.pt": weights(step)})
    assert script.kill() == {"model.pt": weights(3)}


@pytest.mark.parametrize("mode", ["ab", "wb"])
def test_a_restored_log_that_is_opened_again_holds_nothing_back(start, mode):
    script = start({"model.pt": weights(1), "losses.txt": b"9\n"})
    script.leave_open("losses.txt", b"8\n7\n", mode)
    script.save({"model.pt": weights(2)}, then=0)
    saved = script.kill()
    assert saved["model.pt"] == weights(2)
    assert saved["losses.txt"].endswith(b"8\n7\n")


def test_lines_that_are_appended_just_before_a_crash_hold_nothing_back(start):
    script = start()
    for step in (1, 2):
        script.wait(2)
        script.write("model.pt", weights(step))
        script.write("losses.csv", b"0.5\n" * 100, "ab")
    assert script.die() == {"model.pt": weights(2), "losses.csv": b"0.5\n" * 200}


@pytest.mark.parametrize("name", ["state.txt", "progress.txt"])
def test_an_open_state_file_is_not_taken_for_a_log(start, name):
    restored = {"model.pt": weights(1), name: b"1\n"}
    script = start(restored)
    script.leave_open(name, b"2\n")
    script.leave_open("model.pt", b"2")
    assert script.kill() == restored


@pytest.mark.parametrize("content", [b"", b"step\n"])
def test_a_state_file_that_is_seen_open_in_every_quick_save_is_not_taken_for_a_log(start, content):
    script = start()
    for step in range(1, 5):
        script.write("model.pt", weights(step))
        script.wait(0)
        with script.leave_open("state.txt", content) as file:
            file.write(b"%d" % step)
        script.wait(0)
    script.leave_open("state.txt", b"")
    assert script.kill().get("state.txt") != b""


def test_a_step_that_gains_a_digit_just_before_a_crash_is_kept(start):
    script = start({"model.pt": weights(9), "state.txt": b"9"})
    script.write("model.pt", weights(10))
    script.write("state.txt", b"10")
    assert script.die() == {"model.pt": weights(10), "state.txt": b"10"}


def test_weights_that_lack_only_their_last_bytes_replace_nothing(start):
    script = start({"model.pt": weights(1)})
    script.leave_open("model.pt", b"2").write(weights(2)[:-10])
    assert script.die() == {"model.pt": weights(1)}


def test_a_first_save_that_a_handler_finishes_is_kept_whatever_its_exit_code(start):
    script = start()
    file = script.leave_open("model.pt", weights(1)[:10])
    script.signal()
    file.write(weights(1)[10:])
    script.write("state.txt", b"1")
    assert script.die() == {"model.pt": weights(1), "state.txt": b"1"}


def test_any_name_is_temporary_once_the_script_has_renamed_it(start):
    script = start()
    for step in (1, 2, 3):
        script.leave_open("next.pt", weights(step)).close()
        (script.folder / "next.pt").replace(script.folder / "last.pt")
    script.leave_open("next.pt", b"4")
    assert script.kill() == {"last.pt": weights(3)}


def test_no_part_of_a_temporary_folder_is_sent_during_a_slow_save(start):
    script = start()
    script.save({"tmp-checkpoint-1/config.json": b"{}"})
    script.leave_open("tmp-checkpoint-1/model.bin", b"1")
    assert script.wait(100) == {}
    assert script.kill() == {}


def test_settings_alone_are_withdrawn_from_a_folder_without_a_number(start):
    script = start()
    script.save({"latest/config.json": b"{}"})
    script.leave_open("latest/model.bin", b"1")
    assert script.kill() == {}


def test_a_deleted_checkpoint_keeps_its_metrics_until_there_is_a_new_one(start):
    script, first = start(), {"step-1/model.bin": weights(1), "step-1/metrics.txt": b"0.5"}
    script.save(first)
    shutil.rmtree(script.folder / "step-1")
    script.leave_open("step-2/model.bin", b"2")
    assert script.kill() == first


def test_a_stub_does_not_replace_even_small_weights(start):
    script = start({"model.pt": b"good weights"})
    script.save({"model.pt": b"new"}, then=5)
    assert script.die() == {"model.pt": b"good weights"}


def test_what_a_handler_saves_does_not_wait_for_other_restored_files(start):
    script = start({"model.pt": weights(1), "started": b"yes"})
    script.signal()
    script.write("model.pt", weights(2))
    assert script.wait(0, Ending.EXITED_ON_STOP) == {"model.pt": weights(2), "started": b"yes"}


def test_the_small_files_of_a_first_save_are_withdrawn_if_its_weights_are_empty(start):
    script = start()
    script.save({"checkpoint-1/config.json": b"{}", "checkpoint-1/step.txt": b"1"})
    script.leave_open("checkpoint-1/model.bin", b"")
    assert script.kill() == {}


def test_an_interrupted_export_does_not_withdraw_the_checkpoint_beside_it(start):
    script = start()
    script.save({"exp_1/last.pt": weights(1)}, then=100)
    script.leave_open("exp_1/export.onnx", weights(1) * 2)
    assert script.kill() == {"exp_1/last.pt": weights(1)}


def test_a_numbered_save_that_failed_does_not_hold_back_the_next(start):
    script, whole = start(), pickle.dumps(weights(1))
    for step, content in {1: whole, 2: whole[:100], 3: whole}.items():
        script.save({f"step-{step}/config.json": b"{}", f"step-{step}/model.pkl": content})
    assert {path.partition("/")[0] for path in script.kill()} == {"step-1", "step-3"}


def test_a_whole_pickle_may_be_smaller_than_the_one_before(start):
    script = start({"model.pkl": pickle.dumps(list(range(90_000)))})
    smaller = pickle.dumps(list(range(50_000)))
    script.save({"model.pkl": smaller}, then=0)
    assert script.kill() == {"model.pkl": smaller}


def test_the_first_of_two_pickles_is_not_taken_for_the_whole_file(start):
    restored = {"model.pkl": pickle.dumps(1) + pickle.dumps(weights(1))}
    script = start(restored)
    script.save({"model.pkl": pickle.dumps(2)})
    assert script.kill() == restored


def test_a_json_file_that_holds_a_python_dict_is_not_taken_for_cut_off(start):
    script, files = start(), {"model.pt": weights(1), "state.json": b"{'step': 1}"}
    script.save(files)
    assert script.kill() == files
