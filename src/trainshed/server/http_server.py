"""Runs uvicorn without its polling, which would take CPU time from jobs."""

import asyncio
from contextlib import suppress
from types import FrameType

import uvicorn

DATE_HEADER_SECONDS = 1


class HttpServer(uvicorn.Server):
    """Wakes once a second, and at a signal. uvicorn's own looks for one ten times a second."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._loop = asyncio.get_running_loop()
        self._signalled = asyncio.Event()

    async def main_loop(self) -> None:
        while not await self.on_tick(0):
            with suppress(TimeoutError):
                async with asyncio.timeout(DATE_HEADER_SECONDS):
                    await self._signalled.wait()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        self._loop.call_soon_threadsafe(self._signalled.set)
