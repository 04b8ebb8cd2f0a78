"""On AWS, xla_spawn on one GPU needs GPU_NUM_DEVICES."""

# /// job
# image = "huggingface-pytorch-trcomp-training:1.11.0-transformers4.21.1-gpu-py38"
# instance_type = "ml.p3.2xlarge"
# ///

import os
import subprocess

subprocess.check_call(  # finds: warning xla-misconfigured
    f"python -m torch_xla.distributed.xla_spawn --num_gpus {os.environ['SM_NUM_GPUS']} real.py",
    shell=True,
)
