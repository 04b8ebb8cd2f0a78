"""Where hosts run: this machine or, in `backends/cluster/`, the nodes of a Ray cluster."""

import threading
from collections.abc import Callable, Sequence
from typing import Protocol

from trainshed.config import Config
from trainshed.core.job import Job
from trainshed.core.plan import Gpu
from trainshed.core.spec import JobSpec
from trainshed.core.workspace import Workspace
from trainshed.executor import inspection
from trainshed.executor.base import Supervision
from trainshed.executor.inspection import Answer, Question
from trainshed.executor.invoke import hang_up
from trainshed.jobs import admission
from trainshed.jobs.prepare import allocation
from trainshed.jobs.prepare.node import Launch, Preparer
from trainshed.jobs.writer import Journal


class Site(Protocol):
    gpus: Sequence[Gpu]  # for the queue to hand out
    usual_limit: float  # on running jobs

    def admit(self, spec: JobSpec, config: Config) -> None: ...

    def gpus_wanted(self, spec: JobSpec, config: Config) -> int: ...

    def reserve(self, job: Job, config: Config, waiting: Callable[[str], None]) -> None:
        """Blocks until there is room. Meanwhile it keeps telling `waiting` why, which may raise."""

    def start(self, launch: Launch, journal: Journal) -> Supervision: ...

    def find(self, job: Job, workspace: Workspace) -> Supervision | None:
        """None if this attempt hasn't been started."""

    def ask(self, job: Job, workspace: Workspace, question: Question) -> Answer: ...

    def leave(self, job: Job) -> None:
        """The attempt is over, whether or not it began."""

    def await_files(self, job: Job, cancelled: threading.Event) -> None:
        """Blocks until all that the job's hosts left is in its workspace."""


class ThisMachine:
    def __init__(self, preparer: Preparer) -> None:
        self._preparer = preparer
        self._backend = preparer.backend
        self.gpus: Sequence[Gpu] = self._backend.machine().gpus
        self.usual_limit: float = max(4, self._backend.machine().cpus)

    def admit(self, spec: JobSpec, config: Config) -> None:
        if obstacle := self._backend.sandbox_obstacle(config.sandbox):
            admission.refuse_if_sandbox_needed(spec, config, obstacle)

    def gpus_wanted(self, spec: JobSpec, config: Config) -> int:
        shares = allocation.shares(spec, config, self._backend.machine())
        return sum(share.gpus for share in shares.values())

    def reserve(self, job: Job, config: Config, waiting: Callable[[str], None]) -> None:
        pass  # a turn in the queue is all that it takes

    def start(self, launch: Launch, journal: Journal) -> Supervision:
        shares = allocation.shares(launch.job.spec, launch.config, self._backend.machine())
        plan, notices = self._preparer.prepare(launch, shares)
        for text in notices:
            journal.tell(text)
        with journal.commit() as state:
            state.attempt.runtime_prefix = plan.runtime.prefix
        return self._backend.start(launch.workspace, plan)

    def find(self, job: Job, workspace: Workspace) -> Supervision | None:
        return self._backend.find(workspace)

    def ask(self, job: Job, workspace: Workspace, question: Question) -> Answer:
        return inspection.answer(workspace, question)

    def leave(self, job: Job) -> None:
        hang_up(Workspace(self._preparer.home.attempt_folder(job.id, job.state.attempt.number)))

    def await_files(self, job: Job, cancelled: threading.Event) -> None:
        pass  # they were written there
