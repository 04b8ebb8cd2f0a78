"""Jobs for built-in XGBoost, and what plain XGBoost makes of the same data."""

import io
import json
import subprocess
import threading

import numpy as np
from support.jobs import REGISTRY, merged, unique
from support.server import CACHE

from trainshed.runtimes.provider import Runtimes

IMAGE = f"{REGISTRY}/sagemaker-xgboost:1.7-1"
# It runs in the tests' own environment, which has no XGBoost: enough for what is refused.
UNBUILT = "mapped/sagemaker-xgboost:1.7-1"
_PLAIN = """
import io, json, pickle, sys, numpy, xgboost
def matrix(name, weighted=False):
    table = numpy.load(name + ".npy")
    weight = table[:, 1] if weighted else None
    return xgboost.DMatrix(table[:, 1 + weighted :], label=table[:, 0], weight=weight)
def ours(name="xgboost-model"):
    if tuple(map(int, xgboost.__version__.split(".")[:2])) < (1, 3):
        return pickle.load(open(name, "rb"))
    return xgboost.Booster(model_file=name)
def report(**values): print(json.dumps(values, default=lambda each: each.tolist()))
"""


def examples(count, seed, classes=2):
    """The label, then five features with zeros and gaps among them. Text holds each exactly."""
    random = np.random.default_rng(seed)
    features = random.integers(-8, 9, (count, 5)) / 4
    signal = features[:, 0] + features[:, 1] * features[:, 2] + random.integers(-4, 5, count) / 4
    labels = np.digitize(signal, np.linspace(-3, 3, classes + 1)[1:-1]) if classes else signal
    features[:, :4][random.random((count, 4)) < 0.05] = np.nan
    return np.column_stack([labels, features])


def as_csv(table, mark=","):
    lines = (mark.join("" if np.isnan(value) else f"{value:g}" for value in row) for row in table)
    return "\n".join(lines) + "\n"


def as_libsvm(table):
    def line(label, *values):
        pairs = (f"{index}:{value:g}" for index, value in enumerate(values) if not np.isnan(value))
        return " ".join([f"{label:g}", *pairs]) + "\n"

    return "".join(line(*row) for row in table)


def request(trainer, data, settings, image=IMAGE, kind="text/csv", source=None, **changes):
    """`data` has a file's content, or contents by name, for each channel."""
    folder, channels = unique("data"), []
    for name, files in data.items():
        for file, body in (files if isinstance(files, dict) else {f"{name}.csv": files}).items():
            trainer.put(f"{folder}/{name}/{file}", body)
        options = {"ContentType": kind} if kind else {}
        channels.append(trainer.channel(name, f"{folder}/{name}/", source, **options))
    made = merged(trainer.request(image=image), {"InputDataConfig": channels, **changes})
    return made | {"HyperParameters": {name: str(value) for name, value in settings.items()}}


def train(trainer, data, settings, status="Completed", **options):
    return trainer.submit(request(trainer, data, settings, **options)).wait(status)


def final_metrics(job):
    return {each["MetricName"]: each["Value"] for each in job.describe()["FinalMetricDataList"]}


def plain(folder, source, job=None, image=IMAGE, **tables):
    """Runs `source` in the image's Python, beside the job's model and the tables."""
    runtime = Runtimes(CACHE / "runtimes").provide(
        image, {}, gpu=False, progress=print, cancelled=threading.Event()
    )
    for name, content in (job.files() if job else {}).items():
        (folder / name).write_bytes(content)
    for name, table in tables.items():
        np.save(folder / name, table)
    command, variables = [runtime.python, "-c", _PLAIN + source], {"OMP_NUM_THREADS": "1"}
    result = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def numbers(body):
    return np.loadtxt(io.BytesIO(body), delimiter=",").tolist()
