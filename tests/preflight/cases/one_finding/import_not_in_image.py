"""The scikit-learn image has no PyTorch."""

# /// job
# image = "sagemaker-scikit-learn:0.23-1-cpu-py3"
# ///

import torch  # finds: error missing-module
