"""The script sets RANK and WORLD_SIZE itself."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# instance_count = 2
# ///

import os

os.environ.update(RANK=os.environ["SM_CURRENT_HOST"][-1], WORLD_SIZE="2")
import torch.distributed as dist

dist.init_process_group("gloo")
