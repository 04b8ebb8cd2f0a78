"""Finds room for jobs on the cluster, in the order that they came, so that no large one starves."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from trainshed.backends.cluster.agent_session import Seat
from trainshed.backends.cluster.nodes import Roster
from trainshed.backends.cluster.placement import (
    Layout,
    Node,
    Room,
    describe_need,
    fit,
    room_of,
    too_large,
)
from trainshed.backends.ray.driver_client import RayUnreachable
from trainshed.config import Config
from trainshed.core.job import Job
from trainshed.core.spec import JobSpec
from trainshed.jobs.errors import BadRequest, NeverFits
from trainshed.jobs.prepare.allocation import instance_type

LOOK_SECONDS = 0.5
REJOINING_SECONDS = 120  # for nodes to come back after the head has


@dataclass(frozen=True)
class Wish:
    bundles: list[Room]
    strategy: str
    avoid: list[str]


class _NotNow(Exception):
    """The job can't be placed as the cluster is, and mustn't hold up those that can."""


def needs_tunnel(spec: JobSpec, config: Config) -> str | None:
    """The setting that forbids its hosts the nodes' own network."""
    encrypted = "encrypt_inter_container_traffic" if spec.encrypts_traffic else None
    forced = 'network = "tunnel"' if config.cluster.network == "tunnel" else None
    return config.cut_off_by(spec) or encrypted or forced


class Reservations:
    def __init__(self, roster: Roster, prefix: str) -> None:
        self._roster = roster
        self._prefix = prefix
        self._changed = threading.Condition()
        self._line: dict[int, str] = {}
        self._held: set[str] = set()

    def name_of(self, job: Job) -> str:
        return f"{self._prefix}-{job.id}-{job.state.attempt.number}"

    def reserve(
        self, job: Job, config: Config, waiting: Callable[[str], None]
    ) -> tuple[list[Seat], dict[str, list[str]]]:
        """With each host's GPUs."""
        self.keep(job)
        asked: Wish | None = None
        try:
            while True:
                try:
                    layout = self._roster.layout()
                    wish = self._wish(job, config, layout)
                    if ahead := self._await_front(job):
                        waiting(f"{ahead} came first")
                        continue
                    if wish != asked:  # an earlier server may have left one too
                        self._roster.ray.call("release", name=self.name_of(job))
                    asked = wish
                    if seated := self._ask(job, wish):
                        return seated
                    waiting(
                        f"it needs {describe_need(wish.bundles)}, and the cluster has no room now"
                    )
                except (RayUnreachable, _NotNow) as reason:
                    if isinstance(reason, _NotNow):
                        self._step_aside(job)
                    waiting(str(reason))
                    time.sleep(LOOK_SECONDS)
        finally:
            self._step_aside(job)

    def keep(self, job: Job) -> None:
        self._held.add(self.name_of(job))

    def release(self, job: Job) -> None:
        if (name := self.name_of(job)) in self._held:
            self._held.discard(name)
            threading.Thread(target=self._release, args=([name],), daemon=True).start()

    def sweep(self) -> None:
        """Frees what an earlier server, or a broken connection, has left reserved."""
        names = self._roster.ray.call("reservations")
        self._release(
            [name for name in names if name.startswith(self._prefix) and name not in self._held]
        )

    def _release(self, names: Sequence[str]) -> None:
        with suppress(RayUnreachable):
            for name in names:
                self._roster.ray.call("release", name=name)

    def _await_front(self, job: Job) -> str | None:
        """The name of the job that is still ahead."""
        with self._changed:
            self._line[job.id] = job.spec.name
            self._changed.wait_for(lambda: min(self._line) == job.id, 2 * LOOK_SECONDS)
            return None if min(self._line) == job.id else self._line[min(self._line)]

    def _step_aside(self, job: Job) -> None:
        with self._changed:
            self._line.pop(job.id, None)
            self._changed.notify_all()

    def _ask(self, job: Job, wish: Wish) -> tuple[list[Seat], dict[str, list[str]]] | None:
        amounts = [{"CPU": b.cpus, "GPU": b.gpus, "memory": b.memory_bytes} for b in wish.bundles]
        bundles = [{name: amount for name, amount in each.items() if amount} for each in amounts]
        placed = self._roster.ray.call(
            "reserve",
            name=self.name_of(job),
            bundles=bundles,
            strategy=wish.strategy,
            avoid=wish.avoid,
        )
        if placed is None:
            return None
        nodes = self._roster.usable({each["node"] for each in placed})
        if nodes is None:  # one has just joined or gone
            return None
        names = [host.name for host in job.spec.hosts]
        seats = [
            Seat(name, nodes[each["node"]], room)
            for name, each, room in zip(names, placed, wish.bundles, strict=True)
        ]
        return seats, {name: each["gpus"] for name, each in zip(names, placed, strict=True)}

    def _wish(self, job: Job, config: Config, layout: Layout) -> Wish:
        spec, usable = job.spec, [node for node in layout.nodes if node.usable]
        wanted = [room_of(instance_type(host.instance_type, config)) for host in spec.hosts]
        present = [node.room for node in usable]
        possible = [*present]
        for room, most in layout.growth:
            more = (
                len(wanted)
                if most < 0
                else min(most - sum(_alike(room, other) for other in present), len(wanted))
            )
            possible += [room] * more if room.cpus else []
        avoid = sorted(node.id for node in layout.nodes if node.alive and node.problem)
        obstacle = _tunnel_obstacle(usable) if wanted[1:] and not spec.serving else None
        setting = needs_tunnel(spec, config)
        # With no tunnel, hosts either share one machine, or each has a node's network to itself.
        strategies = (
            ["PACK"] if not obstacle else ["STRICT_PACK", *([] if setting else ["STRICT_SPREAD"])]
        )
        for strategy in strategies:
            if bundles := fit(wanted, possible, strategy):
                return Wish(bundles, strategy, avoid)
        if config.cluster.autoscales:
            return Wish(wanted, strategies[-1], avoid)
        if obstacle and fit(wanted, possible, "PACK"):
            raise BadRequest(
                f"The job's hosts don't fit on one node, so {setting or 'their layout'} needs a "
                f"tunnel between nodes, and there can be none: {obstacle}",
                fix="Install wireguard-go on every node, and let it open /dev/net/tun.",
            )
        ray = self._roster.ray
        unsettled = any(
            n.alive and n.room.cpus and not (n.survey or n.problem) for n in layout.nodes
        )
        rejoining = ray.connections > 1 and time.monotonic() - ray.connected_at < REJOINING_SECONDS
        resuming = spec.spot and job.state.attempt.number > 1
        if unsettled or rejoining or resuming or self._roster.shuns_any():
            raise _NotNow(too_large(wanted, layout.nodes, who="it").summary)
        raise NeverFits.of(too_large(wanted, layout.nodes))


def _tunnel_obstacle(nodes: Sequence[Node]) -> str | None:
    surveys = {node: node.survey for node in nodes if node.survey}
    if len({survey.network for survey in surveys.values()}) == 1:
        return None  # they are one machine, and its bridge will do
    return next(
        (f"on {node}, {s.tunnel_obstacle}" for node, s in surveys.items() if s.tunnel_obstacle),
        None,
    )


def _alike(one: Room, other: Room) -> bool:
    """A node that is up reports less memory than its group was declared with."""
    return (one.cpus, one.gpus) == (other.cpus, other.gpus)
