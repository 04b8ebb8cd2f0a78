"""Large inputs: a manifest of many objects, and a CSV file for built-in XGBoost."""

import json
import subprocess
import threading
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from support.jobs import REGISTRY, Trainer
from support.server import CACHE, wait_for

from benchmarks.common import report, running_server, scratch, timed
from trainshed import injected
from trainshed.runtimes.provider import Runtimes
from trainshed.store.database import Database
from trainshed.store.layout import Home
from trainshed.store.objects.types import Attributes

ENTRIES = (100_000, 1_000_000)
IDLE_PERCENT = 10
READ_CSV = f"""
import sys, time, pyarrow.csv as csv
from statistics import median
sys.path.insert(0, {str(Path(injected.__file__).parent)!r})
from _trainshed.xgboost_algorithm.formats import delimited
def timed(read):
    began = time.perf_counter()
    read()
    return time.perf_counter() - began
ours = lambda: delimited.read("rows.csv", "it", False)
theirs = lambda: csv.read_csv("rows.csv", csv.ReadOptions(autogenerate_column_names=True))
print(*map(median, zip(*[(timed(ours), timed(theirs)) for _ in range(7)])))
"""


def measure() -> None:
    measure_manifests()
    measure_csv()


def measure_manifests() -> None:
    with running_server() as server:
        trainer = Trainer(server)
        for count in ENTRIES:
            keys = [f"{number % 100}/{number}" for number in range(count)]
            add_rows(trainer, f"{count}/", keys)
            trainer.put("manifest", json.dumps([{"prefix": trainer.uri(f"{count}/")}, *keys]))
            listed = trainer.channel("train", "manifest", {"S3DataType": "ManifestFile"})
            whole = trainer.channel("train", f"{count}/")
            ours, peer = (
                median(seconds_to_create(trainer, channel) for _ in range(3))
                for channel in (listed, whole)
            )
            report(f"CreateTrainingJob with a manifest of {count:,}", ours, peer, "as a prefix")


def add_rows(trainer: Trainer, prefix: str, keys: list[str]) -> None:
    """Adds objects with no files behind them, since only the job's creation is measured."""
    database, attributes = Database(Home(trainer.server.home).database), Attributes().to_column()
    rows = ((trainer.bucket, (prefix + key).encode(), prefix + key, attributes) for key in keys)
    with database.transaction() as db:
        db.executemany("INSERT INTO objects VALUES (?, ?, ?, 1, '', 0, NULL, ?)", rows)
    database.close()


def seconds_to_create(trainer: Trainer, channel: dict) -> float:
    request = trainer.request(InputDataConfig=[channel])
    seconds = timed(partial(trainer.submit, request))
    trainer.server.cli("stop", request["TrainingJobName"], check=False)
    # The job may have begun to list the objects again, which would slow the next request.
    server = psutil.Process(trainer.server.pid)
    wait_for(lambda: server.cpu_percent(0.5) < IDLE_PERCENT)
    return seconds


def measure_csv() -> None:
    image = f"{REGISTRY}/sagemaker-xgboost:1.7-1"
    runtime = Runtimes(CACHE / "runtimes").provide(
        image, {}, gpu=False, progress=lambda line: None, cancelled=threading.Event()
    )
    with scratch() as folder:
        table = np.random.default_rng(0).standard_normal((400_000, 50))
        np.savetxt(folder / "rows.csv", table, "%.7g", ",")
        printed = subprocess.check_output([runtime.python, "-c", READ_CSV], cwd=folder)
    report("Built-in XGBoost reading 200 MB of CSV", *map(float, printed.split()), "pyarrow")
