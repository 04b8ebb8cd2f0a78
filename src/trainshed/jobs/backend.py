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
from trainshed.executor.base import AttemptHandle
from trainshed.executor.inspection import Answer, Question
from trainshed.executor.invoke import close_connections
from trainshed.jobs import admission
from trainshed.jobs.prepare import allocation
from trainshed.jobs.prepare.node import AttemptContext, NodePreparer
from trainshed.jobs.writer import JobWriter


class Backend(Protocol):
    gpus: Sequence[Gpu]  # for the queue to hand out
    default_max_jobs: float  # on running jobs

    def admit(self, spec: JobSpec, config: Config) -> None: ...

    def gpus_wanted(self, spec: JobSpec, config: Config) -> int: ...

    def reserve(self, job: Job, config: Config, waiting: Callable[[str], None]) -> None:
        """Blocks until there is room. Meanwhile it keeps telling `waiting` why, which may raise."""

    def start(self, context: AttemptContext, writer: JobWriter) -> AttemptHandle: ...

    def recover(self, job: Job, workspace: Workspace) -> AttemptHandle | None:
        """None if this attempt hasn't been started."""

    def inspect(self, job: Job, workspace: Workspace, question: Question) -> Answer: ...

    def release(self, job: Job) -> None:
        """The attempt is over, whether or not it began."""

    def await_files(self, job: Job, cancelled: threading.Event) -> None:
        """Blocks until all that the job's hosts left is in its workspace."""


class LocalBackend:
    def __init__(self, preparer: NodePreparer) -> None:
        self._preparer = preparer
        self._executor = preparer.executor
        self.gpus: Sequence[Gpu] = self._executor.machine().gpus
        self.default_max_jobs: float = max(4, self._executor.machine().cpus)

    def admit(self, spec: JobSpec, config: Config) -> None:
        if problem := self._executor.sandbox_error(config.sandbox):
            admission.refuse_if_sandbox_needed(spec, config, problem)

    def gpus_wanted(self, spec: JobSpec, config: Config) -> int:
        allocations = allocation.allocations(spec, config, self._executor.machine())
        return sum(allocated.gpus for allocated in allocations.values())

    def reserve(self, job: Job, config: Config, waiting: Callable[[str], None]) -> None:
        pass  # a turn in the queue is all that it takes

    def start(self, context: AttemptContext, writer: JobWriter) -> AttemptHandle:
        allocations = allocation.allocations(
            context.job.spec, context.config, self._executor.machine()
        )
        plan, notices = self._preparer.prepare(context, allocations)
        for text in notices:
            writer.log_notice(text)
        with writer.commit() as state:
            state.attempt.runtime_prefix = plan.runtime.prefix
        return self._executor.start(context.workspace, plan)

    def recover(self, job: Job, workspace: Workspace) -> AttemptHandle | None:
        return self._executor.find(workspace)

    def inspect(self, job: Job, workspace: Workspace, question: Question) -> Answer:
        return inspection.answer(workspace, question)

    def release(self, job: Job) -> None:
        close_connections(
            Workspace(self._preparer.home.attempt_folder(job.id, job.state.attempt.number))
        )

    def await_files(self, job: Job, cancelled: threading.Event) -> None:
        pass  # they were written there
