import os
from datetime import UTC, datetime, timedelta

import pytest

from trainshed.runtimes.cache import RuntimeCache, try_lock
from trainshed.runtimes.provider import Runtimes
from trainshed.runtimes.recipe import Manifest

MONTH = timedelta(days=30)
MEGABYTE = 1_000_000


@pytest.fixture
def runtime_cache(tmp_path):
    return RuntimeCache(tmp_path)


def finished(runtime_cache, name, *, idle_days, kind="images"):
    """A build of one megabyte, which it shares with the download cache as real ones do."""
    entry = runtime_cache.entry(kind, name)
    entry.prefix.mkdir(parents=True)
    (entry.prefix / "library").write_bytes(bytes(MEGABYTE))
    runtime_cache.caches.mkdir(exist_ok=True)
    os.link(entry.prefix / "library", runtime_cache.caches / name)
    entry.finish(Manifest(str(entry.prefix), "3.9.0", [], []))
    then = (datetime.now(UTC) - timedelta(days=idle_days)).timestamp()
    os.utime(entry.folder, (then, then))
    return entry


def test_only_idle_runtimes_and_caches_are_collected(runtime_cache):
    finished(runtime_cache, "idle", idle_days=40)
    finished(runtime_cache, "recent", idle_days=1)
    finished(runtime_cache, "used-again", idle_days=40).mark_used()
    running = finished(runtime_cache, "running", idle_days=40)
    tool = finished(runtime_cache, "tool", idle_days=40, kind="tools")
    runtimes = Runtimes(runtime_cache.root)
    request = {"in_use": [str(running.prefix)], "unused_for": MONTH}

    forecast = runtimes.collect_garbage(**request, dry_run=True)
    assert len(runtimes.installed()) == 4

    assert runtimes.collect_garbage(**request) == forecast
    assert forecast // MEGABYTE == 1
    assert [each.name for each in runtimes.installed()] == ["recent", "running", "used-again"]
    assert tool.manifest()
    assert not runtime_cache.caches.exists()


def test_caches_stay_while_a_build_uses_them(runtime_cache):
    finished(runtime_cache, "recent", idle_days=1)
    with try_lock(runtime_cache.caches_lock, shared=True):
        Runtimes(runtime_cache.root).collect_garbage(in_use=[], unused_for=MONTH)
    assert (runtime_cache.caches / "recent").exists()


def test_a_listing_gives_size_and_last_use(runtime_cache):
    entry = finished(runtime_cache, "one", idle_days=3)
    [listed] = Runtimes(runtime_cache.root).installed()
    assert (listed.path, listed.complete, listed.size // MEGABYTE) == (entry.prefix, True, 1)
    assert (datetime.now(UTC) - listed.last_used).days == 3


def test_a_root_that_does_not_exist_is_empty(tmp_path):
    runtimes = Runtimes(tmp_path / "none")
    assert runtimes.installed() == []
    assert runtimes.collect_garbage(in_use=[], unused_for=MONTH) == 0
