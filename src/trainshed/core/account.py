"""Names the one AWS account that a server emulates."""

ACCOUNT_ID = "123456789012"
DEFAULT_REGION = "us-east-1"
DEFAULT_ROLE_ARN = f"arn:aws:iam::{ACCOUNT_ID}:role/SageMakerExecutionRole"
LOCAL_BUCKET = "trainshed-local"  # for what `train` and `rerun` copy
