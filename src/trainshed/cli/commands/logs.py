"""Defines `trainshed logs`."""

import time

import click

from trainshed.cli.common import (
    POLL_SECONDS,
    UNFINISHED,
    connect,
    job_argument,
    open_jobs,
    summarize_job,
)


@click.command()
@job_argument
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the job ends.")
@click.option("-n", "--tail", type=click.IntRange(1, 10_000), help="Start from the last N lines.")
@click.option("--host", help="Only this host, such as algo-2.")
@click.option("-t", "--timestamps", is_flag=True, help="Start each line with its time.")
def logs(job: str, follow: bool, tail: int | None, host: str | None, timestamps: bool) -> None:
    """Print a job's output."""
    from trainshed.cli.output.log_printer import LogPrinter
    from trainshed.cli.tuning import tuning_of
    from trainshed.client.connection import ServerUnreachable

    connection, jobs = open_jobs(job)
    if tuning := tuning_of(connection, jobs[0]):
        tuning.print_log(follow)
        return
    printer = LogPrinter(connection, jobs, host, tail, timestamps)
    while True:
        try:
            statuses = (summarize_job(connection, each)["status"] for each in jobs)
            more = follow and any(status in UNFINISHED for status in statuses)
            printer.print_new_lines()
        except ServerUnreachable:
            if not follow:
                raise
            # The job goes on without the server, and the next one has the same address.
            time.sleep(1)
            connect()
            continue
        if not more:
            return
        time.sleep(POLL_SECONDS)
