"""A role's policies govern its job's channels, its output and its own calls."""

import json

import pytest
from support.explaining import explain
from support.jobs import UNCHECKED, unique
from support.wire import refused

SAVE = "Path('/opt/ml/model/weights').write_text('trained')"


def allow(action, resource="*", effect="Allow", **more):
    return {"Effect": effect, "Action": action, "Resource": resource, **more}


def document(*statements):
    return json.dumps({"Version": "2012-10-17", "Statement": list(statements)})


class Role:
    def __init__(self, trainer):
        self.iam, self.name = trainer.server.client("iam"), unique("Role")
        self.arn = f"arn:aws:iam::123456789012:role/{self.name}"
        self.bucket = f"arn:aws:s3:::{trainer.bucket}"

    def grant(self, *statements):
        policy = {"PolicyName": unique("policy"), "PolicyDocument": document(*statements)}
        self.iam.put_role_policy(RoleName=self.name, **policy)

    def follow(self, text):
        """Adds the statement that a denial names."""
        self.grant(json.JSONDecoder().raw_decode(text.partition("Add this statement: ")[2])[0])

    def decision(self, action, resource, **more):
        reply = self.iam.simulate_principal_policy(
            PolicySourceArn=self.arn, ActionNames=[action], ResourceArns=[resource], **more
        )
        return reply["EvaluationResults"][0]["EvalDecision"]


@pytest.fixture
def role(trainer):
    return Role(trainer)


