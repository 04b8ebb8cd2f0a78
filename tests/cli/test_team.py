"""Named users, TLS and monitoring, none of which needs a cluster."""

import json
import urllib.error
import urllib.request

import pytest
from support.certificates import self_signed
from support.jobs import Trainer, refusal
from support.server import Server, wait_for


def join(server, name):
    """A trainer with that user's keys, and the variables of the user's shell."""
    user, trainer = json.loads(server.cli("keys", "add", name, "--json").stdout), Trainer(server)
    trainer.sagemaker = server.client("sagemaker", user["access_key"], user["secret_key"])
    names = {
        "TRAINSHED_URL": "url",
        "TRAINSHED_ACCESS_KEY": "access_key",
        "TRAINSHED_SECRET_KEY": "secret_key",
    }
    return trainer, {variable: user[field] for variable, field in names.items()}


def test_users_own_their_jobs_take_turns_and_can_be_revoked(new_server):
    server = new_server("[limits]\nmax_running_jobs_per_user = 1")
    (one, shell), (other, _) = join(server, "one"), join(server, "other")
    running, waiting = one.start("sleep_forever()").wait_for_line(), one.start("pass")
    wait_for(lambda: "one may have 1 running job" in str(waiting.describe()))
    last = other.run("pass")
    rows = [line.split()[:3] for line in server.cli("ls").stdout.splitlines()[1:3]]
    assert rows == [[last.name, "other", "Completed"], [waiting.name, "one", "Pending"]]
    assert waiting.name in server.cli("show", "last", environment=shell).stdout
    for words in (["keys", "add", "third"], ["keys", "ls"], ["down"], ["gc"]):
        assert (
            "Only whoever runs the server"
            in server.cli(*words, environment=shell, check=False).stderr
        )
    assert "has keys already" in server.cli("keys", "add", "one", check=False).stderr
    assert shell["TRAINSHED_SECRET_KEY"] not in server.cli("keys", "ls", "--json").stdout
    running.stop()
    waiting.wait()
    link = server.cli("ui", "--print-url", environment=shell).stdout
    assert urllib.request.urlopen(link).status == 200
    server.cli("keys", "revoke", "one")
    assert "revoked" in refusal(waiting.describe)
    assert "revoked" in server.cli("run", "--", "true", environment=shell, check=False).stderr
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(link)


def test_tls_is_served_and_checked(new_server, tmp_path):
    server = new_server(options=self_signed(tmp_path, "127.0.0.1"))
    shell = join(server, "one")[1]
    assert shell["TRAINSHED_URL"].startswith("https://")
    assert "TRAINSHED_CA_BUNDLE" in server.cli("ls", environment=shell, check=False).stderr
    trusting = shell | {"TRAINSHED_CA_BUNDLE": str(tmp_path / "cert.pem")}
    assert "No jobs yet" in server.cli("ls", environment=trusting).stdout
    server.kill()
    assert "No jobs yet" in server.start().cli("ls", environment=trusting).stdout


@pytest.mark.parametrize(
    ("words", "says"),
    [(["--host", "0.0.0.0"], "--insecure-http"), (["--tls-cert", __file__], "must be in PEM")],
)
def test_an_unsafe_or_broken_listener_is_refused(tmp_path, words, says):
    assert says in Server(tmp_path).cli("serve", *words, check=False).stderr


def test_health_and_metrics_need_no_key_and_leave_buckets_their_names(trainer):
    job, url = trainer.run("pass"), trainer.server.url
    assert urllib.request.urlopen(f"{url}/healthz").read() == b"ok\n"
    text = urllib.request.urlopen(f"{url}/metrics").read().decode()
    assert float(text.partition('trainshed_jobs{status="Completed"} ')[2].split()[0]) >= 1
    assert job.name not in text
    trainer.s3.create_bucket(Bucket="metrics")
    assert trainer.s3.list_objects(Bucket="metrics")["Name"] == "metrics"
    assert "--ray" in trainer.server.cli("nodes", check=False).stderr
