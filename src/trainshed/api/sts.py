"""STS: who the caller is."""

from trainshed.api.iam import role_id
from trainshed.aws_protocol.service import Reply, Request, Service
from trainshed.core.account import ACCOUNT_ID

# What SageMaker calls the sessions of its notebooks and jobs.
SESSION_NAME = "SageMaker"

service = Service[None]("sts")


@service.operation("GetCallerIdentity")
def get_caller_identity(request: Request, _: None) -> Reply:
    role = request.caller.role_arn.rpartition("/")[2]
    return {
        "UserId": f"{role_id(role)}:{SESSION_NAME}",
        "Account": ACCOUNT_ID,
        "Arn": f"arn:aws:sts::{ACCOUNT_ID}:assumed-role/{role}/{SESSION_NAME}",
    }
