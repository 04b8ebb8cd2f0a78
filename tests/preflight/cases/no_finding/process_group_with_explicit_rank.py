"""The script works out its rank from the list of hosts."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# instance_count = 2
# ///

import json
import os

hosts = json.loads(os.environ["SM_HOSTS"])
import torch.distributed as dist

dist.init_process_group(
    "gloo", rank=hosts.index(os.environ["SM_CURRENT_HOST"]), world_size=len(hosts)
)
