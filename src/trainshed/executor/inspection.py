"""What only the machine that a host is on can say about it."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec import Struct, json

from trainshed.core.events import Stack
from trainshed.core.evidence import Lookup
from trainshed.core.plan import Plan
from trainshed.core.workspace import Workspace
from trainshed.executor.invoke import InvokeRequest, InvokeResponse, invoke
from trainshed.executor.missing_paths import HostDisk, look_up
from trainshed.supervisor.monitor.usage import ProcessTree
from trainshed.supervisor.sandbox.namespaces import identity_of
from trainshed.supervisor.stacks import stack_of


class Question(Struct, frozen=True):
    stacks: bool = False
    paths: dict[str, str] = {}  # each with the host that couldn't find it
    cwd: str = "/"
    invocation: InvokeRequest | None = None


class HostProcess(Struct, frozen=True):
    pid: int
    machine: str


class ProcessStack(Struct, frozen=True):
    host: str
    pid: int
    stack: Stack


class Answer(Struct):
    launchers: dict[str, HostProcess] = {}  # of the hosts that are running
    stacks: list[ProcessStack] = []
    lookups: list[Lookup] = []
    inference: InvokeResponse | None = None


Ask = Callable[[Question], Answer]


def answer(workspace: Workspace, question: Question) -> Answer:
    if question.invocation:
        return Answer(inference=invoke(workspace, question.invocation))
    found = Answer()
    for folder in workspace.hosts.glob("algo-*"):
        with suppress(FileNotFoundError, ValueError):
            pid = int(workspace.host(folder.name).pid.read_text())
            found.launchers[folder.name] = HostProcess(pid, identity_of("pid"))
    if question.stacks:
        found.stacks = _stacks(workspace, found.launchers)
    if question.paths and workspace.plan.exists():
        plan = json.decode(workspace.plan.read_bytes(), type=Plan)
        disks = {host.name: HostDisk(host, workspace) for host in plan.hosts}
        found.lookups = [
            look_up(path, question.cwd, host, disks) for path, host in question.paths.items()
        ]
    return found


def combined(answers: Iterable[Answer]) -> Answer:
    whole, lookups = Answer(), dict[str, Lookup]()
    for each in answers:
        whole.launchers |= each.launchers
        whole.inference = whole.inference or each.inference
        whole.stacks += each.stacks
        for lookup in each.lookups:
            other = lookups.get(lookup.path, Lookup(lookup.path, []))
            # The node of the host that asked has also looked around.
            fuller = lookups[lookup.path] = (
                other if other.nearest_folder or other.similar else lookup
            )
            fuller.present_on = sorted([*other.present_on, *lookup.present_on])
    whole.lookups = list(lookups.values())
    return whole


def _stacks(workspace: Workspace, launchers: dict[str, HostProcess]) -> list[ProcessStack]:
    processes = [
        (host, pid) for host, at in launchers.items() for pid in ProcessTree().pids(at.pid)[1:]
    ]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda each: stack_of(each[1], workspace.host(each[0])), processes)
        return [
            ProcessStack(*each, stack)
            for each, stack in zip(processes, found, strict=True)
            if stack
        ]
