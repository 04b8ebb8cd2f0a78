"""The job's own module doesn't define the imported name."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# ///

from util import load  # finds: warning missing-module
