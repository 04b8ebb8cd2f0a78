"""Reads from an attempt's event logs the few facts that coordinating its nodes depends on."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import DecodeError, json

from trainshed.core import events
from trainshed.core.events import EventRecord, Stage
from trainshed.core.job import Attempt
from trainshed.core.stopping import prevailing_stop
from trainshed.supervisor.event_log import read_lines

_decode = json.Decoder(EventRecord).decode


class Progress:
    """Tracks how far an attempt's hosts have come, apart from the job's record."""

    def __init__(self, attempt: Attempt, own_log: Path, node_logs: Sequence[Path]) -> None:
        """Starts from `attempt`, which sums up the events that an earlier server applied."""
        self.training_started = attempt.training_started
        self.stop_reason = attempt.stop_reason
        self.setup_failed = any(fault.stage is Stage.SETUP for fault in attempt.faults)
        self.host_exited = bool(attempt.exits)
        self.host_failed = not all(exit_.succeeded for exit_ in attempt.exits)
        self.finished = attempt.finished is not None
        self._own_log = own_log
        self._offsets = {own_log: attempt.event_log_offset} | dict.fromkeys(node_logs, 0)
        self._offsets.update(zip(node_logs, attempt.node_offsets, strict=False))

    def catch_up(self) -> None:
        """Reads the events that have been recorded since the last call."""
        for path in self._offsets:
            while lines := read_lines(path, self._offsets[path]):
                self._offsets[path] += sum(map(len, lines))
                for line in lines:
                    with suppress(DecodeError):  # a power cut can leave a line garbled
                        self._note(_decode(line), from_node=path != self._own_log)

    def _note(self, record: EventRecord, from_node: bool) -> None:
        match record.event:
            case events.TrainingBegan():
                self.training_started = self.training_started or record.at
            case events.StopBegan(reason):
                self.stop_reason = prevailing_stop(self.stop_reason, reason)
            case events.HostExited() as exit_:
                self.host_exited = True
                self.host_failed |= not exit_.succeeded
            case events.Fault(stage=Stage.SETUP):
                self.setup_failed = True
            case events.Finished() if not from_node:
                self.finished = True
