import base64
import hashlib
import random
import zlib

import pytest
from support.wire import refused

PARTS = [random.Random(0).randbytes(5 << 20), b"the end"]
WHOLE = b"".join(PARTS)


@pytest.fixture
def s3(server):
    return server.client("s3")


@pytest.fixture
def where(bucket):
    return {"Bucket": bucket, "Key": "big"}


def upload(s3, where, contents=PARTS, **options):
    """The upload's identity, and its parts as CompleteMultipartUpload wants them."""
    started = where | {"UploadId": s3.create_multipart_upload(**where, **options)["UploadId"]}
    algorithm = options.get("ChecksumAlgorithm")
    parts = []
    for number, content in enumerate(contents, start=1):
        extra = {"ChecksumAlgorithm": algorithm} if algorithm else {}
        reply = s3.upload_part(**started, PartNumber=number, Body=content, **extra)
        names = ["ETag", f"Checksum{algorithm}"] if algorithm else ["ETag"]
        parts.append({"PartNumber": number} | {name: reply[name] for name in names})
    return started, parts


def complete(s3, started, parts, **options):
    return s3.complete_multipart_upload(**started, MultipartUpload={"Parts": parts}, **options)


def encoded(digest):
    return base64.b64encode(digest).decode()


def test_parts_become_one_object(s3, where):
    started, parts = upload(
        s3, where, [*PARTS, b"left out"], ContentType="a/b", Metadata={"m": "1"}
    )
    with refused("404"):
        s3.head_object(**where)
    etag = complete(s3, started, parts[:2])["ETag"]
    md5s = b"".join(hashlib.md5(part).digest() for part in PARTS)
    assert etag == f'"{hashlib.md5(md5s).hexdigest()}-2"'
    reply = s3.get_object(**where)
    assert reply["Body"].read() == WHOLE
    assert (reply["ETag"], reply["ContentType"], reply["Metadata"]) == (etag, "a/b", {"m": "1"})
    assert complete(s3, started, parts[:2])["ETag"] == etag
    with refused("NoSuchUpload"):
        s3.list_parts(**started)


def test_parts_can_be_read_by_number(s3, where):
    complete(s3, *upload(s3, where, ChecksumAlgorithm="SHA1"))
    reply = s3.get_object(**where, PartNumber=2)
    assert (reply["Body"].read(), reply["PartsCount"]) == (PARTS[1], 2)
    assert reply["ChecksumSHA1"] == encoded(hashlib.sha1(PARTS[1]).digest())
    with refused("InvalidPartNumber"):
        s3.get_object(**where, PartNumber=3)
    listed = s3.get_object_attributes(**where, ObjectAttributes=["ObjectParts"])["ObjectParts"]
    assert [part["Size"] for part in listed["Parts"]] == [len(part) for part in PARTS]


def test_composite_checksum_is_of_the_parts_checksums(s3, where):
    started, parts = upload(s3, where, ChecksumAlgorithm="SHA256")
    with refused("InvalidRequest", "Checksum Type mismatch"):
        s3.upload_part(**started, PartNumber=3, ChecksumAlgorithm="SHA1")
    with refused("InvalidRequest", "missing for part 1"):
        complete(s3, started, [{"PartNumber": 1, "ETag": parts[0]["ETag"]}])
    with refused("InvalidPart"):
        complete(s3, started, [parts[0] | {"ChecksumSHA256": parts[1]["ChecksumSHA256"]}])
    complete(s3, started, parts)
    digests = b"".join(hashlib.sha256(part).digest() for part in PARTS)
    head = s3.head_object(**where, ChecksumMode="ENABLED")
    assert head["ChecksumSHA256"] == encoded(hashlib.sha256(digests).digest()) + "-2"
    assert head["ChecksumType"] == "COMPOSITE"


def test_full_object_checksum_is_of_the_content(s3, where):
    with refused("InvalidRequest"):
        s3.create_multipart_upload(**where, ChecksumAlgorithm="SHA1", ChecksumType="FULL_OBJECT")
    started, parts = upload(s3, where, ChecksumAlgorithm="CRC32", ChecksumType="FULL_OBJECT")
    with refused("BadDigest"):
        complete(s3, started, parts, ChecksumCRC32="AAAAAA==")
    crc = encoded(zlib.crc32(WHOLE).to_bytes(4))
    complete(s3, started, parts, ChecksumCRC32=crc, MpuObjectSize=len(WHOLE))
    reply = s3.get_object(**where)
    assert (reply["ChecksumCRC32"], reply["Body"].read()) == (crc, WHOLE)


