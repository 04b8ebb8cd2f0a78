"""The decision on how an attempt ended, as tables of facts."""

import copy

import pytest
from support.records import job_record

from trainshed.core.errors import Problem
from trainshed.core.events import Fault, HostExited, Stage, StopReason
from trainshed.core.findings import Cause
from trainshed.core.job import Attempt, EndReason, Status
from trainshed.core.stopping import prevailing_stop
from trainshed.jobs.finish.end_reason import Outcome, SupervisorDeath, decide_ending, reconsider

OK = HostExited(host="algo-1", code=0, signal=None, failing_since=1)
CRASHED = HostExited(host="algo-2", code=1, signal=None, failing_since=1)
NO_BUCKET = Problem(Cause.S3_OBJECT_MISSING, "the bucket doesn't exist")
REFUSED = Fault.of(Stage.UPLOAD, NO_BUCKET)
NODE_LOST = Fault(Stage.SETUP, "the node is lost", node_lost=True)
CUT_SHORT = Fault.cut_short(StopReason.MAX_RUN)
BAD_INPUT = Outcome(EndReason.BAD_INPUT, NO_BUCKET)

KILLED = SupervisorDeath(last_words=None, model_on_disk=False, noticed_at=10)
KILLED_WITH_MODEL = KILLED._replace(model_on_disk=True)
BROKE = KILLED._replace(last_words="MemoryError")

SPOT = {"spot": True, "max_wait_seconds": 100}
STOPPING = {"status": Status.STOPPING}
TRAINED = Attempt(exits=[OK, OK])
INTERRUPTED = Attempt(stop_reason=StopReason.INTERRUPTED, exits=[CRASHED, CRASHED])
OUT_OF_TIME = Attempt(stop_reason=StopReason.MAX_RUN, exits=[CRASHED, CRASHED])
RETRIED_UPLOAD = Attempt(exits=[OK, OK], upload_only=True)

# Each row has the job's settings, its attempt, what ended that early, and then the end reason and
# whether the hosts' disks are kept for `retry-upload`.
FINISHED = {
    "all hosts succeed": ({}, TRAINED, None, "completed", False),
    "a host fails": ({}, Attempt(exits=[OK, CRASHED]), None, "program-failed", False),
    "max_run kills the hosts": ({}, OUT_OF_TIME, None, "max-run", False),
    "a spot interruption": (SPOT, INTERRUPTED, None, "interrupted", False),
    "S3 refuses the model": ({}, Attempt(faults=[REFUSED]), None, "upload-failed", True),
    "a host fails and S3 refuses": (
        {}, Attempt(exits=[CRASHED], faults=[REFUSED]), None, "program-failed", True,
    ),
    "max_run cuts packing short": ({}, Attempt(faults=[CUT_SHORT]), None, "max-run", True),
    "a node is lost": ({}, Attempt(faults=[NODE_LOST]), None, "internal-error", False),
    "a spot job's node is lost": (SPOT, Attempt(faults=[NODE_LOST]), None, "interrupted", False),
}  # fmt: skip
NEVER_STARTED = {
    "an input is missing": ({}, Attempt(), BAD_INPUT, "bad-input", False),
    "retry-upload can't start": ({}, RETRIED_UPLOAD, REFUSED, "upload-failed", True),
}
DIED = {
    "while training": ({}, Attempt(), KILLED, "internal-error", False),
    "with a model on disk": ({}, Attempt(), KILLED_WITH_MODEL, "internal-error", True),
    "with a retry left": (
        {"max_retries": 1}, Attempt(), KILLED_WITH_MODEL, "internal-error", False,
    ),
    "while packing": ({}, TRAINED, KILLED, "upload-failed", True),
    "during retry-upload": ({}, Attempt(upload_only=True), KILLED, "upload-failed", True),
    "in a spot job": (SPOT, Attempt(), KILLED_WITH_MODEL, "interrupted", False),
    "in a spot job, saying why": (SPOT, Attempt(), BROKE, "internal-error", False),
    "in a spot job, after max_wait": (
        SPOT, Attempt(), KILLED._replace(noticed_at=101), "internal-error", False,
    ),
    "in a spot job, after a host": (
        SPOT, Attempt(exits=[CRASHED]), KILLED, "internal-error", False,
    ),
    "in a spot job, while packing": (SPOT, TRAINED, KILLED, "upload-failed", True),
    "after an interruption": (SPOT, INTERRUPTED, KILLED_WITH_MODEL, "interrupted", False),
}  # fmt: skip
STOP_REQUESTED = {
    "as the hosts succeed": (STOPPING, TRAINED, None, "stopped", False),
    "as a host fails": (STOPPING, Attempt(exits=[CRASHED]), None, "stopped", False),
    "after max_run": (STOPPING, OUT_OF_TIME, None, "stopped", False),
    "after an interruption": (STOPPING | SPOT, INTERRUPTED, None, "stopped", False),
    "as a node is lost": (STOPPING | SPOT, Attempt(faults=[NODE_LOST]), None, "stopped", False),
    "as an input is missed": (STOPPING, Attempt(), BAD_INPUT, "stopped", False),
    "and the supervisor dies": (STOPPING | SPOT, Attempt(), KILLED, "stopped", False),
    "and it dies with a model": (
        STOPPING | {"max_retries": 1}, Attempt(), KILLED_WITH_MODEL, "upload-failed", True,
    ),
    "and packing is cut short": (STOPPING, Attempt(faults=[CUT_SHORT]), None, "stopped", True),
    "and S3 refuses the model": (STOPPING, Attempt(faults=[REFUSED]), None, "upload-failed", True),
    "after an interruption, and the upload is retried": (
        SPOT, Attempt(stop_reason=StopReason.INTERRUPTED, upload_only=True), None, "stopped", False,
    ),
}  # fmt: skip
CASES = {
    f"{title}: {name}": row
    for title, table in [
        ("finished", FINISHED),
        ("never started", NEVER_STARTED),
        ("supervisor died", DIED),
        ("stop requested", STOP_REQUESTED),
    ]
    for name, row in table.items()
}


