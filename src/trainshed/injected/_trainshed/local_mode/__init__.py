"""Runs the SDKs' local mode on the trainshed server instead of Docker.

This runs in the user's interpreter. Their files go through S3, so the server may be anywhere.
"""

# Maps the SDK's name for each job that this process has started to trainshed's name for it.
STARTED: "dict[str, str]" = {}
