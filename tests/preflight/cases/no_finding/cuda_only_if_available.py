"""The script asks for a GPU before it uses one."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# ///

import torch

if torch.cuda.is_available():
    torch.ones(1).cuda()
