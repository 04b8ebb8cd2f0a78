"""The package's files are replaced while a job runs."""

import json
import shutil
import subprocess

import pytest
from faults.rig import await_gone
from support.server import REPOSITORY, wait_for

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
    shutil.copytree(REPOSITORY / "src", folder / "src")


def install_first_release(folder):
    command = ["git", "archive", FIRST_RELEASE, "src"]
    archive = subprocess.run(command, cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone lacks commit {FIRST_RELEASE}")
    subprocess.run(["tar", "-xC", folder], input=archive.stdout, check=True)


def checkpoints_in(rig):
    return {"CheckpointConfig": {"S3Uri": rig.trainer.uri("checkpoints")}}


def test_jobs_of_the_first_release_outlive_an_upgrade(new_rig, tmp_path):
    install_first_release(tmp_path)
    rig = new_rig(LIMITS, environment={"PYTHONPATH": str(tmp_path / "src")})
    plain = rig.start(SAVES_A_MODEL)
    checkpointed = rig.start(SAVES_A_CHECKPOINT_TOO, **checkpoints_in(rig))
    stopped = rig.start("(model / 'm').write_text('x'); say('up'); until('never')")
    too_large = rig.start(STALLS_THEN_GROWS)
    jobs = (plain, checkpointed, stopped, too_large)
    for job in jobs:
        rig.hear(job, "up")
    plans = list(rig.server.home.glob("work/*/*/plan.json"))
    assert [json.loads(plan.read_text())["version"] for plan in plans] == [1] * len(jobs)

    rig.server.kill()
    install_working_tree(tmp_path)
    rig.server.start()
    for job in jobs:
        rig.tell(job, "finish")

    for job in (plain.wait(), checkpointed.wait(), stopped.stop()):
        assert job.files() == {"m": b"x"}
        assert "Failed" not in job.phases and "retry-upload" not in job.log()
        assert rig.runs(job) == 1
    assert rig.trainer.get("checkpoints/last") == b"c"
    too_large.wait_for_line("Nothing has been printed for")
    rig.tell(too_large, "grow")
    assert "out of memory" in too_large.wait("Failed").reason
    rig.await_tidy()


def test_a_supervisor_reads_none_of_the_package_once_its_hosts_run(new_rig, tmp_path):
    install_working_tree(tmp_path)
    rig = new_rig(environment={"PYTHONPATH": str(tmp_path / "src")})
    job = rig.start(SAVES_A_CHECKPOINT_TOO, **checkpoints_in(rig))
    rig.hear(job, "up")
    (supervisor,) = rig.supervisors()
    wait_for(lambda: any("isal" in each.path for each in supervisor.memory_maps()))  # its last

    rig.server.kill()
    shutil.rmtree(tmp_path / "src")
    rig.tell(job, "finish")
    await_gone([supervisor])
    install_working_tree(tmp_path)
    rig.server.start()

    assert job.wait().files() == {"m": b"x"}
    assert rig.trainer.get("checkpoints/last") == b"c"
