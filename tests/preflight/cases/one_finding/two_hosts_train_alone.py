"""With no launcher, both hosts train the same model alone."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# instance_count = 2
# finds = "warning distributed-misconfigured"
# ///

import torch
