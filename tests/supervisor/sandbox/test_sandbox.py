import http.server
import socket
import threading
from contextlib import contextmanager

import psutil
import pytest
from support.jobs import Trainer

REACH = """
import socket
def reaches(host, port):
    try:
        socket.create_connection((host, port), timeout=5).close()
    except OSError:
        return False
    return True
"""


@contextmanager
def web_server(address="127.0.0.1"):
    """Answers every GET with the path that was asked for."""

    class Echo(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.path.encode())

    with http.server.ThreadingHTTPServer((address, 0), Echo) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


def test_a_job_sees_its_own_machine_and_none_of_the_users_things(new_server, tmp_path):
    (tmp_path / "secret").touch()
    server = new_server(environment={"USERS_TOKEN": "secret", "HOME": str(tmp_path)})
    job = Trainer(server).run(f"""
        import socket
        Path("/tmp/scratch").touch()
        report(
            name=socket.gethostname(), uid=os.getuid(), token=os.environ.get("USERS_TOKEN"),
            seen=[p for p in ("{tmp_path}/secret", "{server.home}/keys.json") if os.path.exists(p)],
            writable=[p for p in ("/usr", "/etc") if os.access(p, os.W_OK)],
            processes=sum(name.isdigit() for name in os.listdir("/proc")),
            key=os.environ["AWS_ACCESS_KEY_ID"],
        )
    """)
    seen = job.reported()
    assert seen.pop("key") != server.access_key
    expected = {"seen": [], "writable": [], "processes": 2}
    assert seen == {"name": "algo-1", "uid": 0, "token": None, **expected}


@pytest.mark.parametrize("outbound", ["auto", "proxy"])
def test_the_machines_own_ports_are_closed_to_a_job(new_server, outbound):
    trainer = Trainer(new_server(f'[sandbox]\noutbound = "{outbound}"'))
    with web_server() as port:
        script = f"""
import urllib.request
del os.environ["no_proxy"], os.environ["NO_PROXY"]
try:
    fetched = urllib.request.urlopen("http://127.0.0.1:{port}/").status
except OSError:
    fetched = None
report(fetched=fetched, direct=[h for h in ("127.0.0.1", "10.251.0.2") if reaches(h, {port})])
"""
        assert trainer.run(REACH + script).reported() == {"fetched": None, "direct": []}


@pytest.mark.parametrize("outbound", ["auto", "proxy"])
@pytest.mark.one_machine
def test_large_messages_get_out_and_back(new_server, outbound):
    addresses = [entry for entries in psutil.net_if_addrs().values() for entry in entries]
    own = [entry.address for entry in addresses if entry.family == socket.AF_INET]
    outer = next((address for address in own if not address.startswith(("127.", "169.254."))), None)
    if outer is None:
        pytest.skip("this machine has only loopback, which jobs can't reach")
    trainer = Trainer(new_server(f'[sandbox]\noutbound = "{outbound}"'))
    with web_server(outer) as port:
        url = f"'http://{outer}:{port}/' + 'x' * 20_000"
        script = (
            f"import urllib.request as r; report(size=len(r.urlopen({url}, timeout=20).read()))"
        )
        assert trainer.run(script).reported() == {"size": 20_001}


@pytest.mark.one_machine
def test_a_job_uses_the_servers_proxy(new_server):
    with web_server() as port:
        trainer = Trainer(new_server(environment={"http_proxy": f"http://127.0.0.1:{port}"}))
        script = (
            "import urllib.request as r; report(page=r.urlopen('http://a.test/b').read().decode())"
        )
        assert trainer.run(script).reported() == {"page": "http://a.test/b"}


def test_a_job_can_use_s3_but_not_start_jobs_and_its_keys_end_with_it(trainer):
    job = trainer.run(f"""
        import boto3
        boto3.client("s3").put_object(Bucket="{trainer.bucket}", Key="from-job", Body=b"x")
        sts = boto3.client("sts", endpoint_url="https://sts.us-east-1.amazonaws.com")
        assert sts.meta.endpoint_url == os.environ["AWS_ENDPOINT_URL"]
        try:
            boto3.client("sagemaker", "us-east-1").create_training_job(
                TrainingJobName="inner", RoleArn="arn:aws:iam::123456789012:role/Any",
                OutputDataConfig={{"S3OutputPath": "s3://a/b"}})
        except Exception as error:
            report(error=error, arn=sts.get_caller_identity()["Arn"])
        report(keys=[os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]])
    """)
    seen = job.reported()
    assert trainer.get("from-job") == b"x"
    assert "AccessDenied" in seen["error"]
    assert ":assumed-role/Trainer/" in seen["arn"]
    with pytest.raises(Exception, match="InvalidAccessKeyId"):
        trainer.server.client("s3", *seen["keys"]).list_buckets()


def test_an_isolated_job_has_no_keys_and_no_way_out(trainer):
    port = int(trainer.server.url.rpartition(":")[2])
    script = f"""
report(api=reaches("127.0.0.1", {port}), keys="AWS_ACCESS_KEY_ID" in os.environ)
report(default_route="\\t00000000\\t" in "".join(l[:14] for l in open("/proc/net/route")))
"""
    seen = trainer.run(REACH + script, EnableNetworkIsolation=True).reported()
    assert seen == {"api": False, "keys": False, "default_route": False}


def test_jobs_at_once_can_use_the_same_port(trainer):
    script = "import socket; held = socket.create_server(('', 7777)); sleep_forever()"
    jobs = [trainer.start(script).wait_for_line() for _ in range(2)]
    for job in jobs:
        assert job.stop().reason is None


@pytest.mark.parametrize("mode", ["auto", "no-overlays", "off"])
def test_a_job_can_change_its_inputs_but_not_the_store(new_server, mode):
    trainer = Trainer(new_server(f'[sandbox]\nmode = "{mode}"'))
    for name in "ab":
        trainer.put(f"data/{name}", b"original")
    script = """
        data = Path(os.environ["SM_CHANNEL_TRAIN"])
        with open(data / "a", "a") as file: file.write(" and more")
        (data / "b").chmod(0)
        (data / "b").unlink()
        Path(os.environ["SM_MODEL_DIR"], "seen").write_text((data / "a").read_text())
    """
    job = trainer.run(script, InputDataConfig=[trainer.channel("train", "data")])
    assert job.files() == {"seen": b"original and more"}
    assert [trainer.get(f"data/{name}") for name in "ab"] == [b"original"] * 2
    assert ("Fix: remove that line" in job.log()) == (mode != "auto")
