"""Starts a job and stays with it, printing its output as `docker compose up` would."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from botocore.exceptions import ClientError

from . import STARTED
from .server import Server, create_with_free_name, say

_RUNNING = ("InProgress", "Stopping")


class ComposeLogPrinter:
    """Prints the lines that a log group's streams have gained, each after its host's name."""

    def __init__(self, server: Server, group: str, prefix: str = "") -> None:
        self._logs = server.logs
        self._group = {"logGroupName": f"/aws/sagemaker/{group}"}
        self._prefix = {"logStreamNamePrefix": prefix} if prefix else {}
        self._next_tokens: dict[str, dict[str, str]] = {}
        self._ignored: set[str] = set()

    def ignore_earlier_streams(self) -> None:
        self._ignored = set(self._streams())

    def print_new(self) -> None:
        for stream in self._streams():
            host = "-".join(stream.rpartition("/")[2].split("-")[:2])
            while True:
                place = self._next_tokens.get(stream, {})
                page = self._logs.get_log_events(
                    logStreamName=stream, startFromHead=True, **self._group, **place
                )
                self._next_tokens[stream] = {"nextToken": page["nextForwardToken"]}
                if not page["events"]:
                    break
                lines = (f"{host}  | {event['message']}" for event in page["events"])
                print("\n".join(lines), flush=True)

    def _streams(self) -> "list[str]":
        pages = self._logs.get_paginator("describe_log_streams")
        with suppress(self._logs.exceptions.ResourceNotFoundException):
            found = pages.paginate(**self._group, **self._prefix)
            names = found.search("logStreams[].logStreamName")
            return [name for name in names if name and name not in self._ignored]
        return []


def pauses() -> "Iterator[None]":
    """Yields for ever, sleeping in between.

    Sleeps start short, as many local jobs take a second.
    """
    began = time.monotonic()
    while True:
        yield
        time.sleep(min(0.05 + (time.monotonic() - began) / 30, 1))


class LocalModeJob:
    """Runs a job and prints its log. The constructor returns once the job has ended.

    `kind` is Training, Processing or Transform.
    """

    def __init__(self, server: Server, kind: str, wanted: str, request: "dict[str, Any]") -> None:
        self._server = server
        self._kind = kind
        self.name = create_with_free_name(
            wanted, lambda name: self._call("create", name, **request)
        )
        self.id = self.name if kind == "Training" else f"{self.name}.{kind.lower()}"
        STARTED.pop(wanted, None)
        STARTED[wanted] = self.id
        try:
            say(f"Local mode runs as the job {self.id}, with no Docker.")
            self.description = self._follow()
        except KeyboardInterrupt:
            with suppress(ClientError):  # it may have just ended
                self._call("stop", self.name)
                say(f"Stopping {self.id}.")
            raise

    @property
    def completed(self) -> bool:
        return bool(self.description[f"{self._kind}JobStatus"] == "Completed")

    def raise_unless_completed(self) -> None:
        """Raises RuntimeError, as the SDK's local mode does, if the job failed or was stopped."""
        if self.completed:
            return
        reason = self.description.get("FailureReason")
        if not reason:
            raise RuntimeError(f"{self.id} was stopped.")
        raise RuntimeError(f"{self.id} failed: {reason}\nFor more: trainshed explain {self.id}")

    def _follow(self) -> "dict[str, Any]":
        printer = ComposeLogPrinter(self._server, f"{self._kind}Jobs", f"{self.name}/")
        waiting_for = None
        began = time.monotonic()
        waits = pauses()
        while True:
            next(waits)
            described: dict[str, Any] = self._call("describe", self.name)
            printer.print_new()
            if described[f"{self._kind}JobStatus"] not in _RUNNING:
                return described
            # A job that is queued, or whose runtime is being built, has no log yet.
            if described.get("SecondaryStatus") in ("Starting", "Pending"):
                message = described["SecondaryStatusTransitions"][-1].get("StatusMessage")
                if message != waiting_for and time.monotonic() - began > 2:
                    waiting_for = message
                    began = time.monotonic()
                    say(message)

    def _call(self, verb: str, name: str, **request: Any) -> Any:
        call = getattr(self._server.sagemaker, f"{verb}_{self._kind.lower()}_job")
        return call(**{f"{self._kind}JobName": name}, **request)


class Ended:
    """Describes an ended job to the SDK's local client, with the names and paths it asked for."""

    def __init__(self, job: LocalModeJob, **as_asked: Any) -> None:
        self._description = dict(job.description, **as_asked)

    def describe(self) -> "dict[str, Any]":
        return self._description
