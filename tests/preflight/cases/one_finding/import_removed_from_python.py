"""Python 3.12 removed the imp module."""

# /// job
# image = "pytorch-training:2.7.1-gpu-py312"
# ///

import imp  # finds: error missing-module
