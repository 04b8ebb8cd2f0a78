"""Holds a host to its instance's memory and disks, and to what the machine can spare."""

import os
import signal
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from trainshed.core.containers import instance_of
from trainshed.core.events import LimitExceeded, Sample, Stalled, StopReason
from trainshed.core.model_workers import ModelCopies
from trainshed.core.plan import Plan
from trainshed.supervisor.event_log import EventLog
from trainshed.supervisor.host import RunningHost
from trainshed.supervisor.monitor import usage
from trainshed.supervisor.monitor.disk_usage import model_contents
from trainshed.supervisor.monitor.disks import DiskMeter, DiskUse
from trainshed.supervisor.monitor.neighbours import describe_sharing, memory_of
from trainshed.util.pacing import GrowingInterval
from trainshed.util.units import GIB, MIB

FASTEST_GROWTH = 4 * GIB  # a second; decides how soon to look again
SHORTEST_PAUSE = 0.01
LONGEST_PAUSE = 0.1
LONGEST_MEMORY_PAUSE = 0.5  # with so much room that it can't be used up meanwhile
LONGEST_DISK_PAUSE = 2  # likewise
CLOSE_PAUSE = 0.001
SAMPLE_SECONDS = 5
USAGE_FILE_SECONDS = 1
NEGLIGIBLE_BYTES = 64 * MIB  # ending a host this small would do the machine no good


