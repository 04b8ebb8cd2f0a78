"""One attempt on the cluster, as its runner sees it: a supervisor that happens to be many."""

import secrets
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, wait
from contextlib import closing, suppress
from pathlib import Path

from msgspec import Struct, field, json, structs

from trainshed.backends.base import AttemptHandle
from trainshed.backends.cluster.agent_session import AgentSession, NodeAssignment
from trainshed.backends.cluster.messages import AgentCommands, NetworkMode
from trainshed.core.errors import UserError
from trainshed.core.events import (
    Event,
    Fault,
    Finished,
    Packing,
    RuntimeReady,
    Stage,
    StopBegan,
    StopReason,
)
from trainshed.core.job import Attempt, Job
from trainshed.core.plan import Peer, Plan, SandboxCapabilities
from trainshed.core.stopping import prevailing_stop
from trainshed.core.workspace import Workspace
from trainshed.executor.local import LocalExecutor
from trainshed.jobs.time_limits import run_limit, runtime_limit
from trainshed.runtimes.errors import BuildCancelled
from trainshed.store.store import Store
from trainshed.supervisor.event_log import EventLog
from trainshed.supervisor.packing_cutoff import PackingCutoff
from trainshed.util.file_trees import remove_tree
from trainshed.util.files import write_atomically

LOOK_SECONDS, LEAVING_SECONDS = 1, 10
LEAST_SECONDS_TO_BEGIN = 30
ABANDONING_SECONDS = 15  # for nodes to say that their hosts have ended
GATHERING_SECONDS = 0.02  # for each node


class ClusterAttemptState(Struct):
    """Kept in the workspace, so that the next server can take the attempt up."""

    assignments: list[NodeAssignment] = field(name="postings")
    network_mode: NetworkMode = field(name="link")
    timeout_seconds: float
    stop: StopReason | None = None
    hurry: bool = False
    delivering: bool = (
        False  # the attempt has ended, and its nodes go on sending their hosts' files
    )


