"""A tensor is made on a GPU that the instance type lacks."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# ///

import torch

torch.zeros(1, device="cuda")  # finds: error gpu-unavailable
