"""Runs one attempt's hosts on one node: prepares them, starts a supervisor, and reports."""

import fcntl
import logging
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from msgspec import json, structs

from trainshed.backends.cluster.agent.prepare import prepare_plan
from trainshed.backends.cluster.agent.server_client import (
    TIMEOUT_SECONDS,
    AttemptGone,
    ServerClient,
)
from trainshed.backends.cluster.agent.tunnel import open_tunnel
from trainshed.backends.cluster.agent.upload import NodeUploader
from trainshed.backends.cluster.host_calls import reply_to
from trainshed.backends.cluster.messages import (
    AgentBootstrap,
    AgentCommands,
    NetworkMode,
    NodeReady,
    NodeTask,
    Step,
)
from trainshed.core.containers import planned_containers
from trainshed.core.errors import UserError
from trainshed.core.events import Event, Fault, Output, Preparing, Stage, notice
from trainshed.core.plan import MultiNodeNetwork, Plan
from trainshed.core.workspace import Workspace
from trainshed.executor.inspection import LocalHosts
from trainshed.executor.local import LocalAttemptHandle, LocalExecutor
from trainshed.jobs.prepare.progress import ProgressThrottle
from trainshed.runtimes.errors import BuildCancelled
from trainshed.store.layout import Home
from trainshed.supervisor.event_log import EventLog
from trainshed.util.file_trees import remove_tree

HOST_CALLS_AT_ONCE = 2048  # each open stream holds one, and closing it takes another

logger = logging.getLogger(__name__)


def serve(given: bytes, executor: LocalExecutor | None = None) -> None:
    """Runs the agent for an encoded AgentBootstrap, and deletes its folder when that is over."""
    bootstrap = json.decode(given, type=AgentBootstrap)
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(bootstrap.gpus)
    home = Home.from_environment()
    home.create()
    sys.stderr = home.node_log.open("a", buffering=1)
    logging.basicConfig(format=f"%(asctime)s {bootstrap.name} %(message)s")
    # Nodes with networks of their own may still share a disk.
    folder = home.node_work / f"{bootstrap.name}-{bootstrap.token[:8]}"
    client = ServerClient(bootstrap)
    if not _claim(folder):
        return
    try:
        with suppress(AttemptGone):
            task = json.decode(client.call("order"), type=NodeTask)
            NodeAgent(
                task, home, Workspace(folder), client, executor or LocalExecutor(home)
            ).serve()
    finally:
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.current_thread():
                thread.join()
        remove_tree(folder)
        client.try_once("reached", b"", TIMEOUT_SECONDS, {"step": Step.LEFT})


