"""Ending a job whose files are on a node."""

import fcntl
import signal
from contextlib import contextmanager

import pytest
from support.ending import DEPTH, HUGE_MODEL, NEST, await_uploading, kept_files
from support.server import wait_for

pytestmark = pytest.mark.xdist_group("cluster")

SAVE = "Path('/opt/ml/model/weights').write_text('trained')\n"
UNTIL_TOLD = """\
print('ready', flush=True)
while not Path('/tmp/go').exists(): time.sleep(0.05)
"""


def post_folder(server, job):
    plans = server.home.glob("work/[0-9]*/*/plan.json")
    (folder,) = (plan.parent / "nodes/0" for plan in plans if job.name in plan.read_text())
    return folder


def let_it_finish(cluster, job):
    (tmp,) = cluster.node_of(job).home.glob("node-work/*/hosts/algo-1/root/tmp")
    (tmp / "go").touch()


@contextmanager
def writers_held(path):
    """Whoever opens a leased file to write it must wait, for up to 45 s."""
    with path.open("rb") as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # SIGIO would end the tests
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        yield


def test_a_sparse_model_arrives_with_its_holes_and_a_stop_cuts_its_packing_short(trainer):
    job = await_uploading(trainer.start(HUGE_MODEL)).stop()
    assert f"retry-upload {job.name}" in job.log()
    (huge,) = wait_for(lambda: kept_files(trainer.server, job, "huge"))
    with huge.open("rb") as file:
        assert file.read(5) == b"start"
        file.seek(2**40)
        assert (file.read(3), huge.stat().st_size) == (b"end", 2**41)
    trainer.server.cli("rm", "--force", job.name)


def test_deep_folders_travel_from_a_node(trainer):
    job = trainer.run(f"{NEST}nest('/opt/ml/model', 'longer')")
    assert job.files() == {"longer/" * DEPTH + "leaf": b"deep"}


def test_a_node_keeps_files_that_the_server_cannot_take_until_retry_upload(cluster, trainer):
    job = trainer.start(SAVE + UNTIL_TOLD).wait_for_line()
    (in_the_way := post_folder(trainer.server, job) / "disks.tar").symlink_to(
        "no-such-folder/disks.tar"
    )
    let_it_finish(cluster, job)
    assert f"retry-upload {job.name}" in job.wait("Failed").reason
    trainer.server.kill()
    in_the_way.unlink()
    trainer.server.start()
    trainer.server.cli("retry-upload", job.name)
    assert job.wait().files() == {"weights": b"trained"}
    wait_for(lambda: not any(cluster.node_of(job).home.glob("node-work/*")))


def test_a_stop_does_not_wait_for_a_slow_node_whose_files_still_arrive(cluster, trainer):
    job = trainer.start(SAVE + UNTIL_TOLD).wait_for_line()
    (held := post_folder(trainer.server, job) / "disks.tar").touch()
    with writers_held(held):
        let_it_finish(cluster, job)
        assert "before the upload could finish" in await_uploading(job).stop().log()
    trainer.server.cli("retry-upload", job.name)
    assert job.wait().files() == {"weights": b"trained"}
