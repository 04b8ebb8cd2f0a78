"""Passes each change to the controllers that it concerns."""

from typing import Any, TypeVar

from trainshed.controllers.base import Controller
from trainshed.store.changes import Change, ChangeFeed

Registered = TypeVar("Registered", bound=Controller[Any])


class ControllerRegistry:
    """Holds one controller for each kind, and wakes it when a resource or its child changes."""

    def __init__(self, changes: ChangeFeed) -> None:
        self._by_kind: dict[str, Controller[Any]] = {}
        changes.subscribe(self._dispatch)

    def register(self, controller: Registered) -> Registered:
        """Adds a controller and returns it. Its wake-ups are kept until `start`."""
        if controller.kind in self._by_kind:
            raise ValueError(f"Two controllers are registered for {controller.kind}.")
        self._by_kind[controller.kind] = controller
        return controller

    def start(self) -> None:
        """Starts every controller. Recover the jobs first, since controllers stop and add jobs."""
        for controller in self._by_kind.values():
            controller.start()

    def _dispatch(self, change: Change) -> None:
        for resource in (change.subject, change.parent):
            if resource and (controller := self._by_kind.get(resource.kind)):
                controller.wake(resource.name)