class NodeAgent:
    """Carries out one NodeTask, while a second thread polls the server for commands."""

    def __init__(
        self,
        task: NodeTask,
        home: Home,
        workspace: Workspace,
        client: ServerClient,
        executor: LocalExecutor,
    ) -> None:
        self._task = task
        self._home = home
        self._workspace = workspace
        self._client = client
        self._executor = executor
        self._event_log = EventLog(workspace.event_log, task.job.state.attempt.number)
        self._uploader = NodeUploader(client, workspace)
        self._commands = AgentCommands()
        self._changed = threading.Condition()
        self._cancelled = threading.Event()
        self._answering = ThreadPoolExecutor(HOST_CALLS_AT_ONCE)
        self._handle: LocalAttemptHandle | None = None
        # The supervisor dies when the second is written to, or closed by our death.
        self._parent_pipe, self._kill_fd = os.pipe()

    def serve(self) -> None:
        """Runs the hosts and sends what they leave. Ends by raising AttemptGone."""
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            self._guarded(self._run)
            self._uploader.upload_events()
            self._client.call("reached", step=Step.FINISHED)
            self._await(lambda commands: commands.collect)
            if not self._guarded(lambda: self._uploader.upload_disks(self._task.cpus)):
                self._uploader.upload_events()
            self._await(lambda commands: commands.over)
        finally:
            os.write(self._kill_fd, b".")
            self._answering.shutdown(wait=False, cancel_futures=True)
            if self._handle:
                while self._handle.wait():
                    pass
                self._handle.close()

    def _guarded(self, work: Callable[[], None]) -> bool:
        """Does the work, and records its error as a fault. Returns whether it succeeded."""
        try:
            work()
        except BuildCancelled:
            pass
        except AttemptGone:
            raise
        except UserError as error:
            self._event_log.record(Fault.of(Stage.SETUP, error.problem))
        except Exception as error:
            logger.exception("failed")
            self._event_log.record(
                Fault(Stage.SETUP, f"on node {self._task.address}, {type(error).__name__}: {error}")
            )
        else:
            return True
        return False

    def _run(self) -> None:
        plan = self._agreed_plan()
        with self._changed:
            if self._cancelled.is_set():
                return
            self._handle = self._executor.start(self._workspace, plan)
        while self._handle.wait():
            self._uploader.upload_events()
        self._uploader.upload_events()
        if not self._uploader.saw_finished:
            said = (
                self._workspace.supervisor_log.read_text(errors="replace")
                .strip()
                .rpartition("\n")[2]
            )
            cause = said or "it was killed"
            message = f"the job's supervisor died on node {self._task.address}: {cause}"
            self._event_log.record(Fault(Stage.SETUP, message))

    def _agreed_plan(self) -> Plan:
        """Prepares this node, and returns its plan once every node is ready."""
        task, report = (
            self._task,
            ProgressThrottle(lambda message: self._report(Preparing(message))),
        )
        plan, notices = prepare_plan(
            task, self._home, self._workspace, self._client, self._executor, report, self._cancelled
        )
        if notices:
            self._report(
                Output(
                    planned_containers(plan)[0][1].name,
                    [line for text in notices for line in notice(text).splitlines()],
                )
            )
        tunnel, peers = open_tunnel(task)
        self._client.call(
            "reached",
            json.encode(NodeReady(_for_server(plan), peers)),
            step=Step.READY,
        )
        self._await(lambda commands: bool(commands.peers or commands.stop))
        multi_node_network = (
            None
            if task.network_mode is NetworkMode.BRIDGE
            else MultiNodeNetwork(self._commands.peers or [], tunnel)
        )
        return structs.replace(
            plan, multi_node_network=multi_node_network, parent_pipe_fd=self._parent_pipe
        )

    def _report(self, event: Event) -> None:
        self._event_log.record(event)
        self._uploader.upload_events()

    def _await(self, condition: Callable[[AgentCommands], bool]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._commands.over or condition(self._commands))
            if self._commands.over:
                raise AttemptGone

    def _listen(self) -> None:
        with suppress(AttemptGone):
            while not self._commands.over:
                if reply := self._client.call(
                    "directions", timeout=TIMEOUT_SECONDS, seen=self._commands.version
                ):
                    self._follow(json.decode(reply, type=AgentCommands))
        self._follow(AgentCommands(over=True))

    def _follow(self, commands: AgentCommands) -> None:
        with self._changed:
            before, self._commands = self._commands, commands
            if commands.stop or commands.over:
                self._cancelled.set()
            if commands.over:
                self._client.attempt_gone.set()
                os.write(self._kill_fd, b".")  # the supervisor dies, and its hosts with it
            elif self._handle and commands.stop and commands.stop is not before.stop:
                self._handle.stop(commands.stop)
            if self._handle and commands.hurry and not before.hurry:
                self._handle.hurry()
            self._changed.notify_all()
        for key in set(commands.host_calls) - set(before.host_calls):
            self._answering.submit(self._answer, key)

    def _answer(self, key: str) -> None:
        if call := self._client.call("question", key=key):
            self._client.call("answer", reply_to(call, LocalHosts(self._workspace)), key=key)


def _claim(folder: Path) -> bool:
    """Makes the attempt's folder and locks it until we exit. Returns False if it exists.

    Other folders that nobody has locked are from before a crash, and are deleted.
    """
    folder.parent.mkdir(exist_ok=True)
    parent = os.open(folder.parent, os.O_RDONLY)
    fcntl.flock(parent, fcntl.LOCK_EX)
    try:
        if folder.exists():
            return False
        for other in folder.parent.iterdir():
            with suppress(OSError):
                _hold(other)
                threading.Thread(target=remove_tree, args=(other,)).start()
        folder.mkdir()
        _hold(folder)
    finally:
        os.close(parent)
    return True


def _hold(folder: Path) -> None:
    fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)


def _for_server(plan: Plan) -> Plan:
    """Returns the plan without the hosts' inputs and settings, which only this node needs."""
    hosts = [
        structs.replace(host, inputs=[], environment={}, config_files={}) for host in plan.hosts
    ]
    return structs.replace(plan, hosts=hosts, containers=list(map(_for_server, plan.containers)))
