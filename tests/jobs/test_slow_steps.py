"""What ends a job while the server builds its runtime or uploads its checkpoints."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from support.jobs import UNCHECKED, Trainer
from support.server import wait_for

from trainshed.jobs.time_limits import LEAST_PREPARATION_SECONDS
from trainshed.runtimes.cache import RuntimeCache, try_lock

pytestmark = pytest.mark.one_machine

UNBUILT_IMAGE = "sagemaker-scikit-learn:1.2-1-cpu-py3"
SAVE_TWICE = """
import signal
checkpoint = Path("/opt/ml/checkpoints/state")
def save(*_):
    checkpoint.write_text("newer")
    sys.exit()
signal.signal(signal.SIGTERM, save)
checkpoint.write_text("older")
sleep_forever()
"""


@pytest.fixture
def slow_bucket():
    """An empty upstream whose first upload takes until `resume` is set."""
    began, resume, stored = threading.Event(), threading.Event(), []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def reply(self, status, body=b""):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", '"1"')
            self.send_header("Last-Modified", self.date_time_string(0))
            self.end_headers()
            self.wfile.write(body)

        def do_HEAD(self):
            is_missing = self.path.endswith("/state") and not stored
            self.reply(404 if is_missing else 200)

        def do_GET(self):
            self.reply(200, b"<ListBucketResult/>")

        def do_PUT(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if not began.is_set():
                began.set()
                resume.wait()
            stored.append(body)
            self.reply(200)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as upstream:
        threading.Thread(target=upstream.serve_forever).start()
        config = f'[buckets.slow]\nendpoint = "http://127.0.0.1:{upstream.server_port}"\n'
        config += 'writable = true\naccess_key = "dummy"\nsecret_key = "dummy"'
        yield SimpleNamespace(config=config, began=began, resume=resume, stored=stored)
        resume.set()
        upstream.shutdown()


def test_a_stop_and_max_wait_end_the_build_of_a_runtime_and_max_run_does_not(new_server):
    server = new_server(shared=["tools"])
    trainer = Trainer(server)
    limits = {"MaxRuntimeInSeconds": 1, "MaxWaitTimeInSeconds": LEAST_PREPARATION_SECONDS + 2}
    spot = {"EnableManagedSpotTraining": True, "StoppingCondition": limits}
    with try_lock(RuntimeCache(server.home / "runtimes").caches_lock):  # no build can go on
        limited = trainer.start("pass", image=UNBUILT_IMAGE, **spot, **UNCHECKED)
        stopped = trainer.start("pass", image=UNBUILT_IMAGE, **UNCHECKED)
        wait_for(lambda: "the training image" in str(stopped.describe()))
        assert stopped.stop().secondary_statuses[-3:] == ["Downloading", "Stopping", "Stopped"]
        assert limited.wait("Stopped").secondary_statuses[-2:] == [
            "Downloading",
            "MaxWaitTimeExceeded",
        ]


def test_a_stop_cuts_a_checkpoints_upload_short_and_retry_upload_sends_the_newest(
    new_server, slow_bucket
):
    server = new_server(slow_bucket.config)
    checkpoints = {"S3Uri": "s3://slow/checkpoints"}
    job = Trainer(server).start(SAVE_TWICE, CheckpointConfig=checkpoints, **UNCHECKED)
    wait_for(slow_bucket.began.is_set)
    assert f"trainshed retry-upload {job.name}" in job.stop().log()

    retry = threading.Thread(target=server.cli, args=("retry-upload", job.name))
    retry.start()
    wait_for(lambda: job.describe()["TrainingJobStatus"] == "InProgress")
    slow_bucket.resume.set()
    retry.join()
    job.wait("Stopped")
    assert slow_bucket.stored == [b"older", b"newer"]
