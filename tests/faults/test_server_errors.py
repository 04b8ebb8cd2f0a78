"""An error in the server fails what it concerns, where a full disk would be waited out."""

import sqlite3
from contextlib import closing

import pytest
from faults.rig import await_gone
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


def test_a_job_whose_log_cannot_be_written_fails_frees_its_slot_and_keeps_its_model(new_rig):
    rig = new_rig("[limits]\nmax_running_jobs = 1")
    job = rig.start(CHATTY, CheckpointConfig={"S3Uri": rig.trainer.uri("saved")}).wait_for_line()
    processes, waiting = rig.job_processes(), rig.start("pass")
    (log,) = (file for file in (rig.server.home / "logs").rglob("*") if file.is_file())
    (blocked := log.with_name("blocked")).symlink_to(rig.shared)  # a folder
    (saved := log.with_name("saved")).hardlink_to(log)
    blocked.replace(log)
    wait_for(lambda: job.describe()["TrainingJobStatus"] == "Failed")
    assert job.reason.startswith("InternalServerError") and "IsADirectoryError" in job.reason
    assert f"trainshed retry-upload {job.name}" in job.reason
    await_gone(processes)
    waiting.wait()
    saved.replace(log)
    rig.server.cli("gc")
    rig.server.cli("retry-upload", job.name)
    assert job.wait("Failed").files() == {"weights": b"so far"}
    assert rig.trainer.get("saved/last.txt") == b"last"


def test_a_tuning_job_with_a_damaged_record_fails_and_stops_its_trials(new_rig):
    rig = new_rig()
    tuning = Tuning(rig.trainer, "sleep_forever()", budget=2, parallel=1)
    (trial,) = wait_for(lambda: rig.trainer.sagemaker.list_training_jobs()["TrainingJobSummaries"])
    job = Job(rig.trainer, trial["TrainingJobName"]).wait_for_line()
    rig.server.kill()
    damage_record(rig.server, "tuning", tuning.name, "$.state.trials[0].definition", 7)
    rig.server.start()
    assert "IndexError" in tuning.wait("Failed").describe()["FailureReason"]
    job.wait("Stopped")


def test_an_endpoint_with_a_damaged_record_fails_and_stops_its_instances(new_rig):
    rig = new_rig()
    endpoint = Endpoint(rig.trainer, create_config(rig.trainer, create_model(rig.trainer))).wait()
    rig.server.kill()
    damage_record(rig.server, "endpoint", endpoint.name, "$.state.live", "damaged")
    rig.server.start()
    assert "ValidationError" in endpoint.wait("Failed").describe()["FailureReason"]
    wait_for(lambda: not rig.supervisors())
