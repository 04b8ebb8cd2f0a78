"""Buckets that are really in SeaweedFS, or in a folder."""

import io
import json
import os
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import boto3
import pytest
from botocore.exceptions import ClientError
from support.clients import launch
from support.jobs import Trainer, refusal, unique
from support.programs import PASSWORD, PUBLIC, USER, free_ports, seaweedfs
from support.server import Server, wait_for
from support.wire import refused

READ = """
    root = Path("/opt/ml/input/data/train")
    files = [path for path in root.rglob("*") if path.is_file()]
    report(files={str(path.relative_to(root)): path.read_text()[:9] for path in files})
"""


class Relay:
    """Stands between trainshed and the upstream, to count downloads and to break them."""

    def __init__(self, port):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.requests, self.damage = [], None
        threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def downloads(self, path):
        return sum(request.startswith(f"GET /{path} ") for request in self.requests)

    def _accept(self, port):
        while True:
            client, server = (
                self._listener.accept()[0],
                socket.create_connection(("127.0.0.1", port)),
            )
            for ends in ((client, server, self._note), (server, client, self._pass)):
                threading.Thread(target=self._pour, args=ends, daemon=True).start()

    def _note(self, data):
        self.requests.append(data[:2000].decode("latin-1"))
        return data

    def _pass(self, data):
        return self.damage(data) if self.damage and b"FRAGILE" in data else data

    def _pour(self, source, sink, change):
        with suppress(OSError):
            while data := change(source.recv(65536)):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upstream")
    with seaweedfs(folder) as port:
        s3 = boto3.Session(USER, PASSWORD).client(
            "s3", "us-east-1", endpoint_url=f"http://127.0.0.1:{port}"
        )

        def ready():
            with suppress(ClientError):
                for bucket in {"private", "writable", *PUBLIC} - {
                    b["Name"] for b in s3.list_buckets()["Buckets"]
                }:
                    s3.create_bucket(Bucket=bucket)
                return s3.put_object(Bucket="private", Key="ready", Body=b"x")

        wait_for(ready)
        s3.relay = Relay(port)
        yield s3


@pytest.fixture(scope="module")
def routed_server(upstream, tmp_path_factory):
    folder, url = tmp_path_factory.mktemp("routed"), upstream.relay.url
    keys = f"aws_access_key_id = {USER}\naws_secret_access_key = {PASSWORD}"
    (folder / "aws").write_text(f"[profile work]\n{keys}\n")
    (folder / "files").mkdir()
    signed = f'endpoint = "{url}"\naccess_key = "{USER}"\nsecret_key = '
    config = f"""
[buckets.private]
profile = "work"
endpoint = "{url}"

[buckets."pub*"]
anonymous = true
endpoint = "{url}"

[buckets.writable]
{signed}"{PASSWORD}"
writable = true

[buckets.typo]
{signed}"{PASSWORD}"

[buckets.locked]
{signed}"wrong"

[buckets.unknown]
profile = "none"
endpoint = "{url}"

[buckets.down]
anonymous = true
endpoint = "http://127.0.0.1:{free_ports(1)[0]}"

[example_buckets]
read = true
endpoint = "{url}"

[buckets.folder]
folder = "{folder}/files"
"""
    variables = {"AWS_CONFIG_FILE": str(folder / "aws")}
    server = Server(folder / "home", config, variables, shared=["tools"]).start()
    yield server
    server.close()


@pytest.fixture
def trainer(routed_server):
    return Trainer(routed_server)


def reading(trainer, uri):
    return {"InputDataConfig": [trainer.channel("train", "", {"S3Uri": uri})]}


@pytest.mark.parametrize("bucket", ["private", "public"])
def test_an_object_is_downloaded_once_until_it_changes(upstream, trainer, bucket):
    key = f"{unique('data')}/a b"
    path, channel = (
        f"{bucket}/{key.replace(' ', '%20')}",
        reading(trainer, f"s3://{bucket}/{key[:-3]}"),
    )
    for downloads, content in enumerate(["first", "other"], start=1):
        upstream.put_object(Bucket=bucket, Key=key, Body=content, Metadata={"by": "them"})
        assert trainer.run(READ, **channel).reported() == {"files": {"a b": content}}
        got = trainer.s3.get_object(Bucket=bucket, Key=key, Range="bytes=1-2")
        assert (got["Body"].read().decode(), got["Metadata"]) == (content[1:3], {"by": "them"})
        assert upstream.relay.downloads(path) == downloads
    upstream.delete_object(Bucket=bucket, Key=key)
    with refused("NoSuchKey"):
        trainer.s3.get_object(Bucket=bucket, Key=key)
    assert json.loads(trainer.server.cli("gc", "--all", "--json").stdout)["freed_bytes"]["caches"]
    assert list(trainer.server.home.glob("caches/upstream/*")) == []


