"""Starts and finishes the syncs of an attempt's folders as its hosts start and end."""

import threading
from collections.abc import Sequence

from trainshed.core.events import HostExited
from trainshed.core.plan import Plan
from trainshed.core.workspace import Workspace
from trainshed.supervisor.data.checkpoints.evidence import Ending
from trainshed.supervisor.data.checkpoints.sync import CheckpointSync
from trainshed.supervisor.data.folder_sync import FolderSync
from trainshed.supervisor.data.outbox import Outbox
from trainshed.supervisor.event_log import EventLog
from trainshed.supervisor.host import RunningHost


class SyncedFolders:
    """Copies the plan's synced folders to S3. Make it before the hosts start."""

    def __init__(
        self, plan: Plan, hosts: Sequence[RunningHost], workspace: Workspace, event_log: EventLog
    ) -> None:
        outbox = Outbox(workspace, event_log, plan.reserves.disk_bytes)
        self._checkpoints: CheckpointSync | None = None
        self._others: dict[str, list[FolderSync]] = {host.plan.name: [] for host in hosts}
        self._exits: list[HostExited] = []
        self._lock = threading.Lock()
        for synced in plan.synced_folders:
            folders = {host.plan.name: host.folder.outside(synced.path) for host in hosts}
            if synced.checkpoints:
                self._checkpoints = CheckpointSync(synced, folders, outbox, event_log)
                for host in hosts:
                    host.before_signal.append(self._checkpoints.before_signal)
            else:
                for name, folder in folders.items():
                    self._others[name].append(FolderSync(synced, folder, outbox, name, event_log))

    def host_ended(self, exit_: HostExited) -> None:
        """Sends what the host has left and, after the last host, the final checkpoint."""
        if self._checkpoints and exit_.code != 0:
            self._checkpoints.after_crash()
        for sync in self._others[exit_.host]:
            sync.finish(succeeded=exit_.succeeded)
        with self._lock:
            self._exits.append(exit_)
            is_last = len(self._exits) == len(self._others)
        if self._checkpoints and is_last:
            self._checkpoints.finish(_ending(self._exits))


def _ending(exits: Sequence[HostExited]) -> Ending:
    if any(exit_.code != 0 for exit_ in exits):
        return Ending.ABRUPT
    if any(exit_.stopped_for for exit_ in exits):
        return Ending.EXITED_ON_STOP
    return Ending.COMPLETED
