"""The wire on its own, with handlers that only report what reached them."""

import errno
import json
import socket
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
import uvicorn
from support.wire import answer_of, client, connect, refused, send_signed, signed

from trainshed.aws_protocol import app
from trainshed.aws_protocol.errors import AwsError
from trainshed.aws_protocol.header_limit import MAX_HEAD_BYTES, HeaderLimitProtocol
from trainshed.aws_protocol.service import Caller, Service
from trainshed.aws_protocol.service_models import load_model
from trainshed.aws_protocol.validation import compile_java

MOMENT = datetime(2024, 5, 6, 7, 8, 9, 250000, UTC)
JOB = {
    "TrainingJobName": "job",
    "RoleArn": "arn:aws:iam::123456789012:role/Any",
    "OutputDataConfig": {"S3OutputPath": "s3://bucket/out"},
}
OPERATIONS = {
    "sagemaker": ["CreateTrainingJob", "DescribeTrainingJob", "ListTrainingJobs"],
    "logs": ["GetLogEvents"],
    "cloudwatch": ["GetMetricStatistics"],
    "iam": ["GetRole"],
    "s3": ["CopyObject", "DeleteObjects"],
    "trainshed": ["Echo"],
}


def record(request, script):
    script.request = request
    return script.answer()


@pytest.fixture(scope="module")
def scripted():
    script = SimpleNamespace(access_key="key", secret_key="secret")
    services = []
    for name, operations in OPERATIONS.items():
        service = Service(name)
        for operation in operations:
            service.operation(operation)(record)
        services.append(service.bind(script))
    caller = Caller("key", "secret", JOB["RoleArn"])
    runner = uvicorn.Server(
        uvicorn.Config(
            app.build_app(services, {"key": caller}.get), http=HeaderLimitProtocol, log_config=None
        )
    )
    listener = socket.create_server(("127.0.0.1", 0))
    script.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    thread = threading.Thread(target=runner.run, args=([listener],))
    thread.start()
    yield script
    runner.should_exit = True
    thread.join()


@pytest.fixture
def wire(scripted):
    scripted.request, scripted.answer = None, dict
    return scripted


def raising(error):
    def answer():
        raise error

    return answer


def post_json(wire, target, body, service="sagemaker"):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return send_signed(wire, "POST", "/", {"x-amz-target": target}, body, service)


@contextmanager
def never_handled(wire, code, saying):
    with refused(code, saying):
        yield
    assert wire.request is None


def test_json_carries_typed_values_both_ways(wire):
    wire.answer = lambda: {
        "CreationTime": MOMENT,
        "FailureReason": None,
        "FinalMetricDataList": [{"MetricName": "loss", "Value": float("inf")}],
    }
    sagemaker = client(wire, "sagemaker", region="eu-west-2")
    reply = sagemaker.describe_training_job(TrainingJobName="job")
    assert reply["CreationTime"] == MOMENT
    assert "FailureReason" not in reply
    assert float(reply["FinalMetricDataList"][0]["Value"]) == float("inf")
    assert (wire.request.operation, wire.request.region) == ("DescribeTrainingJob", "eu-west-2")

    wire.answer = dict
    after = MOMENT.replace(microsecond=0)
    sagemaker.list_training_jobs(CreationTimeAfter=after, MaxResults=3)
    assert wire.request.params == {"CreationTimeAfter": after, "MaxResults": 3}


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        (
            {"TrainingJobName": "a_b"},
            "1 validation error detected: Value 'a_b' at 'trainingJobName' failed to satisfy "
            "constraint: Member must satisfy regular expression pattern: [a-zA-Z0-9]",
        ),
        ({"TrainingJobName": "a" * 64}, "length less than or equal to 63"),
        ({"TrainingJobName": "job\n"}, "regular expression"),
        ({"TrainingJobName": "", "RoleArn": "x"}, "2 validation errors detected"),
        ({"OutputDataConfig": {}}, "Value null at 'outputDataConfig.s3OutputPath'"),
        ({"RetryStrategy": {"MaximumRetryAttempts": 31}}, "value less than or equal to 30"),
        ({"ResourceConfig": {"InstanceType": "ml.huge"}}, "enum value set: [ml."),
        ({"HyperParameters": {"k": "v" * 2501}}, "Map value must satisfy constraint"),
        ({"Environment": {"a-b": "c"}}, "Map keys must satisfy constraint"),
        ({"Tags": [{"Key": "é", "Value": ""}, {"Key": "!", "Value": ""}]}, "'tags.2.member.key'"),
    ],
)
def test_constraints_are_reported_in_the_words_of_aws(wire, change, saying):
    with never_handled(wire, "ValidationException", saying):
        client(wire, "sagemaker", parameter_validation=False).create_training_job(**JOB | change)


