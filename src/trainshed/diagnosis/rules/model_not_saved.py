from trainshed.core.findings import Cause
from trainshed.diagnosis.fixes import FixVariants
from trainshed.diagnosis.rule import Rule

RULE = Rule(
    Cause.MODEL_NOT_SAVED,
    meaning="The job completed and left nothing in `/opt/ml/model`, so there is no `model.tar.gz`.",
    fix="save the model under os.environ['SM_MODEL_DIR']; every other folder is thrown away",
    variants=FixVariants(
        bare_image="save the model under /opt/ml/model; every other folder is thrown away"
    ),
)