@pytest.mark.parametrize("case", CASES)
def test_an_attempt_ends_for_the_right_reason(case):
    settings, attempt, early_end, reason, keeps_disks = CASES[case]
    job = job_record(attempt=attempt, **settings)
    before = copy.deepcopy(job)
    ending = decide_ending(job, early_end)
    assert ending.outcome.reason == reason
    assert (ending.job.state.attempt.upload_fault is not None) == keeps_disks
    assert job == before


def test_a_stop_that_comes_after_the_decision_still_wins():
    for case, (settings, attempt, early_end, *_) in CASES.items():
        ending = decide_ending(job_record(attempt=attempt, **settings), early_end)
        late = reconsider(ending, Status.STOPPING)
        fault = late.job.state.attempt.upload_fault
        assert fault or not ending.job.state.attempt.upload_fault, case
        upload_failed = fault is not None and not fault.cut_short_by
        expected = EndReason.UPLOAD_FAILED if upload_failed else EndReason.STOPPED
        assert late.outcome.reason is expected, case


def test_a_late_stop_keeps_the_model_of_a_spot_job_whose_supervisor_died():
    ending = decide_ending(job_record(**SPOT), KILLED._replace(model_on_disk=True))
    assert ending.outcome.reason is EndReason.INTERRUPTED
    assert reconsider(ending, Status.STOPPING).job.state.attempt.upload_fault


def test_a_dead_supervisors_last_words_are_reported():
    assert "died: MemoryError" in decide_ending(job_record(), BROKE).outcome.problem.summary
    assert "start again" in decide_ending(job_record(**SPOT), KILLED).notice


@pytest.mark.parametrize(
    ("earlier", "later", "prevailing"),
    [
        (None, StopReason.MAX_RUN, StopReason.MAX_RUN),
        (StopReason.MAX_RUN, StopReason.PEER_FAILED, StopReason.MAX_RUN),
        (StopReason.INTERRUPTED, StopReason.REQUESTED, StopReason.REQUESTED),
        (StopReason.REQUESTED, StopReason.INTERRUPTED, StopReason.REQUESTED),
    ],
)
def test_the_first_stop_stands_unless_one_is_requested(earlier, later, prevailing):
    assert prevailing_stop(earlier, later) is prevailing
