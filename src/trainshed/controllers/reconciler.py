"""A controller's thread, and its queue of resources to reconcile."""

import logging
import threading
import time
from collections.abc import Callable

from trainshed.util.full_disk import is_disk_full

PAUSE_SECONDS = 0.05  # so that a burst of changes is reconciled together
RETRY_SECONDS = 2

logger = logging.getLogger(__name__)


class Reconciler:
    """Calls `reconcile` with each name that is due, one at a time, in a thread of its own.

    If that raises, `fail` gets the name and a FailureReason. Only a full disk is waited out.
    """

    def __init__(self, reconcile: Callable[[str], None], fail: Callable[[str, str], None]) -> None:
        # Held during `reconcile`, and by whoever else changes a resource's state.
        self.lock = threading.RLock()
        self._reconcile = reconcile
        self._fail = fail
        self._due: dict[str, float] = {}
        self._changed = threading.Condition()

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def enqueue(self, name: str, in_seconds: float = 0) -> None:
        """Makes a name due after a delay, unless it is due sooner already."""
        with self._changed:
            at = time.monotonic() + in_seconds
            self._due[name] = min(at, self._due.get(name, at))
            self._changed.notify()

    def reconcile_now(self, name: str) -> None:
        """Reconciles a resource in the calling thread. Never raises."""
        try:
            with self.lock:
                self._reconcile_or_fail(name)
        except Exception as error:
            if is_disk_full(error):
                self.enqueue(name, RETRY_SECONDS)
            else:
                logger.exception("Can't record that %s has failed", name)

    def _reconcile_or_fail(self, name: str) -> None:
        try:
            self._reconcile(name)
        except Exception as error:
            if is_disk_full(error):
                raise
            logger.exception("Can't reconcile %s", name)
            self._fail(
                name,
                "InternalServerError: trainshed met an error, whose traceback is in the server's "
                f"log: {type(error).__name__}: {error}",
            )

    def _run(self) -> None:
        while True:
            for name in self._await_due():
                self.reconcile_now(name)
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
