import time
from datetime import UTC, datetime, timedelta

import botocore.auth
import pytest
from botocore import UNSIGNED
from support.wire import client, refused, send, signed

CALLS = {
    "s3": lambda s3: s3.list_buckets(),
    "sts": lambda sts: sts.get_caller_identity(),
    "sagemaker": lambda sagemaker: sagemaker.list_training_jobs(),
}
SIGNATURE_VERSIONS = ["s3", "s3v4"]


def set_client_clock(monkeypatch, offset):
    moment = (datetime.now(UTC) + offset).replace(tzinfo=None)
    monkeypatch.setattr(botocore.auth, "get_current_datetime", lambda: moment)


@pytest.mark.parametrize(
    ("service", "options", "code"),
    [
        ("s3", {"signature_version": UNSIGNED}, "AccessDenied"),
        ("s3", {"access_key": "other"}, "InvalidAccessKeyId"),
        ("s3", {"secret_key": "wrong"}, "SignatureDoesNotMatch"),
        ("s3", {"secret_key": "wrong", "signature_version": "s3"}, "SignatureDoesNotMatch"),
        ("sts", {"signature_version": UNSIGNED}, "MissingAuthenticationToken"),
        ("sts", {"access_key": "other"}, "InvalidClientTokenId"),
        ("sts", {"secret_key": "wrong"}, "SignatureDoesNotMatch"),
        ("sagemaker", {"signature_version": UNSIGNED}, "MissingAuthenticationTokenException"),
        ("sagemaker", {"access_key": "other"}, "UnrecognizedClientException"),
        ("sagemaker", {"secret_key": "wrong"}, "InvalidSignatureException"),
    ],
)
def test_bad_credentials_get_each_protocols_code(server, service, options, code):
    with refused(code):
        CALLS[service](client(server, service, **options))


@pytest.mark.parametrize("minutes", [-20, 20])
@pytest.mark.parametrize(
    ("service", "code"),
    [
        ("s3", "RequestTimeTooSkewed"),
        ("sts", "SignatureDoesNotMatch"),
        ("sagemaker", "InvalidSignatureException"),
    ],
)
def test_skewed_clock_is_refused(server, monkeypatch, service, code, minutes):
    set_client_clock(monkeypatch, timedelta(minutes=minutes))
    with refused(code, "15 minutes"):
        CALLS[service](server.client(service))


@pytest.mark.parametrize(
    "authorization",
    [
        "Bearer x",
        "AWS4-HMAC-SHA256",
        "AWS4-HMAC-SHA256 Credential=a/b, SignedHeaders=host, Signature=0",
        "AWS4-HMAC-SHA256 Credential=a/{day}/us-east-1/s3/aws4_request, Signature=0",
        "AWS4-HMAC-SHA256 Credential=a/{day}/us-east-1/s3/aws4_request, SignedHeaders=host",
        "AWS4-HMAC-SHA256 Credential=a/20010101/r/s3/aws4_request, SignedHeaders=host, Signature=0",
    ],
)
def test_malformed_authorization_is_named(server, authorization):
    headers = signed(server, "GET", "/")
    headers["authorization"] = authorization.format(day=headers["x-amz-date"][:8])
    assert send(server, "GET", "/", headers).code == "AuthorizationHeaderMalformed"


def test_signature_covers_the_body(server, bucket):
    target = {"x-amz-target": "SageMaker.ListTrainingJobs"}
    headers = signed(server, "POST", "/", target, b"{}", "sagemaker")
    assert send(server, "POST", "/", headers, b"{}").status == 200
    assert send(server, "POST", "/", headers, b"{ }").code == "InvalidSignatureException"

    headers = signed(server, "PUT", f"/{bucket}/k", body=b"one")
    assert send(server, "PUT", f"/{bucket}/k", headers, b"two").code == "XAmzContentSHA256Mismatch"
    assert server.client("s3").list_objects_v2(Bucket=bucket)["KeyCount"] == 0


