"""An isolated job can't install packages from an index."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# network_isolation = true
# ///

import os

os.system("pip install einops==0.1 timm")  # finds: warning network-unreachable
