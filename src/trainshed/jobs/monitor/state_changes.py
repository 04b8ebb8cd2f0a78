"""Says what each of a supervisor's events changes in the job's state."""

from trainshed.core import events
from trainshed.core.events import EventRecord, Fault, StopReason
from trainshed.core.job import JobState, SecondaryStatus
from trainshed.jobs import state_machine
from trainshed.util.units import format_duration, format_size


def apply_event(state: JobState, record: EventRecord) -> None:
    """Makes the change that one event calls for. It does no I/O, so a transaction can hold it."""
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
    """Returns the status message for packing, with its progress once there is any."""
    message = state_machine.MESSAGES[SecondaryStatus.UPLOADING]
    if not packing.done_bytes:
        return message
    left = packing.seconds * (packing.total_bytes - packing.done_bytes) / packing.done_bytes
    done, total = format_size(packing.done_bytes), format_size(packing.total_bytes)
    return f"{message}: {done} of {total}, {format_duration(left)} left"
