"""xla_spawn calls _mp_fn, which the script that it starts lacks."""

# /// job
# image = "huggingface-pytorch-trcomp-training:1.11.0-transformers4.21.1-gpu-py38"
# instance_type = "ml.p3.2xlarge"
# ///

import os
import subprocess

subprocess.check_call(
    f"python -m torch_xla.distributed.xla_spawn --num_gpus {os.environ['SM_NUM_GPUS']} real.py",
    shell=True,
)
