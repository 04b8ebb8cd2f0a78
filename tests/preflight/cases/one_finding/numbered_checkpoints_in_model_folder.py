"""Each pass saves under a new name in the folder that becomes the artifact."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# ///

import torch

for n in range(9):
    torch.save({}, f"/opt/ml/model/{n}.pt")  # finds: warning artifact-too-large