@pytest.mark.parametrize("checked", [{}, UNCHECKED], ids=["checked", "unchecked"])
def test_each_denial_names_the_statement_that_ends_it(server, trainer, role, checked):
    encryption = {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": unique("key")}
    trainer.s3.put_object(Bucket=trainer.bucket, Key="data/a", Body=b"a", **encryption)
    role.grant(allow("logs:*"))
    channels, denied = [trainer.channel("train", "data/")], []
    request = trainer.request(SAVE, RoleArn=role.arn, InputDataConfig=channels, **checked)
    request["OutputDataConfig"]["KmsKeyId"] = encryption["SSEKMSKeyId"]
    for _ in range(5):
        job = trainer.submit(request | {"TrainingJobName": unique("job")}).wait("Failed")
        assert job.reason.startswith("ClientError: access-denied: ") and role.arn in job.reason
        denied.append(job.reason.partition("to perform: ")[2].split()[0])
        role.follow(job.reason)
        while "retry-upload" in job.reason and "GenerateDataKey" not in job.reason:
            denied.append("kms:GenerateDataKey")
            server.cli("retry-upload", job.name, check=False)
            role.follow(job.wait("Failed").reason)
        if "retry-upload" in job.reason:
            break
    server.cli("retry-upload", job.name)
    assert job.wait().files() == {"weights": b"trained"}
    assert sorted(denied) == [
        *("kms:Decrypt", "kms:GenerateDataKey"),
        *("s3:GetObject", "s3:GetObject", "s3:ListBucket", "s3:PutObject"),
    ]


def test_sagemakers_own_policy_reads_only_buckets_with_its_name(trainer, role):
    arn = "arn:aws:iam::aws:policy/AmazonSageMakerFullAccess"
    role.iam.create_role(RoleName=role.name, AssumeRolePolicyDocument="{}")
    role.iam.attach_role_policy(RoleName=role.name, PolicyArn=arn)
    reason = trainer.run("pass", "Failed", RoleArn=role.arn).reason
    assert "sourcedir.tar.gz exists, but is forbidden" in reason
    assert role.decision("s3:GetObject", "arn:aws:s3:::sagemaker-x/code") == "allowed"


def test_a_jobs_own_calls_agree_with_the_simulation(trainer, role):
    for key in ("open/a", "open/secret", "closed/a"):
        trainer.put(key, b"")
    role.grant(allow("s3:Get*", [f"{role.bucket}/code/*", f"{role.bucket}/op?n/*"]))
    role.grant(
        allow("s3:ListBucket", role.bucket, Condition={"StringLike": {"s3:prefix": "open/*"}})
    )
    denial = document(allow("S3:*", f"{role.bucket}/*secret", "Deny"))
    arn = role.iam.create_policy(PolicyName=unique("no"), PolicyDocument=denial)["Policy"]["Arn"]
    role.iam.attach_role_policy(RoleName=role.name, PolicyArn=arn)
    job = trainer.run(
        f"""
        import boto3
        s3, here = boto3.client("s3"), dict(Bucket="{trainer.bucket}")
        def tried(call, **options):
            try: return call(**options) and "ok"
            except Exception as error: return error.response["Error"]["Code"]
        for key in ("open/a", "open/secret", "closed/a", "open/none", "code/none"):
            report(**{{key: tried(s3.get_object, Key=key, **here)}})
        report(listed=[tried(s3.list_objects_v2, Prefix=p, **here) for p in ("open/", "")])
        report(put=tried(s3.put_object, Key="open/b", **here))
        deleted = s3.delete_objects(Delete=dict(Objects=[dict(Key="open/a")]), **here)
        report(batch=deleted["Errors"][0]["Code"])
        policy = dict(RoleName="{role.name}", PolicyName="a", PolicyDocument="{{}}")
        report(raised=tried(boto3.client("iam").put_role_policy, **policy))
        """,
        RoleArn=role.arn,
    )
    denied = ["open/secret", "closed/a", "code/none", "put", "batch", "raised"]
    expected = {"open/a": "ok", "open/none": "NoSuchKey", "listed": ["ok", "AccessDenied"]}
    assert job.reported() == dict.fromkeys(denied, "AccessDenied") | expected
    assert trainer.keys("open/a")
    keys = ("open/a", "open/secret", "closed/a")
    decisions = [role.decision("s3:GetObject", f"{role.bucket}/{key}") for key in keys]
    assert decisions == ["allowed", "explicitDeny", "implicitDeny"]
    prefix = {
        "ContextKeyName": "s3:prefix",
        "ContextKeyValues": ["open/"],
        "ContextKeyType": "string",
    }
    assert role.decision("s3:ListBucket", role.bucket, ContextEntries=[prefix]) == "allowed"


def test_a_403_on_head_is_explained_though_it_has_no_words(server, trainer, role):
    trainer.put("data/a", b"")
    role.grant(allow("s3:GetObject", f"{role.bucket}/code/*"))
    script = f"import boto3; boto3.client('s3').download_file('{trainer.bucket}', 'data/a', 'a')"
    (finding, *_) = explain(server, trainer.run(script, "Failed", RoleArn=role.arn).name)
    assert f"s3:GetObject on resource: {role.bucket}/data/a" in finding["summary"]
    assert f'"Resource": "{role.bucket}/data/*"' in finding["fix"]


def test_removing_a_roles_last_policy_does_not_allow_everything(role):
    role.grant(allow("s3:*"))
    (name,) = role.iam.list_role_policies(RoleName=role.name)["PolicyNames"]
    with refused("DeleteConflict"):
        role.iam.delete_role(RoleName=role.name)
    role.iam.delete_role_policy(RoleName=role.name, PolicyName=name)
    assert role.decision("s3:GetObject", "*") == "implicitDeny"
    assert role.decision("s3:GetObject", "*", PolicyInputList=[document(allow("*"))]) == "allowed"
    role.iam.delete_role(RoleName=role.name)
    assert role.decision("s3:GetObject", "*") == "allowed"


@pytest.mark.parametrize(
    ("statement", "says"),
    [
        (allow("s3:*", Condition={"IpAddress": {"aws:SourceIp": "10.0.0.0/8"}}), "aws:SourceIp"),
        (allow("s3:*", Condition={"StringEquals": {"aws:SourceVpce": "a"}}), "aws:SourceVpce"),
        (allow("s3:*", "arn:aws:s3:::a/${aws:username}"), "policy variables"),
        (allow("s3:*", Principal="*"), "Principal"),
        (allow("s3:*", effect="allow"), "Effect"),
        (allow("GetObject"), "service:Operation"),
        (allow("s3:*", "my-bucket"), "must be an ARN"),
        (allow("s3:*", NotAction="kms:*"), "one of Action and NotAction"),
    ],
)
def test_a_policy_that_cannot_be_evaluated_is_not_stored(role, statement, says):
    with refused("MalformedPolicyDocument", says):
        role.grant(statement)
    assert role.iam.list_role_policies(RoleName=role.name)["PolicyNames"] == []


@pytest.mark.parametrize("saves_model", [False, True])
def test_a_checkpoint_stays_while_its_successor_is_refused(server, trainer, role, saves_model):
    trainer.put("saved/1", b"old")
    role.grant(allow("s3:*"))
    script = f"""
        os.rename("/opt/ml/checkpoints/1", "/opt/ml/checkpoints/2")
        {SAVE if saves_model else ""}
    """
    job = trainer.run(
        script,
        "Failed",
        RoleArn=role.arn,
        CheckpointConfig={"S3Uri": trainer.uri("saved")},
        OutputDataConfig={"KmsKeyId": unique("key")},
    )
    assert trainer.keys("saved") == ["saved/1"]
    role.follow(job.reason)
    server.cli("retry-upload", job.name)
    assert trainer.keys("saved") == ["saved/2"]
