"""Tells subscribers of each committed change to a job or a resource."""

from collections.abc import Callable
from typing import NamedTuple

from trainshed.core.resource_ref import ResourceRef

JOB = "job"  # the kind that a change gives to a job of any kind


class Change(NamedTuple):
    """Says that something was added, edited or deleted. Its record says how."""

    subject: ResourceRef
    parent: ResourceRef | None


class ChangeFeed:
    """Calls each subscriber after a commit, in the thread that committed.

    Changes aren't stored, so subscribe before starting any thread that writes.
    """

    def __init__(self) -> None:
        self._subscribers: list[Callable[[Change], None]] = []

    def subscribe(self, subscriber: Callable[[Change], None]) -> None:
        """Adds a subscriber, which must neither block nor raise."""
        self._subscribers.append(subscriber)

    def publish(self, change: Change) -> None:
        for subscriber in self._subscribers:
            subscriber(change)
