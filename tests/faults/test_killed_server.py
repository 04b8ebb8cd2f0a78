"""`kill -9` of the server: the script runs once, each line arrives once, the model is whole."""

import random
import sys
from inspect import cleandoc

import pytest
from faults.rig import SPOT, await_gone, await_phase, numbered, packing_held
from support.jobs import UNCHECKED
from support.server import wait_for

WEIGHTS = random.Random(1).randbytes(2**20)
SAVE = "import random; (model / 'weights').write_bytes(random.Random(1).randbytes(2**20))\n"
COUNT = "for number in range(500): print('line', number, flush=True)\n"


def assert_ran_once(rig, job, status="Completed"):
    assert job.wait(status).files() == {"weights": WEIGHTS}
    assert rig.runs(job) == 1
    assert numbered(job) == list(range(500))
    ours = [line for line in job.lines() if line.startswith("[trainshed]")]
    assert len(ours) == len(set(ours)), ours
    rig.await_tidy()


@pytest.mark.slow
def test_ten_kills_during_one_job(new_rig):
    rig = new_rig()
    script = """
number = 0
while not told("finish"):
    for _ in range(20):
        print("line", number, flush=True)
        number += 1
    Path("/opt/ml/checkpoints/draft").write_text(str(number))
    os.rename("/opt/ml/checkpoints/draft", "/opt/ml/checkpoints/step")
    time.sleep(0.01)
(model / "count").write_text(str(number))
"""
    job = rig.start(
        script + SAVE,
        CheckpointConfig={"S3Uri": rig.trainer.uri("saved")},
        AlgorithmSpecification={"MetricDefinitions": [{"Name": "n", "Regex": r"line (\d+)"}]},
    ).wait_for_line("line ")
    for _ in range(10):
        rig.restart()
    rig.tell(job, "finish")
    files = job.wait().files()
    count = int(files["count"])
    assert (rig.runs(job), files["weights"]) == (1, WEIGHTS)
    assert numbered(job) == list(range(count))
    assert rig.trainer.get("saved/step") == files["count"]
    assert job.describe()["FinalMetricDataList"][0]["Value"] == count - 1
    assert job.phases == ["Starting", "Downloading", "Training", "Uploading", "Completed"]
    rig.await_tidy()


@pytest.mark.slow
def test_a_kill_as_soon_as_the_job_is_accepted(new_rig):
    rig = new_rig()
    job = rig.start(COUNT + SAVE)
    rig.restart()
    assert_ran_once(rig, job)


@pytest.mark.slow
def test_a_kill_while_pending_keeps_the_order_of_the_line(new_rig):
    rig = new_rig("[limits]\nmax_running_jobs = 1")
    running = rig.start("until('finish')")
    # It saves no checkpoints, which pre-flight warns a spot job of.
    first, second = rig.start(COUNT + SAVE, **SPOT), rig.start("pass")
    await_phase(first, "Pending")
    assert "warning" in first.log()
    rig.restart()
    rig.tell(running, "finish")
    second.wait()
    assert first.describe()["TrainingEndTime"] <= second.describe()["TrainingStartTime"]
    assert_ran_once(rig, first)


@pytest.mark.slow
def test_a_kill_while_downloading(new_rig, tmp_path):
    python, gate = tmp_path / "python", tmp_path / "gate"
    python.write_text(
        cleandoc(f"""
            #!/bin/sh
            until [ -e {gate} ]; do sleep 0.05; done
            exec {sys.executable} "$@"
        """)
    )
    python.chmod(0o755)
    rig = new_rig(f'[runtimes.slow]\npython = "{python}"')
    try:
        job = rig.start(COUNT + SAVE, image="slow", **UNCHECKED)
        wait_for(lambda: list(rig.server.home.glob("work/1/1/code.tar.gz")))
        assert job.describe()["SecondaryStatus"] == "Downloading"
        rig.restart()
    finally:
        gate.touch()
    assert_ran_once(rig, job)


@pytest.mark.slow
def test_a_kill_while_uploading(new_rig):
    rig = new_rig()
    job = rig.start(COUNT + "say('trained'); until('finish')\n" + SAVE)
    rig.hear(job, "trained")
    with packing_held(rig):
        rig.tell(job, "finish")
        await_phase(job, "Uploading")
        rig.restart()
    assert_ran_once(rig, job)


ON_SIGTERM = """
import signal
signal.signal(signal.SIGTERM, lambda *_: say("signalled"))
say("listening")
until("finish")
"""


@pytest.mark.slow
def test_a_kill_while_stopping(new_rig):
    rig = new_rig()
    job = rig.start(ON_SIGTERM + COUNT + SAVE)
    rig.hear(job, "listening")
    rig.trainer.sagemaker.stop_training_job(TrainingJobName=job.name)
    rig.restart()
    rig.hear(job, "signalled")
    rig.tell(job, "finish")
    assert_ran_once(rig, job, "Stopped")


@pytest.mark.slow
def test_a_kill_during_a_spot_interruption(new_rig):
    rig = new_rig()
    job = rig.start(ON_SIGTERM + SAVE, **SPOT)
    rig.hear(job, "listening")
    await_phase(job, "Training")
    rig.server.cli("interrupt", job.name)
    rig.server.kill()
    rig.hear(job, "signalled")
    rig.tell(job, "finish")
    rig.server.start()
    assert job.wait().files() == {"weights": WEIGHTS}
    assert (rig.runs(job), job.phases.count("Interrupted")) == (2, 1)
    rig.await_tidy()


@pytest.mark.slow
def test_max_run_and_its_grace_period_hold_with_no_server(new_rig):
    rig = new_rig("[limits]\nstop_grace_seconds = 1")
    job = rig.start(COUNT + SAVE + ON_SIGTERM, StoppingCondition={"MaxRuntimeInSeconds": 10})
    rig.hear(job, "listening")
    rig.server.kill()
    await_gone(rig.job_processes())
    rig.server.start()
    assert_ran_once(rig, job, "Stopped")
    assert job.describe()["SecondaryStatus"] == "MaxRuntimeExceeded"


def test_what_a_server_died_before_removing_is_removed_by_the_next(new_rig):
    rig = new_rig()
    rig.start("pass").wait()
    rig.await_tidy()
    rig.server.kill()
    for folder in ("work/1/1/hosts", "work/probe-abc"):
        (rig.server.home / folder).mkdir(parents=True)
    rig.server.start()
    rig.await_tidy()
