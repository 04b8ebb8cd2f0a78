"""A supervisor that is killed, alone or with everything else."""

import shutil
from inspect import cleandoc

import pytest
from faults.rig import SPOT, await_gone, await_phase, numbered, packing_held
from support.server import wait_for

RESUMING = """
step = Path("/opt/ml/checkpoints/step")
if step.exists():
    (model / "resumed").write_text(step.read_text())
    sys.exit()
(model / "early").touch()
step.write_text("41")
sleep_forever()
"""
WITH_A_DAEMON = "subprocess.Popen(['sleep', '999'], start_new_session=True); sleep_forever()"


def start_spot_job(rig):
    job = rig.start(RESUMING, CheckpointConfig={"S3Uri": rig.trainer.uri("saved")}, **SPOT)
    wait_for(lambda: rig.trainer.keys("saved/"))
    return job


def assert_resumed(job):
    assert job.wait().files() == {"resumed": b"41"}
    assert job.phases.count("Interrupted") == 1
    assert "supervisor died" in job.log()


def test_after_a_reboot_every_job_ends_or_goes_on(new_rig):
    rig = new_rig("[limits]\nmax_running_jobs = 3")
    spot = start_spot_job(rig)
    plain = rig.start(WITH_A_DAEMON, ResourceConfig={"InstanceCount": 2}).wait_for_line(times=2)
    stopping = rig.start("import signal; signal.signal(15, signal.SIG_IGN); sleep_forever()")
    rig.trainer.sagemaker.stop_training_job(TrainingJobName=stopping.wait_for_line().name)
    waiting = rig.start("pass")
    rig.cut_power()
    rig.server.start()
    assert_resumed(spot)
    assert "the machine restarted" in plain.wait("Failed").reason
    assert plain.lines().count("ready") == 2
    stopping.wait("Stopped")
    assert rig.runs(waiting.wait()) == 1
    rig.await_tidy()


@pytest.mark.slow
def test_a_spot_job_resumes_when_only_its_supervisor_is_killed(new_rig):
    rig = new_rig()
    job = start_spot_job(rig)
    rig.supervisors()[0].kill()
    assert_resumed(job)
    rig.await_tidy()


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["auto", "off"])
def test_a_killed_supervisor_leaves_no_process_even_with_no_server(new_rig, mode):
    rig = new_rig(f'[sandbox]\nmode = "{mode}"')
    job = rig.trainer.start(WITH_A_DAEMON).wait_for_line()
    processes = rig.job_processes()
    assert "sleep" in [process.name() for process in processes]
    rig.server.kill()
    rig.supervisors()[0].kill()
    await_gone(processes)
    rig.server.start()
    assert job.wait("Failed").reason.startswith("InternalServerError: ")
    rig.await_tidy()


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, SPOT], ids=["on demand", "spot"])
def test_a_reboot_during_the_upload_costs_no_training(new_rig, options):
    rig = new_rig()
    job = rig.start("(model / 'w').write_text('days'); say('saved'); until('finish')", **options)
    rig.hear(job, "saved")
    with packing_held(rig):
        rig.tell(job, "finish")
        await_phase(job, "Uploading")
        rig.cut_power()
    rig.server.start()
    assert f"retry-upload {job.name}" in job.wait("Failed").reason
    rig.server.cli("retry-upload", job.name)
    assert (job.wait().files(), rig.runs(job)) == ({"w": b"days"}, 1)
    rig.await_tidy()


def garble(attempt):
    with (attempt / "events.jsonl").open("ab") as event_log:
        event_log.write(b'{"version":1,"att' + bytes(4096) + b"\n" + bytes(100))


DAMAGE = {
    "events garbled": garble,
    "events lost": lambda attempt: (attempt / "events.jsonl").write_bytes(b""),
    "folder lost": shutil.rmtree,
}


@pytest.mark.slow
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_power_cut_that_loses_unwritten_files_does_not_run_the_script_again(new_rig, damage):
    rig = new_rig()
    job = rig.start(
        cleandoc("""
            for number in range(50): print('line', number)
            print('ready'); until('x')
        """)
    )
    job.wait_for_line()
    rig.cut_power()
    DAMAGE[damage](rig.server.home / "work/1/1")
    rig.tell(job, "x")
    rig.server.start()
    assert "the machine restarted" in job.wait("Failed").reason
    assert (rig.runs(job), numbered(job)) == (1, list(range(50)))
    rig.await_tidy()


def test_a_spare_supervisor_takes_the_next_job_and_neither_its_death_nor_ours_matters(new_rig):
    rig = new_rig()
    rig.start("pass").wait()
    (spare,) = wait_for(lambda: rig.supervisors(spare=True))
    job = rig.start("say('up'); until('go')")
    rig.hear(job, "up")
    assert rig.supervisors() == [spare]
    rig.tell(job, "go")
    job.wait()
    rig.await_tidy()
    (spare,) = wait_for(lambda: rig.supervisors(spare=True))
    spare.kill()
    await_gone([spare])
    assert rig.runs(rig.start("pass").wait()) == 1
    rig.await_tidy()
    (spare,) = wait_for(lambda: rig.supervisors(spare=True))
    rig.server.kill()
    await_gone([spare])
