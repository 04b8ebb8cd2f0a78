"""SSE-KMS and output_kms_key: what is on the disk, and what clients get."""

import io
import random
import sqlite3

import pytest
from boto3.s3.transfer import TransferConfig
from botocore.exceptions import ResponseStreamingError
from hypothesis import given, settings
from hypothesis import strategies as st
from support.jobs import Trainer, unique
from support.server import Server
from support.wire import refused

from trainshed.store.database import MIGRATIONS, Database
from trainshed.store.objects import encryption

MIB = 2**20
MARKER = b"plain-text-marker"


@pytest.fixture
def trainer(module_server):
    return Trainer(module_server)


def encrypted(key):
    return {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": key}


def plain_files(server):
    files = (p for p in server.home.rglob("*") if p.is_file() and "runtimes" not in p.parts)
    return [path for path in files if MARKER in path.read_bytes()]


def file_of(trainer, key):
    with sqlite3.connect(trainer.server.home / "trainshed.db") as db:
        query = "SELECT blob FROM objects WHERE bucket = ? AND key = ?"
        (name,) = db.execute(query, (trainer.bucket, key.encode())).fetchone()
    return trainer.server.home / "objects" / name[:2] / name


SIZES = st.sampled_from([0, 1, 16384, MIB - 1, MIB, MIB + 1, 2 * MIB, 2 * MIB + 16384])


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(SIZES, st.integers(0, 3 * MIB), st.integers(0, 3 * MIB), st.integers(1, 2 * MIB))
def test_any_range_of_an_encrypted_file_reads_back(size, start, length, block):
    content, key, block = random.Random(size).randbytes(size), encryption.new_key(), max(block, 999)
    blocks = (content[at : at + block] for at in range(0, size, block))
    file = encryption.EncryptedFile(
        io.BytesIO(b"".join(encryption.encrypt_blocks(key, "a", blocks))), key, "a", size, ""
    )
    file.seek(start)
    assert file.read(length) == content[start : start + length]


def test_uploads_parts_and_copies_are_encrypted_and_ranges_work(trainer):
    s3, here, key = trainer.s3, {"Bucket": trainer.bucket}, f"alias/{unique('new')}"
    content = (MARKER + random.Random(0).randbytes(1000)) * 12_000
    in_parts = TransferConfig(multipart_threshold=5 * MIB, multipart_chunksize=5 * MIB)
    s3.upload_fileobj(io.BytesIO(content), trainer.bucket, "parts", encrypted(key), Config=in_parts)
    s3.put_object(**here, Key="whole", Body=content, ServerSideEncryption="aws:kms")
    s3.copy_object(
        **here, Key="copy", CopySource=f"{trainer.bucket}/parts", ServerSideEncryption="AES256"
    )
    upload = s3.create_multipart_upload(**here, Key="unfinished", **encrypted(key))["UploadId"]
    s3.upload_part(**here, Key="unfinished", UploadId=upload, PartNumber=1, Body=MARKER)
    assert plain_files(trainer.server) == []
    for name in ("parts", "whole", "copy"):
        assert trainer.get(name) == content
        some = s3.get_object(**here, Key=name, Range=f"bytes={MIB - 5}-{3 * MIB}")["Body"].read()
        assert some == content[MIB - 5 : 3 * MIB + 1]
    arn = trainer.server.client("kms").describe_key(KeyId=key)["KeyMetadata"]["Arn"]
    assert s3.head_object(**here, Key="parts")["SSEKMSKeyId"] == arn
    assert "SSEKMSKeyId" not in s3.head_object(**here, Key="copy")


@pytest.mark.parametrize("compression", ["GZIP", "NONE"])
def test_a_completed_job_leaves_no_plain_output(trainer, compression):
    key = unique("key")
    trainer.s3.put_object(Bucket=trainer.bucket, Key="data/a", Body=MARKER, **encrypted(key))
    script = """
        data = Path("/opt/ml/input/data/train/a").read_bytes()
        for folder in ("model", "output/data", "checkpoints"):
            Path("/opt/ml", folder, "a").write_bytes(data)
    """
    job = trainer.run(
        script,
        InputDataConfig=[trainer.channel("train", "data/")],
        OutputDataConfig={"KmsKeyId": key, "CompressionType": compression},
        CheckpointConfig={"S3Uri": trainer.uri("saved")},
    )
    assert plain_files(trainer.server) == []
    assert job.describe()["OutputDataConfig"]["KmsKeyId"] == key
    for name in [*trainer.keys("out/"), "saved/a"]:
        assert trainer.s3.head_object(Bucket=trainer.bucket, Key=name)["SSEKMSKeyId"].endswith(key)
        assert file_of(trainer, name).read_bytes()[:2] != trainer.get(name)[:2]
    assert trainer.get("saved/a") == MARKER


def test_a_disabled_key_refuses_until_it_is_enabled(trainer):
    kms, here = trainer.server.client("kms"), {"Bucket": trainer.bucket, "Key": "data/a"}
    key = kms.create_key()["KeyMetadata"]["KeyId"]
    trainer.s3.put_object(**here, Body=b"a", **encrypted(key))
    blob = kms.encrypt(KeyId=key, Plaintext=b"b", EncryptionContext={"for": "us"})["CiphertextBlob"]
    kms.disable_key(KeyId=key)
    with refused("KMS.DisabledException", "enable-key"):
        trainer.get("data/a")
    with refused("KMS.DisabledException"):
        trainer.s3.put_object(**here, **encrypted(key))
    for options in (
        {"OutputDataConfig": {"KmsKeyId": key}},
        {"InputDataConfig": [trainer.channel("a", "data/")]},
    ):
        job = trainer.run("pass", "Failed", **options)
        assert job.reason.startswith("ClientError: access-denied") and "is disabled" in job.reason
        assert "Training" not in job.secondary_statuses
    kms.enable_key(KeyId=key)
    assert trainer.get("data/a") == b"a"
    assert kms.decrypt(CiphertextBlob=blob, EncryptionContext={"for": "us"})["Plaintext"] == b"b"
    with refused("InvalidCiphertextException"):
        kms.decrypt(CiphertextBlob=blob)


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at:][1:]


