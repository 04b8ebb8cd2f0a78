"""A team member on one node's network, a server with TLS on the head's, and jobs on the workers."""

import json
import subprocess
import sys
import textwrap

import pytest
from support.certificates import self_signed
from support.cluster import HEAD
from support.server import BIN, TRAINSHED, wait_for

pytestmark = pytest.mark.xdist_group("cluster")

SCRIPT = """
    import boto3, time
    print(boto3.client("s3").get_object(Bucket="shared", Key="a")["Body"].read(), flush=True)
    time.sleep(600)
"""
FETCH = "import sys, requests; print(requests.get(sys.argv[1], verify=sys.argv[2]).text)"


def test_a_team_user_works_over_tls(cluster, trainer, tmp_path):
    server = cluster.server(options=["--host", HEAD, *self_signed(tmp_path, HEAD)])
    server.wrapper_for_commands = cluster.network.enter
    server.start()
    exports = server.cli("keys", "add", "member").stdout
    variables = dict(line.removeprefix("export ").split("=") for line in exports.splitlines())
    variables |= {
        "TRAINSHED_HOME": str(tmp_path / "home"),
        "TRAINSHED_CA_BUNDLE": str(tmp_path / "cert.pem"),
    }

    def member(*words):
        command = [*cluster.workers[0].network.enter, *map(str, words)]
        done = subprocess.run(
            command,
            env=cluster.environment | variables,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    try:
        (tmp_path / "code").mkdir()
        (tmp_path / "code/train.py").write_text(textwrap.dedent(SCRIPT))
        (tmp_path / "a").write_text("from S3")
        member(
            TRAINSHED,
            "run",
            "--",
            "sh",
            "-c",
            f"{BIN}/aws s3 mb s3://shared && {BIN}/aws s3 cp a s3://shared",
        )
        member(TRAINSHED, "train", tmp_path / "code/train.py", "--image", "mapped", "--no-wait")
        wait_for(lambda: "from S3" in member(TRAINSHED, "logs", "last"))
        assert "time.sleep(600)" in member(TRAINSHED, "stack", "last")
        assert "nothing looks wrong" in member(TRAINSHED, "explain", "last")
        assert json.loads(member(TRAINSHED, "env", "--json"))["AWS_ENDPOINT_URL"].startswith(
            f"https://{HEAD}"
        )
        link = member(TRAINSHED, "ui", "--print-url").strip().replace("/?", "/nodes?")
        page = member(sys.executable, "-c", FETCH, link, "cert.pem")
        assert "member" in page and "2 of 2" in page and "train-" in page
        metrics = member(
            sys.executable, "-c", FETCH, link.partition("/_ui")[0] + "/metrics", "cert.pem"
        )
        assert 'trainshed_nodes{state="ready"} 2.0' in metrics
        member(TRAINSHED, "stop", "last")
        server.cli("down")
        server.process.wait()
    finally:
        server.kill()
