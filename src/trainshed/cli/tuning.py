"""Does the job commands' work for a tuning job, which has trials instead of hosts."""

import time
from contextlib import suppress
from typing import Any

import click
import msgspec

from trainshed.cli.common import POLL_SECONDS, UNFINISHED, print_json
from trainshed.cli.output.findings import print_findings
from trainshed.cli.output.tables import print_fields, print_table
from trainshed.client.connection import Connection
from trainshed.core.errors import UserError
from trainshed.core.findings import Finding
from trainshed.diagnosis.render import printable

STATUS = "HyperParameterTuningJobStatus"


class Tuning:
    """Shows, follows, stops or deletes one tuning job."""

    def __init__(self, connection: Connection, key: str) -> None:
        self._connection = connection
        self._name = key.partition(".")[0]

    def diagnosis(self) -> tuple[list[Finding], str]:
        """Returns the tuning job's findings and its status."""
        reply = self._describe()
        return msgspec.convert(reply["findings"], list[Finding]), reply["job"][STATUS]

    def show(self, as_json: bool) -> None:
        reply = self._describe()
        job, trials = reply["job"], reply["trials"]
        if as_json:
            print_json(job)
            return
        best = [
            each
            for each in trials
            if each["name"] == job.get("BestTrainingJob", {}).get("TrainingJobName")
        ]
        print_fields(
            [
                ("Tuning job", [self._name]),
                ("Status", [job[STATUS]]),
                ("Strategy", [job["HyperParameterTuningJobConfig"]["Strategy"]]),
                ("Best", ["  ".join(_row(each)) for each in best]),
            ]
        )
        if trials:
            click.echo()
            print_table(("TRIAL", "STATUS", "OBJECTIVE", "VALUES"), list(map(_row, trials)))
        if findings := msgspec.convert(reply["findings"], list[Finding]):
            click.echo()
            print_findings(findings, as_json=False)

    def print_log(self, follow: bool) -> None:
        """Prints a line for each trial that ends."""
        printed = set()
        while True:
            reply = self._describe()
            for trial in sorted(
                (each for each in reply["trials"] if each["ended"]), key=lambda each: each["ended"]
            ):
                if trial["name"] not in printed:
                    printed.add(trial["name"])
                    click.echo(printable("  ".join([*_row(trial), trial["cause"] or ""]).rstrip()))
            if not (follow and reply["job"][STATUS] in UNFINISHED):
                return
            time.sleep(5 * POLL_SECONDS)

    def stop(self, wait: bool) -> str:
        self._connection.call(
            "sagemaker", "StopHyperParameterTuningJob", HyperParameterTuningJobName=self._name
        )
        while (status := self._describe()["job"][STATUS]) in UNFINISHED and wait:
            time.sleep(POLL_SECONDS)
        return str(status)

    def delete(self, force: bool) -> None:
        if force and self._describe()["job"][STATUS] in UNFINISHED:
            self.stop(wait=False)
            while (described := self._describe())["job"][STATUS] in UNFINISHED:
                for trial in described["trials"]:
                    if trial["status"] in UNFINISHED:
                        with suppress(UserError):  # its job hasn't been made yet
                            self._connection.call(
                                "trainshed", "StopJob", name=trial["name"], hurry=True
                            )
                time.sleep(POLL_SECONDS)
        self._connection.call(
            "sagemaker", "DeleteHyperParameterTuningJob", HyperParameterTuningJobName=self._name
        )

    def _describe(self) -> dict[str, Any]:
        return self._connection.call("trainshed", "DescribeTuning", name=self._name)


def tuning_of(connection: Connection, job: str) -> Tuning | None:
    """Returns the tuning job that has this id, or None for a job of another kind."""
    return Tuning(connection, job) if job.endswith(".tuning") else None


def _row(trial: dict[str, Any]) -> list[str]:
    objective = "-" if trial["objective"] is None else f"{trial['objective']:.6g}"
    values = " ".join(f"{name}={value}" for name, value in trial["values"].items())
    return [trial["name"], trial["status"], objective, values]
