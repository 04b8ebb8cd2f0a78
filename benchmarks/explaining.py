"""`trainshed explain` on a usual log, and on 1 GB of log in three shapes."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from support.sample_logs import BEGAN, FAILED, traceback
from support.server import TRAINSHED

from benchmarks.common import report, scratch

SIZE = 10**9
ENDING = "\n".join(["", *traceback("RuntimeError: CUDA out of memory."), *FAILED, ""])
STEP = "[1,mpirank:0,algo-1]<stdout>:2025-03-01 10:00:00 INFO step {} loss=0.31 error_rate=0.12"
LINE_BY_LINE = "import sys\nfor line in open(sys.argv[1], 'rb'): line.decode().strip()"
SHAPES = {
    "lines": lambda number: STEP.format(number) + "\n",
    "one line": lambda number: f"#015{number}%|###   | loss=0.31 error ",
    "JSON": lambda number: json.dumps({"timestamp": 1, "message": STEP.format(number)}) + ",",
}


def measure() -> None:
    with scratch() as folder:
        log = folder / "log"
        log.write_text("\n".join([*BEGAN, *map(STEP.format, range(2000))]) + ENDING)
        usual = min(run(TRAINSHED, "explain", log)[0] for _ in range(3))
        report("explain, 2,000 lines", usual, run(TRAINSHED, "--help")[0], "trainshed --help")
        for name, piece in SHAPES.items():
            fill(log, "".join(map(piece, range(10_000))), name == "JSON")
            seconds, megabytes, printed = run(TRAINSHED, "explain", log)
            assert printed.startswith("gpu-out-of-memory"), printed
            peer = run(sys.executable, "-c", LINE_BY_LINE, log)
            report(f"explain, 1 GB as {name}", seconds, peer[0], "Python reading it by line")
            report("  its peak memory", megabytes, peer[1], "the same", "MB")


def fill(log: Path, block: str, as_json: bool) -> None:
    with log.open("w") as file:
        file.write('{"events": [' if as_json else "")
        for _ in range(SIZE // len(block)):
            file.write(block)
        file.write(json.dumps({"message": ENDING}) + "]}" if as_json else ENDING)


def run(*command: str | Path) -> tuple[float, float, str]:
    """Seconds, peak megabytes, and what it printed."""
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        printed, usage = process.stdout.read(), os.wait4(process.pid, 0)[2]
    return time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6, printed
