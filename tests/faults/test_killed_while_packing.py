"""A supervisor that is killed after training has ended costs neither the model nor its cause."""

from faults.rig import await_phase, packing_held
from support.explaining import explain


def test_a_supervisor_killed_while_packing_is_named_and_the_model_is_kept(new_rig):
    rig = new_rig()
    script = "(model / 'w').write_text('days'); say('saved'); until('finish')"
    job = rig.start(script, RetryStrategy={"MaximumRetryAttempts": 1})
    rig.hear(job, "saved")
    with packing_held(rig):
        rig.tell(job, "finish")
        await_phase(job, "Uploading")
        (supervisor,) = rig.supervisors()
        supervisor.kill()
        reason = job.wait("Failed").reason

    assert reason.startswith("InternalServerError: service-error: ")
    (finding,) = explain(rig.server, job.name)
    assert finding["cause"] == "service-error"
    assert "supervisor died" in finding["summary"]
    assert f"trainshed retry-upload {job.name}" in finding["fix"]
    for saved in (job.log(), f"Failed. Reason: {reason}"):
        assert explain(rig.server, "-", input=saved)[0]["cause"] == "service-error"

    rig.server.cli("gc")
    rig.server.cli("retry-upload", job.name)
    assert (job.wait().files(), rig.runs(job)) == ({"w": b"days"}, 1)
