"""Calls the functions of `driver.py`, in a process that is started again whenever it fails."""

import itertools
import json
import logging
import math
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from trainshed.backends.cluster.scheduler import SchedulerUnreachable
from trainshed.core.errors import UserError

CALL_SECONDS = 30
FIRST_CONNECTION_SECONDS = 10
RESTART_SECONDS = 2

logger = logging.getLogger(__name__)


class RayDriverClient:
    """Keeps a driver process connected to Ray, and matches its replies to concurrent calls."""

    def __init__(self, address: str, log: Path) -> None:
        if not find_spec("ray"):
            raise UserError(
                "--ray needs Ray. Install trainshed with its extra: pip install '.[ray]'"
            )
        self.address = address
        self.reconnected_at = -math.inf  # when a lost connection was last made again
        self._log = log
        self._problem: str | None = None
        self._tried = threading.Event()
        self._process: subprocess.Popen[str] | None = None
        self._numbers = itertools.count()
        self._awaited: dict[int, Future[Any]] = {}
        self._sending = threading.Lock()
        threading.Thread(target=self._stay_connected, daemon=True).start()

    def call(self, name: str, /, **arguments: object) -> Any:
        """Calls a function of the driver. Raises SchedulerUnreachable if that fails."""
        if not self._tried.wait(FIRST_CONNECTION_SECONDS):
            raise SchedulerUnreachable(f"Ray at {self.address} hasn't answered yet")
        if self._problem:
            raise SchedulerUnreachable(self._problem)
        return self._call(name, arguments)

    def _call(self, name: str, arguments: object) -> Any:
        process, number, reply = self._process, next(self._numbers), Future[Any]()
        assert process and process.stdin
        self._awaited[number] = reply
        try:
            with self._sending:
                print(json.dumps([number, name, arguments]), file=process.stdin, flush=True)
            return reply.result(CALL_SECONDS)
        except (OSError, ValueError):  # a timeout is one too
            process.kill()
            raise SchedulerUnreachable(f"Ray at {self.address} doesn't answer") from None
        finally:
            self._awaited.pop(number, None)

    def _stay_connected(self) -> None:
        connected_before = False
        while True:
            with self._log.open("w") as log, suppress(BrokenPipeError), self._start(log) as process:
                self._process = process
                reader = threading.Thread(target=self._read, args=(process,), daemon=True)
                reader.start()
                try:
                    self._call("connect", {})
                    if connected_before:
                        self.reconnected_at = time.monotonic()
                    connected_before = True
                    self._problem = None
                    self._tried.set()
                    reader.join()
                    self._note_problem(f"Ray at {self.address} doesn't answer")
                except SchedulerUnreachable as error:
                    self._note_problem(str(error))
                process.kill()
                reader.join()
            time.sleep(RESTART_SECONDS)

    def _start(self, log: Any) -> subprocess.Popen[str]:
        environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0"}
        command = [sys.executable, "-P", "-m", "trainshed.backends.ray.driver", self.address]
        pipe = subprocess.PIPE
        return subprocess.Popen(
            command,
            stdin=pipe,
            stdout=pipe,
            stderr=log,
            text=True,
            env=environment,
            cwd="/",
            start_new_session=True,
        )

    def _read(self, process: subprocess.Popen[str]) -> None:
        for number, result, error in map(json.loads, process.stdout or ()):
            if (reply := self._awaited.pop(number, None)) and error:
                said = " ".join(error.split())[:400].rstrip(".")
                reply.set_exception(SchedulerUnreachable(f"Ray at {self.address} failed: {said}"))
            elif reply:
                reply.set_result(result)
        while self._awaited:
            with suppress(KeyError):
                self._awaited.popitem()[1].set_exception(BrokenPipeError())

    def _note_problem(self, problem: str) -> None:
        if problem != self._problem:
            logger.warning("%s. Jobs that haven't started wait for it. See %s", problem, self._log)
        self._problem = problem
        self._tried.set()
