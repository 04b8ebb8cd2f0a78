"""The job has no test channel, so its variable isn't set."""

from os import environ

for channel in ("train", "test"):
    environ[f"SM_CHANNEL_{channel.upper()}"]  # finds: error input-path-wrong
