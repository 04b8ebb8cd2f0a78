"""A module is moved to a GPU that the instance type lacks."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# ///

import torch

torch.nn.Linear(1, 1).to(torch.device("cuda:0"))  # finds: error gpu-unavailable
