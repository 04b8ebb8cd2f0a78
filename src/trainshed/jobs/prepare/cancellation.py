"""Lets a stop end a job whose preparation is blocked, as on a bucket that doesn't answer."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from trainshed.runtimes.errors import BuildCancelled

POLL_SECONDS = 0.1
WINDING_UP_SECONDS = 1  # for work that watches `cancelled` itself

Result = TypeVar("Result")


def unless_cancelled(work: Callable[[], Result], cancelled: threading.Event) -> Result:
    """Does the work in another thread, and raises BuildCancelled if the job is stopped first.

    The thread is then left to finish by itself, so the work must not change the job's record.
    """
    outcome = in_background(work)
    while wait([outcome], POLL_SECONDS).not_done:
        if cancelled.is_set():
            wait([outcome], WINDING_UP_SECONDS)
            raise BuildCancelled
    return outcome.result()


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """Starts the work in a thread that, unlike an executor's, doesn't hold up the server's exit."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome
