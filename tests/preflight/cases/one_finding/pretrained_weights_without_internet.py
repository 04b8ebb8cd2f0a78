"""An isolated job can't download torchvision's weights."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# network_isolation = true
# ///

import torchvision

torchvision.models.resnet18(pretrained=True)  # finds: warning network-unreachable
