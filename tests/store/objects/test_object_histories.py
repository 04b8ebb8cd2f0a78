"""Any order of operations leaves the store as it would leave a few dictionaries."""

import tempfile
from contextlib import ExitStack, nullcontext
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from trainshed.store.database import Database
from trainshed.store.kms_keys import S3_KEY, KmsKeyStore
from trainshed.store.objects.objects import ObjectStore
from trainshed.store.objects.types import Attributes, BucketNotEmpty, NoSuchUpload

KEYS = st.sampled_from(["a", "a/b", "a\0", "é"])
CONTENTS = st.binary(max_size=4)
PICKS = st.integers(0, 3)


class Refused(Exception):
    pass


def refuse(existing):
    raise Refused


def pick(choices, number):
    return list(choices)[number % len(choices)]


class ObjectHistories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cleanup = ExitStack()
        self.folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.open()
        self.store.buckets.create("b", "us-east-1")
        arn = self.store.kms_keys.provide(S3_KEY, "us-east-1").arn
        self.attributes = {False: Attributes(), True: Attributes({"SSEKMSKeyId": arn})}
        self.objects = {}  # key: content
        self.uploads = {}  # id: (upload, {number: content})
        self.readers = []  # (open file, the content when it was opened)

    def open(self):
        self.database = Database(self.folder / "index.db")
        kms_keys = KmsKeyStore(self.database, lambda: self.folder / "key")
        self.store = ObjectStore(self.database, self.folder / "objects", kms_keys)

    def teardown(self):
        self.database.close()
        self.cleanup.close()

    @rule(key=KEYS, content=CONTENTS, is_encrypted=st.booleans(), refused=st.booleans())
    def put(self, key, content, is_encrypted, refused):
        attributes, check = self.attributes[is_encrypted], refuse if refused else None
        outcome = pytest.raises(Refused) if refused else nullcontext()
        with outcome, self.store.write([content], attributes) as blob:
            self.store.collect_garbage()  # which must spare a file that has no row yet
            self.store.put("b", key, blob, attributes, etag=blob.md5, precondition=check)
            self.objects[key] = content

    @precondition(lambda self: self.objects)
    @rule(which=PICKS, key=KEYS, is_encrypted=st.booleans(), source_goes=st.booleans())
    def copy(self, which, key, is_encrypted, source_goes):
        source, file = self.store.open("b", pick(self.objects, which))
        content = self.objects[source.key]
        self.readers.append((self.cleanup.enter_context(file), content))
        if source_goes:
            self.delete([source.key])
        with self.store.copy(source, file, self.attributes[is_encrypted]) as blob:
            self.store.put("b", key, blob, self.attributes[is_encrypted], etag=source.etag)
        self.objects[key] = content

    @rule(keys=st.lists(KEYS, max_size=2))
    def delete(self, keys):
        self.store.delete_many("b", keys)
        self.objects = {key: content for key, content in self.objects.items() if key not in keys}

    @rule(key=KEYS, is_encrypted=st.booleans())
    def start_upload(self, key, is_encrypted):
        upload = self.store.uploads.start("b", key, self.attributes[is_encrypted])
        self.uploads[upload.id] = upload, {}

    @precondition(lambda self: self.uploads)
    @rule(which=PICKS, number=st.integers(1, 2), content=CONTENTS)
    def put_part(self, which, number, content):
        upload, parts = pick(self.uploads.values(), which)
        with self.store.write([content], upload.attributes) as blob:
            self.store.uploads.put_part(upload, number, blob, None)
        parts[number] = content

    @precondition(lambda self: self.uploads)
    @rule(which=PICKS, ending=st.sampled_from(["complete", "refuse", "abort"]))
    def end_upload(self, which, ending):
        upload, contents = pick(self.uploads.values(), which)
        parts = self.store.uploads.parts(upload)
        if ending == "refuse":
            with pytest.raises(Refused):
                self.store.complete(upload, parts, etag="e", precondition=refuse)
            return
        if ending == "abort":
            self.store.uploads.abort(upload.id)
        else:
            self.store.complete(upload, parts, etag="e")
            self.objects[upload.key] = b"".join(contents[number] for number in sorted(contents))
        del self.uploads[upload.id]
        with pytest.raises(NoSuchUpload):
            self.store.uploads.abort(upload.id)

    @rule()
    def make_the_bucket_again(self):
        with pytest.raises(BucketNotEmpty) if self.objects else nullcontext():
            self.store.buckets.delete("b")
            self.uploads.clear()
        assert self.store.buckets.create("b", "us-east-1") == (not self.objects)

    @rule()
    def restart(self):
        self.database.close()
        self.open()
        assert self.store.collect_garbage() == 0

    @invariant()
    def content_is_what_was_acknowledged(self):
        keys = [stored.key for stored in self.store.scan("b", "")]
        assert keys == sorted(self.objects, key=str.encode)
        for key, content in self.objects.items():
            stored, file = self.store.open("b", key)
            with file:
                assert (file.read(), stored.size) == (content, len(content))
        for file, content in self.readers:
            file.seek(0)
            assert file.read() == content

    @invariant()
    def every_file_belongs_to_an_object_or_a_part(self):
        assert {upload.id for upload in self.store.uploads.under("b", "")} == self.uploads.keys()
        contents = [*self.objects.values()]
        contents += [content for _, parts in self.uploads.values() for content in parts.values()]
        assert len(list(self.folder.glob("objects/*/*"))) == len(contents)
        assert self.store.total_bytes() == sum(map(len, contents))


TestObjectHistories = ObjectHistories.TestCase
TestObjectHistories.settings = settings(
    derandomize=True, database=None, deadline=None, max_examples=20, stateful_step_count=30
)
