"""A forecast from 10% of the data, against the job run in full. The ratio should be near 1."""

import json

import numpy as np
from support.jobs import Trainer

from benchmarks.common import report, running_server, scratch

ROWS = 2_000_000
COLUMNS = 24
START = """
import joblib, numpy as np, pandas as pd
from sklearn.linear_model import SGDClassifier
path, model = "/opt/ml/input/data/train/table.csv", SGDClassifier()
"""
SCRIPTS = {
    "loads everything": """
table = pd.read_csv(path)
model.partial_fit(table.values[:, 1:], table.values[:, 0], classes=[0, 1])
""",
    "streams": """
for table in pd.read_csv(path, chunksize=20_000):
    model.partial_fit(table.values[:, 1:], table.values[:, 0], classes=[0, 1])
""",
    "piles up checkpoints": """
for step, table in enumerate(pd.read_csv(path, chunksize=7_000), start=1):
    model.partial_fit(table.values[:, 1:], table.values[:, 0], classes=[0, 1])
    if step % 3 == 0:
        np.save(f"/opt/ml/model/checkpoint-{step}", np.random.rand(200_000))
""",
}
# The kernel's own high-water mark, less the mapped files, is the truth about memory.
END = """
joblib.dump((model, np.random.rand(100_000)), "/opt/ml/model/model.joblib")
kib = {line.split(":")[0]: line.split()[-2] for line in open("/proc/self/status") if "kB" in line}
report(peak=1024 * (int(kib["VmHWM"]) - int(kib["RssFile"])))
"""


def measure() -> None:
    with running_server() as server, scratch() as folder:
        trainer = Trainer(server)
        values = np.random.default_rng(0).random((ROWS // 100, COLUMNS))
        values[:, 0] = values[:, 1] > 0.5
        rows = "".join(",".join(f"{value:.4f}" for value in row) + "\n" for row in values)
        header = ",".join(f"c{column}" for column in range(COLUMNS))
        (folder / "table.csv").write_text(f"{header}\n{rows * 100}")
        trainer.s3.upload_file(str(folder / "table.csv"), trainer.bucket, "data/table.csv")
        channels = [trainer.channel("train", "data/")]
        for name, script in SCRIPTS.items():
            request = trainer.request(START + script + END, InputDataConfig=channels)
            (folder / "request.json").write_text(json.dumps(request))
            forecast = json.loads(server.cli("forecast", "--json", folder / "request.json").stdout)
            real = really(trainer, request)
            for figure, (what, unit, scale) in FIGURES.items():
                estimate = (forecast[figure] or {"estimate": float("nan")})["estimate"]
                label = f"{what} of a script that {name}"
                report(label, estimate / scale, real[figure] / scale, "the full run", unit)


FIGURES = {
    "peak_memory_bytes": ("Peak memory", "MB", 1e6),
    "artifact_bytes": ("Artifact", "MB", 1e6),
    "seconds": ("Time", "s", 1),
}


def really(trainer: Trainer, request: dict) -> dict[str, float]:
    job = trainer.submit(request).wait()
    described = job.describe()
    model = trainer.s3.head_object(Bucket=trainer.bucket, Key=f"out/{job.name}/output/model.tar.gz")
    return {
        "peak_memory_bytes": job.reported()["peak"],
        "artifact_bytes": model["ContentLength"],
        "seconds": (described["TrainingEndTime"] - described["TrainingStartTime"]).total_seconds(),
    }
