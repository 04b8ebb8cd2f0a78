"""The PyTorch interface of AWS's closed data-parallel library, over torch.distributed."""
