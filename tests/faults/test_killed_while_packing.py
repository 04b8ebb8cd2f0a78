"""A supervisor that is killed after training has ended costs neither the model nor its cause."""

from faults.harness import await_secondary_status, packing_held
from support.explaining import explain


def test_a_supervisor_killed_while_packing_is_named_and_the_model_is_kept(new_harness):
    harness = new_harness()
    script = "(model / 'w').write_text('days'); say('saved'); until('finish')"
    job = harness.start(script, RetryStrategy={"MaximumRetryAttempts": 1})
    harness.hear(job, "saved")
    with packing_held(harness):
        harness.tell(job, "finish")
        await_secondary_status(job, "Uploading")
        (supervisor,) = harness.supervisors()
        supervisor.kill()
        reason = job.wait("Failed").reason

    assert reason.startswith("InternalServerError: service-error: ")
    (finding,) = explain(harness.server, job.name)
    assert finding["cause"] == "service-error"
    assert "supervisor died" in finding["summary"]
    assert f"trainshed retry-upload {job.name}" in finding["fix"]
    for saved in (job.log(), f"Failed. Reason: {reason}"):
        assert explain(harness.server, "-", input=saved)[0]["cause"] == "service-error"

    harness.server.cli("gc")
    harness.server.cli("retry-upload", job.name)
    assert (job.wait().files(), harness.runs(job)) == ({"w": b"days"}, 1)
