import os
from datetime import UTC, datetime, timedelta

import pytest

from trainshed.runtimes.cache import Shelf, try_lock
from trainshed.runtimes.provider import Runtimes
from trainshed.runtimes.recipe import Manifest

MONTH = timedelta(days=30)
MEGABYTE = 1_000_000


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path)


def finished(shelf, name, *, idle_days, kind="images"):
    """A build of one megabyte, which it shares with the download cache as real ones do."""
    slot = shelf.slot(kind, name)
    slot.prefix.mkdir(parents=True)
    (slot.prefix / "library").write_bytes(bytes(MEGABYTE))
    shelf.caches.mkdir(exist_ok=True)
    os.link(slot.prefix / "library", shelf.caches / name)
    slot.finish(Manifest(str(slot.prefix), "3.9.0", [], []))
    then = (datetime.now(UTC) - timedelta(days=idle_days)).timestamp()
    os.utime(slot.folder, (then, then))
    return slot


def test_only_idle_runtimes_and_caches_are_collected(shelf):
    finished(shelf, "idle", idle_days=40)
    finished(shelf, "recent", idle_days=1)
    finished(shelf, "used-again", idle_days=40).mark_used()
    running = finished(shelf, "running", idle_days=40)
    tool = finished(shelf, "tool", idle_days=40, kind="tools")
    runtimes = Runtimes(shelf.root)
    request = {"in_use": [str(running.prefix)], "unused_for": MONTH}

    forecast = runtimes.collect_garbage(**request, dry_run=True)
    assert len(runtimes.installed()) == 4

    assert runtimes.collect_garbage(**request) == forecast
    assert forecast // MEGABYTE == 1
    assert [each.name for each in runtimes.installed()] == ["recent", "running", "used-again"]
    assert tool.manifest()
    assert not shelf.caches.exists()


def test_caches_stay_while_a_build_uses_them(shelf):
    finished(shelf, "recent", idle_days=1)
    with try_lock(shelf.caches_lock, shared=True):
        Runtimes(shelf.root).collect_garbage(in_use=[], unused_for=MONTH)
    assert (shelf.caches / "recent").exists()


def test_a_listing_gives_size_and_last_use(shelf):
    slot = finished(shelf, "one", idle_days=3)
    [listed] = Runtimes(shelf.root).installed()
    assert (listed.path, listed.complete, listed.size // MEGABYTE) == (slot.prefix, True, 1)
    assert (datetime.now(UTC) - listed.last_used).days == 3


def test_a_root_that_does_not_exist_is_empty(tmp_path):
    runtimes = Runtimes(tmp_path / "none")
    assert runtimes.installed() == []
    assert runtimes.collect_garbage(in_use=[], unused_for=MONTH) == 0
