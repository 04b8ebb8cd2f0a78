"""No launcher sets RANK and WORLD_SIZE for init_process_group."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# instance_count = 2
# ///

import torch.distributed as dist

dist.init_process_group("gloo")  # finds: error distributed-misconfigured
