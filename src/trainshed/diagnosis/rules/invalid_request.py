from trainshed.core.findings import Cause
from trainshed.diagnosis.rule import GUESS, LIKELY, Pattern, Rule

RULE = Rule(
    Cause.INVALID_REQUEST,
    meaning="The service refused the request itself.",
    fix="correct the field that the message names",
    priority=1,
    keywords=r"instance (type|count)|not supported for|\bregion\b|(input|pipe) ?mode|\brequest\b",
    patterns=[
        Pattern(
            r"ResourceInUse|job names must be unique",
            "a job of that name already exists",
            "use base_job_name, so that each job gets a name of its own",
        ),
        Pattern(
            r"failed to satisfy constraint|validation errors? detected"
            r"|Parameter validation failed|ParamValidationError|illegal char"
            r"|Invalid (S3 )?(URI|bucket name)|No S3 objects.*\bregion\b.*must",
            "a field of the request isn't valid",
        ),
        Pattern(
            r"ValidationException|\(ValidationError\)"
            r"|Data download failed.*(PermanentRedirect|Unable to create download dir|region"
            r"|manifest)",
            "the service refused the request",
            strength=LIKELY,
        ),
        Pattern(
            r"^(ValueError|TypeError|RuntimeError|AttributeError)",
            "the SageMaker SDK refused the estimator's settings",
            strength=LIKELY,
            within=r"-packages/sagemaker/[^\n]*\Z",
        ),
        Pattern(
            r"^ClientError: ",
            "the service couldn't run the job as it was asked to",
            strength=GUESS,
        ),
    ],
)
