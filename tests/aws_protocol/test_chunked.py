import base64
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.wire import client, send, send_signed, signed

from trainshed.aws_protocol.auth.signing import Signer, sha256_hex
from trainshed.aws_protocol.chunked import SignatureChain, decode_chunks
from trainshed.aws_protocol.errors import AwsError

UNSIGNED = {
    "x-amz-content-sha256": "STREAMING-UNSIGNED-PAYLOAD-TRAILER",
    "content-encoding": "aws-chunked",
    "x-amz-decoded-content-length": "5",
    "x-amz-trailer": "x-amz-checksum-crc32",
}
HELLO_CRC = base64.b64encode(zlib.crc32(b"hello").to_bytes(4))
TRAILER = b"x-amz-checksum-crc32:" + HELLO_CRC + b"\r\n\r\n"
SEEDED = settings(derandomize=True, database=None, deadline=None)


def test_boto3_upload_with_a_trailing_checksum(server, bucket):
    def use_trailer(params, **_):  # as it does over https
        params["context"]["checksum"]["request_algorithm"]["in"] = "trailer"

    s3 = client(server, "s3")
    s3.meta.events.register("before-call.s3.PutObject", use_trailer)
    sent = []
    s3.meta.events.register("before-send", lambda request, **_: sent.append(request))
    content = bytes(range(256)) * 10_000
    s3.put_object(Bucket=bucket, Key="k", Body=content, ContentEncoding="gzip")
    assert b"aws-chunked" in sent[0].headers["Content-Encoding"]
    stored = s3.get_object(Bucket=bucket, Key="k")
    assert stored["Body"].read() == content
    assert stored["ContentEncoding"] == "gzip"
    assert stored["ChecksumCRC32"] == base64.b64encode(zlib.crc32(content).to_bytes(4)).decode()


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"5\r\njello\r\n0\r\n" + TRAILER, "BadDigest"),
        (b"5\r\nhello\r\n0\r\n\r\n", "MalformedTrailerError"),
        (b"5\r\nhello\r\n0\r\nnonsense\r\n", "MalformedTrailerError"),
        (b"5\r\nhel", "IncompleteBody"),
        (b"5\r\nhello\r\n", "IncompleteBody"),
        (b"4\r\nhell\r\n0\r\n" + TRAILER, "IncompleteBody"),
        (b"6\r\nhello!\r\n0\r\n" + TRAILER, "IncompleteBody"),
        (b"3\r\nhello\r\n0\r\n" + TRAILER, "IncompleteBody"),
        (b"-5\r\nhello\r\n0\r\n" + TRAILER, "IncompleteBody"),
        pytest.param(b"5" * 100_000, "IncompleteBody", id="endless line"),
    ],
)
def test_broken_chunks_store_nothing(server, bucket, body, code):
    assert send_signed(server, "PUT", f"/{bucket}/k", UNSIGNED, body).code == code
    assert send_signed(server, "HEAD", f"/{bucket}/k").status == 404


def test_chunk_framing_is_never_stored_as_content(server, bucket):
    headers = UNSIGNED | {"x-amz-content-sha256": "UNSIGNED-PAYLOAD"}
    answer = send_signed(server, "PUT", f"/{bucket}/k", headers, b"5\r\nhello\r\n0\r\n" + TRAILER)
    assert answer.code == "InvalidRequest"


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        (b"", b"", None),
        (b"hel", b"jel", "SignatureDoesNotMatch"),
        (HELLO_CRC, b"AAAAAA==", "SignatureDoesNotMatch"),
    ],
)
def test_signed_chunks_and_trailer_are_verified(server, bucket, old, new, code):
    kind = {"x-amz-content-sha256": "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER"}
    headers = signed(server, "PUT", f"/{bucket}/k", UNSIGNED | kind)
    signer = Signer(server.secret_key, headers["x-amz-date"], "us-east-1", "s3")
    signature, body = headers["authorization"][-64:], b""
    for chunk in (b"hel", b"lo", b""):
        hashes = sha256_hex(b""), sha256_hex(chunk)
        signature = signer.sign("AWS4-HMAC-SHA256-PAYLOAD", signature, *hashes)
        body += f"{len(chunk):x};chunk-signature={signature}\r\n".encode()
        body += chunk + b"\r\n" if chunk else b""
    trailer = TRAILER.strip()
    signature = signer.sign("AWS4-HMAC-SHA256-TRAILER", signature, sha256_hex(trailer + b"\n"))
    body += trailer + f"\r\nx-amz-trailer-signature:{signature}\r\n\r\n".encode()

    assert send(server, "PUT", f"/{bucket}/k", headers, body.replace(old, new)).code == code
    stored = send_signed(server, "GET", f"/{bucket}/k")
    assert stored.code == "NoSuchKey" if code else stored.body == b"hello"


def test_signatures_agree_with_the_example_that_aws_publishes():
    signer = Signer(
        "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "20130524T000000Z", "us-east-1", "s3"
    )
    seed = "4f232c4386841ef735655705268965c44a0e4690baa4adea153f7db9fa80a0a9"
    chunks = {
        65536: b"ad80c730a21e5b8d04586a2213dd63b9a0e99e0e2307b0ade35a65485a288648",
        1024: b"0055627c9e194cb4542bae2aa5492e3c1575bbb81b612b7d234b86a503ef5497",
        0: b"b6c6ea8a5354eaf15b3cb7646744f4275b71ea724fed81ceb9323e279d449df9",
    }
    body = [b"%x;chunk-signature=%s\r\n%s\r\n" % (n, sig, b"a" * n) for n, sig in chunks.items()]
    content = b"".join(decode_chunks(body, 66560, {}, SignatureChain(signer, seed)))
    assert content == b"a" * 66560


@SEEDED
@given(st.lists(st.binary(min_size=1)), st.integers(1, 40))
def test_decoding_does_not_depend_on_how_the_body_arrives(chunks, step):
    body = (
        b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks) + b"0\r\nA: b\r\n\r\n"
    )
    blocks = [body[start : start + step] for start in range(0, len(body), step)]
    trailers, content = {}, b"".join(chunks)
    assert b"".join(decode_chunks(blocks, len(content), trailers, None)) == content
    assert trailers == {"a": "b"}


@SEEDED
@given(
    st.lists(st.sampled_from([b"0", b"1", b"f", b"\r\n", b";", b":", b"\xff"])), st.integers(0, 2)
)
def test_any_body_decodes_to_its_stated_length_or_is_refused(blocks, length):
    try:
        assert len(b"".join(decode_chunks(blocks, length, {}, None))) == length
    except AwsError as error:
        assert error.status == 400
