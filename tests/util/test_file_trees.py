"""Trees that are deeper than Python may recurse, under paths longer than the kernel accepts."""

import os
import stat

import pytest

from trainshed.util.file_trees import FOLDER_FLAGS, remove_tree, tree_size, walk_path

DEPTH = 1500


@pytest.fixture
def top(tmp_path):
    (tmp_path / "top").mkdir()
    yield tmp_path / "top"
    remove_tree(tmp_path / "top")


def nest(top, name):
    fd = os.open(top, FOLDER_FLAGS)
    for _ in range(DEPTH):
        os.mkdir(name, dir_fd=fd)
        parent, fd = fd, os.open(name, FOLDER_FLAGS, dir_fd=fd)
        os.close(parent)
    with open(os.open("leaf", os.O_WRONLY | os.O_CREAT, dir_fd=fd), "w") as leaf:
        leaf.write("12345")
    os.close(fd)


@pytest.mark.parametrize("name", ["d", "a-longer-name"])
def test_a_deep_tree_is_walked_measured_and_removed_with_few_descriptors(top, name):
    nest(top, name)
    (top / "z").mkdir()
    (top / "z/after").touch()
    before, files = len(os.listdir("/dev/fd")), []
    for entry in walk_path(top):
        if stat.S_ISREG(entry.status.st_mode):
            files.append(entry.path)
            assert len(os.listdir("/dev/fd")) < before + 100
    assert files == [f"{name}/" * DEPTH + "leaf", "z/after"]
    assert tree_size(top) == 5
    remove_tree(top)
    assert not top.exists()


def test_links_are_not_followed_even_when_swapped_in_during_the_walk(top, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/kept").touch()
    (top / "folder").mkdir()
    seen = []
    for entry in walk_path(top):
        seen.append(entry.path)
        (top / "folder").rmdir()
        (top / "folder").symlink_to(tmp_path / "outside")
    assert seen == ["folder"]
    remove_tree(top)
    assert (top.exists(), (tmp_path / "outside/kept").exists()) == (False, True)


@pytest.mark.parametrize(
    ("moved", "rest"), [("a/b", ["a/c/2", "z/3"]), ("a", ["a/c/2", "z/3"]), ("both", ["z/3"])]
)
def test_a_walk_stays_in_its_tree_when_a_folder_is_moved_out(top, tmp_path, moved, rest):
    for file in (top / "a/b/1", top / "a/c/2", top / "z/3", tmp_path / "c/not-ours"):
        file.parent.mkdir(parents=True)
        file.touch()
    files = (entry.path for entry in walk_path(top) if stat.S_ISREG(entry.status.st_mode))
    assert next(files) == "a/b/1"
    for number, folder in enumerate(["a/b", "a"] if moved == "both" else [moved]):
        (top / folder).rename(tmp_path / f"moved-{number}")
    assert list(files) == rest