class ResourceMonitor:
    """Samples a host's resource use, kills it when it exceeds a limit, and reports stalls."""

    def __init__(self, host: RunningHost, plan: Plan, event_log: EventLog, inputs: int) -> None:
        self._host = host
        self._disks = DiskMeter(plan, host.plan, host.folder)
        self._disk_use = DiskUse()
        self._watched_folder = host.folder.ml.resolve() if plan.uses_ml_folder else host.folder.path
        self._reserves = reserves = plan.reserves
        self._stall_seconds = plan.stall_seconds
        self._closely = plan.watch_closely
        self.peak_disk = self.model_checkpoints = 0
        self._recent: deque[tuple[float, int]] = deque(maxlen=30)  # memory, and when
        self._event_log = event_log
        self._input_bytes = inputs
        self._done = threading.Event()
        self._usage_file = Path(reserves.usage_dir) / f"{os.getpid()}-{host.plan.name}"
        self._short_since: float | None = None
        self._memory = 0
        self._cpu_seconds = self._sampled_cpu_seconds = 0.0
        self._sampled_at = time.monotonic()
        watchers = (self._watch_disk, self._watch_processes, self._watch_silence)
        self._threads = [threading.Thread(target=watcher, daemon=True) for watcher in watchers]
        for thread in self._threads:
            thread.start()

    def finish(self) -> LimitExceeded | None:
        """Stops watching, and returns an overrun of a disk that came too late to be seen."""
        self._done.set()
        for thread in self._threads:
            thread.join()
        self._usage_file.unlink(missing_ok=True)
        limit_exceeded = self._measure_disks()
        self._sample()
        return limit_exceeded

    def _watch_processes(self) -> None:
        tree, pause, memory_due = usage.ProcessTree(), SHORTEST_PAUSE, 0.0
        memory_pause = GrowingInterval(LONGEST_PAUSE, LONGEST_MEMORY_PAUSE)
        while not self._done.wait(pause):
            if (pid := self._host.pid) is None:
                continue
            pids = tree.pids(pid)
            if len(pids) > self._reserves.max_processes:
                limit = self._reserves.max_processes
                self._host.kill_for(LimitExceeded(StopReason.PROCESS_COUNT, len(pids), limit))
            if time.monotonic() < memory_due:
                continue
            self._cpu_seconds = max(self._cpu_seconds, usage.cpu_seconds(pids))
            until_due = self._check_memory(pids, memory_pause.seconds())
            passes = max(int(until_due / LONGEST_PAUSE), 1)  # each of which counts the processes
            pause = until_due / passes
            memory_due = time.monotonic() + until_due - pause / 2
            if time.monotonic() - self._sampled_at >= SAMPLE_SECONDS:
                self._sample()

    def _check_memory(self, pids: list[int], longest_pause: float) -> float:
        """Enforces the memory limits, and returns the seconds until the next check is due."""
        copies, began = self._host.model_copies, time.monotonic()
        unheld = copies.unheld_bytes if copies else 0
        others = [each.latest_use.memory_bytes for each in self._host.neighbours]
        limit = self._host.plan.memory_bytes - unheld - sum(others)
        shm_bytes = usage.shm_used(pids[0]) if self._host.sandboxed else 0
        spare = usage.machine_memory_available() - self._reserves.memory_bytes
        short = spare < self._reserves.memory_bytes
        used = usage.memory_estimate(pids, shm_bytes)
        if used > limit or short or (self._closely and len(pids) > 2):  # more than the script
            used = usage.memory_exact(pids, shm_bytes)
        if used > limit:  # the neighbours' readings may be old, or estimates
            others = list(map(memory_of, self._host.neighbours))
            limit = self._host.plan.memory_bytes - unheld - sum(others)
        self._host.latest_use.memory_bytes = used + unheld
        self._host.latest_use.cpu_seconds = self._cpu_seconds
        self._memory = max(self._memory, used + unheld + sum(others))
        self._host.peak_memory = max(self._host.peak_memory, used)
        self._host.peak_shm = max(self._host.peak_shm, shm_bytes)
        self._recent.append((began, used))
        if (used > limit or spare < 0) and self._host.free_memory(began):
            return SHORTEST_PAUSE
        if used > limit and used + unheld >= max(others, default=0):  # only the largest is killed
            shared = sum(others)
            self._kill_for_memory(pids, StopReason.INSTANCE_MEMORY, used, limit, copies, shared)
        elif not short:
            self._short_since = None
        elif self._is_largest(used) and spare < 0 and used > NEGLIGIBLE_BYTES:
            self._kill_for_memory(pids, StopReason.MACHINE_MEMORY, used, max(used + spare, 0))
        pause = min(max(min(limit - used, spare) / FASTEST_GROWTH, SHORTEST_PAUSE), longest_pause)
        return max(CLOSE_PAUSE if self._closely else pause, 2 * (time.monotonic() - began))

    def _kill_for_memory(
        self,
        pids: list[int],
        reason: StopReason,
        used: int,
        limit: int,
        copies: ModelCopies | None = None,
        neighbours_bytes: int = 0,
    ) -> None:
        if any(each.exceeded_a_limit for each in (self._host, *self._host.neighbours)):
            return
        if neighbours_bytes:
            self._event_log.tell(self._host.plan.name, describe_sharing(self._host))
        # Frozen first, so that it grows no further while we look. The launcher must stay awake.
        for pid in pids[1:]:
            with suppress(OSError):
                os.kill(pid, signal.SIGSTOP)
        from trainshed.supervisor.stacks import stack_of

        largest = max(pids, key=lambda pid: usage.memory_estimate([pid], 0))
        since, earlier = self._recent[0]
        growth = (used - earlier) / max(self._recent[-1][0] - since, SHORTEST_PAUSE)
        stack, unheld = stack_of(largest, self._host.folder), copies.unheld_bytes if copies else 0
        besides = unheld + neighbours_bytes
        self._host.kill_for(
            LimitExceeded(
                reason, used + besides, limit + besides, growth, stack, model_copies=copies
            )
        )

    def _watch_silence(self) -> None:
        """Reports a stall once for each silence, when two readings find the same stacks."""
        reported, before = 0.0, None
        while not self._done.wait(pause := min(self._stall_seconds / 4, SAMPLE_SECONDS)):
            heard = self._host.output.last_heard
            root = self._host.pid
            cpu_seconds = self._cpu_seconds
            if root is None or heard == reported or time.monotonic() - heard < self._stall_seconds:
                before = None
                continue
            from trainshed.supervisor.stacks import users_stacks

            stacks = users_stacks(usage.ProcessTree().pids(root), self._host.folder)
            if stacks and before and stacks == before[0]:
                idle, reported = cpu_seconds - before[1] < pause / 10, heard
                self._event_log.record(
                    Stalled(self._host.plan.name, time.monotonic() - heard, idle, stacks)
                )
            elif before:  # busy, and may be for hours
                self._done.wait(self._stall_seconds)
            before = None if before else (stacks, cpu_seconds)

    def _is_largest(self, used: int) -> bool:
        """Publishes this host's memory use, and returns whether it is the machine's largest.

        When the machine runs short, only the largest host is killed.
        """
        now, usage_dir = time.time(), self._usage_file.parent
        usage_dir.mkdir(exist_ok=True)
        # Posted as the length of a sparse file, which changes atomically and needs no disk.
        with self._usage_file.open("ab") as entry:
            entry.truncate(used)
        os.utime(self._usage_file)
        self._short_since = self._short_since or now
        if now - self._short_since < 2 * LONGEST_PAUSE:  # the others may not have posted yet
            return False
        for other in usage_dir.iterdir():
            with suppress(FileNotFoundError):
                posted = other.stat()
                if posted.st_size > used and now - posted.st_mtime < USAGE_FILE_SECONDS:
                    return False
        return True

    def _watch_disk(self) -> None:
        folder, taken = self._watched_folder, 0
        free_when_measured = usage.disk_free(folder)
        measure_at = time.monotonic() + (not self._closely)
        pause, longest_pause = LONGEST_PAUSE, GrowingInterval(LONGEST_PAUSE, LONGEST_DISK_PAUSE)
        while not self._done.wait(pause):
            free, began = usage.disk_free(folder), time.monotonic()
            left = self._disk_left() - (free_when_measured - free)
            room = 0 if self._closely else min(left, free - self._reserves.disk_bytes)
            pause = min(max(room / FASTEST_GROWTH, LONGEST_PAUSE), longest_pause.seconds())
            short = free < self._reserves.disk_bytes
            # Walking the folder is slow, so the disk's free space tells us when it is worth it.
            if not (short or left < 0 or began > measure_at):
                continue
            limit_exceeded = self._measure_disks()
            # The log isn't on the volume, but it is on the machine's disk.
            taken_before, taken = taken, self._disk_use.written + self._host.output.total_bytes
            growing = taken > max(taken_before, NEGLIGIBLE_BYTES)
            if limit_exceeded:
                self._host.kill_for(limit_exceeded)
            elif short and growing:
                self._host.kill_for(LimitExceeded(StopReason.MACHINE_DISK, taken, free))
            free_when_measured = free
            least = 0 if self._closely else SAMPLE_SECONDS
            measure_at = began + max(least, 50 * (time.monotonic() - began))

    def _disk_left(self) -> int:
        """Returns the room that was left on the fuller disk when they were last measured."""
        plan, use = self._host.plan, self._disk_use
        left = plan.disk_bytes - self._volume_used()
        if plan.system_disk_bytes is None:
            return left
        return min(left, plan.system_disk_bytes - use.system)

    def _volume_used(self) -> int:
        """Returns what all of the instance's containers had on its volume when last measured."""
        others = sum(each.latest_use.disk_bytes for each in self._host.neighbours)
        return self._input_bytes + self._disk_use.volume + others

    def _measure_disks(self) -> LimitExceeded | None:
        self._disk_use = use = self._disks.measure()
        self._host.latest_use.disk_bytes = self._input_bytes + use.volume
        used, plan = self._volume_used(), self._host.plan
        self.peak_disk = max(self.peak_disk, used)
        if used > plan.disk_bytes:
            return LimitExceeded(StopReason.VOLUME_FULL, used, plan.disk_bytes)
        if plan.system_disk_bytes is not None and use.system > plan.system_disk_bytes:
            largest = {name: size for name, size in use.system_folders.most_common(3) if size > MIB}
            reason = StopReason.SYSTEM_DISK_FULL
            return LimitExceeded(
                reason, use.system, plan.system_disk_bytes, largest_folders=largest
            )
        return None

    def _sample(self) -> None:
        now, plan = time.monotonic(), self._host.plan
        neighbours = self._host.neighbours
        cpu_seconds = self._cpu_seconds + sum(each.latest_use.cpu_seconds for each in neighbours)
        busy = (cpu_seconds - self._sampled_cpu_seconds) / (now - self._sampled_at)
        self._sampled_at, self._sampled_cpu_seconds = now, cpu_seconds
        if any(each.plan.name < plan.name for each in neighbours):
            return  # one container reports for the whole instance
        disk = self._volume_used()
        readings = (self._memory, plan.memory_bytes, disk, plan.disk_bytes)
        self._memory = 0  # each sample has the peak since the one before
        gpu = self._host.gpus.percentages()
        model = model_contents(self._host.folder)
        self.model_checkpoints = model[1]
        self._event_log.record(Sample(instance_of(plan.name), 100 * busy, *readings, *gpu, *model))
