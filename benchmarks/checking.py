"""What pre-flight adds to a job's start."""

import json
import time
from statistics import median

from support.clients import EXAMPLES
from support.jobs import Trainer

from benchmarks.common import report, running_server

# 40 lines with a parser, and all of it is followed.
MODULE = (EXAMPLES / "two-hosts-locked-down/code/train.py").read_text()
MODULE = MODULE.replace("import transformers", "import json")


def measure() -> None:
    with running_server() as server:
        trainer = Trainer(server)
        for modules in (5, 25):
            runs = [[seconds(trainer, modules, on) for on in ("on", "off")] for _ in range(11)]
            on, off = (median(times) for times in zip(*runs, strict=True))
            report(f"Create to first line, {40 * modules:,} lines checked", on, off, "unchecked")


def seconds(trainer: Trainer, modules: int, switch: str) -> float:
    imports = "".join(f"    import part{number}\n" for number in range(modules))
    request = trainer.request(
        f"report(at=time.time())\nif time.time() < 0:\n{imports}",
        files={f"part{number}.py": MODULE for number in range(modules)},
        HyperParameters={"model": json.dumps("m")},
        Environment={"TRAINSHED_PREFLIGHT": switch},
    )
    began = time.time()
    return trainer.submit(request).wait().reported()["at"] - began
