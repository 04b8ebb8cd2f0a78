"""The launcher sets RANK and WORLD_SIZE."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# instance_count = 2
# hyperparameters = { sagemaker_distributed_dataparallel_enabled = "true" }
# ///

import torch.distributed as dist

dist.init_process_group("gloo")
