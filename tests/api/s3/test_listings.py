import pytest
from support.wire import refused, send_signed

KEYS = ["a", "a b/1", "a b/2", "a/1", "a/2/x", "a/3", "b+", "c/", "\uffee", "😀"]


@pytest.fixture
def s3(server, bucket):
    for key in reversed(KEYS):
        server.client("s3").put_object(Bucket=bucket, Key=key, Body=b"abc")
    return server.client("s3")


@pytest.mark.parametrize("listing", ["list_objects", "list_objects_v2"])
@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({}, KEYS),
        ({"Delimiter": "/"}, ["a", "a b/", "a/", "b+", "c/", "\uffee", "😀"]),
        ({"Delimiter": "/", "Prefix": "a/"}, ["a/1", "a/2/", "a/3"]),
        ({"Prefix": "a b"}, ["a b/1", "a b/2"]),
        ({"Prefix": "%"}, []),
    ],
)
def test_every_page_size_gives_the_same_entries(s3, bucket, listing, selection, expected):
    for size in (1, 2, 1000):
        entries = []
        paginator = s3.get_paginator(listing)
        for page in paginator.paginate(
            Bucket=bucket, PaginationConfig={"PageSize": size}, **selection
        ):
            names = [entry["Key"] for entry in page.get("Contents", [])]
            names += [entry["Prefix"] for entry in page.get("CommonPrefixes", [])]
            assert len(names) == page.get("KeyCount", len(names)) <= size
            entries += sorted(names)
        assert entries == expected


def test_listing_agrees_with_head(s3, bucket):
    (entry,) = s3.list_objects_v2(Bucket=bucket, StartAfter="a/3", MaxKeys=1)["Contents"]
    head = s3.head_object(Bucket=bucket, Key="b+")
    assert (entry["Key"], entry["Size"], entry["StorageClass"]) == ("b+", 3, "STANDARD")
    assert (entry["ETag"], entry["LastModified"]) == (head["ETag"], head["LastModified"])


def test_keys_are_only_encoded_when_asked(server, s3, bucket):
    assert b"<Key>a b/1</Key>" in send_signed(server, "GET", f"/{bucket}").body
    assert b"<Key>a%20b/1</Key>" in send_signed(server, "GET", f"/{bucket}/?encoding-type=url").body


def test_edges_of_paging(server, s3, bucket):
    empty = s3.list_objects_v2(Bucket=bucket, MaxKeys=0)
    assert (empty["KeyCount"], empty["IsTruncated"]) == (0, False)
    assert s3.list_objects_v2(Bucket=bucket, MaxKeys=5000)["MaxKeys"] == 1000
    for query in ("max-keys=-1", "max-keys=x", "encoding-type=x", "continuation-token=%21"):
        answer = send_signed(server, "GET", f"/{bucket}?list-type=2&{query}")
        assert answer.code == "InvalidArgument"
    with refused("NoSuchBucket"):
        s3.list_objects(Bucket="never-created")


def test_each_object_is_its_only_version_and_can_be_deleted_as_that(s3, bucket):
    pages = s3.get_paginator("list_object_versions").paginate(Bucket=bucket, MaxKeys=3)
    versions = list(pages.search("Versions[].{Key: Key, VersionId: VersionId}"))
    assert versions == [{"Key": key, "VersionId": "null"} for key in KEYS]
    with refused("InvalidArgument"):
        s3.list_object_versions(Bucket=bucket, KeyMarker="a", VersionIdMarker="other")
    s3.delete_objects(Bucket=bucket, Delete={"Objects": versions})
    s3.delete_bucket(Bucket=bucket)
