"""The cluster as a place to run hosts."""

import math
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import DecodeError, json

from trainshed.backends.cluster.agent_session import Post, Posting, Seat
from trainshed.backends.cluster.attempt import Lease, Terms
from trainshed.backends.cluster.messages import Link, Ticket
from trainshed.backends.cluster.node_tasks import order_for
from trainshed.backends.cluster.nodes import Roster
from trainshed.backends.ray.driver_client import RayUnreachable
from trainshed.backends.ray.placement_groups import Reservations, needs_tunnel
from trainshed.config import Config
from trainshed.core.job import Job
from trainshed.core.plan import Gpu
from trainshed.core.spec import JobSpec
from trainshed.core.workspace import Workspace
from trainshed.executor.inspection import Answer, Question, answer
from trainshed.executor.local import LocalBackend, LocalSupervision
from trainshed.jobs.errors import BadRequest
from trainshed.jobs.prepare.node import Launch
from trainshed.jobs.writer import Journal
from trainshed.store.jobs import NoSuchJob
from trainshed.store.store import Store
from trainshed.util.files import write_atomically

LOOK_SECONDS, SWEEP_SECONDS = 1, 60
_NOTICES = {
    Link.DIRECT: "The hosts are on their nodes' own network, and can reach what the nodes can.",
    Link.TUNNEL: "The hosts talk through WireGuard and not the nodes' faster network, because {}.",
}


