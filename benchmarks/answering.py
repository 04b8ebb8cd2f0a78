"""How quickly commands and the console answer, with 10,000 jobs and a log of a million lines."""

import statistics
import subprocess
import sys
from collections.abc import Callable
from urllib.request import urlopen

from support.jobs import Trainer

from benchmarks.common import copy_job, report, running_server, timed

JOBS = 10_000
LINES = 1_000_000


def measure() -> None:
    with running_server() as server:
        trainer = Trainer(server)
        short = trainer.run("for n in range(1000): print('step', n)").name
        long = trainer.run(
            f"sys.stdout.write(''.join(f'step {{n}}\\n' for n in range({LINES})))"
        ).name
        base, _, token = server.cli("ui", "--print-url").stdout.strip().partition("/?")

        def fetch(path: str) -> Callable[[], object]:
            return lambda: urlopen(f"{base}{path}&{token}").read()

        few = median(fetch("/?"))
        copy_job(server, short, JOBS)
        python = median(lambda: subprocess.run([sys.executable, "-c", "pass"]))
        report("trainshed --help", median(lambda: server.cli("--help")), python, "python -c pass")
        report("ls, 10,000 jobs", median(lambda: server.cli("ls")), python, "the same")
        report(
            "the console's list, 10,000 jobs",
            1000 * median(fetch("/?")),
            1000 * few,
            "2 jobs",
            "ms",
        )
        report("  searched", 1000 * median(fetch("/?q=999")), 1000 * few, "the same", "ms")
        window = fetch(f"/jobs/{long}/lines?count=400&start={LINES // 2}")
        first = timed(window)
        report(
            "a million lines: first window",
            first,
            timed(fetch(f"/jobs/{long}/log?")),
            "downloading it",
        )
        peer = median(fetch(f"/jobs/{short}/lines?count=400"))
        report("  any later one", 1000 * median(window), 1000 * peer, "1,000 lines", "ms")


def median(action: Callable[[], object]) -> float:
    return statistics.median(timed(action) for _ in range(7))
