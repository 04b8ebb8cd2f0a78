"""Puts and gets, beside SeaweedFS, with the same boto3 client."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from support.server import CACHE, REPOSITORY, wait_for

from benchmarks.common import report, running_server, scratch, timed
from trainshed.runtimes.tools import provide_tool

BUCKET = "measured"
PEER = "SeaweedFS"
LARGE = 2**30
SMALL = 4096
COUNT = 200
THREADS = 10
# short turns, so that a busy moment hits both servers
LARGE_ROUNDS = 5
SMALL_ROUNDS = 21


def measure() -> None:
    """Measures our S3 and SeaweedFS's, both in a network with no way out."""
    weed = provide_tool(CACHE / "tools", "seaweedfs") / "bin/weed"
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]
    script = 'ip link set lo up && exec "$0" -m benchmarks.s3 "$1"'
    subprocess.run(
        [*isolated, "sh", "-c", script, sys.executable, weed], cwd=REPOSITORY, check=True
    )


def compare(weed: str) -> None:
    with running_server() as server, seaweedfs(weed) as theirs, scratch() as folder:
        ours = server.client("s3")
        ours.create_bucket(Bucket=BUCKET)
        large, small = str(folder / "large"), os.urandom(SMALL)
        Path(large).write_bytes(os.urandom(LARGE))

        def put(s3, number: int) -> None:
            s3.put_object(Bucket=BUCKET, Key=f"small/{number}", Body=small)

        def get(s3, number: int) -> None:
            assert s3.get_object(Bucket=BUCKET, Key=f"small/{number}")["Body"].read() == small

        def many(call: Callable, threads: int) -> Callable:
            def run(s3) -> None:
                with ThreadPoolExecutor(threads) as pool:
                    list(pool.map(lambda number: call(s3, number), range(COUNT)))

            return run

        cases = {
            "S3: upload_file of 1 GiB": lambda s3: s3.upload_file(large, BUCKET, "large"),
            "  download_file": lambda s3: s3.download_file(BUCKET, "large", os.devnull),
            f"  {COUNT} puts of 4 KiB, one at a time": many(put, 1),
            f"  {COUNT} gets": many(get, 1),
            f"  {COUNT} puts, {THREADS} at a time": many(put, THREADS),
            f"  {COUNT} gets, likewise": many(get, THREADS),
        }
        for what, action in cases.items():
            turns = LARGE_ROUNDS if "_file" in what else SMALL_ROUNDS
            rounds = [[settled(action, s3) for s3 in (ours, theirs)] for _ in range(turns)]
            report(what, *map(median, zip(*rounds, strict=True)), PEER)


def settled(action: Callable, s3) -> float:
    os.sync()  # or one server would wait for what the other left unwritten
    return timed(lambda: action(s3))


@contextmanager
def seaweedfs(weed: str) -> Iterator[object]:
    with scratch() as folder:
        keys = {"accessKey": "dummy", "secretKey": "dummy"}
        identity = {"name": "dummy", "credentials": [keys], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = ["-dir=.", "-ip=127.0.0.1", "-s3", "-s3.config=s3.json", "-volume.max=100"]
        options += [
            "-master.telemetry=false",
            "-s3.localSocket=s3.sock",
            "-filer.localSocket=f.sock",
        ]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        s3 = boto3.Session("dummy", "dummy", region_name="us-east-1").client(
            "s3",
            endpoint_url="http://127.0.0.1:8333",
            config=Config(retries={"total_max_attempts": 1}),
        )

        def takes_objects() -> bool:
            try:
                if not s3.list_buckets()["Buckets"]:
                    s3.create_bucket(Bucket=BUCKET)
                return bool(s3.put_object(Bucket=BUCKET, Key="first", Body=b"1"))
            except (BotoCoreError, ClientError):
                return False

        with subprocess.Popen([weed, "server", *options], cwd=folder, **quiet) as process:
            try:
                wait_for(takes_objects)
                yield s3
            finally:
                process.kill()


if __name__ == "__main__":
    compare(sys.argv[1])
