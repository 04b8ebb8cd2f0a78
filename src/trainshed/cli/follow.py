"""Follows a job that a command has started: prints its progress and output, and takes Ctrl-C."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from trainshed.cli.common import POLL_SECONDS, UNFINISHED, connect, summarize_job
from trainshed.cli.output.log_printer import LogPrinter
from trainshed.cli.output.progress import Progress
from trainshed.client.connection import Refused, ServerUnreachable
from trainshed.core.job_summary import JobSummary
from trainshed.util.units import format_duration

if TYPE_CHECKING:
    from trainshed.client.connection import Connection

INTERRUPTED = 130


def start_and_follow(
    connection: "Connection", name: str, create: Callable[[], object], wait: bool
) -> JobSummary | None:
    """Calls `create` to start the job `name`, and follows it if `wait` is set.

    Returns the summary of a job that completed, and exits if it didn't.
    """
    interrupts: list[bool] = []
    # Not KeyboardInterrupt, which could come between creating the job and being ready to stop it.
    before = signal.signal(signal.SIGINT, lambda *_: interrupts.append(True))
    create()
    click.echo(f"Started {name}.")
    if not wait:
        return None
    printer, stopping = LogPrinter(connection, [name]), False
    with Progress() as progress:
        while True:
            try:
                job = summarize_job(connection, name)
                printer.print_new_lines(before_printing=progress.clear)
            except ServerUnreachable:
                time.sleep(1)
                connect()
                continue
            if job["status"] not in UNFINISHED or interrupts[1:]:
                break
            if interrupts and not stopping:
                stopping = True
                progress.clear()
                click.echo("\nStopping the job. Press Ctrl-C again to leave it to that.", err=True)
                with suppress(Refused):  # it has just ended
                    connection.call("sagemaker", "StopTrainingJob", TrainingJobName=name)
            elif job["secondary_status"] in ("Pending", "Downloading", "Uploading"):
                progress(job["message"])
            else:
                progress.clear()
            time.sleep(POLL_SECONDS)
    signal.signal(signal.SIGINT, before)
    status = job["status"]
    took = (job["ended"] or time.time()) - job["created"]
    click.echo(f"{name} is {status} after {format_duration(took)}.")
    if status != "Completed":
        raise SystemExit(INTERRUPTED if interrupts else 1)
    return job
