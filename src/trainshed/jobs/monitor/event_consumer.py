"""Applies a supervisor's events to the store, each exactly once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from math import isfinite
from pathlib import Path

from msgspec import DecodeError, json

from trainshed.backends.base import AttemptHandle
from trainshed.core import events
from trainshed.core.events import EventRecord, Fault, Stage, StopReason
from trainshed.core.findings import Finding
from trainshed.core.job import FinalMetric, Job, JobState, SecondaryStatus
from trainshed.core.workspace import Workspace
from trainshed.diagnosis.live import LiveChecks
from trainshed.diagnosis.render import describe
from trainshed.diagnosis.rules.collective_timeout import describe_stall, in_collective
from trainshed.jobs import state_machine
from trainshed.jobs.monitor.metrics import MetricReader, meter_values
from trainshed.jobs.monitor.upload_cutoff import UploadCutoff
from trainshed.jobs.monitor.uploader import Uploader
from trainshed.jobs.writer import JobWriter
from trainshed.store.metrics import WHOLE_JOB, Point
from trainshed.store.store import Store
from trainshed.supervisor.event_log import read_lines
from trainshed.util.units import format_duration, format_size

_decode = json.Decoder(EventRecord).decode
_STOP_NOTICES = {
    StopReason.REQUESTED: "Stopping, as asked.",
    StopReason.MAX_RUN: "Stopping: the job has run for max_run (MaxRuntimeInSeconds).",
    StopReason.MAX_WAIT: "Stopping: the job has lasted max_wait (MaxWaitTimeInSeconds).",
    StopReason.INTERRUPTED: "Spot interruption: the job will start again from its checkpoints.",
}


class EventConsumer:
    def __init__(
        self, job: Job, workspace: Workspace, writer: JobWriter, store: Store, cutoff: UploadCutoff
    ) -> None:
        self._cutoff = cutoff
        self._job = job
        self._workspace = workspace
        self._writer = writer
        self._metrics = MetricReader(job.spec.metrics)
        self._offsets = [job.state.attempt.event_log_offset, *job.state.attempt.node_offsets]
        self._stop_told = job.state.attempt.stop_reason
        self._finished = job.state.attempt.finished is not None
        self._dropped_metrics: set[str] = set()
        self._non_finite = Counter(job.state.non_finite_counts)
        self._uploader = Uploader(job, workspace, store, writer.log_notice)
        self._live_checks = LiveChecks(job.state.warnings)
        self._warnings: list[Finding] = []  # not yet committed

    def follow(self, handle: AttemptHandle) -> None:
        """Returns when the supervisor has finished or died."""
        alive, event_logs = True, [self._workspace.event_log, *handle.node_event_logs]
        self._offsets += [0] * (len(event_logs) - len(self._offsets))
        while not self._finished:
            if any(batches := _read_batches(event_logs, self._offsets)):
                self._apply(batches)
            elif alive:
                alive = handle.wait()
            else:
                self._uploader.send_pending(last_chance=True)
                with self._writer.commit() as state:
                    self._record_unsent(state, failed=True)
                return

    def _apply(self, batches: Sequence[Sequence[bytes]]) -> None:
        """A batch for each event log. That a node has finished doesn't end the attempt."""
        records = [
            record
            for from_node, lines in enumerate(batches)
            for record in map(self._current, lines)
            if record and not (from_node and isinstance(record.event, events.Finished))
        ]
        for record in records:
            self._store_data(record)
        finishing = any(isinstance(record.event, events.Finished) for record in records)
        self._uploader.send_pending(last_chance=finishing)
        final = {p.name: p for p in self._writer.points if p.host == WHOLE_JOB}
        for index, lines in enumerate(batches):
            self._offsets[index] += sum(map(len, lines))
        with self._writer.commit() as state:
            for record in records:
                _change_state(state, record)
            state.final_metrics |= {name: FinalMetric(p.value, p.at) for name, p in final.items()}
            for name in self._dropped_metrics:  # its last value read isn't the job's last
                state.final_metrics.pop(name, None)
            state.non_finite_counts = dict(self._non_finite)
            state.warnings += self._warnings
            self._warnings = []
            self._record_unsent(state, failed=finishing)
            state.attempt.event_log_offset, *state.attempt.node_offsets = self._offsets
            self._finished = state.attempt.finished is not None
        self._uploader.remove_sent_copies()

    def _record_unsent(self, state: JobState, failed: bool) -> None:
        """Stores what is still to be uploaded. If the upload has `failed`, the disks are kept."""
        state.attempt.unsent = self._uploader.unsent
        state.attempt.held_deletes = self._uploader.pending_deletes
        if failed and self._uploader.refusal:
            state.attempt.faults.append(Fault.of(Stage.UPLOAD, self._uploader.refusal))

    def _current(self, line: bytes) -> EventRecord | None:
        try:
            record = _decode(line)
        except DecodeError:  # a power cut can leave the end of the file garbled
            return None
        return record if record.attempt == self._job.state.attempt.number else None

    def _store_data(self, record: EventRecord) -> None:
        """All that needs I/O. It is safe to repeat if we die before the commit."""
        match record.event:
            case events.Output(host, lines):
                self._writer.lines[host] += [(record.at, line) for line in lines]
                self._read_metrics(host, lines, record.at)
                self._warn(self._live_checks.read_lines(host, lines))
            case events.Sample(host) as sample:
                values = meter_values(sample).items()
                self._writer.points += [Point(host, k, record.at, v) for k, v in values]
                self._warn(self._live_checks.read_sample(sample, record.at))
            case events.Stalled() as stall if stall.idle or in_collective(stall):
                silence = f"Nothing has been printed for {format_duration(stall.seconds)}:"
                self._writer.log_notice("\n  ".join([silence, *describe_stall(stall)]), stall.host)
            case events.StopBegan(reason) if (
                reason in _STOP_NOTICES and reason is not self._stop_told
            ):
                self._stop_told = reason
                self._writer.log_notice(_STOP_NOTICES[reason])
            case Fault(node_lost=True) as fault:
                self._writer.log_notice(f"{fault.summary.rstrip('.')}.")
            case events.FileReady(artifact=True) as file:
                upload = partial(self._uploader.send_artifact, file)
                record.event = self._cutoff.run(upload, self._stop_told) or file
            case events.FileReady() as file:
                self._uploader.add([file])
            case events.CheckpointReady(files, removed):
                self._uploader.add(files, removed)
            case events.FileRemoved(destination):
                self._uploader.add([], removed=[destination])

    def _warn(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self._writer.log_notice("\n".join(describe(finding)), finding.host)
            self._warnings.append(finding)

    def _read_metrics(self, host: str, lines: Sequence[str], at: float) -> None:
        if not self._job.spec.metrics:
            return
        theirs = [line for line in lines if not line.startswith(events.notice(""))]
        values, dropped = self._metrics.read(theirs)
        self._writer.points += [
            Point(WHOLE_JOB, name, at, value) for name, value in values if isfinite(value)
        ]
        self._non_finite.update(name for name, value in values if not isfinite(value))
        self._dropped_metrics.update(dropped)
        for name in dropped:
            advice = "Avoid one repeat inside another, as in (a+)+, and a leading .*"
            text = f'Metric "{name}" is no longer collected: its regex is too slow. {advice}'
            self._writer.log_notice(text, host)


def _read_batches(event_logs: Sequence[Path], offsets: Sequence[int]) -> list[list[bytes]]:
    """Reads a batch of lines from the workspace's event log, which is first, and from each node's.

    The workspace's events, such as Finished, follow from the nodes'. So they are read first, and
    held back until the nodes' have all been applied.
    """
    own, *of_nodes = map(read_lines, event_logs, offsets)
    return [[] if any(of_nodes) else own, *of_nodes]


def _change_state(state: JobState, record: EventRecord) -> None:
    attempt = state.attempt
    attempt.last_event = max(record.at, attempt.last_event or 0)
    match record.event:
        case events.Output(host) if not attempt.stop_reason:
            attempt.stalls.pop(host, None)
        case events.Stalled(host) as stall:
            attempt.stalls[host] = stall
        case events.FileReady(name, artifact=True, empty=False) if name.startswith("model"):
            attempt.model_saved = True
        case events.Healthy():
            attempt.serving = True
        case events.Preparing(message) if not attempt.training_started:
            state_machine.advance(state, SecondaryStatus.DOWNLOADING, message, record.at)
        case events.RuntimeReady(prefix):
            attempt.runtime_prefix = prefix
        case events.TrainingBegan() if not attempt.training_started:
            attempt.training_started = record.at
            state_machine.advance(state, SecondaryStatus.TRAINING, at=record.at)
        case events.StopBegan(reason) if not (
            attempt.stop_reason and reason is StopReason.PEER_FAILED
        ):
            attempt.stop_reason = reason
            if reason in (StopReason.MAX_RUN, StopReason.MAX_WAIT):
                state_machine.advance(state, SecondaryStatus.STOPPING, at=record.at)
        case events.HostExited() as exit_:
            attempt.exits.append(exit_)
        case events.Packing() as packing:
            state_machine.enter(
                state, SecondaryStatus.UPLOADING, upload_message(packing), record.at
            )
        case Fault() as fault if fault not in attempt.faults:
            attempt.faults.append(fault)
        case events.Finished():
            attempt.finished = record.at


def upload_message(packing: events.Packing) -> str:
    message = state_machine.MESSAGES[SecondaryStatus.UPLOADING]
    if not packing.done_bytes:
        return message
    left = packing.seconds * (packing.total_bytes - packing.done_bytes) / packing.done_bytes
    done, total = format_size(packing.done_bytes), format_size(packing.total_bytes)
    return f"{message}: {done} of {total}, {format_duration(left)} left"
