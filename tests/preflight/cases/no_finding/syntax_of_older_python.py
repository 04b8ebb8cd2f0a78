"""In the image's Python 3.6, async isn't a keyword."""

# /// job
# image = "pytorch-training:1.4.0-gpu-py3"
# instance_type = "ml.p3.2xlarge"
# ///

import torch
torch.ones(1).cuda(async=True)
