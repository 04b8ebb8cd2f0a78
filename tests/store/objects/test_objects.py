import errno
import os
import re
import time
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainshed.store.database import Database
from trainshed.store.kms_keys import KmsKeyStore
from trainshed.store.objects.objects import NoSuchBucket, NoSuchKey, ObjectStore
from trainshed.store.objects.types import Attributes, NoSuchUpload


def open_store(folder):
    database = Database(folder / "index.db")
    store = ObjectStore(database, folder / "objects", KmsKeyStore(database, lambda: folder / "key"))
    store.buckets.create("b", "us-east-1")
    yield store
    database.close()


@pytest.fixture
def store(tmp_path):
    yield from open_store(tmp_path)


@pytest.fixture(scope="module")
def shared_store(tmp_path_factory):
    yield from open_store(tmp_path_factory.mktemp("store"))


@pytest.fixture
def artifact(tmp_path):
    file = tmp_path / "model.tar.gz"
    file.write_bytes(b"model")
    file.chmod(0o600)
    return file


def put(store, key, content=b"", bucket="b"):
    with store.blobs.write([content]) as blob:
        return store.put(bucket, key, blob, Attributes(), etag=blob.md5)


def put_part(store, upload, content):
    with store.blobs.write([content]) as blob:
        return store.uploads.put_part(upload, 1, blob, None)


def files(tmp_path):
    return {path for path in (tmp_path / "objects").rglob("*") if path.is_file()}


def test_missing_bucket_and_key_are_told_apart(store):
    assert store.has_bucket("b")
    assert not store.has_bucket("other")
    with pytest.raises(NoSuchKey):
        store.head("b", "k")
    for call in (store.head, store.scan, store.delete):
        with pytest.raises(NoSuchBucket):
            call("other", "k")


def test_replacing_and_deleting_free_the_file(store, tmp_path):
    put(store, "k", b"one")
    stored = put(store, "k", b"three")
    assert store.head("b", "k") == stored
    assert (files(tmp_path), store.total_bytes()) == ({stored.path}, 5)
    store.delete("b", "k")
    assert (files(tmp_path), store.total_bytes()) == (set(), 0)


def test_failed_write_leaves_nothing(store, tmp_path):
    def fills_the_disk():
        yield b"some"
        raise OSError(errno.ENOSPC, "full")

    with pytest.raises(OSError, match="full"), store.blobs.write(fills_the_disk()):
        pass
    with pytest.raises(NoSuchBucket):
        put(store, "k", bucket="other")
    assert files(tmp_path) == set()


def test_adopted_file_is_linked_once(store, tmp_path, artifact):
    stored = store.adopt("b", "k", artifact)
    assert stored.path.samefile(artifact)
    assert (stored.size, stored.path.stat().st_mode & 0o777) == (5, 0o644)
    assert not re.fullmatch("[0-9a-f]{32}", stored.etag)
    assert store.adopt("b", "k", artifact) == stored
    artifact.unlink()
    assert files(tmp_path) == {stored.path}
    assert stored.path.read_bytes() == b"model"


@pytest.mark.parametrize("reason", [errno.EXDEV, errno.EMLINK])
def test_file_that_cannot_be_linked_is_copied(store, artifact, monkeypatch, reason):
    def refuse(*_):
        raise OSError(reason, os.strerror(reason))

    monkeypatch.setattr(os, "link", refuse)
    assert store.adopt("b", "k", artifact).path.read_bytes() == b"model"


def test_parts_are_joined_without_help_from_the_kernel(store, monkeypatch):
    monkeypatch.delattr(os, "copy_file_range", raising=False)
    upload = store.uploads.start("b", "k", Attributes())
    part = put_part(store, upload, b"part")
    assert store.complete(upload, [part, part], etag="e").path.read_bytes() == b"partpart"


def test_garbage_is_collected_beside_a_running_upload(store, tmp_path):
    kept = put(store, "kept", b"kept")
    part = put_part(store, store.uploads.start("b", "parts", Attributes()), b"part")
    orphan = kept.path.with_name(kept.path.name[:2] + "0" * 30)
    orphan.write_bytes(b"orphan")
    with store.blobs.write([b"running"]) as blob:
        assert store.collect_garbage(dry_run=True) == 6
        assert orphan.exists()
        assert store.collect_garbage() == 6
        new = store.put("b", "new", blob, Attributes(), etag=blob.md5)
    assert files(tmp_path) == {kept.path, part.path, new.path}


def test_upload_is_abandoned_a_week_after_its_last_part(store, tmp_path, monkeypatch):
    with monkeypatch.context() as past:
        then = time.time() - 8 * 86400
        past.setattr(time, "time", lambda: then)
        idle, busy = (store.uploads.start("b", key, Attributes()) for key in ("idle", "busy"))
        put_part(store, idle, b"old")
    recent = put_part(store, busy, b"recent")
    assert store.collect_garbage(dry_run=True) == store.collect_garbage() == 3
    assert files(tmp_path) == {recent.path}
    with pytest.raises(NoSuchUpload):
        store.uploads.get("b", "idle", idle.id)


def test_deleting_a_bucket_ends_its_uploads(store, tmp_path):
    upload = store.uploads.start("b", "k", Attributes())
    put_part(store, upload, b"part")
    store.buckets.delete("b")
    with pytest.raises(NoSuchUpload):
        put_part(store, upload, b"late")
    assert files(tmp_path) == set()


def test_listing_continues_across_its_inner_pages(store):
    keys = [f"{folder}/{number:02}" for folder in "abc" for number in range(40)]
    for key in keys:
        put(store, key)
    assert [stored.key for stored in store.scan("b", "")] == keys
    assert [stored.key for stored in store.scan("b", "b/")] == keys[40:80]
    assert list(store.browse("b", "", "/")) == ["a/", "b/", "c/"]


def texts(longest, shortest=0):
    return st.text("a/\0\uffee\U0010ffff", min_size=shortest, max_size=longest)


BUCKET_NUMBERS = count()


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.sets(texts(4, 1), max_size=12), texts(1), texts(2), texts(2))
def test_browsing_agrees_with_a_plain_model(shared_store, keys, prefix, delimiter, after):
    bucket = f"bucket-{next(BUCKET_NUMBERS)}"
    shared_store.buckets.create(bucket, "us-east-1")
    expected = set()
    for key in keys:
        put(shared_store, key, bucket=bucket)
        if key.startswith(prefix):
            head, found, _ = key[len(prefix) :].partition(delimiter or "absent")
            expected.add(prefix + head + found)
    entries = shared_store.browse(bucket, prefix, delimiter, after)
    names = [entry if isinstance(entry, str) else entry.key for entry in entries]
    assert names == sorted((name for name in expected if name > after), key=str.encode)
