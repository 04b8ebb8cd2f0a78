"""The script installs the package before it imports it."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# ///

import subprocess

subprocess.check_call(["pip", "install", "absent"])
import absent
