"""Many jobs: submitted at once, and stored."""

import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from statistics import median

import psutil
from support.jobs import Trainer

from benchmarks.common import copy_job, report, running_server, timed

AT_ONCE = 500
FEW = 1_000
MANY = 100_000
IDLE_SECONDS = 20


def measure() -> None:
    submitted_at_once()
    with running_server() as small, running_server() as large:
        trainers = [Trainer(large), Trainer(small)]
        for trainer, count in zip(trainers, (MANY, FEW), strict=True):
            copy_job(trainer.server, trainer.run("pass").name, count)
        recently = datetime.now(UTC) + timedelta(seconds=1)
        for trainer in trainers:
            trainer.run("time.sleep(1)")
        listings = {
            "  ListTrainingJobs": {},
            "    by status": {"StatusEquals": "Failed"},
            "    by time of creation": {"CreationTimeAfter": recently},
            "    by time of change": {"LastModifiedTimeAfter": recently},
            "    in order of name": {"SortBy": "Name"},
            "    by a part of the name that none has": {"NameContains": "absent"},
        }
        compare(
            "DescribeTrainingJob, with 100,000 jobs",
            trainers,
            lambda client: client.describe_training_job(TrainingJobName="copy-500"),
        )
        for what, options in listings.items():
            compare(
                what, trainers, lambda client, given=options: client.list_training_jobs(**given)
            )
        process = psutil.Process(large.pid)
        process.cpu_percent()
        time.sleep(IDLE_SECONDS)
        report("An idle server with those jobs", process.cpu_percent(), 100, "one core", "%")


def compare(what: str, trainers: list[Trainer], call: Callable) -> None:
    def milliseconds(trainer: Trainer) -> float:
        return 1000 * timed(lambda: call(trainer.sagemaker))

    rounds = [list(map(milliseconds, trainers)) for _ in range(101)]
    report(what, *map(median, zip(*rounds, strict=True)), "with 1,000", "ms")


def submitted_at_once() -> None:
    with running_server() as server:
        trainer = Trainer(server)
        requests = [trainer.request(files={"train.py": "pass"}) for _ in range(AT_ONCE)]
        began = time.perf_counter()
        with ThreadPoolExecutor(10) as pool:
            jobs = list(pool.map(trainer.submit, requests))
        while trainer.sagemaker.list_training_jobs(StatusEquals="InProgress")[
            "TrainingJobSummaries"
        ]:
            time.sleep(0.5)
        seconds = time.perf_counter() - began
        assert {job.describe()["TrainingJobStatus"] for job in jobs} == {"Completed"}
    bare = timed(lambda: [subprocess.run([sys.executable, "-c", "pass"]) for _ in range(AT_ONCE)])
    report("500 jobs submitted at once, until all are Completed", seconds, bare, "500 bare Pythons")
