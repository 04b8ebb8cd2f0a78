"""The job has no test channel, so os.path.join is given None."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# ///

import os

os.path.join(os.environ.get("SM_CHANNEL_TEST"), "a")  # finds: error input-path-wrong
