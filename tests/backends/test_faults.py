"""Nodes that die or are cut off, a server that restarts, and a head that is lost."""

import os
import signal

import psutil
import pytest
from faults.harness import await_gone
from support.cluster import await_nodes
from support.jobs import refusal
from support.server import wait_for

pytestmark = pytest.mark.xdist_group("cluster")

TWO = {"InstanceCount": 2}
SPOT = {"EnableManagedSpotTraining": True, "StoppingCondition": {"MaxWaitTimeInSeconds": 3600}}
RESUMING = """
    saved = Path("/opt/ml/checkpoints/attempt")
    attempt = int(saved.read_text()) + 1 if saved.exists() else 1
    saved.write_text(str(attempt))
    Path("/opt/ml/model/attempt").write_text(str(attempt))
    report(keys=[os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]])
    while attempt == 1 and not Path("/tmp/go").exists(): time.sleep(0.05)
    if attempt == 1: saved.write_text("stale")
"""


def start_resuming(trainer, **options):
    job = trainer.start(RESUMING, CheckpointConfig={"S3Uri": trainer.uri("saved")}, **options)
    wait_for(lambda: trainer.keys("saved"))
    return job


def test_a_spot_job_resumes_elsewhere_when_its_node_dies(cluster, trainer):
    job = start_resuming(trainer, **SPOT)
    (lost := cluster.node_of(job)).kill()
    assert job.wait().files() == {"attempt": b"2"}
    assert "Interrupted" in job.secondary_statuses and f"Node {lost.address}" in job.log()
    assert cluster.node_of(job) is not lost
    lost.start()
    await_nodes(trainer.server, 2)
    trainer.run("pass", ResourceConfig=TWO)
    wait_for(lambda: not any(lost.home.glob("node-work/*")))


def test_another_job_fails_naming_the_node_though_its_peer_noticed_first(cluster, trainer):
    script = """
        import socket
        if os.environ["SM_CURRENT_HOST"] == "algo-2":
            held = socket.create_server(("", 7777)).accept(); sleep_forever()
        while (peer := socket.socket()).connect_ex(("algo-2", 7777)): time.sleep(0.05)
        print("ready", flush=True); sys.exit(f"Connection closed by peer {peer.recv(1)}")
    """
    job = trainer.start(script, ResourceConfig=TWO).wait_for_line(times=2)
    (lost := cluster.node_of(job, "algo-2")).kill()
    reason = job.wait("Failed").reason
    assert (
        reason.startswith("InternalServerError") and lost.address in reason and "algo-2" in reason
    )


def test_a_node_that_was_cut_off_cannot_overwrite_the_next_attempt(cluster, trainer):
    job = start_resuming(trainer, RetryStrategy={"MaximumRetryAttempts": 1})
    node, old_keys = cluster.node_of(job), job.reported()["keys"]
    # Only from the server, so that Ray would still place the next attempt there.
    with node.cut_off(f"tcp dport {trainer.server.url.rpartition(':')[2]}"):
        (disk,) = node.home.glob("node-work/*/hosts/algo-1/root")
        (disk / "tmp/go").touch()
        wait_for(lambda: "Restarting" in job.secondary_statuses)
        zombie = trainer.server.client("s3", *old_keys)
        assert "InvalidAccessKeyId" in refusal(
            zombie.put_object, Bucket=trainer.bucket, Key="saved/attempt"
        )
        job.wait()
    wait_for(lambda: not disk.exists())
    assert (job.files(), trainer.get("saved/attempt")) == ({"attempt": b"2"}, b"2")


def test_every_line_arrives_once_across_server_restarts(trainer):
    script = """
        number = 0
        while not Path("/tmp/go").exists():
            print("line", number); number += 1; time.sleep(0.01)
        report(lines=number)
        Path("/opt/ml/model", os.environ["SM_CURRENT_HOST"]).touch()
    """
    server, job = (
        trainer.server,
        trainer.start(script, ResourceConfig=TWO).wait_for_line("line 5", times=2),
    )
    server.kill()
    server.start().kill()
    assert "haven't finished" in server.cli("serve", check=False).stderr
    for disk in server.home.parents[1].glob("*/node-work/*/hosts/algo-*/root"):
        (disk / "tmp/go").touch()
    server.start()
    assert job.wait().files().keys() == {"algo-1", "algo-2"}
    for host in ("algo-1", "algo-2"):
        lines = [line for line in job.lines(host) if line.startswith("line")]
        assert lines == [f"line {n}" for n in range(job.reported(host)["lines"])]


def test_agents_are_forks_and_a_job_outlives_their_fork_servers(cluster, trainer):
    job = start_resuming(trainer)
    node = cluster.node_of(job)
    agents = [psutil.Process(pid) for pid in node.pids_of("cluster.agent")]
    (fork_server,) = {each.parent() for each in agents} & set(agents)
    (for_supervisors,) = (each for each in fork_server.children() if "--fork" in each.cmdline())
    for_supervisors.kill()
    await_gone([fork_server])
    (disk,) = node.home.glob("node-work/*/hosts/algo-1/root")
    (disk / "tmp/go").touch()
    assert job.wait().files() == {"attempt": b"1"}
    trainer.run("pass", ResourceConfig=TWO)


@pytest.mark.slow
def test_a_job_outlives_the_head_and_the_next_one_waits_for_it(cluster, trainer):
    done, job = trainer.run("pass"), start_resuming(trainer)
    node = cluster.node_of(job)
    cluster.head.kill()
    for pid in node.pids_of("raylet"):
        os.kill(pid, signal.SIGKILL)
    later = trainer.start("pass")
    (disk,) = node.home.glob("node-work/*/hosts/algo-1/root")
    (disk / "tmp/go").touch()
    assert job.wait().files() == {"attempt": b"1"} and done.wait()
    for worker in cluster.workers:
        worker.kill()
    cluster.restore()
    later.wait()
