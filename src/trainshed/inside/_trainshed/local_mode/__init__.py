"""What the SDKs' local mode would ask of Docker, asked of the server instead.

This runs in the user's interpreter. Their files go through S3, so the server may be anywhere.
"""

# What the SDK calls each job that this process has started -> what `trainshed` calls it.
STARTED: "dict[str, str]" = {}
