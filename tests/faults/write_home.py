"""Writes an upgrade fixture. Add one for each release, and never rewrite an old one.

PYTHONPATH=tests python -m faults.write_home tests/faults/homes/VERSION
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from support.isolation import keep_clients_off_aws
from support.jobs import REGISTRY, ROLE, Job, Trainer
from support.server import REPOSITORY, Server

BUCKET, NAME = "kept", "kept-job"
TRUST = {"Effect": "Allow", "Principal": {"Service": "sagemaker.amazonaws.com"}}
SCRIPT = """
    print("loss=0.25")
    Path("/opt/ml/model/weights").write_text(Path("/opt/ml/input/data/train/rows").read_text())
"""


def populate(server):
    trainer, iam = Trainer(server), server.client("iam")
    trainer.s3.delete_bucket(Bucket=trainer.bucket)
    trainer.bucket = BUCKET
    trainer.s3.create_bucket(Bucket=BUCKET)
    trainer.s3.put_object(Bucket=BUCKET, Key="data/rows", Body=b"1,2", Metadata={"from": "a test"})
    iam.create_role(RoleName="Kept", AssumeRolePolicyDocument=_policy(TRUST, "sts:AssumeRole"))
    reading = _policy({"Effect": "Allow", "Resource": "*"}, "s3:GetObject")
    iam.put_role_policy(RoleName="Kept", PolicyName="read", PolicyDocument=reading)
    job = trainer.run(
        SCRIPT,
        image="system",
        TrainingJobName=NAME,
        InputDataConfig=[trainer.channel("train", "data")],
        AlgorithmSpecification={"MetricDefinitions": [{"Name": "loss", "Regex": "loss=(.*)"}]},
        Tags=[{"Key": "team", "Value": "vision"}],
    )
    container = {
        "Image": f"{REGISTRY}/pytorch-inference:2.3.0-cpu-py311",
        "ModelDataUrl": job.describe()["ModelArtifacts"]["S3ModelArtifacts"],
    }
    trainer.sagemaker.create_model(
        ModelName="kept-model", PrimaryContainer=container, ExecutionRoleArn=ROLE
    )


def assert_whole(server):
    trainer = Trainer(server)
    trainer.bucket = BUCKET
    job = Job(trainer, NAME).wait()
    described = job.describe()
    assert job.files() == {"weights": b"1,2"}
    assert "loss=0.25" in job.lines()
    assert described["FinalMetricDataList"][0]["Value"] == 0.25
    tags = trainer.sagemaker.list_tags(ResourceArn=described["TrainingJobArn"])["Tags"]
    assert tags == [{"Key": "team", "Value": "vision"}]
    rows = trainer.s3.get_object(Bucket=BUCKET, Key="data/rows")
    assert (rows["Body"].read(), rows["Metadata"]) == (b"1,2", {"from": "a test"})
    policy = server.client("iam").get_role_policy(RoleName="Kept", PolicyName="read")
    assert policy["PolicyDocument"]["Statement"][0]["Action"] == "s3:GetObject"
    model = trainer.sagemaker.describe_model(ModelName="kept-model")["PrimaryContainer"]
    assert model["ModelDataUrl"] == described["ModelArtifacts"]["S3ModelArtifacts"]
    again = trainer.run(SCRIPT, InputDataConfig=[trainer.channel("train", "data")])
    assert again.files() == {"weights": b"1,2"}


def _policy(statement, action):
    return json.dumps({"Version": "2012-10-17", "Statement": [statement | {"Action": action}]})


# The system's Python, so that the job's record names no folder of the writer's.
CONFIG = '[runtimes.system]\npython = "/usr/bin/python3"'


def main(target):
    keep_clients_off_aws()
    with tempfile.TemporaryDirectory() as scratch:
        server = Server(Path(scratch), CONFIG)
        keys = {"access_key": "SHEDDUMMYDUMMYDUMMY0", "secret_key": "dummy"}
        (server.home / "keys.json").write_text(json.dumps(keys))
        try:
            populate(server.start())
        finally:
            server.close()
        for name in ("objects", "logs"):
            shutil.copytree(server.home / name, target / name)
        shutil.copy(server.home / "keys.json", target)
        with closing(sqlite3.connect(server.home / "trainshed.db", isolation_level=None)) as db:
            db.execute("UPDATE jobs SET access_key = 'SHEDDUMMY' || id, secret_key = 'dummy'")
            db.execute("VACUUM INTO ?", [str(target / "trainshed.db")])
        for file in filter(Path.is_file, target.rglob("*")):
            for path in (scratch, REPOSITORY, Path.home()):
                assert f"{path}/".encode() not in file.read_bytes(), f"{file} names {path}"


if __name__ == "__main__":
    main(Path(sys.argv[1]))
