"""Managed spot training: interruptions and max_wait."""

from support.jobs import SPOT, Trainer


def test_a_stop_during_an_interruption_uploads_the_model(new_server):
    trainer = Trainer(new_server("[limits]\nstop_grace_seconds = 5"))
    script = "import signal; signal.signal(15, lambda *_: print('told'))\n"
    job = trainer.start(script + "Path('/opt/ml/model/w').touch(); sleep_forever()", **SPOT)
    trainer.server.cli("interrupt", job.wait_for_line().name)
    assert job.wait_for_line("told").stop().files() == {"w": b""}


def test_only_a_spot_job_can_be_interrupted(trainer):
    job = trainer.start("sleep_forever()").wait_for_line()
    assert "use_spot_instances" in trainer.server.cli("interrupt", job.name, check=False).stderr
    job.stop()


def test_max_wait_counts_the_time_spent_waiting(new_server):
    trainer = Trainer(new_server("[limits]\nmax_running_jobs = 1"))
    limits = {"MaxRuntimeInSeconds": 1, "MaxWaitTimeInSeconds": 1}
    spot = {"EnableManagedSpotTraining": True, "StoppingCondition": limits}
    assert (
        trainer.run("sleep_forever()", "Stopped", **spot).secondary_statuses[-1]
        == "MaxWaitTimeExceeded"
    )
    trainer.start("sleep_forever()")
    assert trainer.run("pass", "Stopped", **spot).secondary_statuses[1:] == [
        "Pending",
        "MaxWaitTimeExceeded",
    ]


def test_a_half_edited_config_refuses_new_jobs_and_lets_an_interrupted_one_resume(new_server):
    trainer = Trainer(new_server())
    job = trainer.start("sleep_forever()", **SPOT).wait_for_line()
    trainer.server.configure("[limits]\nmax_runn = 1")
    assert "unknown key `max_runn`" in trainer.refusal()
    trainer.server.cli("interrupt", job.name)
    job.wait_for_line(times=2).stop()
