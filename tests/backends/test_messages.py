"""What travels between the server and the nodes, including those of release 0.1.0."""

import json
from pathlib import Path

import msgspec

from trainshed.backends.cluster.agent.prepare import relocate
from trainshed.backends.cluster.agent_group import AgentGroup, ClusterAttemptState
from trainshed.backends.cluster.host_calls import RemoteHosts
from trainshed.backends.cluster.messages import Step
from trainshed.core.plan import FolderInput, HostInputs, Mount, PipeInput, PipePart, Staged
from trainshed.core.workspace import Workspace
from trainshed.executor.invoke import NO_ANSWER, InvokeRequest

OLD_NODE = {"id": "n", "address": "10.0.0.2", "name": "a", "alive": True, "room": {"cpus": 2}}
OLD_STATE = {
    "postings": [
        {
            "seats": [{"host": "algo-1", "node": OLD_NODE, "room": {"cpus": 1}}],
            "ticket": {"name": "r", "url": "", "token": "t", "certificate": None, "gpus": []},
        }
    ],
    "link": "bridge",
    "timeout_seconds": 30,
    "stop": "requested",
}


def old_agent(call, seconds):
    """Replies as release 0.1.0 did: by the fields that are set, and with every key."""
    call = json.loads(call)
    reply = {"launchers": {}, "stacks": [], "lookups": [], "inference": None}
    if invocation := call.get("invocation"):
        reply["inference"] = {"status": 200, "body": invocation["body"]}
    else:
        reply["launchers"] = {"algo-1": {"pid": 7, "machine": "m"}}
    if call.get("stacks"):
        reply["stacks"] = [{"host": "algo-1", "pid": 8, "stack": {"rank": None, "frames": []}}]
    for path, host in call.get("paths", {}).items():
        reply["lookups"].append({"path": path, "present_on": [host]})
    return [json.dumps(reply).encode()]


def test_an_old_agent_answers_every_host_call():
    hosts = RemoteHosts(old_agent)
    assert hosts.locate()["algo-1"].pid == 7
    assert [process.pid for process in hosts.dump_stacks()] == [8]
    assert hosts.find_paths({"/a": "algo-1"}, "/")[0].present_on == ["algo-1"]
    assert hosts.invoke(InvokeRequest(b"echo", {})).body == b"echo"


def test_a_silent_node_fails_an_invocation():
    silent = RemoteHosts(lambda call, seconds: [])
    assert silent.invoke(InvokeRequest(b"", {})).status == NO_ANSWER


def test_an_old_attempt_is_taken_up_where_it_was(tmp_path):
    (folder := tmp_path / "nodes/0").mkdir(parents=True)
    for name in ("begun", "offer"):
        (folder / name).touch()
    state = msgspec.convert(OLD_STATE, ClusterAttemptState)
    agents = AgentGroup(Workspace(tmp_path), state, "Ray")
    assert agents.all_reached(Step.READY)
    assert not agents.all_reached(Step.FINISHED)
    commands = msgspec.to_builtins(agents.commands(agents.sessions[0]))
    assert (commands["stop"], commands["questions"]) == ("requested", [])


def test_only_paths_in_the_workspace_move_to_a_node():
    def staged(workspace):
        record = [PipePart(f"{workspace}/inputs/0", "s3://b/k"), PipePart(text="/work/1/a.csv")]
        channels = [
            FolderInput("train", f"{workspace}/inputs/train", True, "/work/1/in-the-job"),
            PipeInput("pipe", [record], False, False, None),
        ]
        mounts = [Mount("/work/10/shared", "/opt/ml/input/data/shared")]
        return Staged({"algo-1": HostInputs(channels, mounts)}, f"{workspace}/code.tar.gz")

    assert relocate(staged("/work/1"), Path("/work/1"), Path("/node")) == staged("/node")
