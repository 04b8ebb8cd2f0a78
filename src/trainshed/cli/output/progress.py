"""Shows progress on standard error."""

import sys
import threading
import time
from typing import TYPE_CHECKING, Self

import click

from trainshed.diagnosis.render import printable

if TYPE_CHECKING:
    from rich.status import Status

PLAIN_SECONDS = 5


class Progress:
    """Draws one moving line on a terminal, and prints plain lines in a pipe."""

    def __init__(self) -> None:
        self._status: Status | None = None
        self._lock = threading.Lock()
        self._last, self._said_at = "", 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def __call__(self, text: str) -> None:
        """Shows a message. What follows a colon is detail, which a pipe gets only now and then."""
        with self._lock:
            if sys.stderr.isatty():
                self._draw(printable(text))
                return
            same_work = text.partition(":")[0] == self._last.partition(":")[0]
            waited = time.monotonic() - self._said_at >= PLAIN_SECONDS
            if text != self._last and (waited or not same_work):
                click.echo(printable(text), err=True)
                self._last, self._said_at = text, time.monotonic()

    def clear(self) -> None:
        if self._status:
            self._status.stop()
            self._status = None

    def _draw(self, text: str) -> None:
        from rich.console import Console
        from rich.text import Text

        if self._status:
            self._status.update(Text(text))
        else:
            self._status = Console(stderr=True).status(Text(text))
            self._status.start()
