"""What the tests of faults share: a folder that scripts and tests both see, and ways to kill."""

import fcntl
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from support.jobs import Trainer, unique
from support.server import wait_for, workspace_of

# The count of runs is kept outside the log, which is itself under test.
PRELUDE = """\
shared, name = Path(os.environ["SM_CHANNEL_SHARED"]), os.environ["TRAINING_JOB_NAME"]
model = Path(os.environ["SM_MODEL_DIR"])
with open(shared / f"{name}.runs", "a") as runs: runs.write(".")
def say(word): (shared / f"{name}.{word}").touch()
def told(word): return (shared / f"{name}.{word}").exists()
def until(word):
    while not told(word): time.sleep(0.02)
"""


class FaultHarness:
    """Reaches its jobs without the server, so it works while that is down."""

    def __init__(self, new_server, folder, config="", **options):
        self.shared = folder / unique("shared")
        self.shared.mkdir()
        mapping = f'[file_systems.fs-0123456789]\npath = "{self.shared}"\n'
        self.server = new_server(f"{config}\n{mapping}", **options)
        self.trainer = Trainer(self.server)

    def start(self, script, **options):
        source = {"FileSystemId": "fs-0123456789", "FileSystemType": "EFS"}
        source |= {"FileSystemAccessMode": "rw", "DirectoryPath": "/"}
        channel = {"ChannelName": "shared", "DataSource": {"FileSystemDataSource": source}}
        return self.trainer.start(PRELUDE + script, InputDataConfig=[channel], **options)

    def tell(self, job, word):
        (self.shared / f"{job.name}.{word}").touch()

    def hear(self, job, word):
        wait_for((self.shared / f"{job.name}.{word}").exists)

    def runs(self, job):
        file = self.shared / f"{job.name}.runs"
        return len(file.read_text()) if file.exists() else 0

    def restart(self):
        self.server.kill()
        self.server.start()

    def supervisors(self, idle=False):
        home = self.server.base_environment["TRAINSHED_HOME"]
        return [
            process
            for process in psutil.process_iter()
            if "trainshed.supervisor" in (words := _command(process))
            and any(word.startswith(f"{home}/") for word in words)
            and idle == (workspace_of(process) is None)
        ]

    def job_processes(self):
        return [p for each in self.supervisors() for p in (each, *each.children(recursive=True))]

    def cut_power(self):
        """Frozen first, so that none sees another die. Returns those that were the jobs'."""
        processes = self.job_processes()
        everything = [psutil.Process(self.server.pid), *processes]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in everything:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
        self.server.kill()
        await_gone(processes)
        return processes

    def await_tidy(self):
        wait_for(lambda: not list((self.server.home / "work").iterdir()), timeout=30)
        wait_for(lambda: not self.supervisors())
        home = self.server.base_environment["TRAINSHED_HOME"]
        assert f"{home}/" not in Path(f"/proc/{self.server.pid}/mounts").read_text()


def await_secondary_status(job, status):
    wait_for(lambda: job.describe()["SecondaryStatus"] == status)


def await_gone(processes):
    def is_gone(process):
        with suppress(psutil.NoSuchProcess):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    wait_for(lambda: all(map(is_gone, processes)))


def numbered(job):
    return [int(line.removeprefix("line ")) for line in job.lines() if line.startswith("line ")]


@contextmanager
def packing_held(harness):
    """Whoever opens a leased file to write it must wait, for up to 45 s."""
    (outbox,) = harness.server.home.glob("work/[0-9]*/*/outbox")
    (outbox / "model.tar.gz").touch()
    with (outbox / "model.tar.gz").open("rb") as archive:
        fcntl.fcntl(archive, fcntl.F_SETSIG, signal.SIGURG)  # SIGIO would end the tests
        fcntl.fcntl(archive, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        yield


def _command(process):
    with suppress(psutil.Error):
        return process.cmdline()
    return []
