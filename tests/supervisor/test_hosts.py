from inspect import cleandoc

import pytest

TWO = {"InstanceCount": 2}
HOST = 'host = os.environ["SM_CURRENT_HOST"]\n'


def test_hosts_reach_each_other_by_name_and_share_no_disk(trainer):
    script = """
import socket
Path("/tmp", host).touch()
if host == "algo-1":
    peer = socket.create_server(("", 7777)).accept()[0]
else:
    while (peer := socket.socket()).connect_ex(("algo-1", 7777)): time.sleep(0.01)
peer.sendall(host.encode())
report(heard=peer.recv(6).decode(), name=socket.gethostname())
report(disk=[path.name for path in Path("/tmp").glob("algo-*")])
"""
    job = trainer.run(HOST + script, ResourceConfig=TWO, EnableNetworkIsolation=True)
    assert job.reported("algo-1") == {"heard": "algo-2", "disk": ["algo-1"], "name": "algo-1"}
    assert job.reported("algo-2") == {"heard": "algo-1", "disk": ["algo-2"], "name": "algo-2"}


@pytest.mark.one_machine
def test_when_one_host_fails_the_others_stop_and_its_failure_is_reported(trainer):
    script = cleandoc("""
        if host == 'algo-2': raise ValueError('the real cause')
        sleep_forever()
    """)
    job = trainer.run(HOST + script, status="Failed", ResourceConfig={"InstanceCount": 3})
    assert "the real cause" in job.reason
    assert "algo-2" in job.reason


def test_an_echo_that_exits_sooner_is_not_taken_for_the_cause(trainer):
    script = """
import atexit, socket
if host == "algo-1":
    if not socket.create_server(("", 7777)).accept()[0].recv(1):
        raise RuntimeError("Connection closed by peer")
while (peer := socket.socket()).connect_ex(("algo-1", 7777)): time.sleep(0.01)
atexit.register(lambda: (peer.close(), time.sleep(1)))
raise ValueError("the real cause")
"""
    job = trainer.run(HOST + script, status="Failed", ResourceConfig=TWO)
    assert "the real cause" in job.reason


def test_artifacts_merge_and_both_sides_of_a_clash_are_kept(trainer):
    script = """
os.chdir("/opt/ml/model")
for name, content in {host: "own", "same": "equal", "clash": host}.items():
    Path(name).write_text(content)
"""
    job = trainer.run(HOST + script, ResourceConfig=TWO)
    assert job.files() == {"algo-1": b"own", "algo-2": b"own", "same": b"equal", "clash": b"algo-1"}
    assert job.files("output") == {"clashes/algo-2/model/clash": b"algo-2"}
    (warning,) = (line for line in job.lines() if "Warning" in line)
    assert "/opt/ml/model/clash differs on algo-1 and algo-2" in warning


def test_a_channel_reaches_only_its_instance_group(trainer):
    trainer.put("data/a", b"")
    groups = [
        {"InstanceType": "ml.c5.xlarge", "InstanceCount": 1, "InstanceGroupName": name}
        for name in ("feed", "learn")
    ]
    job = trainer.run(
        """
            report(group=os.environ['SM_CURRENT_INSTANCE_GROUP'])
            report(has=os.listdir('/opt/ml/input/data'))
        """,
        ResourceConfig={"InstanceType": None, "InstanceCount": None, "InstanceGroups": groups},
        InputDataConfig=[trainer.channel("raw", "data", {"InstanceGroupNames": ["feed"]})],
    )
    assert job.reported("algo-1") == {"group": "feed", "has": ["raw"]}
    assert job.reported("algo-2") == {"group": "learn", "has": []}
