from trainshed.core.findings import Cause
from trainshed.diagnosis.rule import Rule

RULE = Rule(
    Cause.PRIVATE_FILES_SHIPPED,
    meaning="`source_dir` holds secrets or a repository's history, and all of it is put in S3.",
    note="Only pre-flight gives this.",
    fix="keep the job's code in a folder of its own, and pass secrets through `environment`",
)
