from trainshed.core.findings import Cause
from trainshed.diagnosis.rule import Rule

RULE = Rule(
    Cause.SERVICE_ERROR,
    meaning="SageMaker, or trainshed's own supervisor or sandbox, failed by itself.",
    fix="run the job again; RetryStrategy (max_retry_attempts) does that for you",
)
