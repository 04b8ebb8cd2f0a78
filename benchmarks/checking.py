"""What pre-flight adds to a job's start."""

import json
import time
from statistics import median

from support.clients import EXAMPLES
from support.jobs import Trainer

from benchmarks.common import report, running_server

# A program of about 1,000 lines in 25 files, all of which is followed.
MODULE = (EXAMPLES / "two-hosts-locked-down/code/train.py").read_text()
FILES = {f"part{n}.py": MODULE.replace("import transformers", "import json") for n in range(25)}
SCRIPT = "report(at=time.time())\nif time.time() < 0:\n" + "".join(
    f"    import {name.removesuffix('.py')}\n" for name in FILES
)


def measure() -> None:
    with running_server() as server:
        trainer = Trainer(server)
        runs = [[seconds(trainer, switch) for switch in ("on", "off")] for _ in range(11)]
        on, off = (median(times) for times in zip(*runs, strict=True))
        report("Create to first line, 1,000 lines checked", on, off, "pre-flight off")


def seconds(trainer: Trainer, switch: str) -> float:
    request = trainer.request(
        SCRIPT,
        files=FILES,
        HyperParameters={"model": json.dumps("m")},
        Environment={"TRAINSHED_PREFLIGHT": switch},
    )
    began = time.time()
    return trainer.submit(request).wait().reported()["at"] - began
