"""Training jobs through boto3, with their results read from outside."""

import io
import json
import tarfile
import textwrap
import uuid

import pytest
from botocore.exceptions import ClientError
from support.server import wait_for

LOG_GROUP = "/aws/sagemaker/TrainingJobs"
ROLE = "arn:aws:iam::123456789012:role/Trainer"
REGISTRY = "763104351884.dkr.ecr.us-east-1.amazonaws.com"
# The digits example uses this image too, so `make test` builds only one scikit-learn runtime.
SKLEARN = f"{REGISTRY}/sagemaker-scikit-learn:1.4-2-cpu-py3"
ENDED = ("Completed", "Failed", "Stopped")
SPOT = {"EnableManagedSpotTraining": True, "StoppingCondition": {"MaxWaitTimeInSeconds": 3600}}
UNCHECKED = {"Environment": {"TRAINSHED_PREFLIGHT": "off"}}  # for jobs that must fail as they run

# Every test script starts with this. `report` leaves values for `Job.reported`.
PRELUDE = """\
import json, os, subprocess, sys, time
from pathlib import Path
def report(**values): print("REPORT", json.dumps(values, default=str), flush=True)
def sleep_forever():
    print("ready", flush=True)
    while True: time.sleep(0.05)
"""


def unique(stem):
    return f"{stem}-{uuid.uuid4().hex[:10]}"


def tarball(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content in files.items():
            data = textwrap.dedent(content).encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def merged(base, changes):
    """Nested dictionaries are merged; None removes a key."""
    result = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if nested else value
    return {key: value for key, value in result.items() if value is not None}


def refusal(call, *args, **kwargs):
    with pytest.raises(ClientError) as caught:
        call(*args, **kwargs)
    error = caught.value.response["Error"]
    return f"{error['Code']}: {error['Message']}"


class Trainer:
    """Has a bucket of its own."""

    def __init__(self, server):
        self.server = server
        self.s3 = server.client("s3")
        self.sagemaker = server.client("sagemaker")
        self.bucket = unique("bucket")
        self.s3.create_bucket(Bucket=self.bucket)

    def put(self, key, body):
        self.s3.put_object(Bucket=self.bucket, Key=key, Body=body)
        return self.uri(key)

    def get(self, key):
        return self.s3.get_object(Bucket=self.bucket, Key=key)["Body"].read()

    def keys(self, prefix=""):
        listed = self.s3.list_objects_v2(Bucket=self.bucket, Prefix=prefix)
        return [entry["Key"] for entry in listed.get("Contents", [])]

    def uri(self, key=""):
        return f"s3://{self.bucket}/{key}"

    def channel(self, name, key, source=None, **options):
        s3 = {"S3DataType": "S3Prefix", "S3Uri": self.uri(key)} | (source or {})
        return {"ChannelName": name, "DataSource": {"S3DataSource": s3}, **options}

    def request(self, script="", *, files=None, entry="train.py", image="mapped", **changes):
        name = unique("job")
        files = ({entry: PRELUDE + textwrap.dedent(script)} if script else {}) | (files or {})
        archive = self.put(f"code/{name}/sourcedir.tar.gz", tarball(files))
        base = {
            "TrainingJobName": name,
            "RoleArn": ROLE,
            "AlgorithmSpecification": {"TrainingImage": image, "TrainingInputMode": "File"},
            "HyperParameters": {
                "sagemaker_program": json.dumps(entry),
                "sagemaker_submit_directory": json.dumps(archive),
            },
            "OutputDataConfig": {"S3OutputPath": self.uri("out")},
            "ResourceConfig": {
                "InstanceType": "ml.m5.large",
                "InstanceCount": 1,
                "VolumeSizeInGB": 30,
            },
            "StoppingCondition": {"MaxRuntimeInSeconds": 3600},
        }
        return merged(base, changes)

    def submit(self, request):
        self.sagemaker.create_training_job(**request)
        return Job(self, request["TrainingJobName"])

    def start(self, script="", **options):
        return self.submit(self.request(script, **options))

    def run(self, script="", status="Completed", **options):
        return self.start(script, **options).wait(status)

    def refusal(self, script="pass", **options):
        request = self.request(script, **options)
        message = refusal(self.submit, request)
        listed = self.sagemaker.list_training_jobs(NameContains=request["TrainingJobName"][-10:])
        assert listed["TrainingJobSummaries"] == []
        return message


class Job:
    def __init__(self, trainer, name):
        self.trainer = trainer
        self.name = name

    def describe(self):
        return self.trainer.sagemaker.describe_training_job(TrainingJobName=self.name)

    @property
    def reason(self):
        return self.describe().get("FailureReason")

    @property
    def secondary_statuses(self):
        return [step["Status"] for step in self.describe()["SecondaryStatusTransitions"]]

    def wait(self, status="Completed"):
        # It may include building a runtime, so the limit is the test's own.
        wait_for(lambda: self.describe()["TrainingJobStatus"] in ENDED, timeout=3600)
        assert self.describe()["TrainingJobStatus"] == status, f"{self.reason}\n{self.log()}"
        return self

    def wait_for_line(self, text="ready", times=1, host=None):
        def printed():
            ended = self.describe()["TrainingJobStatus"] in ENDED
            lines = [line for line in self.lines(host) if text in line]
            assert len(lines) >= times or not ended, f"{self.reason}\n{self.log()}"
            return len(lines) >= times

        wait_for(printed)
        return self

    def stop(self):
        self.trainer.sagemaker.stop_training_job(TrainingJobName=self.name)
        return self.wait("Stopped")

    def lines(self, host=None):
        pages = self.trainer.server.client("logs").get_paginator("filter_log_events")
        prefix = f"{self.name}/{host}-" if host else f"{self.name}/"
        found = pages.paginate(logGroupName=LOG_GROUP, logStreamNamePrefix=prefix)
        return [event["message"] for page in found for event in page["events"]]

    def log(self, host=None):
        return "\n".join(self.lines(host))

    def reports(self, host=None):
        own = (line for line in self.lines(host) if not line.startswith("[trainshed]"))
        found = (line.partition("REPORT ")[2] for line in own)
        return [json.loads(text) for text in found if text.startswith("{")]

    def reported(self, host=None):
        return {key: value for report in self.reports(host) for key, value in report.items()}

    def archive(self, name="model"):
        folder = self.describe()["ModelArtifacts"]["S3ModelArtifacts"].rpartition("/")[0]
        content = self.trainer.get(f"{folder.split('/', 3)[3]}/{name}.tar.gz")
        return tarfile.open(fileobj=io.BytesIO(content))

    def files(self, name="model"):
        with self.archive(name) as tar:
            return {m.name: tar.extractfile(m).read() for m in tar if m.isfile()}