def test_listings_page_through_the_upstreams_pages(upstream, trainer):
    keys = [f"many/{number // 500}/{number:04}" for number in range(1100)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: upstream.put_object(Bucket="private", Key=key), keys))
    pages = trainer.s3.get_paginator("list_objects_v2")
    listed = pages.paginate(Bucket="private", Prefix="many/", PaginationConfig={"PageSize": 700})
    assert list(listed.search("Contents[].Key")) == keys
    folders = pages.paginate(
        Bucket="private", Prefix="many/", Delimiter="/", PaginationConfig={"PageSize": 1}
    )
    assert list(folders.search("CommonPrefixes[].Prefix")) == ["many/0/", "many/1/", "many/2/"]
    job = trainer.run(
        "report(n=len(list(Path('/opt/ml/input/data/train').glob('*/*'))))",
        **reading(trainer, "s3://private/many"),
    )
    assert job.reported() == {"n": 1100}


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data.replace(b"FRAGILE", b"fragile")],
    ids=["cut", "garbled"],
)
def test_a_broken_transfer_is_an_error_and_is_not_cached(upstream, trainer, damage):
    key, content = unique("broken"), b"x" * 300_000 + b"FRAGILE" * 99
    upstream.put_object(Bucket="private", Key=key, Body=content)
    upstream.relay.damage = damage
    try:
        with refused("UpstreamFailed", "the transfer broke 3 times"):
            trainer.s3.get_object(Bucket="private", Key=key)
        reason = trainer.run(READ, "Failed", **reading(trainer, f"s3://private/{key}")).reason
    finally:
        upstream.relay.damage = None
    assert reason.startswith("ClientError: network-unreachable") and key in reason
    assert trainer.s3.get_object(Bucket="private", Key=key)["Body"].read() == content


@pytest.mark.parametrize(
    ("bucket", "code", "says"),
    [
        ("locked", "AccessDenied", "Check its credentials"),
        ("down", "UpstreamFailed", "Could not connect"),
        ("unknown", "UpstreamFailed", "profile (none) could not be found"),
    ],
)
def test_an_upstream_that_refuses_or_is_down_is_named(trainer, bucket, code, says):
    with refused(code, says):
        trainer.s3.list_objects_v2(Bucket=bucket)
    assert says in trainer.refusal(**reading(trainer, f"s3://{bucket}/data"))


def test_only_a_writable_bucket_is_written_and_no_job_has_the_upstreams_keys(upstream, trainer):
    trainer.put("local", b"a")
    for call in (
        lambda: trainer.s3.put_object(Bucket="private", Key="new"),
        lambda: trainer.s3.delete_object(Bucket="private", Key="ready"),
        lambda: trainer.s3.copy_object(
            Bucket="private", Key="new", CopySource=f"{trainer.bucket}/local"
        ),
        lambda: trainer.s3.create_multipart_upload(Bucket="folder", Key="new"),
        lambda: trainer.s3.delete_bucket(Bucket="private"),
    ):
        with refused("AccessDenied", "read-only"):
            call()
    script = (
        "Path('/opt/ml/model/a').touch(); print(os.environ, open('/run/trainshed.json').read())"
    )
    kept = trainer.run(script, "Failed", OutputDataConfig={"S3OutputPath": "s3://private/out"})
    assert "read-only" in kept.reason and "retry-upload" in kept.reason
    job = trainer.run(script, OutputDataConfig={"S3OutputPath": "s3://writable/out"})
    assert PASSWORD not in job.log()
    assert upstream.head_object(Bucket="writable", Key=f"out/{job.name}/output/model.tar.gz")
    assert not any(
        r.startswith(("PUT /private", "DELETE /private", "POST /private"))
        for r in upstream.relay.requests
    )
    trainer.s3.upload_fileobj(io.BytesIO(bytes(9 * 2**20)), "writable", "parts")
    trainer.s3.copy_object(Bucket=trainer.bucket, Key="copy", CopySource="writable/parts")
    assert trainer.get("copy") == bytes(9 * 2**20)
    trainer.s3.delete_object(Bucket="writable", Key="parts")
    assert "Contents" not in upstream.list_objects_v2(Bucket="writable", Prefix="parts")


def test_a_folder_is_a_bucket_that_a_job_cannot_change_or_leave(trainer):
    folder = trainer.server.home.parent / "files"
    (folder / "data/a").mkdir(parents=True)
    for name in ("data/a/1", "data/a.txt", "data/b"):
        (folder / name).write_text(name)
    listed = trainer.s3.list_objects_v2(Bucket="folder", Prefix="data/", Delimiter="/")
    assert [each["Key"] for each in listed["Contents"]] == ["data/a.txt", "data/b"]
    assert listed["CommonPrefixes"] == [{"Prefix": "data/a/"}]
    for key in ("../aws", str(folder.parent / "aws")):
        with refused("NoSuchKey"):
            trainer.s3.get_object(Bucket="folder", Key=key)
    job = trainer.run(
        READ + "    (root / 'b').write_text('changed')", **reading(trainer, "s3://folder/data/")
    )
    assert job.reported()["files"] == {"a/1": "data/a/1", "a.txt": "data/a.tx", "b": "data/b"}
    assert (folder / "data/b").read_text() == "data/b"
    assert "folder" in [bucket["Name"] for bucket in trainer.s3.list_buckets()["Buckets"]]