def test_each_service_has_its_own_validation_code(wire):
    with never_handled(wire, "InvalidParameterException", "'logStreamName'"):
        client(wire, "logs").get_log_events(logGroupName="g", logStreamName="a:b")
    with never_handled(wire, "ValidationError", "'roleName'"):
        client(wire, "iam").get_role(RoleName="a b")


@pytest.mark.parametrize("service", ["sagemaker", "logs", "cloudwatch", "iam", "sts", "s3"])
def test_every_pattern_in_the_models_compiles(service):
    patterns = [shape.pattern for shape in load_model(service).shapes.values() if shape.pattern]
    assert all(compile_java(pattern) for pattern in patterns)


def test_unknown_member_is_refused_by_name(wire):
    answer = post_json(wire, "SageMaker.CreateTrainingJob", JOB | {"VpcConfig": {"Novelty": 1}})
    assert answer.code == "ValidationException"
    assert b"VpcConfig has no member Novelty" in answer.body


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        b"[]",
        b'{"NameContains": "\xff"}',
        b'{"NameContains": "\\ud800"}',
        b'{"NameContains": 1}',
        b'{"MaxResults": "1"}',
        b'{"MaxResults": true}',
        b'{"MaxResults": 1.5}',
        b'{"MaxResults": 4294967296}',
        b'{"CreationTimeAfter": 1e300}',
        pytest.param(b'{"a":' * 70 + b"1" + b"}" * 70, id="deep"),
        pytest.param(b'{"a":' + b"[" * 1_000_000, id="very deep"),
    ],
)
def test_malformed_json_is_a_serialization_error(wire, body):
    assert post_json(wire, "SageMaker.ListTrainingJobs", body).code == "SerializationException"


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"<Delete>",
        b"<Delete/>",
        b"<Delete><Object/></Delete>",
        b"<Delete><Object><Key>k</Key><Other/></Object></Delete>",
        b"<Delete><Object><Key>k</Key></Object><Quiet>perhaps</Quiet></Delete>",
        b'<?xml version="1.0" encoding="nonsense"?><Delete/>',
        b'<!DOCTYPE d [<!ENTITY e "k">]><Delete><Object><Key>&e;</Key></Object></Delete>',
        pytest.param(b"<a>" * 100 + b"</a>" * 100, id="deep"),
        pytest.param(b"<Delete>" + b"<a/>" * 200_000 + b"</Delete>", id="wide"),
    ],
)
def test_malformed_xml_is_refused(wire, body):
    assert send_signed(wire, "POST", "/bucket?delete", body=body).code == "MalformedXML"


def test_oversized_body_is_refused_before_it_is_sent(wire):
    headers = {"x-amz-target": "SageMaker.ListTrainingJobs", "content-length": str(1 << 30)}
    with connect(wire) as connection:
        connection.request(
            "POST", "/", headers=signed(wire, "POST", "/", headers, b"", "sagemaker")
        )
        assert answer_of(connection).code == "RequestEntityTooLargeException"


@pytest.mark.parametrize("start", [b"GET /", b"GET / HTTP/1.1\r\nx: "])
def test_endless_head_is_refused(wire, start):
    with connect(wire) as connection:
        connection.send(start.ljust(MAX_HEAD_BYTES, b"a"))
        with connection.sock.makefile("rb") as answer:
            assert answer.read().endswith(b"headers are larger than 256 KiB.")


def test_heads_are_measured_one_at_a_time(wire):
    with connect(wire) as connection:
        for _ in range(3):
            connection.request(
                "PUT", "/", b"b" * MAX_HEAD_BYTES, {"x": "a" * (MAX_HEAD_BYTES - 200)}
            )
            assert answer_of(connection).code == "AccessDenied"


def test_oversized_body_of_unstated_length_is_refused(wire):
    headers = signed(wire, "POST", "/bucket?delete")
    with connect(wire) as connection:
        connection.request("POST", "/bucket?delete", iter([b" " * (5 << 20)]), headers)
        assert answer_of(connection).code == "MaxMessageLengthExceeded"