class Cluster:
    gpus: Sequence[Gpu] = ()  # Ray hands them out
    usual_limit = math.inf

    def __init__(self, store: Store, roster: Roster, name: str, certificate: str | None) -> None:
        self.roster = roster
        self.leases: dict[int, Lease] = {}
        self._store = store
        self._backend = LocalBackend(store.home)
        self._certificate = certificate
        self._reservations = Reservations(roster, name)
        self._seated: dict[int, tuple[list[Seat], dict[str, list[str]], Link, str | None]] = {}
        self._direct: dict[int, set[str]] = {}  # the networks that each job has its ports on
        self._posts: dict[str, tuple[Lease, Post]] = {}  # by token
        self._delivering: dict[int, Lease] = {}  # of ended jobs, whose files are still arriving
        self._lock = threading.Lock()
        self._resume_deliveries()

    def watch(self) -> None:
        """Call it once the jobs of an earlier server have been found."""
        threading.Thread(target=self._watch, daemon=True).start()

    def post_of(self, token: str) -> tuple[Lease, Post] | None:
        found = self._posts.get(token)
        if found is None or found[1].lost:
            self.roster.forgive(token.partition("-")[0])  # it can reach us again
            return None
        found[1].heard = time.monotonic()
        return found

    def admit(self, spec: JobSpec, config: Config) -> None:
        pass  # what a node can do is known only once there is one

    def gpus_wanted(self, spec: JobSpec, config: Config) -> int:
        return 0

    def reserve(self, job: Job, config: Config, waiting: Callable[[str], None]) -> None:
        seats, gpus = self._reservations.reserve(job, config, waiting)
        while not (choice := self._choose_link(job, config, seats)):
            waiting("another job has the network of one of its nodes, and there is no wireguard-go")
            time.sleep(LOOK_SECONDS)
        self._seated[job.id] = seats, gpus, *choice

    def start(self, launch: Launch, journal: Journal) -> Lease:
        job, workspace = launch.job, launch.workspace
        seats, gpus, link, why = self._seated.pop(job.id)
        postings = []
        for number, network in enumerate(dict.fromkeys(map(_network, seats))):
            together = [seat for seat in seats if _network(seat) == network]
            node = together[0].node
            url = self.roster.url_for(node) or ""
            ticket = Ticket(
                name=self._reservations.name_of(job),
                url=url,
                token=f"{node.id}-{secrets.token_hex(24)}",
                certificate=self._certificate if url.startswith("https:") else None,
                gpus=[gpu for seat in together for gpu in gpus[seat.host]],
            )
            postings.append(Posting(together, ticket))
            order = order_for(
                launch, {seat.host: seat.room.cpus for seat in together}, node.address, link
            )
            write_atomically(workspace.nodes / str(number) / "order.json", json.encode(order))
        workspace.outbox.mkdir()
        journal.tell(
            "Placed " + ", ".join(f"{seat.host} on {seat.node.address}" for seat in seats) + "."
        )
        if link in _NOTICES:
            journal.tell(_NOTICES[link].format(why))
        with journal.commit() as state:
            state.attempt.nodes = {seat.host: seat.node.address for seat in seats}
        terms = Terms(postings, link, launch.config.cluster.node_timeout_seconds)
        write_atomically(workspace.lease, json.encode(terms))
        return self._take_up(job, workspace, terms)

    def find(self, job: Job, workspace: Workspace) -> Lease | LocalSupervision | None:
        if not workspace.lease.exists():
            return self._backend.find(workspace)  # a server without --ray may have started it
        self._reservations.keep(job)
        return self._take_up(job, workspace, json.decode(workspace.lease.read_bytes(), type=Terms))

    def ask(self, job: Job, workspace: Workspace, question: Question) -> Answer:
        lease = self.leases.get(job.id)
        return lease.ask(question) if lease else answer(workspace, question)

    def leave(self, job: Job) -> None:
        if lease := self.leases.pop(job.id, None):
            if lease.terms.delivering:
                self._delivering[job.id] = lease
            else:
                self._dismiss(lease)
        self._seated.pop(job.id, None)
        self._direct.pop(job.id, None)
        self._reservations.release(job)

    def await_files(self, job: Job, cancelled: threading.Event) -> None:
        if lease := self._delivering.get(job.id):
            lease.await_delivery(cancelled)

    def _dismiss(self, lease: Lease) -> None:
        """Tells the nodes that the attempt is over, upon which they delete their part of it."""
        lease.end()
        for post in lease.posts:
            del self._posts[post.posting.ticket.token]
            if post.lost and not any(
                seat.node.id in lease.dead_nodes for seat in post.posting.seats
            ):
                self.roster.shun(post.posting.node)

    def _resume_deliveries(self) -> None:
        """Takes up the ended jobs whose nodes were still sending files to an earlier server."""
        for file in self._store.home.work.glob("[0-9]*/*/lease.json"):
            with suppress(NoSuchJob, DecodeError):
                job = self._store.jobs.by_id(int(file.parent.parent.name))
                terms = json.decode(file.read_bytes(), type=Terms)
                if terms.delivering and (job.state.status.ended or job.state.attempt.upload_only):
                    lease = self._take_up(job, Workspace(file.parent), terms)
                    lease.close()
                    self.leave(job)

    def _end_deliveries(self) -> None:
        """Lets go of the nodes that have sent everything, or whose job has been deleted."""
        for job_id, lease in list(self._delivering.items()):
            if lease.is_delivered() or not lease.workspace.lease.exists():
                self._dismiss(self._delivering.pop(job_id))

    def _choose_link(
        self, job: Job, config: Config, seats: Sequence[Seat]
    ) -> tuple[Link, str | None] | None:
        """With why it must be a tunnel. None if the job has to wait."""
        networks = set(map(_network, seats))
        if len(networks) == 1 or job.spec.serving:  # such hosts never talk to each other
            return Link.BRIDGE, None
        with self._lock:
            lasting = (setting := needs_tunnel(job.spec, config)) and f"of {setting}"
            lasting = lasting or (
                "some of them share a node" if len(networks) < len(seats) else None
            )
            taken = any(networks & others for others in list(self._direct.values()))
            if not (lasting or taken):
                self._direct[job.id] = networks
                return Link.DIRECT, None
        surveys = (seat.node.survey for seat in seats if seat.node.survey)
        obstacle = next(
            (survey.tunnel_obstacle for survey in surveys if survey.tunnel_obstacle), None
        )
        if obstacle and lasting:
            raise BadRequest(
                f"The hosts need a tunnel because {lasting}, and there can be none: {obstacle}."
            )
        return None if obstacle else (Link.TUNNEL, lasting or "another job has that")

    def _take_up(self, job: Job, workspace: Workspace, terms: Terms) -> Lease:
        lease = self.leases[job.id] = Lease(
            job, workspace, terms, self._store, self._backend, self._launch
        )
        self._posts |= {post.posting.ticket.token: (lease, post) for post in lease.posts}
        if terms.link is Link.DIRECT:
            self._direct[job.id] = {_network(posting.seats[0]) for posting in terms.postings}
        return lease

    def _launch(self, postings: Sequence[Posting]) -> None:
        if postings:
            tickets = {each.node.id: json.encode(each.ticket).decode() for each in postings}
            self.roster.ray.call("launch", tickets=tickets)

    def _watch(self) -> None:
        swept_at = -math.inf
        while True:
            self._end_deliveries()
            with suppress(RayUnreachable):  # then only silence shows that a node is lost
                if (
                    time.monotonic() - swept_at > SWEEP_SECONDS
                    or swept_at < self.roster.ray.connected_at
                ):
                    self._reservations.sweep()
                    self.roster.layout()
                    swept_at = time.monotonic()
                if self.leases:
                    dead = {node.id for node in self.roster.layout().nodes if not node.alive}
                    for lease in list(self.leases.values()):
                        lease.dead_nodes = dead
            time.sleep(LOOK_SECONDS)


def _network(seat: Seat) -> str:
    return seat.node.survey.network if seat.node.survey else seat.node.id