def test_a_folder_shows_every_name_that_can_be_a_key(trainer):
    folder = trainer.server.home.parent / "files/names"
    folder.mkdir()
    names = sorted(["Screenshot 1.02\u202fPM.csv", "猫\u30001.csv", "tab\t.csv"])
    for name in names:
        (folder / name).touch()
    assert (
        sorted(trainer.run(READ, **reading(trainer, "s3://folder/names")).reported()["files"])
        == names
    )
    (folder / os.fsdecode(b"caf\xe9")).touch()
    assert "isn't UTF-8" in trainer.refusal(**reading(trainer, "s3://folder/names"))


def test_a_bucket_that_the_upstream_lacks_is_named(trainer):
    assert "has none of that name" in trainer.refusal(**reading(trainer, "s3://typo/x"))
    with refused("NoSuchBucket"):
        trainer.s3.get_object(Bucket="typo", Key="x")


def test_a_kms_key_goes_upstream_as_it_was_named(upstream, trainer):
    with suppress(ClientError):  # what the upstream makes of it is its own affair
        trainer.s3.put_object(
            Bucket="writable", Key="k", ServerSideEncryption="aws:kms", SSEKMSKeyId="alias/prod"
        )
    assert any("kms-key-id: alias/prod\r\n" in r for r in upstream.relay.requests)


def test_nothing_is_written_upstream_while_the_config_is_invalid(trainer):
    trainer.s3.put_object(Bucket="writable", Key="kept")
    trainer.server.configure(trainer.server.config.replace("writable = true", "writable = False"))
    try:
        with refused("AccessDenied", "config is invalid"):
            trainer.s3.delete_object(Bucket="writable", Key="kept")
    finally:
        trainer.server.configure(trainer.server.config)
    assert trainer.s3.head_object(Bucket="writable", Key="kept")


def test_a_stop_does_not_wait_for_a_download(upstream, trainer):
    upstream.put_object(Bucket="private", Key="slow", Body=b"FRAGILE" * 3_000_000)
    upstream.relay.damage = lambda data: time.sleep(0.02) or data
    try:
        job = trainer.start(READ, **reading(trainer, "s3://private/slow"))
        wait_for(
            lambda: "so far" in job.describe()["SecondaryStatusTransitions"][-1]["StatusMessage"]
        )
        job.stop()
    finally:
        upstream.relay.damage = None
    trainer.s3.get_object(Bucket="private", Key="slow")
    assert upstream.relay.downloads("private/slow") == 2


def test_example_buckets_are_read_anonymously_and_never_written(upstream, trainer):
    bucket = PUBLIC[1]
    upstream.put_object(Bucket=bucket, Key="datasets/iris.csv", Body=b"1,2")
    job = trainer.run(READ, **reading(trainer, f"s3://{bucket}/datasets"))
    assert job.reported() == {"files": {"iris.csv": "1,2"}}
    trainer.s3.copy({"Bucket": bucket, "Key": "datasets/iris.csv"}, trainer.bucket, "copy")
    assert trainer.get("copy") == b"1,2"
    sent = [request for request in upstream.relay.requests if f" /{bucket}" in request]
    assert sent and not any("authorization:" in request.lower() for request in sent)
    assert "read-only" in refusal(trainer.s3.put_object, Bucket=bucket, Key="mine", Body=b"")


@pytest.mark.parametrize(
    "bucket",
    [
        "sagemaker-sample-files",
        "sagemaker-sample-data-us-east-1",
        "sagemaker-example-files-prod-us-west-2",
    ],
)
def test_the_opt_in_is_named_when_an_example_bucket_is_missing(server, bucket):
    trainer = Trainer(server)
    assert "[example_buckets]" in trainer.refusal(**reading(trainer, f"s3://{bucket}/datasets"))
    assert "[example_buckets]" in refusal(trainer.s3.get_object, Bucket=bucket, Key="a")


@pytest.mark.parametrize(
    ("bucket", "says"),
    [
        ("sagemaker-sample-files", "[example_buckets]"),
        ("jumpstart-cache-prod-us-east-1", "offer JumpStart"),
    ],
)
def test_a_download_says_so_though_its_reply_has_no_body(server, tmp_path, bucket, says):
    script = f"import boto3; boto3.client('s3').download_file('{bucket}', 'a', 'a')"
    assert says in launch(server, "-c", script, check=False, cwd=tmp_path)


def test_an_earlier_jobs_model_upstream_is_never_overwritten(trainer):
    name = unique("job")
    model = {"Bucket": "writable", "Key": f"out/{name}/output/model.tar.gz"}
    trainer.s3.put_object(Body=b"earlier", **model)
    output = {"S3OutputPath": "s3://writable/out"}
    assert "earlier job named" in trainer.refusal(TrainingJobName=name, OutputDataConfig=output)
    assert trainer.s3.get_object(**model)["Body"].read() == b"earlier"