class ClusterAttempt:
    def __init__(
        self,
        job: Job,
        workspace: Workspace,
        attempt_state: ClusterAttemptState,
        store: Store,
        executor: LocalExecutor,
        launch: Callable[[Sequence[NodeAssignment]], None],
    ) -> None:
        self.job = job
        self.workspace = workspace
        self.attempt_state = attempt_state
        self.dead_nodes: Collection[str] = ()
        self.watchers: set[Callable[[], None]] = set()  # told when the commands change
        self.error: Exception | None = None  # met while answering a node
        self._news = threading.Event()
        self.sessions = [
            AgentSession(each, workspace, number, self._news.set)
            for number, each in enumerate(attempt_state.assignments)
        ]
        self.node_event_logs: Sequence[Path] = [session.event_log for session in self.sessions]
        self._store = store
        self._executor = executor
        self._launch: Callable[[Sequence[NodeAssignment]], None] | None = launch
        self._lock = threading.Lock()
        self._version = secrets.token_hex(4)
        self._peers: list[Peer] | None = None
        self._collect = attempt_state.delivering
        self._ended = self._over = False
        self._runtime_limit = runtime_limit(job)
        self._cutoff: PackingCutoff | None = None
        self._stopped_before_packing: StopReason | None = None
        self._packer: AttemptHandle | None = executor.find(workspace)

    def commands(self, session: AgentSession) -> AgentCommands:
        version, questions = self._version, list(session.questions)
        over = self._over or session.lost
        return AgentCommands(
            version,
            self._peers,
            self.attempt_state.stop,
            questions,
            self._collect,
            over,
            self.attempt_state.hurry,
        )

    def wait(self) -> bool:
        """The runner calls it when it has applied every event, so this is where we look at them."""
        if self._packer:
            return self._packer.wait()
        if self._ended:
            return False
        if self.error:
            raise self.error
        self._review(self._store.jobs.by_id(self.job.id).state.attempt)
        if not (self._packer or self._ended):
            self._news.wait(LOOK_SECONDS)
            # With many nodes there is always news, and one commit for all of it costs less.
            time.sleep(min(GATHERING_SECONDS * (len(self.sessions) - 1), LOOK_SECONDS))
            self._news.clear()
        return True

    def stop(self, reason: StopReason) -> None:
        with self._lock:
            prevailing = prevailing_stop(self.attempt_state.stop, reason)
            if prevailing is not self.attempt_state.stop:
                self.attempt_state.stop = prevailing
                self._change_attempt_state()
            if self._packer:
                self._packer.stop(reason)
            elif self._cutoff:
                self._cutoff.stop(reason)

    def hurry(self) -> None:
        with self._lock:
            self.attempt_state.hurry = True
            self._change_attempt_state()
            if self._packer:
                self._packer.hurry()

    def abandon(self) -> None:
        if self._packer:
            self._packer.abandon()
            return
        self.error, self._ended = None, True
        hosts_may_have_run = self.workspace.plan.exists()
        self._collect = self.attempt_state.delivering = hosts_may_have_run
        self.stop(StopReason.PEER_FAILED)
        self.hurry()
        deadline = time.monotonic() + ABANDONING_SECONDS
        while time.monotonic() < deadline and not self.error:
            if all(
                session.has("finished") or session.lost
                for session in self.sessions
                if session.has("begun")
            ):
                break
            time.sleep(0.02)

    def is_delivered(self) -> bool:
        return all(session.has("delivered") for session in self.sessions)

    def await_delivery(self, cancelled: threading.Event) -> None:
        """Waits for the files that the nodes were still sending when the attempt ended."""
        self.error = None  # so that they try again
        while not (self.is_delivered() or cancelled.wait(0.05)):
            if self.error:
                raise self.error
            for session in self.sessions:
                if not session.has("delivered") and (cause := self._why_lost(session)):
                    raise UserError(f"node {cause}, and it hasn't sent all of its files")
        if not self.is_delivered():
            raise BuildCancelled

    def close(self) -> None:
        if self._packer:
            self._packer.close()

    def call_agents(self, question: bytes, patience: float) -> list[bytes]:
        key = secrets.token_hex(4)
        sessions = [p for p in self.sessions if p.has("begun") and not p.lost]
        for session in sessions:
            session.questions[key] = question, Future()
        self._announce()
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline and not self._over:
            awaited = [session.questions[key][1] for session in sessions if not session.lost]
            if not wait(awaited, LOOK_SECONDS).not_done:
                break
        replies = [session.questions.pop(key)[1] for session in sessions]
        return [reply.result() for reply in replies if reply.done()]

    def end(self) -> None:
        """An encrypted job's plain files must be gone before it shows as ended."""
        self._over = True
        self._announce()
        deadline = time.monotonic() + (LEAVING_SECONDS if self.job.spec.output_kms_key else 0)
        while time.monotonic() < deadline and any(
            p.has("begun") and not (p.left or p.lost) for p in self.sessions
        ):
            time.sleep(0.02)

    def _review(self, attempt: Attempt) -> None:
        self._launch_once()
        if self._notice_losses():
            return
        if self._peers is None and all(session.has("offer") for session in self.sessions):
            self._introduce()
        broken = any(fault.stage is Stage.SETUP for fault in attempt.faults)
        if attempt.stop_reason or broken or not all(each.succeeded for each in attempt.exits):
            self.stop(attempt.stop_reason or StopReason.PEER_FAILED)
        if self._runtime_limit and not attempt.training_started:
            deadline, limit = self._runtime_limit
            if time.time() > deadline:
                self.stop(limit)
        applied = attempt.node_offsets or [0] * len(self.sessions)
        if not all(
            session.lost or (session.has("finished") and session.event_log_bytes() == offset)
            for session, offset in zip(self.sessions, applied, strict=True)
        ):
            return
        interrupted = StopReason.INTERRUPTED is self.attempt_state.stop
        if broken or interrupted or not self.job.spec.uploads_model or not attempt.exits:
            # Hosts that were told to stop before they began have said nothing of it.
            self._record(
                *([StopBegan(self.attempt_state.stop)] if self.attempt_state.stop else []),
                Finished(),
            )
            self._ended = True
        else:
            self._review_collection(attempt)

    def _review_collection(self, attempt: Attempt) -> None:
        """Packs once the nodes have sent their hosts' folders, unless a stop can't wait."""
        limit = run_limit(self.job, attempt.training_started or time.time())
        with self._lock:
            if self._cutoff is None:
                self._stopped_before_packing = self.attempt_state.stop
                self._cutoff = PackingCutoff(self.attempt_state.stop, limit)
                self._collect = True
                self._record(Packing(0, 0, 0))
                self._announce()
            if self.attempt_state.hurry:
                self._cutoff.hurry()
            if self.is_delivered():
                self._pack(limit)
            elif reason := self._cutoff.reason_to_give_up():
                self.attempt_state.delivering = self._ended = True
                self._change_attempt_state()
                self._record(Fault.cut_short(reason), Finished())

    def _launch_once(self) -> None:
        """A node agent that is started twice, by two servers, runs once."""
        if self._launch:
            with suppress(UserError):  # Ray is away, and we try again
                self._launch(
                    [session.assignment for session in self.sessions if not session.has("begun")]
                )
                self._launch = None

    def _notice_losses(self) -> bool:
        causes = {
            session: self._why_lost(session)
            for session in self.sessions
            if not (session.lost or session.has("delivered"))
        }
        for session, cause in causes.items():
            if cause:
                session.lost = True
                hosts = ", ".join(placement.host for placement in session.assignment.placements)
                advice = "Check the node. With max_retry_attempts, a job starts again by itself."
                summary = f"Node {cause}; it had {hosts}"
                self._record(Fault(Stage.SETUP, summary, node_lost=True, fix=advice))
                self._announce()
        return any(causes.values())

    def _why_lost(self, session: AgentSession) -> str | None:
        for placement in session.assignment.placements:
            if placement.node.id in self.dead_nodes:
                return f"{placement.node} is lost: Ray says that it has died"
        silence, limit = time.monotonic() - session.heard, self.attempt_state.timeout_seconds
        if session.has("begun") and silence > limit:
            return f"{session.assignment.node} is lost: it has been silent for {limit:g} s"
        if silence > max(limit, LEAST_SECONDS_TO_BEGIN):
            url = session.assignment.bootstrap.url
            return f"{session.assignment.node} is lost: it never reached the server at {url}"
        return None

    def _introduce(self) -> None:
        ready_nodes = [session.ready() for session in self.sessions]
        order = [host.name for host in self.job.spec.hosts]
        hosts = sorted(
            (h for ready in ready_nodes for h in ready.plan.hosts),
            key=lambda h: order.index(h.name),
        )
        plan = structs.replace(
            ready_nodes[0].plan,
            hosts=hosts,
            sandbox_capabilities=SandboxCapabilities(),
            upload_only=True,
        )
        write_atomically(self.workspace.plan, json.encode(plan))
        self._record(RuntimeReady(plan.runtime.prefix))
        self._peers = sorted(
            (p for ready in ready_nodes for p in ready.peers), key=lambda p: order.index(p.host)
        )
        self._announce()

    def _pack(self, limit: tuple[float, StopReason]) -> None:
        """The hosts' folders are here now, so a failed upload can be tried again as usual."""
        pool = self._store.home.pool_folder(self.job.id)
        for cache in self.workspace.pool.glob("*/"):
            remove_tree(pool / cache.name)
            pool.mkdir(parents=True, exist_ok=True)
            cache.rename(pool / cache.name)
        plan = json.decode(self.workspace.plan.read_bytes(), type=Plan)
        plan = structs.replace(plan, stopped_for=self._stopped_before_packing, packing_limit=limit)
        self._packer = self._executor.start(self.workspace, plan)
        if self.attempt_state.stop:
            self._packer.stop(self.attempt_state.stop)
        if self.attempt_state.hurry:
            self._packer.hurry()

    def _change_attempt_state(self) -> None:
        try:
            write_atomically(self.workspace.cluster_attempt, json.encode(self.attempt_state))
        finally:
            self._announce()

    def _record(self, *events: Event) -> None:
        with closing(
            EventLog(self.workspace.event_log, self.job.state.attempt.number)
        ) as event_log:
            for event in events:
                event_log.record(event)
        self._news.set()

    def _announce(self) -> None:
        self._version = secrets.token_hex(4)
        for watcher in list(self.watchers):
            watcher()
