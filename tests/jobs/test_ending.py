"""A stop, max_run and `rm --force` end a job at every stage, and nothing is lost."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from support.ending import HUGE_MODEL, await_uploading, kept_files, repeated_member
from support.jobs import UNCHECKED, Trainer
from support.server import wait_for

from trainshed.core.events import StopReason
from trainshed.supervisor.packing_cutoff import PackingCutoff

SAVE_ON_SIGTERM = """
import signal
def save(*_):
    Path("/opt/ml/model/weights").write_text("saved on SIGTERM"); sys.exit()
signal.signal(signal.SIGTERM, save)
"""


@pytest.fixture
def silent_bucket():
    """An upstream that says that it has every input, and never sends or takes an object."""
    asked, over = threading.Event(), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(404 if "/out/" in self.path else 200)
            self.send_header("Content-Length", "1000")
            self.send_header("ETag", '"1"')
            self.send_header("Last-Modified", self.date_time_string(0))
            self.end_headers()

        def do_GET(self):
            if "list-type" not in self.path:
                self.do_PUT()
                return
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"<ListBucketResult/>")

        def do_PUT(self):
            asked.set()
            over.wait()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as upstream:
        threading.Thread(target=upstream.serve_forever).start()
        url = f"http://127.0.0.1:{upstream.server_port}"
        config = f'[buckets.silent]\nendpoint = "{url}"\nwritable = true\n'
        config += 'access_key = "dummy"\nsecret_key = "dummy"'
        yield SimpleNamespace(config=config, asked=asked)
        over.set()
        upstream.shutdown()


def start_unpacking_for_ever(trainer, **options):
    """Its source archive holds one file 500 times, and each replaces the one before."""
    disk = {"VolumeSizeInGB": 1000}
    request = trainer.request("pass", ResourceConfig=disk, **UNCHECKED, **options)
    key = f"code/{request['TrainingJobName']}/sourcedir.tar.gz"
    trainer.put(key, repeated_member("data", 2**26, 500))
    return trainer.submit(request)


def test_a_stop_cuts_packing_short_and_retry_upload_finishes_it(server, trainer):
    job = await_uploading(trainer.start(HUGE_MODEL)).stop()
    assert "the job was stopped before the upload could finish" in job.log()
    assert f"trainshed retry-upload {job.name}" in job.log()
    assert trainer.keys("out") == []
    (huge,) = kept_files(server, job, "huge")
    os.truncate(huge, 5)
    server.cli("retry-upload", job.name)
    assert job.wait().files() == {"huge": b"start"}


def test_max_run_ends_a_job_whose_model_would_take_hours_to_pack(server, trainer):
    limit = {"MaxRuntimeInSeconds": 3}
    script = f"import signal; signal.signal(15, signal.SIG_IGN){HUGE_MODEL}"
    job = trainer.start(script, StoppingCondition=limit).wait("Stopped")
    assert job.secondary_statuses[-1] == "MaxRuntimeExceeded"
    assert "max_run ran out before the upload could finish" in job.log()
    assert kept_files(server, job, "huge")
    server.cli("rm", "--force", job.name)


def test_a_stopped_job_uploads_what_it_saved_unless_that_would_take_hours(server, trainer):
    small = trainer.start(f"{SAVE_ON_SIGTERM}sleep_forever()")
    huge = trainer.start(f"{HUGE_MODEL}sleep_forever()")
    assert small.wait_for_line().stop().files() == {"weights": b"saved on SIGTERM"}
    assert "retry-upload" in huge.wait_for_line().stop().log()
    server.cli("rm", "--force", huge.name)


@pytest.mark.timeout(100)  # less than the grace period
def test_rm_force_waits_neither_for_the_grace_period_nor_for_packing(server, trainer):
    script = f"import signal; signal.signal(15, signal.SIG_IGN){HUGE_MODEL}sleep_forever()"
    job = trainer.start(script).wait_for_line()
    server.cli("rm", "--force", job.name)
    assert job.name not in server.cli("ls").stdout
    assert kept_files(server, job, "huge") == []


@pytest.mark.one_machine
def test_a_stop_ends_a_job_while_its_source_is_unpacked(server, trainer):
    job = start_unpacking_for_ever(trainer)
    wait_for(lambda: list(server.home.glob("work/[0-9]*/*/hosts/*/root/opt/ml/code/data")))
    assert "Training" not in job.stop().secondary_statuses


@pytest.mark.one_machine
def test_max_run_ends_a_job_while_its_source_is_unpacked(trainer):
    job = start_unpacking_for_ever(trainer, StoppingCondition={"MaxRuntimeInSeconds": 1})
    assert job.wait("Stopped").secondary_statuses[-1] == "MaxRuntimeExceeded"
    assert "Training" not in job.secondary_statuses


@pytest.mark.one_machine
def test_a_download_that_hangs_is_ended_by_a_stop_and_by_max_wait(new_server, silent_bucket):
    trainer = Trainer(new_server(silent_bucket.config))
    code = {"HyperParameters": {"sagemaker_submit_directory": '"s3://silent/code.tar.gz"'}}
    job = trainer.start("pass", **code)
    wait_for(silent_bucket.asked.is_set)
    assert job.stop().secondary_statuses == [
        "Starting",
        "Stopping",
        "Stopped",
    ]  # it was in pre-flight
    limits = {"MaxRuntimeInSeconds": 1, "MaxWaitTimeInSeconds": 2}
    spot = {"EnableManagedSpotTraining": True, "StoppingCondition": limits}
    job = trainer.start("pass", **code, **spot, **UNCHECKED)
    assert job.wait("Stopped").secondary_statuses[-2:] == ["Downloading", "MaxWaitTimeExceeded"]
    assert "max_wait ran out while the inputs and the runtime were being" in job.log()


@pytest.mark.one_machine
def test_a_stop_ends_a_job_whose_upload_hangs(new_server, silent_bucket):
    server = new_server(silent_bucket.config)
    output = {"OutputDataConfig": {"S3OutputPath": "s3://silent/out"}}
    job = Trainer(server).start("Path('/opt/ml/model/w').write_text('1')", **output, **UNCHECKED)
    wait_for(silent_bucket.asked.is_set)
    assert f"trainshed retry-upload {job.name}" in server.cli("stop", job.name).stdout
    assert kept_files(server, job.wait("Stopped"), "w")


def test_a_stopped_job_may_pack_for_two_minutes_and_any_other_for_as_long_as_it_needs(monkeypatch):
    now = 0
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr("trainshed.supervisor.packing_cutoff.time", clock)
    stopped, completed = PackingCutoff(StopReason.REQUESTED, None), PackingCutoff(None, None)
    stopped.stop(StopReason.REQUESTED)  # as a restarted server repeats it
    now = 100
    assert stopped.reason_to_give_up(9, 10) is None
    now = 121
    assert stopped.reason_to_give_up(9, 10) is StopReason.REQUESTED
    assert completed.reason_to_give_up(1, 10**6) is None
