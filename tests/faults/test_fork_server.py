"""Supervisors are forks of one process, on which no running job depends."""

import os
from pathlib import Path

from faults.harness import await_gone
from support.server import copy_source

WAITS = "say('up'); until('go'); (model / 'm').write_text('x')"


def started(harness):
    """Starts a job that waits, and returns it with its supervisor."""
    earlier = harness.supervisors()
    job = harness.start(WAITS)
    harness.hear(job, "up")
    (supervisor,) = set(harness.supervisors()) - set(earlier)
    return job, supervisor


def finish(harness, *jobs):
    for job in jobs:
        harness.tell(job, "go")
        assert job.wait().files() == {"m": b"x"}
        assert harness.runs(job) == 1
    harness.await_tidy()


def pipes_and_sockets(process):
    targets = set()
    for fd in Path(f"/proc/{process.pid}/fd").iterdir():
        if (target := os.path.realpath(fd).rpartition("/")[2]).startswith(("pipe:", "socket:")):
            targets.add(target)
    return targets


def test_forks_share_nothing_and_outlive_the_fork_server_which_ends_with_the_server(new_harness):
    harness = new_harness("[limits]\nmax_running_jobs = 2")
    (first, one), (second, other) = started(harness), started(harness)
    fork_server = one.parent()
    assert other.parent() == fork_server and "--fork" in fork_server.cmdline()
    for supervisor in (one, other):
        assert os.getsid(supervisor.pid) == supervisor.pid
        assert not pipes_and_sockets(supervisor) & pipes_and_sockets(fork_server)
    assert not pipes_and_sockets(one) & pipes_and_sockets(other)

    fork_server.kill()
    await_gone([fork_server])
    finish(harness, first, second)
    assert harness.runs(harness.start("pass").wait()) == 1
    harness.await_tidy()

    job, supervisor = started(harness)
    replacement = supervisor.parent()
    assert "--fork" in replacement.cmdline()
    harness.server.kill()
    await_gone([replacement])
    harness.server.start()
    finish(harness, job)


def test_no_job_is_supervised_by_code_that_an_upgrade_has_replaced(new_harness, tmp_path):
    copy_source(tmp_path)
    harness = new_harness(environment={"PYTHONPATH": str(tmp_path / "src")})
    script = "print('edition', os.environ.get('EDITION'))"
    assert "edition None" in harness.start(script).wait().lines()

    module = tmp_path / "src/trainshed/supervisor/host_setup.py"
    module.write_text(module.read_text().replace('"PYTHONUNBUFFERED":', '"EDITION":'))
    for _ in ("in a new interpreter", "in a fork of the new fork server"):
        assert "edition 1" in harness.start(script).wait().lines()
