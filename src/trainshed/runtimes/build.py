"""Gets a recipe built once, however many threads and processes ask for it."""

import os
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from trainshed.runtimes.cache import CacheEntry, RuntimeCache, try_lock
from trainshed.runtimes.errors import BuildCancelled, RuntimeUnavailable
from trainshed.runtimes.index_settings import build_environment
from trainshed.runtimes.recipe import Manifest, Recipe
from trainshed.util.file_trees import remove_tree

Progress = Callable[[str], None]
Tick = Callable[[str], None]  # reports the build's status, introduced by this verb

# Neither a file lock nor a pipe can be awaited together with a threading.Event.
_POLL_SECONDS = 0.05
_SECONDS_BETWEEN_UPDATES = 1.0
_SECONDS_BETWEEN_REPEATS = 8.0


def ensure_built(
    runtime_cache: RuntimeCache,
    entry: CacheEntry,
    recipe: Recipe,
    progress: Progress,
    cancelled: threading.Event,
) -> Manifest:
    """Returns the manifest of a recipe's build, and builds it first if nobody has."""

    def build(locks: tuple[int, ...], tick: Tick) -> Manifest:
        return _build(runtime_cache, entry, recipe, locks, tick, cancelled)

    return ensure_made(runtime_cache, entry, recipe.label, build, progress, cancelled)


def ensure_made(
    runtime_cache: RuntimeCache,
    entry: CacheEntry,
    label: str,
    make: Callable[[tuple[int, ...], Tick], Manifest],
    progress: Progress,
    cancelled: threading.Event,
) -> Manifest:
    """Returns a cache entry's manifest, and calls `make` to fill the entry if it is empty.

    It waits while another thread or process fills the entry. `make` is called with the entry's
    locks held, and gets their descriptors.
    """
    reporter = _Reporter(label, entry, progress)
    try:
        while True:
            with try_lock(entry.lock, shared=True) as reading:
                if reading is not None and (manifest := entry.manifest()):
                    entry.mark_used()
                    return manifest
            if cancelled.is_set():
                raise BuildCancelled
            with (
                try_lock(entry.lock) as own,
                try_lock(runtime_cache.caches_lock, shared=True) as caches,
            ):
                if own is not None and caches is not None:
                    return entry.manifest() or make((own, caches), reporter.tick)
            if reading is None or caches is None:
                reporter.tick("Waiting for")
            cancelled.wait(_POLL_SECONDS)
    except OSError as error:
        raise RuntimeUnavailable(f"Can't build {label} in {runtime_cache.root}: {error}") from error


def _build(
    runtime_cache: RuntimeCache,
    entry: CacheEntry,
    recipe: Recipe,
    locks: tuple[int, ...],
    tick: Tick,
    cancelled: threading.Event,
) -> Manifest:
    """Runs the child process that builds a recipe, and raises RuntimeUnavailable if it fails."""
    environment = build_environment(os.environ, runtime_cache.caches)
    entry.remove()
    entry.folder.mkdir(parents=True)
    request = msgspec.json.encode((str(entry.folder), str(entry.lock), locks, recipe))
    with (
        entry.log.open("ab") as log,
        subprocess.Popen(
            [sys.executable, "-m", "trainshed.runtimes.build_worker", request.decode()],
            stdin=subprocess.PIPE,  # never written to: the builder ends when it closes
            stdout=subprocess.PIPE,  # why it failed
            stderr=log,
            cwd="/",  # out of reach of any project's uv settings
            env=environment,
            pass_fds=locks,
            start_new_session=True,
        ) as builder,
        selectors.DefaultSelector() as selector,
    ):
        assert builder.stdout is not None
        try:
            selector.register(builder.stdout, selectors.EVENT_READ)
            while not selector.select(_POLL_SECONDS):
                if cancelled.is_set():
                    raise BuildCancelled
                tick("Building")
            failure = builder.stdout.read().decode(errors="replace")
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(builder.pid, signal.SIGKILL)
    if manifest := entry.manifest():
        return manifest
    remove_tree(entry.prefix)
    cause = failure or f"the builder ended early ({_describe_exit(builder.returncode)})."
    headline, _, details = cause.partition("\n")
    raise RuntimeUnavailable(
        f"Building {recipe.label} failed: {headline}",
        fix=f"Full log: {entry.log}\n{details}".rstrip(),
    )


def _describe_exit(code: int) -> str:
    return f"killed by signal {-code}" if code < 0 else f"exit code {code}"


class _Reporter:
    """Passes on the builder's status, at a pace that suits a log."""

    def __init__(self, label: str, entry: CacheEntry, progress: Progress) -> None:
        self._label = label
        self._entry = entry
        self._progress = progress
        self._started = time.monotonic()
        self._last_time = float("-inf")
        self._last_status: str | None = None

    def tick(self, verb: str) -> None:
        now = time.monotonic()
        quiet = now - self._last_time
        if quiet < _SECONDS_BETWEEN_UPDATES:
            return
        status = self._entry.status() or "starting"
        if status != self._last_status or quiet >= _SECONDS_BETWEEN_REPEATS:
            self._last_time, self._last_status = now, status
            self._progress(f"{verb} {self._label}: {status} [{now - self._started:.0f} s]")
