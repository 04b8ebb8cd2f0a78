"""The server's line to Ray, through a Ray driver that is started again whenever it fails."""

import itertools
import json
import logging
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

from trainshed.core.errors import UserError

CALL_SECONDS, PAUSE_SECONDS = 30, 2

logger = logging.getLogger(__name__)


class RayUnreachable(UserError):
    pass


class RayDriverClient:
    def __init__(self, address: str, log: Path) -> None:
        if not find_spec("ray"):
            raise UserError(
                "--ray needs Ray. Install trainshed with its extra: pip install '.[ray]'"
            )
        self.address = address
        self.connections = 0
        self.connected_at = 0.0
        self._log = log
        self._problem: str | None = None
        self._tried = threading.Event()
        self._process: subprocess.Popen[str] | None = None
        self._numbers = itertools.count()
        self._awaited: dict[int, Future[Any]] = {}
        self._sending = threading.Lock()
        threading.Thread(target=self._stay_connected, daemon=True).start()

    def call(self, name: str, /, **arguments: object) -> Any:
        if not self._tried.wait(PAUSE_SECONDS * 5):
            raise RayUnreachable(f"Ray at {self.address} hasn't answered yet")
        if self._problem:
            raise RayUnreachable(self._problem)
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
            raise RayUnreachable(f"Ray at {self.address} doesn't answer") from None
        finally:
            self._awaited.pop(number, None)

    def _stay_connected(self) -> None:
        while True:
            with self._log.open("w") as log, suppress(BrokenPipeError), self._start(log) as process:
                self._process = process
                reader = threading.Thread(target=self._read, args=(process,), daemon=True)
                reader.start()
                try:
                    self._call("connect", {})
                    self._problem, self.connected_at = None, time.monotonic()
                    self.connections += 1
                    self._tried.set()
                    reader.join()
                    self._note(f"Ray at {self.address} doesn't answer")
                except RayUnreachable as error:
                    self._note(str(error))
                process.kill()
                reader.join()
            time.sleep(PAUSE_SECONDS)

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
                reply.set_exception(RayUnreachable(f"Ray at {self.address} failed: {said}"))
            elif reply:
                reply.set_result(result)
        while self._awaited:
            with suppress(KeyError):
                self._awaited.popitem()[1].set_exception(BrokenPipeError())

    def _note(self, problem: str) -> None:
        if problem != self._problem:
            logger.warning("%s. Jobs that haven't started wait for it. See %s", problem, self._log)
        self._problem = problem
        self._tried.set()
