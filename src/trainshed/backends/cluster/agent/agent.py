"""Stands in for the server on one node, for one attempt: prepares, starts a supervisor, reports."""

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

from trainshed.backends.cluster.agent.prepare import open_tunnel, outfit
from trainshed.backends.cluster.agent.server_client import TIMEOUT_SECONDS, Dismissed, ServerLink
from trainshed.backends.cluster.agent.upload import Shipper
from trainshed.backends.cluster.messages import Directions, Link, Offer, Order, Ticket
from trainshed.core.errors import UserError
from trainshed.core.events import Event, Fault, Output, Preparing, Stage, notice
from trainshed.core.plan import Crossing, Plan
from trainshed.core.workspace import Workspace
from trainshed.executor.inspection import Question, answer
from trainshed.executor.local import LocalBackend, LocalSupervision
from trainshed.jobs.prepare.node import Reporter
from trainshed.runtimes.errors import BuildCancelled
from trainshed.store.layout import Home
from trainshed.supervisor.event_log import Spool
from trainshed.util.file_trees import remove_tree

ANSWERS_AT_ONCE = 32

logger = logging.getLogger(__name__)


def serve(given: bytes) -> None:
    ticket, home = json.decode(given, type=Ticket), Home.from_environment()
    home.create()
    sys.stderr = home.node_log.open("a", buffering=1)
    logging.basicConfig(format=f"%(asctime)s {ticket.name} %(message)s")
    # Nodes with networks of their own may still share a disk.
    folder, link = home.node_work / f"{ticket.name}-{ticket.token[:8]}", ServerLink(ticket)
    if not _claim(folder):
        return
    try:
        with suppress(Dismissed):
            Deputy(
                json.decode(link.call("order"), type=Order), home, Workspace(folder), link
            ).serve()
    finally:
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.current_thread():
                thread.join()
        remove_tree(folder)
        link.try_once("reached", b"", TIMEOUT_SECONDS, {"step": "left"})


class Deputy:
    def __init__(self, order: Order, home: Home, workspace: Workspace, link: ServerLink) -> None:
        self._order = order
        self._home = home
        self._workspace = workspace
        self._link = link
        self._backend = LocalBackend(home)
        self._spool = Spool(workspace.spool, order.job.state.attempt.number)
        self._shipper = Shipper(link, workspace)
        self._directions = Directions()
        self._changed = threading.Condition()
        self._cancelled = threading.Event()
        self._answering = ThreadPoolExecutor(ANSWERS_AT_ONCE)
        self._supervision: LocalSupervision | None = None
        self._lifeline, self._held = os.pipe()

    def serve(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            self._guarded(self._run)
            self._shipper.ship_events()
            self._link.call("reached", step="finished")
            self._await(lambda directions: directions.collect)
            if not self._guarded(lambda: self._shipper.ship_disks(self._order.cpus)):
                self._shipper.ship_events()
            self._await(lambda directions: False)
        finally:
            os.write(self._held, b".")
            self._answering.shutdown(wait=False, cancel_futures=True)
            if self._supervision:
                self._supervision.close()

    def _guarded(self, work: Callable[[], None]) -> bool:
        try:
            work()
        except BuildCancelled:
            pass
        except Dismissed:
            raise
        except UserError as error:
            self._spool.record(Fault.of(Stage.SETUP, error.problem))
        except Exception as error:
            logger.exception("failed")
            self._spool.record(
                Fault(
                    Stage.SETUP, f"on node {self._order.address}, {type(error).__name__}: {error}"
                )
            )
        else:
            return True
        return False

    def _run(self) -> None:
        plan = self._agreed_plan()
        with self._changed:
            if self._cancelled.is_set():
                return
            self._supervision = self._backend.start(self._workspace, plan)
        while self._supervision.wait():
            self._shipper.ship_events()
        self._shipper.ship_events()
        if not self._shipper.saw_finished:
            said = (
                self._workspace.supervisor_log.read_text(errors="replace")
                .strip()
                .rpartition("\n")[2]
            )
            cause = said or "it was killed"
            message = f"the job's supervisor died on node {self._order.address}: {cause}"
            self._spool.record(Fault(Stage.SETUP, message))

    def _agreed_plan(self) -> Plan:
        """No host starts until every node is ready."""
        order, report = self._order, Reporter(lambda message: self._say(Preparing(message)))
        plan, notices = outfit(
            order, self._home, self._workspace, self._link, self._backend, report, self._cancelled
        )
        if notices:
            self._say(
                Output(
                    plan.hosts[0].name,
                    [line for text in notices for line in notice(text).splitlines()],
                )
            )
        tunnel, peers = open_tunnel(order)
        hosts = [
            structs.replace(host, inputs=[], environment={}, config_files={}) for host in plan.hosts
        ]
        self._link.call(
            "reached", json.encode(Offer(structs.replace(plan, hosts=hosts), peers)), step="offer"
        )
        self._await(lambda directions: bool(directions.peers or directions.stop))
        crossing = (
            None if order.link is Link.BRIDGE else Crossing(self._directions.peers or [], tunnel)
        )
        return structs.replace(plan, crossing=crossing, lifeline_fd=self._lifeline)

    def _say(self, event: Event) -> None:
        self._spool.record(event)
        self._shipper.ship_events()

    def _await(self, condition: Callable[[Directions], bool]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._directions.over or condition(self._directions))
            if self._directions.over:
                raise Dismissed

    def _listen(self) -> None:
        with suppress(Dismissed):
            while not self._directions.over:
                if reply := self._link.call(
                    "directions", timeout=TIMEOUT_SECONDS, seen=self._directions.version
                ):
                    self._follow(json.decode(reply, type=Directions))
        self._follow(Directions(over=True))

    def _follow(self, directions: Directions) -> None:
        with self._changed:
            before, self._directions = self._directions, directions
            if directions.stop or directions.over:
                self._cancelled.set()
            if directions.over:
                self._link.dismissed.set()
                os.write(self._held, b".")  # the supervisor dies, and its hosts with it
            elif self._supervision and directions.stop and directions.stop is not before.stop:
                self._supervision.stop(directions.stop)
            if self._supervision and directions.hurry and not before.hurry:
                self._supervision.hurry()
            self._changed.notify_all()
        for key in set(directions.questions) - set(before.questions):
            self._answering.submit(self._answer, key)

    def _answer(self, key: str) -> None:
        question = json.decode(self._link.call("question", key=key), type=Question)
        self._link.call("answer", json.encode(answer(self._workspace, question)), key=key)


def _claim(folder: Path) -> bool:
    """We hold it until we exit. Folders that nobody holds are from before a crash, and go."""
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
