from trainshed.core.findings import Cause
from trainshed.diagnosis.rule import LIKELY, Pattern, Rule

RULE = Rule(
    Cause.QUOTA_OR_CAPACITY,
    meaning="The account has no quota, or the region no machines.",
    fix="try again later, or choose another instance type, subnet or region",
    priority=2,
    keywords=r"\bquotas?\b|capacity|service limit|limit exceeded",
    patterns=[
        Pattern(
            r"ResourceLimitExceeded|account-level service limit|ServiceQuotaExceeded",
            "the account's quota doesn't allow this job",
            "ask for more in Service Quotas, stop other jobs and warm pools, or choose another "
            "instance type",
        ),
        Pattern(
            r"CapacityError|Insufficient ?(Instance)?Capacity|Unable to provision requested"
            r"|not have sufficient .*capacity|InsufficientFreeAddresses"
            r"|(enough|insufficient) (free|available) (IP )?addresses|spot capacity",
            "no machines of that type were free",
        ),
        Pattern(
            r"Throttling(Exception)?\b|Rate exceeded|\(SlowDown\)",
            "AWS is limiting the account's requests",
            "make fewer calls, with retries={{'mode': 'adaptive'}}",
            strength=LIKELY,
        ),
    ],
)
