"""A real `trainshed serve` process, and real clients for it."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import boto3
from botocore.config import Config
from support.forked import ForkedCommand, can_fork, run_forked

REPOSITORY = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
TRAINSHED = str(BIN / "trainshed")
# Downloads and built runtimes, shared by all tests and kept between runs.
CACHE = REPOSITORY / ".cache"

# Images that contain this run in the tests' own environment, with nothing to build.
MAPPED_RUNTIME = f'[runtimes."*mapped*"]\npython = "{sys.executable}"\n'

_SESSION_LOCK = threading.Lock()


@cache
def _session():
    return boto3.Session()


def new_client(service, url, keys, region="us-east-1", **config):
    """Makes a client that never retries. All share a session, which reads each model only once."""
    access_key, secret_key = keys
    with _SESSION_LOCK:
        return _session().client(
            service,
            region,
            endpoint_url=url,
            aws_access_key_id=access_key,
            aws_secret_access_key=secret_key,
            config=Config(**{"retries": {"total_max_attempts": 1}} | config),
        )


def wait_for(condition, timeout=120):
    """Returns the condition's first true result. It asks less often the longer it has waited."""
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, "the condition never came true"
        time.sleep(min(0.04 + waited / 20, 0.3))
    return result


def copy_source(folder):
    """Copies the package into `folder`, though running processes may write bytecode in both."""
    half_written = shutil.ignore_patterns("*.pyc.*")
    shutil.copytree(REPOSITORY / "src", folder / "src", ignore=half_written, dirs_exist_ok=True)


def workspace_of(supervisor):
    """Returns the folder of the supervisor's attempt, or None while it is idle."""
    with suppress(OSError):
        log = Path(f"/proc/{supervisor.pid}/fd/2").readlink()
        return None if log == Path("/dev/null") else log.parent
    return None


class Server:
    def __init__(
        self,
        home,
        config="",
        environment=None,
        wrapper=(),
        shared=("runtimes", "tools"),
        options=(),
    ):
        self.home = home
        self.options = list(map(str, options))
        self.wrapper = list(wrapper)
        self.base_environment = os.environ | {"TRAINSHED_HOME": str(home)} | (environment or {})
        self.wrapper_for_commands = []
        self.process = None
        home.mkdir(exist_ok=True)
        for name in shared:
            (CACHE / name).mkdir(parents=True, exist_ok=True)
            (home / name).symlink_to(CACHE / name)
        self.config = config
        self.configure(config)

    def configure(self, config):
        draft = self.home / "config.draft"  # a running server must never read half of it
        draft.write_text(f"{config}\n{MAPPED_RUNTIME}")
        draft.replace(self.home / "config.toml")

    def start(self):
        words = [TRAINSHED, "serve", *self.options]
        reading, writing = os.pipe()
        with (
            open(os.devnull) as nothing,
            open(writing, "w") as output,
            (self.home / "server.log").open("a") as log,
        ):
            if can_fork(self.base_environment, self.wrapper):
                self.process = ForkedCommand(
                    words, self.base_environment, (nothing, output, log), wrapper=self.wrapper
                )
            else:
                self.process = subprocess.Popen(
                    [*self.wrapper, *words], env=self.base_environment, stdout=output, stderr=log
                )
        with open(reading) as announcement:
            assert "listening" in announcement.readline(), (self.home / "server.log").read_text()
        variables = json.loads(self.cli("env", "--json").stdout)
        self.environment = self.base_environment | variables
        self.environment["PATH"] = f"{BIN}{os.pathsep}{self.environment['PATH']}"
        self.url = variables["AWS_ENDPOINT_URL"]
        self.access_key = variables["AWS_ACCESS_KEY_ID"]
        self.secret_key = variables["AWS_SECRET_ACCESS_KEY"]
        return self

    @property
    def pid(self):
        return self.process.pid

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        """Leaves no job running."""
        self.stop_jobs()
        self.kill()

    def stop_jobs(self):
        if self.process.poll() is not None:
            self.start()
        for job in json.loads(self.cli("ls", "--status", "InProgress", "--json").stdout):
            self.cli("stop", job["id"], check=False)

    def leave_cluster(self):
        """Ends all work and waits for its nodes, which Ray would keep for a killed server."""
        self.stop_jobs()
        sagemaker = self.client("sagemaker")
        for endpoint in sagemaker.list_endpoints()["Endpoints"]:
            sagemaker.delete_endpoint(EndpointName=endpoint["EndpointName"])
        wait_for(lambda: all(job["ended"] for job in json.loads(self.cli("ls", "--json").stdout)))
        time.sleep(1)  # they are released in the background

    @cache  # noqa: B019
    def client(self, service, *keys):
        return new_client(service, self.url, keys or (self.access_key, self.secret_key))

    def cli(self, *arguments, check=True, environment=None, **options):
        frees_runtimes = arguments[:1] == ("gc",) and "--all" in arguments
        assert not (frees_runtimes and (self.home / "runtimes").is_symlink()), (
            "it would delete the runtimes that other tests use; pass shared=['tools']"
        )
        wrapper, words = self.wrapper_for_commands, [TRAINSHED, *map(str, arguments)]
        variables = self.base_environment | (environment or {})
        if options.keys() <= {"cwd", "input"} and can_fork(variables, wrapper):
            result = run_forked(words, variables, wrapper=wrapper, **options)
        else:
            result = subprocess.run(
                [*wrapper, *words], env=variables, capture_output=True, text=True, **options
            )
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result