def test_signature_covers_the_path_query_and_amz_headers(server, bucket):
    headers = signed(server, "PUT", f"/{bucket}/k")
    assert send(server, "PUT", f"/{bucket}/other", headers).code == "SignatureDoesNotMatch"
    assert send(server, "PUT", f"/{bucket}/k?tagging", headers).code == "SignatureDoesNotMatch"
    extra = {"x-amz-copy-source": f"{bucket}/secret"}
    assert send(server, "PUT", f"/{bucket}/k", headers | extra).code == "AccessDenied"
    assert send(server, "PUT", f"/{bucket}/k", headers).status == 200


def test_version_2_signs_headers(server, bucket):
    s3 = client(server, "s3", signature_version="s3")
    s3.put_object(Bucket=bucket, Key="a b+ü", Body=b"x", ContentType="a/b", Metadata={"m": "1"})
    assert s3.get_object(Bucket=bucket, Key="a b+ü")["Body"].read() == b"x"
    assert s3.list_objects_v2(Bucket=bucket)["KeyCount"] == 1
    assert s3.create_multipart_upload(Bucket=bucket, Key="k")["UploadId"]


@pytest.mark.parametrize("version", SIGNATURE_VERSIONS)
def test_presigned_urls_put_and_get(server, bucket, version):
    s3 = client(server, "s3", signature_version=version)
    where = {"Bucket": bucket, "Key": "a b/ü+%.txt"}
    url = s3.generate_presigned_url("put_object", where | {"Metadata": {"by": "url"}})
    headers = {"x-amz-meta-by": "url"} if version == "s3v4" else {}
    assert send(server, "PUT", url, headers, b"content").status == 200

    url = s3.generate_presigned_url("get_object", where | {"ResponseContentType": "a/b; c=d"})
    answer = send(server, "GET", url)
    assert answer.body == b"content"
    assert answer.headers["content-type"] == "a/b; c=d"
    assert answer.headers["x-amz-meta-by"] == "url"
    assert send(server, "DELETE", url).code == "SignatureDoesNotMatch"
    assert send(server, "GET", url.replace(".txt", ".csv")).code == "SignatureDoesNotMatch"


@pytest.mark.parametrize("version", SIGNATURE_VERSIONS)
def test_presigned_url_expires(server, bucket, monkeypatch, version):
    s3 = client(server, "s3", signature_version=version)
    with monkeypatch.context() as past:
        set_client_clock(past, timedelta(hours=-2))
        then = time.time() - 7200
        past.setattr(time, "time", lambda: then)
        expired = s3.generate_presigned_url("list_objects", {"Bucket": bucket}, ExpiresIn=3600)
        current = s3.generate_presigned_url("list_objects", {"Bucket": bucket}, ExpiresIn=10800)
    answer = send(server, "GET", expired)
    assert (answer.code, b"expired" in answer.body) == ("AccessDenied", True)
    assert send(server, "GET", current).status == 200


def test_presigned_url_lasts_at_most_a_week(server, bucket):
    s3 = client(server, "s3", signature_version="s3v4")
    url = s3.generate_presigned_url("list_objects", {"Bucket": bucket}, ExpiresIn=8 * 86400)
    assert send(server, "GET", url).code == "AuthorizationQueryParametersError"


def test_query_protocol_can_be_presigned(server):
    url = server.client("sts").generate_presigned_url("get_caller_identity", HttpMethod="GET")
    assert b"<Account>123456789012</Account>" in send(server, "GET", url).body


def test_date_header_can_stand_for_x_amz_date(server, bucket):
    s3 = client(server, "s3")
    s3.meta.events.register("before-call", lambda params, **_: params["headers"].update(Date=""))
    sent = []
    s3.meta.events.register("before-send", lambda request, **_: sent.append(request))
    s3.head_bucket(Bucket=bucket)
    assert "X-Amz-Date" not in sent[0].headers


def test_version_2_date_before_the_epoch_is_no_date(server):
    headers = {"authorization": "AWS key:c2ln", "date": "Fri, 07 Jul 1950 21:53:04 GMT"}
    assert send(server, "GET", "/", headers).code == "AccessDenied"