def test_bad_completion_leaves_the_upload_usable(s3, where):
    s3.put_object(**where, Body=b"old")
    started, (one, two) = upload(s3, where, [b"one", b"two"])
    for parts, options, code in [
        ([], {}, "MalformedXML"),
        ([two, one], {}, "InvalidPartOrder"),
        ([one | {"PartNumber": 3}], {}, "InvalidPart"),
        ([one | {"ETag": two["ETag"]}], {}, "InvalidPart"),
        ([one, two], {}, "EntityTooSmall"),
        ([one], {"MpuObjectSize": 4}, "InvalidRequest"),
        ([one], {"IfNoneMatch": "*"}, "PreconditionFailed"),
    ]:
        with refused(code):
            complete(s3, started, parts, **options)
    with refused("InvalidArgument"):
        s3.upload_part(**started, PartNumber=10_001)
    with refused("NoSuchUpload"):
        s3.upload_part(**started | {"Key": "other"}, PartNumber=1)
    assert s3.get_object(**where)["Body"].read() == b"old"
    two["ETag"] = s3.upload_part(**started, PartNumber=2, Body=b"again")["ETag"]
    complete(s3, started, [two])
    assert s3.get_object(**where)["Body"].read() == b"again"


def test_parts_can_be_copied(s3, where):
    source = where | {"Key": "source"}
    s3.put_object(**source, Body=WHOLE)
    started, _ = upload(s3, where, [])
    parts = []
    for number, options in enumerate([{}, {"CopySourceRange": "bytes=1-3"}], start=1):
        reply = s3.upload_part_copy(**started, PartNumber=number, CopySource=source, **options)
        parts.append({"PartNumber": number, "ETag": reply["CopyPartResult"]["ETag"]})
    for bad in ("bytes=1-", f"bytes=0-{len(WHOLE)}"):
        with refused("InvalidArgument"):
            s3.upload_part_copy(**started, PartNumber=3, CopySource=source, CopySourceRange=bad)
    complete(s3, started, parts)
    assert s3.get_object(**where)["Body"].read() == WHOLE + WHOLE[1:4]


def test_parts_and_uploads_are_listed_in_pages(s3, bucket):
    keys = ["a", "a", "b/1", "b/2", "c"]
    uploads = [upload(s3, {"Bucket": bucket, "Key": key}, [b"1", b"22"])[0] for key in keys]
    one_by_one = {"PaginationConfig": {"PageSize": 1}}
    pages = s3.get_paginator("list_parts").paginate(**uploads[0], **one_by_one)
    assert list(pages.search("Parts[].[PartNumber, Size]")) == [[1, 1], [2, 2]]

    listing = s3.get_paginator("list_multipart_uploads")
    ids = [started["UploadId"] for started in uploads]
    assert list(listing.paginate(Bucket=bucket, **one_by_one).search("Uploads[].UploadId")) == ids
    grouped = listing.paginate(Bucket=bucket, Delimiter="/", **one_by_one).build_full_result()
    assert [entry["Key"] for entry in grouped["Uploads"]] == ["a", "a", "c"]
    assert grouped["CommonPrefixes"] == [{"Prefix": "b/"}]

    s3.abort_multipart_upload(**uploads[-1])
    assert "Uploads" not in s3.list_multipart_uploads(Bucket=bucket, Prefix="c")
    with refused("NoSuchUpload"):
        s3.abort_multipart_upload(**uploads[-1])


def test_key_with_a_control_character_can_be_uploaded_in_parts(s3, bucket):
    where = {"Bucket": bucket, "Key": "a\x01b"}
    complete(s3, *upload(s3, where, [b"x"]))
    assert s3.get_object(**where)["Body"].read() == b"x"


def test_every_reply_about_an_encrypted_upload_says_so(s3, where):
    s3.put_object(**where, Body=b"source")
    created = s3.create_multipart_upload(**where, ServerSideEncryption="aws:kms")
    part = where | {"UploadId": created["UploadId"], "PartNumber": 1}
    for reply in (s3.upload_part(**part, Body=b"a"), s3.upload_part_copy(**part, CopySource=where)):
        assert reply["ServerSideEncryption"] == "aws:kms"
        assert reply["SSEKMSKeyId"] == created["SSEKMSKeyId"]
