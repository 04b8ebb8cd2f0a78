"""The package's files are replaced while a job runs."""

import json
import shutil
import subprocess

import pytest
from faults.harness import await_gone
from support.server import REPOSITORY, copy_source, wait_for

FIRST_RELEASE = "e055c9e"
SAVES_A_MODEL = "say('up'); until('finish'); (model / 'm').write_text('x')"
SAVES_A_CHECKPOINT_TOO = f"{SAVES_A_MODEL}; Path('/opt/ml/checkpoints/last').write_text('c')"
STALLS_THEN_GROWS = """\
say('up')
while not told('finish'): print('working', flush=True); time.sleep(0.05)
while not told('grow'): time.sleep(2)
held = b'x' * 2**28
until('never')
"""
LIMITS = """
[limits]
max_running_jobs = 4
stall_seconds = 1
[instance_types."ml.m5.large"]
memory = "128MiB"
"""


def install_working_tree(folder):
    shutil.rmtree(folder / "src", ignore_errors=True)
    copy_source(folder)


def install_first_release(folder):
    command = ["git", "archive", FIRST_RELEASE, "src"]
    archive = subprocess.run(command, cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone lacks commit {FIRST_RELEASE}")
    subprocess.run(["tar", "-xC", folder], input=archive.stdout, check=True)


def checkpoints_in(harness):
    return {"CheckpointConfig": {"S3Uri": harness.trainer.uri("checkpoints")}}


def test_jobs_of_the_first_release_outlive_an_upgrade(new_harness, tmp_path):
    install_first_release(tmp_path)
    harness = new_harness(LIMITS, environment={"PYTHONPATH": str(tmp_path / "src")})
    plain = harness.start(SAVES_A_MODEL)
    checkpointed = harness.start(SAVES_A_CHECKPOINT_TOO, **checkpoints_in(harness))
    stopped = harness.start("(model / 'm').write_text('x'); say('up'); until('never')")
    too_large = harness.start(STALLS_THEN_GROWS)
    jobs = (plain, checkpointed, stopped, too_large)
    for job in jobs:
        harness.hear(job, "up")
    plans = list(harness.server.home.glob("work/*/*/plan.json"))
    assert [json.loads(plan.read_text())["version"] for plan in plans] == [1] * len(jobs)

    harness.server.kill()
    install_working_tree(tmp_path)
    harness.server.start()
    for job in jobs:
        harness.tell(job, "finish")

    for job in (plain.wait(), checkpointed.wait(), stopped.stop()):
        assert job.files() == {"m": b"x"}
        assert "Failed" not in job.secondary_statuses and "retry-upload" not in job.log()
        assert harness.runs(job) == 1
    assert harness.trainer.get("checkpoints/last") == b"c"
    too_large.wait_for_line("Nothing has been printed for")
    harness.tell(too_large, "grow")
    assert "out of memory" in too_large.wait("Failed").reason
    harness.await_tidy()


def test_a_supervisor_reads_none_of_the_package_once_its_hosts_run(new_harness, tmp_path):
    install_working_tree(tmp_path)
    harness = new_harness(environment={"PYTHONPATH": str(tmp_path / "src")})
    job = harness.start(SAVES_A_CHECKPOINT_TOO, **checkpoints_in(harness))
    harness.hear(job, "up")
    (supervisor,) = harness.supervisors()
    wait_for(lambda: any("isal" in each.path for each in supervisor.memory_maps()))  # its last

    harness.server.kill()
    (tmp_path / "src").rename(tmp_path / "removed")
    harness.tell(job, "finish")
    await_gone([supervisor])
    install_working_tree(tmp_path)
    harness.server.start()

    assert job.wait().files() == {"m": b"x"}
    assert harness.trainer.get("checkpoints/last") == b"c"
