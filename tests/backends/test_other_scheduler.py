"""The cluster back end under a scheduler that isn't Ray."""

import json
import sys

import pytest
from support import subprocess_scheduler
from support.jobs import Trainer
from support.server import CACHE, Server, wait_for

SCRIPT = """
    Path("/opt/ml/model", os.environ["SM_CURRENT_HOST"]).write_text("trained")
    print("waiting", flush=True)
    time.sleep(600)
"""


@pytest.fixture
def node_home(tmp_path):
    (home := tmp_path / "node").mkdir()
    (home / "tools").symlink_to(CACHE / "tools")
    return home


@pytest.fixture
def server(tmp_path, node_home):
    wrapper = [sys.executable, "-P", subprocess_scheduler.__file__]
    started = Server(tmp_path / "server", wrapper=wrapper, options=["--ray", node_home]).start()
    yield started
    started.close()


def test_a_job_runs_under_an_agent_in_the_foreground(server, node_home):
    trainer = Trainer(server)
    job = trainer.start(SCRIPT, ResourceConfig={"InstanceCount": 2})
    wait_for(lambda: len(list(node_home.glob("node-work/*/hosts/*/root/opt/ml/model/*"))) == 2)
    (node,) = json.loads(server.cli("nodes", "--json").stdout)
    assert node["jobs"] == [job.name]
    assert "time.sleep(600)" in server.cli("stack", job.name).stdout
    job.stop()
    assert job.files() == {"algo-1": b"trained", "algo-2": b"trained"}
    wait_for(lambda: not any(node_home.glob("node-work/*")))

    server.configure('[sandbox]\nmode = "off"')
    assert "needs the sandbox" in trainer.refusal(EnableNetworkIsolation=True)
