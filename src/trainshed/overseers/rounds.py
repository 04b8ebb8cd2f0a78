"""Looks at a resource whenever one of its jobs has changed, and brings it to what it should be."""

import logging
import threading
import time
from collections.abc import Callable

PAUSE_SECONDS, RETRY_SECONDS = 0.05, 2

logger = logging.getLogger(__name__)


class Rounds:
    def __init__(self, look_at: Callable[[str], None]) -> None:
        """`look_at` must be safe to repeat, since a server may die halfway through it."""
        self.lock = threading.RLock()  # held during a look, and by whoever changes a resource
        self._look_at = look_at
        self._due: dict[str, float] = {}
        self._changed = threading.Condition()
        threading.Thread(target=self._run, daemon=True).start()

    def call_for(self, name: str, in_seconds: float = 0) -> None:
        with self._changed:
            at = time.monotonic() + in_seconds
            self._due[name] = min(at, self._due.get(name, at))
            self._changed.notify()

    def _run(self) -> None:
        while True:
            for name in self._await_due():
                try:
                    with self.lock:
                        self._look_at(name)
                except Exception:  # a full disk, most likely
                    logger.exception("Can't see to %s; will try again", name)
                    self.call_for(name, RETRY_SECONDS)
            time.sleep(PAUSE_SECONDS)

    def _await_due(self) -> list[str]:
        with self._changed:
            while not (names := [name for name, at in self._due.items() if at <= time.monotonic()]):
                self._changed.wait(
                    min(self._due.values()) - time.monotonic() if self._due else None
                )
            for name in names:
                del self._due[name]
            return names
