"""The image already has the one requirement, so pip brings nothing new."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# ///

import absent  # finds: error missing-module
