"""What a locked-down job can reach, against listeners that the test starts."""

import socket
from contextlib import ExitStack

import psutil
import pytest
from support.explaining import explain
from support.jobs import UNCHECKED, Trainer, unique

CLOSED = '[subnets."subnet-closed"]\ninternet = false\n'
ISOLATED = {"EnableNetworkIsolation": True}


def vpc(subnet):
    return {"VpcConfig": {"Subnets": [subnet], "SecurityGroupIds": ["sg-1"]}}


REACH = """
import socket
def reaches(family, address):
    with socket.socket(family) as probe:
        probe.settimeout(20)
        try:
            probe.connect(tuple(address) if family == socket.AF_INET else address)
        except TimeoutError:
            return "hangs"
        except OSError:
            return False
    return True
"""


@pytest.fixture
def trainer(module_server):
    module_server.configure(CLOSED)
    return Trainer(module_server)


@pytest.fixture
def listeners(tmp_path):
    """Of every kind that the machine can have."""
    entries = [entry for entries in psutil.net_if_addrs().values() for entry in entries]
    own = {e.address for e in entries if e.family == socket.AF_INET and e.address[:8] != "169.254."}
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((address, 0))) for address in own]
        for path in (str(tmp_path / "socket"), f"\0{unique('abstract')}"):
            servers.append(stack.enter_context(socket.create_server(path, family=socket.AF_UNIX)))
        names = [(int(each.family), each.getsockname()) for each in servers]
        yield [
            (family, name.decode() if isinstance(name, bytes) else name) for family, name in names
        ]


@pytest.mark.parametrize("setting", [ISOLATED, vpc("subnet-closed")], ids=["isolated", "subnet"])
def test_a_job_reaches_its_own_hosts_and_no_listener_or_other_job(trainer, listeners, setting):
    other = trainer.start("""
        import socket
        shared = f"{os.environ['TORCHINDUCTOR_CACHE_DIR']}/{os.environ['TRAINING_JOB_NAME']}"
        held = socket.create_server(("", 7001)), socket.create_server(shared, family=socket.AF_UNIX)
        sleep_forever()
    """).wait_for_line()
    api = int(trainer.server.url.rpartition(":")[2])
    targets = [*listeners, (2, ("10.251.1.1", 7001)), (1, f"/var/cache/inductor/{other.name}")]
    script = f"""
own = socket.create_server(("", 7000))
peer = "algo-2" if socket.gethostname() == "algo-1" else "algo-1"
while not reaches(2, (peer, 7000)): time.sleep(0.02)
own.accept()
report(reached=[target for target in {targets!r} if reaches(*target)])
report(api=reaches(2, ("127.0.0.1", {api})), keys="AWS_SECRET_ACCESS_KEY" in os.environ)
"""
    options = {
        "ResourceConfig": {"InstanceCount": 2},
        "EnableInterContainerTrafficEncryption": True,
    }
    job = trainer.run(REACH + script, **options, **setting)
    other.stop()
    has_s3 = setting is not ISOLATED
    for host in ("algo-1", "algo-2"):
        assert job.reported(host) == {"reached": [], "api": has_s3, "keys": has_s3}
    assert "the hosts' traffic never leaves this machine" in job.log()


def test_a_closed_subnet_has_s3_and_no_other_service(trainer):
    script = f"""
        import boto3
        boto3.client("s3").put_object(Bucket="{trainer.bucket}", Key="from-job")
        boto3.client("sagemaker", "us-east-1").list_training_jobs()
    """
    job = trainer.run(script, "Failed", **vpc("subnet-closed"))
    assert trainer.keys("from-job")
    assert "has a route to S3, and none to sagemaker" in job.log()


def test_a_subnet_that_is_not_declared_has_internet_and_the_log_says_how_to_close_it(trainer):
    script = (
        "report(routes=len(open('/proc/net/route').readlines()), proxy=os.getenv('http_proxy'))"
    )
    job = trainer.run(script, **vpc("subnet-open"))
    assert job.reported()["routes"] > 2 or job.reported()["proxy"]
    assert '[subnets."subnet-open"]' in job.log()


@pytest.mark.parametrize(
    ("script", "setting", "says"),
    [
        ("import urllib.request as r; r.urlopen('http://127.0.0.1:{}')", ISOLATED, "isolation"),
        ("import socket; socket.create_connection(('127.0.0.1', {}))", ISOLATED, "isolation"),
        ("import boto3; boto3.client('s3').list_buckets()", ISOLATED, "isolation"),
        (
            "import socket; socket.create_connection(('127.0.0.1', {}))",
            vpc("subnet-closed"),
            "subnet",
        ),
    ],
)
def test_a_refused_attempt_is_named_by_the_diagnosis(trainer, script, setting, says):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        job = trainer.run(
            script.format(listener.getsockname()[1]), "Failed", **setting, **UNCHECKED
        )
    finding = explain(trainer.server, job.name)[0]
    assert finding["cause"] == "network-unreachable"
    assert says in " ".join(finding["evidence"])
