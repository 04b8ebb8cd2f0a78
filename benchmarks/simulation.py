"""A simulation: the real server, with 1,000 made-up hosts that report as node agents do."""

import asyncio
import random
import statistics
import subprocess
import sys
import time

import psutil
from msgspec import json
from support.cluster import RayCluster
from support.jobs import Job, Trainer
from support.server import REPOSITORY

from benchmarks.common import report, timed
from trainshed.backends.cluster.agent_group import ClusterAttemptState
from trainshed.backends.cluster.agent_session import NodeAssignment
from trainshed.backends.cluster.messages import AgentBootstrap, NetworkMode
from trainshed.backends.cluster.placement import HostPlacement, Node, Resources
from trainshed.core.events import EventRecord, Output, Sample
from trainshed.core.workspace import Workspace
from trainshed.job_kinds.registry import kind_of
from trainshed.job_kinds.training.spec import to_spec
from trainshed.jobs.state_machine import new_state
from trainshed.store.layout import Home
from trainshed.store.server_files import new_keys
from trainshed.store.store import Store
from trainshed.util.files import write_atomically

JOBS = 50
HOSTS = 20
SECONDS = 30
LINE_SECONDS = 1
LINES_PER_SAMPLE = 5


def measure_simulated_hosts(cluster: RayCluster) -> None:
    server = cluster.server().start()
    trainer = Trainer(server)
    requests = [
        trainer.request("pass", ResourceConfig={"InstanceCount": HOSTS}) for _ in range(JOBS)
    ]
    server.kill()
    store = Store(Home(server.home))
    for number, request in enumerate(requests):
        leave_running(store, request, number)
    process, job = psutil.Process(server.start().pid), Job(trainer, requests[0]["TrainingJobName"])
    try:
        time.sleep(8)  # it is taking the jobs up
        quiet = statistics.median(timed(job.describe) for _ in range(50))
        command = [
            *cluster.network.enter,
            sys.executable,
            "-m",
            "benchmarks.simulation",
            server.url.rpartition(":")[2],
        ]
        with subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE) as hosts:
            time.sleep(8)
            process.cpu_percent()
            busy = [time.sleep(0.2) or timed(job.describe) for _ in range(75)]
            percent, megabytes = process.cpu_percent(), process.memory_info().rss / 1e6
            sent = int(hosts.communicate()[0])
        time.sleep(3)
        streams = (store.logs.streams_of(each.id) for each in store.jobs.unfinished())
        stored = sum(stream.lines for of_job in streams for stream in of_job)
    finally:
        server.kill()
    report(
        "Simulation, 1,000 hosts with a line a second: server CPU", percent, 100, "one core", "%"
    )
    report("  its memory", megabytes, psutil.virtual_memory().total / 1e6, "the machine's", "MB")
    report(
        "  DescribeTrainingJob",
        1000 * statistics.median(busy),
        1000 * quiet,
        "with silent hosts",
        "ms",
    )
    report(
        "  lines stored",
        stored,
        JOBS * HOSTS * SECONDS / LINE_SECONDS,
        f"lines due; {sent} sent",
        "",
    )


def leave_running(store: Store, request: dict, number: int) -> None:
    """Stores a running cluster job, as an earlier server would have left it."""
    spec = to_spec(request, "us-east-1")
    job = store.jobs.add(spec, request, new_keys(), new_state(spec), {}, kind_of(spec).log_streams)
    workspace, assignments = Workspace(store.home.attempt_folder(job.id, 1)), []
    for index, host in enumerate(spec.hosts):
        token = f"{number}-{index}"
        placement = HostPlacement(
            host.name, Node(token, token, token, True, Resources()), Resources()
        )
        assignments.append(NodeAssignment([placement], AgentBootstrap(token, "", token, None, [])))
        write_atomically(workspace.nodes / str(index) / "begun", b"")
    write_atomically(
        workspace.cluster_attempt,
        json.encode(ClusterAttemptState(assignments, NetworkMode.TUNNEL, 600)),
    )


async def host(port: int, job: int, index: int) -> int:
    async def connect():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)

        async def call(target: str, body: bytes = b"") -> bytes:
            head = (
                f"POST /_node/{target} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {job}-{index}"
            )
            writer.write(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
            length = (
                (await reader.readuntil(b"\r\n\r\n")).partition(b"content-length:")[2].split()[0]
            )
            return await reader.readexactly(int(length))

        return call

    async def heartbeat() -> None:
        call = await connect()
        seen = json.decode(await call("directions?seen="))["version"]
        while True:
            await call(f"directions?seen={seen}")

    await asyncio.sleep(random.random() * LINE_SECONDS)
    beating, call, offset, name = (
        asyncio.create_task(heartbeat()),
        await connect(),
        0,
        f"algo-{index + 1}",
    )
    began, sent = time.monotonic(), 0
    while sent < SECONDS / LINE_SECONDS:
        # A node agent that has fallen behind sends all that it has at once.
        due = range(
            sent, min(int((time.monotonic() - began) / LINE_SECONDS) + 1, SECONDS // LINE_SECONDS)
        )
        events = [Output(name, [f"step {step} loss=0.31 rate=1e-4"]) for step in due]
        events += [Sample(name, 100, 1, 2, 1, 2) for step in due if step % LINES_PER_SAMPLE == 0]
        body = b"".join(
            json.encode(EventRecord(1, 1, 0, time.time(), event)) + b"\n" for event in events
        )
        offset, sent = int(await call(f"events?offset={offset}", body)), sent + len(due)
        await asyncio.sleep(began + sent * LINE_SECONDS - time.monotonic())
    beating.cancel()
    return sent


async def all_hosts(port: int) -> None:
    print(sum(await asyncio.gather(*(host(port, j, h) for j in range(JOBS) for h in range(HOSTS)))))


if __name__ == "__main__":
    asyncio.run(all_hosts(int(sys.argv[1])))
