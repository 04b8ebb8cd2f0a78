"""Whatever arrives, a parser gives a value or a refusal of the client's own making."""

import time
import tracemalloc
from contextlib import suppress
from urllib.parse import urlencode

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.utils import percent_encode, percent_encode_sequence
from hypothesis import example, given, settings
from hypothesis import strategies as st

from trainshed.aws_protocol import xml
from trainshed.aws_protocol.auth.parse import parse_signature
from trainshed.aws_protocol.auth.signing import TIME_FORMAT, Signer, sha256_hex
from trainshed.aws_protocol.chunked import SignatureChain, decode_chunks
from trainshed.aws_protocol.errors import AwsError, WireError, WireErrorKind
from trainshed.aws_protocol.http import read_headers, read_request
from trainshed.aws_protocol.scalars import read_timestamp
from trainshed.aws_protocol.service_models import ShapeMember, load_model

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=100)
S3, DELETE = load_model("s3"), ShapeMember("Delete")
NOW = time.strftime(TIME_FORMAT, time.gmtime())
CREDENTIAL = f"key/{NOW[:8]}/us-east-1/s3/aws4_request"
SPLINTERS = [b"", b"0", b"9" * 30, b"\xff", b"\0", b"\r\n", b"%ff", b"&#0;", b"<a>", "٣".encode()]
SPLINTERS += [bytes([mark]) for mark in b" ,;:=/+-.<>&"]
EDITS = st.lists(
    st.tuples(st.integers(0, 999), st.integers(0, 4), st.sampled_from(SPLINTERS)),
    min_size=1,
    max_size=3,
)


def damaged(text, edits):
    for position, removed, added in edits:
        position %= len(text) + 1
        text = text[:position] + added + text[position + removed :]
    return text


def verify(path, query, headers):
    request = read_request("GET", path, query, read_headers(headers))
    return parse_signature(request).verify(request, "secret", [])


V4 = {"Credential": CREDENTIAL, "SignedHeaders": "host;x-amz-date", "Signature": "0"}
V4_QUERY = V4 | {"Algorithm": "AWS4-HMAC-SHA256", "Date": NOW, "Expires": "3600"}
V4_HEADER = "AWS4-HMAC-SHA256 " + ", ".join(f"{name}={value}" for name, value in V4.items())
# The query, the Authorization header and the date, one to a line.
WRONGLY_SIGNED = [
    f"\n{V4_HEADER}\n{NOW}",
    f"acl\nAWS key:c2ln\n{time.strftime('%a, %d %b %Y %H:%M:%S +0000', time.gmtime())}",
    urlencode({f"X-Amz-{name}": value for name, value in V4_QUERY.items()}),
    "AWSAccessKeyId=key&Signature=c2ln&Expires=99999999999&x-amz-acl=private",
]


@settings(SEEDED, max_examples=200)
@given(st.sampled_from(WRONGLY_SIGNED), EDITS)
def test_no_damage_to_a_wrong_signature_gets_past_or_crashes(text, edits):
    query, *values = damaged(text.encode(), edits).split(b"\n")
    headers = [(b"host", b"h"), (b"x-amz-content-sha256", b"UNSIGNED-PAYLOAD")]
    headers += zip((b"authorization", b"x-amz-date"), values, strict=False)
    with pytest.raises((AwsError, WireError)):
        verify(b"/bucket/key", query, headers)


@SEEDED
@given(st.text(), st.dictionaries(st.text(min_size=1), st.text(), max_size=3), st.text(" a,é\t"))
@example("", {"X-Amz-Signature": ""}, "")
def test_what_botocore_signs_is_accepted_for_that_key_alone(key, query, note):
    path, encoded = f"/bucket/{percent_encode(key, '/~')}", percent_encode_sequence(query)
    request = AWSRequest("GET", f"http://h{path}?{encoded}", {"x-amz-meta-note": note})
    S3SigV4Auth(Credentials("key", "secret"), "s3", "us-east-1").add_auth(request)
    headers = [(name.lower().encode(), value.encode()) for name, value in request.headers.items()]
    headers.append((b"host", b"h"))
    verify(path.encode(), encoded.encode(), headers)
    with pytest.raises(WireError) as caught:
        verify(path.encode() + b"x", encoded.encode(), headers)
    assert caught.value.fault is WireErrorKind.WRONG_SIGNATURE


@SEEDED
@given(st.sampled_from(["Mon, 06 May 2024 07:08:09 +0000", "0001-01-01T00:00:00Z", "1.5"]), EDITS)
def test_any_timestamp_is_a_moment_or_a_value_error(text, edits):
    with suppress(ValueError):
        assert read_timestamp(damaged(text.encode(), edits).decode("latin-1")).tzinfo


@SEEDED
@given(EDITS)
def test_damaged_signed_chunks_never_give_other_content(edits):
    signer = Signer("secret", "20240506T070809Z", "us-east-1", "s3")
    signature, body = "seed", b""
    for chunk in (b"a" * 90, b"b" * 90, b""):
        hashes = sha256_hex(b""), sha256_hex(chunk)
        signature = signer.sign("AWS4-HMAC-SHA256-PAYLOAD", signature, *hashes)
        body += b"%x;chunk-signature=%s\r\n%s\r\n" % (len(chunk), signature.encode(), chunk)
    trailers, chain = {}, SignatureChain(signer, "seed")
    with suppress(AwsError, WireError):
        content = b"".join(decode_chunks([damaged(body, edits)], 180, trailers, chain))
        assert (content, trailers) == (b"a" * 90 + b"b" * 90, {})


@settings(SEEDED, max_examples=200)
@given(EDITS)
def test_damaged_xml_is_read_or_called_malformed(edits):
    document = (
        b'<?xml version="1.0" encoding="UTF-8"?><Delete xmlns="u"><Object><Key>k</Key><Size>1'
        b"</Size><LastModifiedTime>Mon, 06 May 2024 07:08:09 GMT</LastModifiedTime></Object>"
        b"<Quiet>true</Quiet></Delete>"
    )
    try:
        assert xml.read_document(S3, DELETE, damaged(document, edits))["Objects"]
    except WireError as error:
        assert error.fault is WireErrorKind.MALFORMED_BODY


@SEEDED
@given(st.lists(st.text().map(xml.legible), min_size=1, max_size=3))
def test_xml_that_we_write_reads_back_the_same(keys):
    values = {"Objects": [{"Key": key} for key in keys]}
    document = xml.element("Delete", xml.write_members(S3, S3.shape(DELETE), values), "u")
    assert xml.read_document(S3, DELETE, document.encode()) == values


def test_xml_names_may_have_a_prefix():
    document = b'<s:Delete xmlns:s="u"><s:Object><s:Key>k</s:Key></s:Object></s:Delete>'
    assert xml.read_document(S3, DELETE, document) == {"Objects": [{"Key": "k"}]}


@pytest.mark.parametrize("names", [b">%s</Delete>", b" %s/>"], ids=["elements", "attributes"])
def test_long_namespace_is_not_copied_into_every_name(names):
    each = b"<p:a%d/>" if names.startswith(b">") else b'p:a%d="" '
    document = b'<Delete xmlns:p="%s"' % (b"u" * 100_000)
    document += names % b"".join(each % number for number in range(500))
    tracemalloc.start()
    try:
        with pytest.raises(WireError):
            xml.read_document(S3, DELETE, document)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 20 * len(document)