@pytest.mark.parametrize(
    "change",
    [
        lambda own, other: flipped(own, 3),
        lambda own, other: flipped(own, 500),
        lambda own, other: flipped(own, -1),
        lambda own, other: own[: 104 + MIB + 1096],
        lambda own, other: own + b"more",
        lambda own, other: other,
    ],
    ids=["its key", "its start", "its end", "cut short", "added to", "swapped"],
)
def test_tampering_is_detected(trainer, change):
    for name in "ab":
        trainer.s3.put_object(
            Bucket=trainer.bucket, Key=f"data/{name}", Body=bytes(2 * MIB), **encrypted("k")
        )
    own, other = (file_of(trainer, f"data/{name}") for name in "ab")
    own.write_bytes(change(own.read_bytes(), other.read_bytes()))
    with pytest.raises((trainer.s3.exceptions.ClientError, ResponseStreamingError)):
        trainer.get("data/a")
    job = trainer.run("pass", "Failed", InputDataConfig=[trainer.channel("train", "data/")])
    assert "data/a fails its integrity check" in job.reason


def test_the_master_key_can_live_elsewhere_and_nothing_opens_without_it(new_server, tmp_path):
    server = new_server(f'[kms]\nmaster_key = "{tmp_path}/master"')
    trainer, master = Trainer(server), tmp_path / "master"
    trainer.s3.put_object(Bucket=trainer.bucket, Key="a", Body=b"a", **encrypted("k"))
    assert (master.stat().st_mode & 0o777, (server.home / "master.key").exists()) == (0o600, False)
    right = master.read_text()
    master.unlink()
    with refused("KMS.KMSInvalidStateException", "can't be read"):
        trainer.get("a")
    master.write_text("ab" * 32)
    with refused("KMS.KMSInvalidStateException", "isn't the one"):
        trainer.s3.put_object(Bucket=trainer.bucket, Key="b", **encrypted("another"))
    master.write_text(right, "utf-8-sig", newline="\r\n")
    assert trainer.get("a") == b"a"


def test_a_home_from_before_keys_and_roles_opens_whole(tmp_path):
    (tmp_path / "old").mkdir()
    for script in sorted(MIGRATIONS.glob("*.sql"))[:2]:
        (tmp_path / "old" / script.name).write_text(script.read_text())
    with Database(tmp_path / "trainshed.db", tmp_path / "old").transaction() as db:
        db.execute("INSERT INTO buckets VALUES ('kept', 'us-east-1', 0, '{}')")
        row = (b"a", '{"headers": {}, "metadata": {}, "tags": {}}')
        db.execute("INSERT INTO objects VALUES ('kept', ?, 'abcd', 3, 'e', 0, NULL, ?)", row)
    (tmp_path / "objects/ab").mkdir(parents=True)
    (tmp_path / "objects/ab/abcd").write_text("old")
    server = Server(tmp_path).start()
    try:
        assert server.client("s3").get_object(Bucket="kept", Key="a")["Body"].read() == b"old"
        assert server.client("kms").create_key()["KeyMetadata"]["Enabled"]
    finally:
        server.close()
