"""An error in the server fails what it concerns, where a full disk would be waited out."""

import sqlite3
from contextlib import closing

import pytest
from faults.harness import await_gone
from support.hosting import Endpoint, create_config, create_model
from support.jobs import Job
from support.server import wait_for
from support.tuning import Tuning

pytestmark = pytest.mark.one_machine

CHATTY = """
(model / "weights").write_text("so far")
def save(*_):
    Path("/opt/ml/checkpoints/last.txt").write_text("last"); sys.exit()
import signal; signal.signal(signal.SIGTERM, save)
while True: print("ready", flush=True); time.sleep(0.05)
"""


def damage_record(server, kind, name, path, value):
    change = "CAST(json_set(CAST(record AS TEXT), ?, ?) AS BLOB)"
    with closing(sqlite3.connect(server.home / "trainshed.db")) as database, database:
        query = f"UPDATE resources SET record = {change} WHERE kind = ? AND name = ?"
        assert database.execute(query, (path, value, kind, name)).rowcount


def test_a_job_whose_log_cannot_be_written_fails_frees_its_slot_and_keeps_its_model(new_harness):
    harness = new_harness("[limits]\nmax_running_jobs = 1")
    job = harness.start(
        CHATTY, CheckpointConfig={"S3Uri": harness.trainer.uri("saved")}
    ).wait_for_line()
    processes, waiting = harness.job_processes(), harness.start("pass")
    (log,) = (file for file in (harness.server.home / "logs").rglob("*") if file.is_file())
    (blocked := log.with_name("blocked")).symlink_to(harness.shared)  # a folder
    (saved := log.with_name("saved")).hardlink_to(log)
    blocked.replace(log)
    wait_for(lambda: job.describe()["TrainingJobStatus"] == "Failed")
    assert job.reason.startswith("InternalServerError") and "IsADirectoryError" in job.reason
    assert f"trainshed retry-upload {job.name}" in job.reason
    await_gone(processes)
    waiting.wait()
    saved.replace(log)
    harness.server.cli("gc")
    harness.server.cli("retry-upload", job.name)
    assert job.wait("Failed").files() == {"weights": b"so far"}
    assert harness.trainer.get("saved/last.txt") == b"last"


def test_a_tuning_job_with_a_damaged_record_fails_and_stops_its_trials(new_harness):
    harness = new_harness()
    tuning = Tuning(harness.trainer, "sleep_forever()", budget=2, parallel=1)
    (trial,) = wait_for(
        lambda: harness.trainer.sagemaker.list_training_jobs()["TrainingJobSummaries"]
    )
    job = Job(harness.trainer, trial["TrainingJobName"]).wait_for_line()
    harness.server.kill()
    damage_record(harness.server, "tuning", tuning.name, "$.state.trials[0].definition", 7)
    harness.server.start()
    assert "IndexError" in tuning.wait("Failed").describe()["FailureReason"]
    job.wait("Stopped")


def test_an_endpoint_with_a_damaged_record_fails_and_stops_its_instances(new_harness):
    harness = new_harness()
    endpoint = Endpoint(
        harness.trainer, create_config(harness.trainer, create_model(harness.trainer))
    ).wait()
    harness.server.kill()
    damage_record(harness.server, "endpoint", endpoint.name, "$.state.live", "damaged")
    harness.server.start()
    assert "ValidationError" in endpoint.wait("Failed").describe()["FailureReason"]
    wait_for(lambda: not harness.supervisors())
