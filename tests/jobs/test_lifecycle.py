import json
import os
import signal
import time

import psutil
import pytest
from support.jobs import Trainer, refusal, unique
from support.server import wait_for, workspace_of

SAVE_MODEL = 'Path(os.environ["SM_MODEL_DIR"], "weights").write_text("trained")\n'
SHORT_GRACE = "[limits]\nstop_grace_seconds = 1\n"


def processes_with(word):
    return [p for p in psutil.process_iter(["cmdline"]) if word in (p.info["cmdline"] or [])]


def supervisor_of(server):
    (found,) = (
        supervisor
        for child in psutil.Process(server.pid).children()
        for supervisor in child.children()
        if workspace_of(supervisor)
    )
    return found


def test_a_job_trains_and_its_artifacts_reach_s3(trainer):
    trainer.put("data/a.csv", b"1,2")
    job = trainer.run(
        """
        data = Path("/opt/ml/input/data/train/a.csv").read_text()
        Path("/opt/ml/model/weights").write_text(data * 2)
        Path("/opt/ml/output/data/notes").write_text("fine")
        print("to stderr", file=sys.stderr)
        """,
        InputDataConfig=[trainer.channel("train", "data")],
    )
    assert job.files() == {"weights": b"1,21,2"}
    assert job.files("output") == {"notes": b"fine"}
    assert "to stderr" in job.lines()
    described = job.describe()
    assert [
        (step["Status"], step["StatusMessage"]) for step in described["SecondaryStatusTransitions"]
    ][-3:] == [
        ("Training", "Training image download completed. Training in progress."),
        ("Uploading", "Uploading generated training model"),
        ("Completed", "Training job completed"),
    ]
    waits = (["Starting"], ["Starting", "Pending", "Starting"])  # a cluster may take a moment
    *before, downloading = job.secondary_statuses[:-3]
    assert before in waits and downloading == "Downloading"
    model = trainer.uri(f"out/{job.name}/output/model.tar.gz")
    assert described["ModelArtifacts"]["S3ModelArtifacts"] == model
    assert described["CreationTime"] <= described["TrainingStartTime"]
    assert described["TrainingStartTime"] <= described["TrainingEndTime"]
    assert described["TrainingTimeInSeconds"] >= 1


def test_a_failed_job_keeps_its_artifacts_and_says_why(trainer):
    job = trainer.run(SAVE_MODEL + "raise KeyError('label')", status="Failed")
    assert job.reason.startswith("AlgorithmError: ")
    assert "KeyError: 'label'" in job.reason
    assert job.reason.endswith(", exit code: 1")
    assert job.files() == {"weights": b"trained"}


def test_the_scripts_own_failure_file_is_the_reason(trainer):
    script = "Path('/opt/ml/output/failure').write_text('no labels found'); sys.exit(3)"
    reason = trainer.run(script, status="Failed").reason
    assert reason.startswith("AlgorithmError: no labels found")
    assert reason.endswith(", exit code: 3")


def test_a_long_error_is_cut_to_fit_the_reason(trainer):
    job = trainer.run("print('noise\\n' * 500); raise ValueError('é' * 5000)", status="Failed")
    assert len(job.reason) <= 1024
    assert "ValueError" in job.reason


def test_stop_sends_sigterm_and_uploads_what_the_script_saves(trainer):
    script = f"""
        import signal
        def save(*_):
            {SAVE_MODEL}
            sys.exit(0)
        signal.signal(signal.SIGTERM, save)
        sleep_forever()
    """
    job = trainer.start(script).wait_for_line().stop()
    assert job.secondary_statuses[-3:] == ["Stopping", "Uploading", "Stopped"]
    assert job.files() == {"weights": b"trained"}
    assert refusal(job.stop) == (
        "ValidationException: The request was rejected because the training job is in status "
        "Stopped."
    )


@pytest.mark.parametrize("mode", ["auto", "off"])
def test_a_script_that_ignores_sigterm_is_killed_with_all_that_it_started(new_server, mode):
    trainer, marker = Trainer(new_server(f'{SHORT_GRACE}[sandbox]\nmode = "{mode}"')), unique("x")
    script = f"""
        import signal
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        child = [sys.executable, "-c", "import time; time.sleep(999)", "{marker}"]
        subprocess.Popen(child, start_new_session=True)
        sleep_forever()
    """
    job = trainer.start(script).wait_for_line()
    assert processes_with(marker)
    job.stop()
    assert processes_with(marker) == []


def test_a_finished_script_leaves_no_background_process(trainer):
    marker = unique("x")
    trainer.run(f"subprocess.Popen([sys.executable, '-c', 'while 1: pass', '{marker}'])")
    assert processes_with(marker) == []


def test_max_run_stops_the_job(trainer):
    limit = {"MaxRuntimeInSeconds": 1}
    job = trainer.run("sleep_forever()", status="Stopped", StoppingCondition=limit)
    assert job.describe()["SecondaryStatus"] == "MaxRuntimeExceeded"


def test_a_job_stopped_at_once_ends_stopped(trainer):
    assert trainer.start("sleep_forever()").stop().reason is None


