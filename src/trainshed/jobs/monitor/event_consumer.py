"""Applies a supervisor's events to the store, each exactly once."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import DecodeError, json

from trainshed.backends.base import AttemptHandle
from trainshed.core import events
from trainshed.core.events import EventRecord
from trainshed.core.job import Job
from trainshed.core.workspace import Workspace
from trainshed.jobs.monitor.live_notices import LiveNotices
from trainshed.jobs.monitor.metrics import MetricCollector
from trainshed.jobs.monitor.state_changes import apply_event
from trainshed.jobs.monitor.uploader import Uploader
from trainshed.jobs.stop_signal import StopSignal
from trainshed.jobs.writer import JobWriter
from trainshed.store.store import Store
from trainshed.supervisor.event_log import read_lines

_decode = json.Decoder(EventRecord).decode


class EventConsumer:
    """Reads an attempt's event logs in batches, and commits each batch with the offsets after it.

    All I/O for a batch comes before its commit, and is safe to repeat. So a server that dies at
    any point neither loses an event nor applies one twice.
    """

    def __init__(
        self, job: Job, workspace: Workspace, writer: JobWriter, store: Store, stop: StopSignal
    ) -> None:
        attempt = job.state.attempt
        self._attempt_number = attempt.number
        self._offsets = [attempt.event_log_offset, *attempt.node_offsets]
        self._finished = attempt.finished is not None
        self._workspace = workspace
        self._writer = writer
        self._metrics = MetricCollector(job, writer)
        self._notices = LiveNotices(job, writer)
        self._uploader = Uploader(job, workspace, store, stop, writer.log_notice)

    def follow(self, handle: AttemptHandle) -> None:
        """Applies events until the supervisor has finished or died."""
        event_logs = [self._workspace.event_log, *handle.node_event_logs]
        self._offsets += [0] * (len(event_logs) - len(self._offsets))
        alive = True
        while not self._finished:
            batches = _read_batches(event_logs, self._offsets)
            if any(batches):
                records = self._records_in(batches)
                self._finished = any(isinstance(each.event, events.Finished) for each in records)
                for index, lines in enumerate(batches):
                    self._offsets[index] += sum(map(len, lines))
                self._apply(records, is_last=self._finished)
            elif alive:
                alive = handle.wait()
            else:
                self._apply([], is_last=True)
                return

    def _records_in(self, batches: Sequence[Sequence[bytes]]) -> list[EventRecord]:
        """Decodes a batch of lines from each event log. All logs but the first are nodes'."""
        records = []
        for index, lines in enumerate(batches):
            for line in lines:
                with suppress(DecodeError):  # a power cut can leave the end of the file garbled
                    record = _decode(line)
                    # That one node has finished doesn't end the attempt.
                    node_finished = index > 0 and isinstance(record.event, events.Finished)
                    if record.attempt == self._attempt_number and not node_finished:
                        records.append(record)
        return records

    def _apply(self, records: Sequence[EventRecord], is_last: bool) -> None:
        for record in records:
            if isinstance(output := record.event, events.Output):
                self._writer.lines[output.host] += [(record.at, line) for line in output.lines]
            self._metrics.read(record)
            self._notices.read(record)
            if fault := self._uploader.read(record.event):
                record.event = fault  # so the artifact doesn't count as saved
        self._uploader.send_pending(last_chance=is_last)
        with self._writer.commit() as state:
            for record in records:
                apply_event(state, record)
            self._metrics.save(state)
            self._notices.save(state)
            self._uploader.save(state, last_chance=is_last)
            state.attempt.event_log_offset, *state.attempt.node_offsets = self._offsets
        self._uploader.remove_sent_copies()


def _read_batches(event_logs: Sequence[Path], offsets: Sequence[int]) -> list[list[bytes]]:
    """Reads a batch of lines from the workspace's event log, which is first, and from each node's.

    The workspace's events, such as Finished, follow from the nodes'. So they are read first, and
    held back until the nodes' have all been applied.
    """
    own, *of_nodes = map(read_lines, event_logs, offsets)
    return [[] if any(of_nodes) else own, *of_nodes]
