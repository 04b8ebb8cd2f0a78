from trainshed.core.findings import Cause
from trainshed.diagnosis.rule import LIKELY, Pattern, Rule

RULE = Rule(
    Cause.ACCESS_DENIED,
    meaning="A role, bucket or KMS key refuses the job.",
    fix="give the execution role that permission, and check the bucket's policy, the KMS key's "
    "and any VPC endpoint's",
    priority=2,
    keywords=r"\broles?\b|assume|permissions?|denied|forbidden|\b403\b|(not |un)authori[sz]ed"
    r"|\bKMS\b|credentials|\bpolicy\b",
    patterns=[
        Pattern(
            r"not authorized to perform:? (?P<action>[\w:*-]+)",
            "the role may not perform {action}",
            "allow {action} in the role's policy, and in the resource's own if it has one",
        ),
        Pattern(
            r"\(403\) when calling the Head|403\W+Forbidden.*(s3|download)"
            r"|(s3|download failed).*\b403\b",
            "S3 refused a request; it also says 403 for a missing key when the role lacks "
            "s3:ListBucket",
        ),
        Pattern(
            r"Access ?Denied|Could not assume role|UnauthorizedOperation|AllAccessDisabled"
            r"|KMS\.\w+Exception|kms:\w+|KMS key.*(disabled|invalid|not|pending)"
            r"|PermissionError: Forbidden|(ensure|check|verify) (that )?the role.*(permission"
            r"|trust|exists)|role .*(does not have|lacks|doesn't have|has no) .*(permission"
            r"|access)|Insufficient permissions",
            "the job's role was refused",
        ),
        Pattern(
            r"NoCredentialsError|Unable to locate credentials|ExpiredToken|InvalidAccessKeyId"
            r"|SignatureDoesNotMatch|security token included in the request is",
            "the job has no valid AWS credentials",
            "use the job's own role and pass in no keys; with network isolation a job has none, "
            "so pass data as channels",
            strength=LIKELY,
        ),
    ],
)
