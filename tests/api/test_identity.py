from trainshed.core.account import ACCOUNT_ID, DEFAULT_ROLE_ARN


def test_caller_is_a_session_of_the_default_role(server):
    identity = server.client("sts").get_caller_identity()
    assert identity["Account"] == ACCOUNT_ID
    prefix, role, _session = identity["Arn"].split("/")
    assert prefix == f"arn:aws:sts::{ACCOUNT_ID}:assumed-role"
    assert server.client("iam").get_role(RoleName=role)["Role"]["Arn"] == DEFAULT_ROLE_ARN


def test_any_role_exists_and_trusts_sagemaker(server):
    role = server.client("iam").get_role(RoleName="Anything")["Role"]
    assert role["Arn"] == f"arn:aws:iam::{ACCOUNT_ID}:role/Anything"
    (statement,) = role["AssumeRolePolicyDocument"]["Statement"]
    assert statement["Principal"] == {"Service": "sagemaker.amazonaws.com"}


def test_simulation_allows_every_action_on_every_resource(server):
    actions, resources = ["s3:PutObject", "ec2:DescribeVpcs"], ["arn:aws:s3:::a", "arn:aws:s3:::b"]
    paginator = server.client("iam").get_paginator("simulate_principal_policy")
    pages = paginator.paginate(
        PolicySourceArn=DEFAULT_ROLE_ARN,
        ActionNames=actions,
        ResourceArns=resources,
        PaginationConfig={"PageSize": 3},
    )
    results = pages.search("EvaluationResults[].[EvalActionName, EvalResourceName, EvalDecision]")
    assert list(results) == [[action, arn, "allowed"] for action in actions for arn in resources]
