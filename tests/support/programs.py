"""Real servers for the product to be a client of, on loopback."""

import json
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock
import pytest
from support.server import CACHE, wait_for

from trainshed.runtimes.tools import provide_tool

USER, PASSWORD = "tester", "right-password"
PUBLIC = ("public", "sagemaker-example-files-prod-eu-west-1")
# bcrypt of PASSWORD at the lowest cost.
_HASH = "$2b$04$K.Ra1afKoiRto0mGH.jdouzmgTKr03XGFVv.3boQULxGlafSdkPRi"


def conda_program(package, name):
    return str(provide_tool(CACHE / "tools", package) / "bin" / name)


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, port, folder):
    with (
        (folder / "output.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, cwd=folder) as process,
    ):
        try:
            wait_for(lambda: process.poll() is not None or listens(port))
            assert process.poll() is None, (folder / "output.log").read_text()
            yield process
        finally:
            process.kill()


def registry_program():
    """CNCF's Distribution. conda-forge has none, so it is Debian's, unpacked without root."""
    unpacked = CACHE / "docker-registry"
    CACHE.mkdir(exist_ok=True)
    with filelock.FileLock(f"{unpacked}.lock"), tempfile.TemporaryDirectory() as folder:
        program = shutil.which("docker-registry") or unpacked / "usr/bin/docker-registry"
        fetch = f'apt-get download docker-registry && dpkg -x *.deb "{unpacked}"'
        if not Path(program).exists():
            subprocess.run(fetch, shell=True, cwd=folder, capture_output=True)
    if not Path(program).exists():
        pytest.skip("needs docker-registry on PATH, or apt's package lists")
    return str(program)


@contextmanager
def registry(folder):
    """Gives its address. It wants USER and PASSWORD."""
    (port,) = free_ports(1)
    (folder / "htpasswd").write_text(f"{USER}:{_HASH}\n")
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
        "http": {"addr": f"127.0.0.1:{port}"},
        "auth": {"htpasswd": {"realm": "tests", "path": str(folder / "htpasswd")}},
    }
    (folder / "config.yml").write_text(json.dumps(config))
    with running([registry_program(), "serve", "config.yml"], port, folder):
        yield f"127.0.0.1:{port}"


@contextmanager
def seaweedfs(folder):
    """Gives its S3 port. USER may do anything, and anyone may read the PUBLIC buckets."""
    identities = [
        {
            "name": USER,
            "credentials": [{"accessKey": USER, "secretKey": PASSWORD}],
            "actions": ["Admin"],
        },
        {"name": "anonymous", "actions": [f"{a}:{b}" for a in ("Read", "List") for b in PUBLIC]},
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    names = [
        f"-{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = free_ports(len(names))
    command = [
        *(conda_program("seaweedfs", "weed"), "server", "-s3", "-filer", f"-dir={folder}"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"),
        *("-s3.config=s3.json", "-master.volumeSizeLimitMB=64", "-volume.max=100"),
        *(
            "-master.peers=none",
            *(f"{name}={port}" for name, port in zip(names, ports, strict=True)),
        ),
    ]
    with running(command, ports[0], folder):
        yield ports[0]
