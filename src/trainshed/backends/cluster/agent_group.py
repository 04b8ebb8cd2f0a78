"""The server's side of all the node agents of one attempt."""

import secrets
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait

from msgspec import Struct, field, json

from trainshed.backends.cluster.agent_session import AgentSession, NodeAssignment
from trainshed.backends.cluster.messages import AgentCommands, NetworkMode, Step
from trainshed.core.errors import UserError
from trainshed.core.events import StopReason
from trainshed.core.plan import Peer
from trainshed.core.workspace import Workspace
from trainshed.runtimes.errors import BuildCancelled
from trainshed.util.files import write_atomically

LEAST_SECONDS_TO_BEGIN = 30  # for a new agent to make its first call
POLL_SECONDS = 0.02


class ClusterAttemptState(Struct):
    """What the next server needs to take the attempt up. It is kept in the workspace."""

    assignments: list[NodeAssignment] = field(name="postings")
    network_mode: NetworkMode = field(name="link")
    timeout_seconds: float
    stop: StopReason | None = None
    hurry: bool = False
    # The attempt has ended, and its nodes go on sending their hosts' files.
    delivering: bool = False


class AgentGroup:
    """Holds an attempt's agent sessions, and the commands that the agents poll for.

    It outlives the attempt if the nodes are still sending files when that ends.
    """

    def __init__(
        self, workspace: Workspace, state: ClusterAttemptState, scheduler_name: str
    ) -> None:
        self.workspace = workspace
        self.state = state
        self.sessions = [
            AgentSession(assignment, workspace, number, self.notify)
            for number, assignment in enumerate(state.assignments)
        ]
        self.dead_nodes: Collection[str] = ()  # by the scheduler's account
        self.error: Exception | None = None  # met while answering an agent
        self.dismissed = False
        self.watchers: set[Callable[[], None]] = set()  # called when the commands change
        self._scheduler_name = scheduler_name
        self._subscribers: list[threading.Event] = []
        self._version = secrets.token_hex(4)
        self._peers: list[Peer] | None = None
        self._collect = state.delivering

    def subscribe(self) -> threading.Event:
        """Returns an event that is set whenever an agent reports something."""
        self._subscribers.append(news := threading.Event())
        return news

    def notify(self) -> None:
        """Wakes the subscribers."""
        for news in self._subscribers:
            news.set()

    def commands(self, session: AgentSession) -> AgentCommands:
        """Returns all that an agent should be doing now."""
        return AgentCommands(
            version=self._version,
            peers=self._peers,
            stop=self.state.stop,
            host_calls=list(session.host_calls),
            collect=self._collect,
            over=self.dismissed or session.lost,
            hurry=self.state.hurry,
        )

    def announce(self) -> None:
        """Has the agents fetch their commands again."""
        self._version = secrets.token_hex(4)
        for watcher in list(self.watchers):
            watcher()

    def save_state(self) -> None:
        """Writes `state` to the workspace. The agents hear of it even if that fails."""
        try:
            write_atomically(self.workspace.cluster_attempt, json.encode(self.state))
        finally:
            self.announce()

    def start_hosts(self, peers: list[Peer]) -> None:
        """Tells the agents where every host is, upon which they start theirs."""
        self._peers = peers
        self.announce()

    def collect(self) -> None:
        """Tells the agents to send what their hosts leave."""
        self._collect = True
        self.announce()

    def all_reached(self, step: Step) -> bool:
        return all(session.has(step) for session in self.sessions)

    def why_lost(self, session: AgentSession) -> str | None:
        """Says why an agent's node must be given up, if it must."""
        assignment, limit = session.assignment, self.state.timeout_seconds
        for placement in assignment.placements:
            if placement.node.id in self.dead_nodes:
                return f"{placement.node} is lost: {self._scheduler_name} says that it has died"
        silence = time.monotonic() - session.heard
        if session.has(Step.BEGUN) and silence > limit:
            return f"{assignment.node} is lost: it has been silent for {limit:g} s"
        if silence > max(limit, LEAST_SECONDS_TO_BEGIN):
            url = assignment.bootstrap.url
            return f"{assignment.node} is lost: it never reached the server at {url}"
        return None

    def call(self, request: bytes, seconds: float) -> list[bytes]:
        """Sends a host call to each live agent, and returns the replies that come in time."""
        key = secrets.token_hex(4)
        replies = {session: Future[bytes]() for session in self._live_sessions()}
        for session, reply in replies.items():
            session.host_calls[key] = request, reply
        self.announce()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not self.dismissed:
            awaited = [reply for session, reply in replies.items() if not session.lost]
            if not wait(awaited, timeout=1).not_done:
                break
        for session in replies:
            del session.host_calls[key]
        return [reply.result() for reply in replies.values() if reply.done()]

    def await_step(self, step: Step, seconds: float) -> None:
        """Waits at most so long for each live agent to reach a step."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not self.error:
            if all(session.has(step) for session in self._live_sessions()):
                return
            time.sleep(POLL_SECONDS)

    def await_delivery(self, cancelled: threading.Event) -> None:
        """Waits for the files that the nodes were still sending when the attempt ended."""
        self.error = None  # so that they try again
        while not self.all_reached(Step.DELIVERED):
            if cancelled.wait(POLL_SECONDS):
                raise BuildCancelled
            if self.error:
                raise self.error
            for session in self.sessions:
                if not session.has(Step.DELIVERED) and (cause := self.why_lost(session)):
                    raise UserError(f"node {cause}, and it hasn't sent all of its files")

    def dismiss(self) -> None:
        """Tells the agents that the attempt is over, upon which they delete their part of it."""
        self.dismissed = True
        self.announce()
        self.notify()

    def _live_sessions(self) -> list[AgentSession]:
        return [each for each in self.sessions if each.has(Step.BEGUN) and not each.lost]