def test_jobs_past_the_limit_wait_their_turn_in_order(new_server):
    trainer = Trainer(new_server("[limits]\nmax_running_jobs = 1"))
    first = trainer.start("sleep_forever()").wait_for_line()
    second, third, fourth = (trainer.start("pass") for _ in range(3))
    wait_for(lambda: fourth.describe()["SecondaryStatus"] == "Pending")
    assert "Training" not in third.stop().secondary_statuses
    first.stop()
    assert "Pending" in second.wait().secondary_statuses
    assert second.describe()["TrainingEndTime"] <= fourth.wait().describe()["TrainingStartTime"]


@pytest.mark.one_machine
def test_a_job_outlives_the_server(new_server):
    server = new_server("[limits]\nmax_running_jobs = 1")
    trainer = Trainer(server)
    script = f"""
        import signal
        def finish(*_):
            for number in range(1000): print("line", number)
            {SAVE_MODEL}
            sys.exit(0)
        signal.signal(signal.SIGUSR1, finish)
        sleep_forever()
    """
    marker = unique("x")
    running = trainer.start(script, HyperParameters={"marker": marker}).wait_for_line()
    waiting = trainer.start("pass")
    supervisor = supervisor_of(server)
    server.kill()
    processes_with(marker)[0].send_signal(signal.SIGUSR1)
    wait_for(lambda: not supervisor.is_running() or supervisor.status() == "zombie")
    server.start()
    assert running.wait().files() == {"weights": b"trained"}
    numbered = [line for line in running.lines() if line.startswith("line")]
    assert numbered == [f"line {number}" for number in range(1000)]
    waiting.wait()


def test_a_later_server_can_stop_a_running_job(new_server):
    server = new_server()
    job = Trainer(server).start("sleep_forever()").wait_for_line()
    server.kill()
    server.start()
    assert job.stop().lines().count("ready") == 1


@pytest.mark.one_machine
def test_a_dead_supervisor_is_an_internal_error_which_is_retried(new_server):
    server = new_server()
    marker = unique("x")
    job = Trainer(server).start(
        "sleep_forever()",
        HyperParameters={"marker": marker},
        RetryStrategy={"MaximumRetryAttempts": 1},
    )
    for attempt in (1, 2):
        job.wait_for_line(times=attempt)
        os.kill(supervisor_of(server).pid, signal.SIGKILL)
    assert job.wait("Failed").reason.startswith("InternalServerError: ")
    assert job.secondary_statuses.count("Restarting") == 1
    wait_for(lambda: not processes_with(marker))


@pytest.mark.one_machine
def test_a_model_outlives_its_supervisor(new_server):
    server = new_server()
    job = Trainer(server).start(SAVE_MODEL + "sleep_forever()").wait_for_line()
    supervisor_of(server).kill()
    assert f"retry-upload {job.name}" in job.wait("Failed").log()
    server.cli("retry-upload", job.name)
    assert job.wait("Failed").files() == {"weights": b"trained"}


@pytest.mark.one_machine
def test_time_with_the_machine_off_does_not_count_towards_max_run(new_server):
    server = new_server()
    limits = {"StoppingCondition": {"MaxRuntimeInSeconds": 6}}
    job = Trainer(server).start(
        "sleep_forever()", RetryStrategy={"MaximumRetryAttempts": 1}, **limits
    )
    job.wait_for_line()
    supervisor = supervisor_of(server)
    server.kill()
    supervisor.kill()
    time.sleep(6)
    server.start()
    job.wait_for_line(times=2)


def test_raising_the_limit_frees_a_waiting_job(new_server):
    server = new_server("[limits]\nmax_running_jobs = 1")
    trainer = Trainer(server)
    trainer.start("sleep_forever()")
    waiting = trainer.start("pass")
    server.configure("[limits]\nmax_running_jobs = 2")
    waiting.wait()


def test_the_work_folder_may_be_a_link(new_server, tmp_path):
    server = new_server()
    trainer = Trainer(server)
    trainer.run("pass")
    wait_for(lambda: not list((server.home / "work").iterdir()))
    (server.home / "work").rmdir()
    (server.home / "work").symlink_to(tmp_path)
    assert trainer.run(SAVE_MODEL).files() == {"weights": b"trained"}


def test_a_failing_script_is_not_retried(trainer):
    retry = {"MaximumRetryAttempts": 3}
    job = trainer.run("sys.exit(1)", status="Failed", RetryStrategy=retry)
    assert job.secondary_statuses.count("Training") == 1


def test_an_ended_job_leaves_no_folder(new_server):
    server = new_server()
    Trainer(server).run(SAVE_MODEL)
    wait_for(lambda: not list((server.home / "work").iterdir()))


def test_an_image_that_we_lack_fails_with_the_lines_that_map_it(trainer):
    reason = trainer.run("pass", status="Failed", image="own:1").reason
    assert reason.startswith("ClientError: ")
    assert '[runtimes."' in reason
    assert "python = " in reason


def test_a_missing_source_archive_is_named(trainer):
    missing = {"sagemaker_submit_directory": json.dumps(trainer.uri("nowhere.tar.gz"))}
    reason = trainer.run("pass", status="Failed", HyperParameters=missing).reason
    assert trainer.uri("nowhere.tar.gz") in reason
