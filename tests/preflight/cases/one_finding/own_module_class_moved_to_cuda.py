"""A subclass of torch.nn.Module is moved to a GPU that the instance type lacks."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# ///

import torch


class Net(torch.nn.Module):
    pass


net = Net()
net.cuda()  # finds: error gpu-unavailable