@pytest.mark.parametrize("protocol", ["json", "query"])
def test_cloudwatch_is_served_in_both_protocols(wire, monkeypatch, protocol):
    monkeypatch.setattr("botocore.model.ServiceModel.resolved_protocol", protocol)
    cloudwatch = client(wire, "cloudwatch")
    sent = []
    cloudwatch.meta.events.register("before-send", lambda request, **_: sent.append(request))
    question = {
        "Namespace": "n",
        "MetricName": "m",
        "Dimensions": [{"Name": f"d{number}", "Value": "a&b"} for number in range(12)],
        "StartTime": MOMENT.replace(microsecond=0),
        "EndTime": MOMENT.replace(microsecond=0),
        "Period": 60,
        "Statistics": ["Average"],
    }
    points = [{"Timestamp": MOMENT, "Average": 0.5, "ExtendedStatistics": {"p50": 1.0}}]
    wire.answer = lambda: {"Label": "<m>", "Datapoints": points}
    reply = cloudwatch.get_metric_statistics(**question)
    assert ("X-Amz-Target" in sent[0].headers) == (protocol == "json")
    assert wire.request.params == question
    assert (reply["Label"], reply["Datapoints"]) == ("<m>", points)

    wire.answer = raising(AwsError("InvalidParameterValue", "no"))
    with pytest.raises(cloudwatch.exceptions.InvalidParameterValueException):
        cloudwatch.get_metric_statistics(**question)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"", "MissingAction"),
        (b"Action=GetRole&RoleName=%ff", "MalformedInput"),
        (b"Action=GetRole&RoleName.member.1=a", "MalformedInput"),
        (b"Action=GetRole&RoleName=a&Novelty=b", "ValidationError"),
    ],
)
def test_malformed_form_is_refused(wire, body, code):
    assert send_signed(wire, "POST", "/", body=body, service="iam").code == code


def test_own_service_passes_plain_json(wire):
    wire.answer = lambda: {"echo": wire.request.params}
    answer = post_json(wire, "Trainshed.Echo", {"a": [1, None]}, "trainshed")
    assert json.loads(answer.body) == {"echo": {"a": [1, None]}}


@pytest.mark.parametrize(
    ("service", "call", "code", "saying"),
    [
        ("sagemaker", "list_domains", "UnknownOperationException", "operation ListDomains"),
        ("iam", "list_users", "InvalidAction", "operation ListUsers"),
        ("s3", "list_buckets", "NotImplemented", "operation ListBuckets"),
        ("dynamodb", "list_tables", "UnknownOperationException", "service dynamodb"),
        ("sns", "list_topics", "InvalidAction", "service sns"),
        ("ec2", "describe_vpcs", "InvalidAction", "service ec2"),
        ("lambda", "list_functions", "UnknownOperationException", "service lambda"),
    ],
)
def test_what_is_not_offered_is_named_and_not_retried(wire, service, call, code, saying):
    retrying = client(wire, service, retries={"mode": "legacy"})
    sent = []
    retrying.meta.events.register("before-send", lambda request, **_: sent.append(request))
    with refused(code, saying):
        getattr(retrying, call)()
    assert len(sent) == 1


def test_unexpected_exception_is_logged_and_not_shown(wire, caplog):
    wire.answer = raising(RuntimeError("a private detail"))
    answer = post_json(wire, "SageMaker.ListTrainingJobs", {})
    assert (answer.status, answer.code) == (500, "InternalFailure")
    assert b"private" not in answer.body
    assert "a private detail" in caplog.text
    assert answer.headers["x-amzn-requestid"] in caplog.text


def test_full_disk_is_named(wire):
    wire.answer = raising(OSError(errno.ENOSPC, "No space left on device"))
    with refused("InsufficientStorage", "is full"):
        client(wire, "s3").copy_object(Bucket="b", Key="k", CopySource="b/source")


@pytest.mark.parametrize("fails", [False, True])
def test_slow_copy_keeps_its_client_waiting(wire, monkeypatch, fails):
    monkeypatch.setattr(app, "HEARTBEAT_SECONDS", 0.01)
    heard = threading.Event()

    def answer():
        assert heard.wait(60)
        if fails:
            raise AwsError("InvalidRequest", "too late for a status")
        return {"CopyObjectResult": {"ETag": "done"}}

    wire.answer = answer
    headers = signed(wire, "PUT", "/b/k", {"x-amz-copy-source": "b/source"})
    with connect(wire) as connection:
        connection.request("PUT", "/b/k", headers=headers)
        response = connection.getresponse()
        assert response.status == 200
        assert response.readline().startswith(b"<?xml")
        assert response.read(3) == b"   "
        heard.set()
        assert response.read().lstrip().startswith(b"<Error>" if fails else b"<CopyObjectResult")
