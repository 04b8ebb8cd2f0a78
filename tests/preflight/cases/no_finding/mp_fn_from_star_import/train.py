"""A star import gives the script its _mp_fn."""

# /// job
# image = "huggingface-pytorch-trcomp-training:1.11.0-transformers4.21.1-gpu-py38"
# instance_type = "ml.p3.2xlarge"
# hyperparameters = { sagemaker_pytorch_xla_multi_worker_enabled = "true" }
# ///

from real import *
